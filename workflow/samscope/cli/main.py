"""The `samscope` command, which parses its arguments, calls the library and prints."""

import argparse
import os
import re
import sys
import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import samscope
from samscope.auditing.audit import DEFAULT_PROMPTS
from samscope.auditing.request import checked_points
from samscope.core.errors import InputError
from samscope.core.lazy import Lazy
from samscope.core.paths import CONTACT_SHEET
from samscope.datasets.data_files import DataFiles
from samscope.methods.registry import METHODS


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # Before Python 3.14, the value in `--range -1000,400` would be taken for a flag.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


def main() -> None:
    try:
        if sys.argv[1:2] == ["run"]:
            from samscope.pipeline.runner import snakemake_command

            os.execv(sys.executable, snakemake_command(sys.argv[2:]))
        options = vars(_parser().parse_args())
        del options["command"]
        options.pop("run")(**options)
    except (InputError, OSError) as error:
        sys.exit(f"samscope: {error}")
    except KeyboardInterrupt:
        print("\nsamscope: stopped. Run the same command to go on.", file=sys.stderr)
        sys.exit(130)


def _data_files(options: dict[str, Any]) -> DataFiles:
    """Take the images, the masks and the reading flags out of a command's options."""
    reading = {key: options.pop(key) for key in _READING}
    return DataFiles(options.pop("images"), options.pop("masks"), reading)


def _audit(**options: Any) -> None:
    answer = samscope.audit(_data_files(options), **options)
    wrap = partial(textwrap.fill, width=100, break_long_words=False, break_on_hyphens=False)
    print(*map(wrap, answer["summary"]), "What to do next", sep="\n\n")
    for number, step in enumerate(answer["next"], start=1):
        print(wrap(step["text"], initial_indent=f"{number}. ", subsequent_indent="   "))
        if step["code"]:
            print(textwrap.indent(step["code"], "       "))
    print(f"\nThe report shows every mask, and why some fail: {options['out'] / 'report.html'}")


def _tune(**options: Any) -> None:
    print(samscope.tune(_data_files(options), **options)["summary"])


def _segment(**options: Any) -> None:
    print(samscope.segment(**options)["summary"])


def _inspect(**options: Any) -> None:
    from samscope.cli.inspection import run_inspection  # The other commands needn't wait for it.

    run_inspection(_data_files(options), options["out"])


