"""The `samscope` command."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from samscope.auditing.thresholds import DEFAULT_PROMPTS
from samscope.core.errors import InputError
from samscope.core.paths import CONTACT_SHEET
from samscope.methods.registry import METHODS
from samscope.pipeline.runner import snakemake_command


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


def main() -> None:
    try:
        if sys.argv[1:2] == ["run"]:
            os.execv(sys.executable, snakemake_command(sys.argv[2:]))
        options = vars(_parser().parse_args())
        reading = {key: options.pop(key) for key in _READING if key in options}
        # Each imports only what it needs, so that `inspect` and `--help` don't wait for torch.
        if (command := options.pop("command")) == "audit":
            from samscope.cli.audit import run_audit
            from samscope.cli.request import Request

            run_audit(Request(**options, reading=reading))
        elif command == "inspect":
            from samscope.cli.inspection import run_inspection

            run_inspection(**options, reading=reading)
        elif command == "tune":
            from samscope.cli.tune_command import run_tuning

            run_tuning(**options, reading=reading)
        elif command == "segment":
            from samscope.cli.segment_command import run_segmenting

            run_segmenting(**options, reading=reading)
        else:
            from samscope.bench.suite import run_benchmarks

            run_benchmarks(**options)
    except (InputError, OSError) as error:
        sys.exit(f"samscope: {error}")
    except KeyboardInterrupt:
        print("\nsamscope: stopped. Run the same command to go on.", file=sys.stderr)
        sys.exit(130)


def _parser() -> _Parser:
    parser = _Parser(prog="samscope", description="Where SAM fails, and how to prompt it.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("run", help="run the workflow in this folder, with Snakemake's arguments")

    inspect = commands.add_parser("inspect", help="show how your images and masks are read")
    inspect.add_argument(
        "--out",
        type=Path,
        default=Path(),
        metavar="PATH",
        help=f"the contact sheet, or a folder for it (./{CONTACT_SHEET})",
    )

    audit = commands.add_parser("audit", help="report how SAM does on your own images")
    add = audit.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="where the report goes")
    add(
        "--model",
        dest="models",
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
        help=f"out of {', '.join(METHODS)} (all but saliency and clicks)",
    )
    add("--points", type=_points, default=[5, 2], metavar="IN,OUT", help="points to place (5,2)")

    tune = commands.add_parser("tune", help="make SAM better on your images, and say by how much")
    add = tune.add_argument
    add("--out", type=Path, required=True, metavar="MODEL", help="the file to write")
    add(
        "--prompt",
        required=True,
        choices=["box", "none"],
        help="each object from its box, or all that is labelled with no prompt",
    )
    add("--model", default="vit_b", metavar="NAME", help="the model to start from (vit_b)")
    for command in (inspect, audit, tune):
        add = command.add_argument
        add("images", type=Path, metavar="IMAGES", help="a folder of images")
        add(
            "masks",
            type=Path,
            metavar="MASKS",
            help="a folder, which may be IMAGES, or a COCO JSON",
        )
        group = command.add_argument_group("reading")
        for key, details in _READING.items():
            group.add_argument(f"--{key.replace('_', '-')}", **details)

    segment = commands.add_parser("segment", help="make masks for images that have none")
    add = segment.add_argument
    add("images", type=Path, metavar="IMAGES", help="a folder of images")
    add("--out", type=Path, required=True, metavar="DIR", help="where the masks go")
    add("--model", default="vit_b", metavar="NAME", help="a name (vit_b), or a tuned model's file")
    add("--boxes", type=Path, metavar="PATH", help="a COCO JSON, or a folder of YOLO's .txt files")
    add(
        "--mask",
        default="confident",
        choices=["confident", "first", "single"],
        help="which of SAM's masks to take, as the audit recommends (confident)",
    )
    add("--bands", **_READING["bands"])

    bench = commands.add_parser("bench", help="time the hot stages beside their baselines")
    add = bench.add_argument
    add("stages", nargs="*", metavar="STAGE", help="the stages to time (all)")
    add("--model", help="vit_b (on a CPU), vit_l, vit_h (on a GPU) or a checkpoint")
    add("--random-weights", action="store_true", help="download nothing")

    for command in (audit, tune, segment, bench):
        command.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
        command.add_argument("--precision", default="auto", choices=["auto", "fp32", "bf16"])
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
    counts = [int(part) if part.strip().isdecimal() else -1 for part in text.split(",")]
    if len(counts) != 2 or not (1 <= counts[0] <= 50 and 0 <= counts[1] <= 50):
        raise argparse.ArgumentTypeError(
            f"{text!r} must be 1 to 50 points inside and 0 to 50 outside, such as 5,2"
        )
    return counts


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} must be a whole number, at least 1")
    return int(text)


_READING: dict[str, dict[str, Any]] = {
    "image_names": {"metavar": "PATTERN", "help": "paths below IMAGES, such as '{id}_test.tif'"},
    "mask_names": {"metavar": "PATTERN", "help": "paths below MASKS, such as '{id}/masks/*.png'"},
    "masks_are": {
        "choices": ["auto", "binary", "instances"],
        "default": "auto",
        "help": "one object in a mask file, or one for each value",
    },
    "void": {"metavar": "VALUE", "help": "the mask value, or R,G,B, that scoring ignores"},
    "background": {"metavar": "VALUE", "help": "the mask value, or R,G,B, that is no object"},
    "categories": {"metavar": "NAME,...", "help": "keep only objects of these classes"},
    "split_components": {"action": "store_true", "help": "make each separate piece an object"},
    "include_crowds": {"action": "store_true", "help": "read what COCO marks as iscrowd too"},
    "bands": {"metavar": "R,G,B", "help": "the photos' bands to use, one or three, from 1"},
    "limit": {"type": _count, "metavar": "N", "help": "take only N images, at random"},
}