def _parser() -> _Parser:
    parser = _Parser(
        prog="samscope",
        description="Find out where the Segment Anything Model (SAM) fails, and fine-tune it.",
        epilog="On your own images, the usual order is inspect, audit, tune, segment and review.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose)

    add_command("run", "Rebuild the papers' tables and figures. It takes Snakemake's arguments.")

    example = add_command("example", "Generate images and masks on which to try the commands.")
    example.add_argument("out", type=Path, metavar="DIR", help="a new folder")
    example.set_defaults(run=Lazy("samscope.cli.example:write_example"))

    inspect = add_command("inspect", "Show how your images and masks are read, without a model.")
    inspect.add_argument(
        "--out",
        type=Path,
        default=Path(),
        metavar="PATH",
        help=f"the contact sheet, or a folder for it (default: ./{CONTACT_SHEET})",
    )

    audit = add_command("audit", "Score SAM against your masks, and say what to do next.")
    add = audit.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="where the report goes")
    add(
        "--model",
        type=_names(),
        default=["vit_b"],
        metavar="NAME,...",
        help="vit_b (the default), vit_l, vit_h, sam2_tiny, hq_vit_b, a hub name or a file",
    )
    add(
        "--prompts",
        type=_names(list(METHODS)),
        default=list(DEFAULT_PROMPTS),
        metavar="NAME,...",
        help=f"any of {', '.join(METHODS)} (default: all but saliency and clicks)",
    )
    add(
        "--points",
        type=_points,
        default=[5, 2],
        metavar="IN,OUT",
        help="the numbers of inclusion and exclusion points (default: 5,2)",
    )

    tune = add_command("tune", "Fine-tune SAM on your labelled images, and say how much it gains.")
    add = tune.add_argument
    add("--out", type=Path, required=True, metavar="MODEL", help="the file to write")
    add(
        "--prompt",
        required=True,
        choices=["box", "none"],
        help="with box, the model learns to segment an object from its box. With none, it learns "
        "to find everything that is labelled, such as vessels or roads, with no prompt",
    )
    add("--model", default="vit_b", metavar="NAME", help="the model to start from (default: vit_b)")
    add(
        "--method",
        metavar="NAME",
        help="the only method to try: unet or head with no prompt, and single, decoder or head "
        "with boxes (default: the best)",
    )
    add(
        "--learn",
        choices=["auto", "classes", "objects", "merged"],
        default="auto",
        help="with no prompt, whether to learn a mask for each class, each separate object, or one "
        "mask of everything (default: objects if an image has two of one class, or else classes)",
    )
    add("--seed", type=int, default=0, help="the seed of the folds and of training (default: 0)")
    add(
        "--reviewed",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="a folder of `segment`, whose checked images are trained on too. It may be repeated",
    )
    for command in (inspect, audit, tune):
        add = command.add_argument
        add("images", type=Path, metavar="IMAGES", help="a folder of images")
        add(
            "masks",
            type=Path,
            metavar="MASKS",
            help="a folder of masks or label files, which may be IMAGES, or one COCO file",
        )
        group = command.add_argument_group("how your files are read")
        for key, details in _READING.items():
            group.add_argument(f"--{key.replace('_', '-')}", **details)

    segment = add_command("segment", "Predict masks for new images, and export them.")
    add = segment.add_argument
    add("images", type=Path, metavar="IMAGES", help="a folder of images")
    add("--out", type=Path, required=True, metavar="DIR", help="where the masks go")
    add(
        "--model",
        default="vit_b",
        metavar="NAME",
        help="a model's name, or a tuned model's file (default: vit_b)",
    )
    add(
        "--boxes",
        type=Path,
        metavar="PATH",
        help="the objects' boxes, as COCO, YOLO, Pascal VOC, labelme or masks",
    )
    add(
        "--mask",
        default="confident",
        choices=["confident", "first", "single"],
        help="which of SAM's masks to take, as the audit recommends for this model. The first is "
        "mostly the largest of three for ViT-B, and the smallest for ViT-H (default: confident)",
    )
    add("--bands", **_READING["bands"])
    add("--range", **_READING["range"])
    add(
        "--format",
        default=(),
        metavar="NAME,...",
        help="export to yolo, labelme or both, as well as to COCO",
    )
    add(
        "--threshold",
        type=float,
        metavar="P",
        help="the probability from which a pixel is in a mask (default: the model's)",
    )
    add(
        "--min-area",
        type=int,
        metavar="PIXELS",
        help="remove the pieces of a mask that are smaller than this (default: the model's)",
    )
    add(
        "--class-name", metavar="NAME", help="the class of objects that have none (default: object)"
    )
    for command in (audit, tune, segment):
        command.add_argument(
            "--tile",
            default="auto",
            metavar="auto|off|PIXELS",
            help="how images are cut into tiles or crops. auto cuts only those over 1024 px",
        )

    review = add_command("review", "Check and correct the predicted masks in your browser.")
    review.add_argument("out", type=Path, metavar="DIR", help="a folder that segment wrote")
    review.add_argument(
        "--port", type=int, default=0, help="the port to listen on (default: any free one)"
    )
    review.set_defaults(run=Lazy("samscope.reviewing.server:serve"))

    bench = add_command("bench", "Time encoding, decoding and training against their baselines.")
    add = bench.add_argument
    add("stages", nargs="*", metavar="STAGE", help="the stages to time (default: all)")
    add("--model", help="vit_b (on a CPU), vit_l, vit_h (on a GPU) or a checkpoint")
    add("--random-weights", action="store_true", help="download nothing")

    for command in (audit, tune, segment, bench):
        command.add_argument(
            "--precision",
            default="auto",
            choices=["auto", "fp32", "bf16", "int8"],
            help="the image encoder's precision. auto takes bf16 where the device has it",
        )
    for command in (audit, tune, segment, review, bench):
        command.add_argument(
            "--device",
            default="auto",
            choices=["auto", "cpu", "cuda"],
            help="where the networks run. auto takes a GPU if there is one",
        )
    bench.set_defaults(run=Lazy("samscope.bench.suite:run_benchmarks"))
    for command, run in ((inspect, _inspect), (audit, _audit), (tune, _tune), (segment, _segment)):
        command.set_defaults(run=run)
    return parser


def _names(known: Sequence[str] = ()) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))
        if not names:
            raise argparse.ArgumentTypeError("it names nothing")
        if known and (unknown := [name for name in names if name not in known]):
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} isn't one of {', '.join(known)}")
        return names

    return parse


def _points(text: str) -> list[int]:
    try:
        return checked_points([int(part) for part in text.split(",")])
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} must be 1 to 50 points inside and 0 to 50 outside, such as 5,2"
        ) from None


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} must be a whole number, at least 1")
    return int(text)


_READING: dict[str, dict[str, Any]] = {
    "image_names": {
        "metavar": "PATTERN",
        "help": "the images' paths within IMAGES, such as '{id}_test.tif'",
    },
    "mask_names": {
        "metavar": "PATTERN",
        "help": "the masks' paths within MASKS, such as '{id}/masks/*.png'",
    },
    "masks_are": {
        "choices": ["auto", "binary", "instances"],
        "default": "auto",
        "help": "whether a mask file holds one object, or an object for each value",
    },
    "void": {"metavar": "VALUE", "help": "the mask value, or R,G,B, that scoring ignores"},
    "background": {"metavar": "VALUE", "help": "the mask value, or R,G,B, of the background"},
    "categories": {"metavar": "NAME,...", "help": "keep only objects of these classes"},
    "split_components": {"action": "store_true", "help": "make each separate piece an object"},
    "include_crowds": {
        "action": "store_true",
        "help": "also read the annotations that COCO marks as iscrowd",
    },
    "bands": {
        "metavar": "R,G,B",
        "help": "one or three bands of the images to use, counted from 1",
    },
    "range": {
        "metavar": "LOW,HIGH",
        "help": "the values of a photo that become black and white (default: a tuned model's, or "
        "else one range that is found for all photos of more than 8 bits)",
    },
    "limit": {"type": _count, "metavar": "N", "help": "take only N images, at random"},
}
