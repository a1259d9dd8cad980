"""`samscope bench`, which prints a Markdown table."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import skimage.data
import torch
import transformers
from PIL import Image
from segment_anything import sam_model_registry

from samscope.bench.decoding import compare_decoding, compare_finetuning, compare_predicting
from samscope.bench.encoding import compare_encoders, compare_peers, compare_sam2
from samscope.bench.measures import compare_prompting, compare_sweep
from samscope.bench.style_transfer import compare_style_transfer
from samscope.bench.timing import Comparison, Options, best_times
from samscope.core.errors import InputError
from samscope.models.devices import resolve_device, resolve_precision
from samscope.models.openvino_encoder import CACHE_VARIABLE, cpu_name
from samscope.models.predictor import find_sam_weights
from samscope.models.weights import Weights, find_weights

_CPU_STAGES = ("tree_likeness", "prompting", "startup")


def run_benchmarks(
    stages: Sequence[str] = (),
    model: str | None = None,
    random_weights: bool = False,
    device: str = "auto",
    precision: str = "auto",
) -> None:
    """Print the timings of these stages, or of all that suit the device and the weights."""
    if unknown := [stage for stage in stages if stage not in STAGES]:
        raise InputError(f"{unknown[0]!r} is not a stage. Choose from {', '.join(STAGES)}.")
    hardware = resolve_device(device)
    name = model or {"cpu": "vit_b", "cuda": "vit_h"}[hardware.type]
    left_out = set(_CPU_STAGES) if hardware.type == "cuda" else set()
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ):
        if random_weights:
            os.environ[CACHE_VARIABLE] = folder  # Their converted models aren't worth keeping.
            left_out.add("startup")  # An audit downloads its texture network.

        def find(name: str) -> Weights:
            return _random_sam(name, Path(folder)) if random_weights else find_sam_weights(name)

        options = Options(name, find, hardware, resolve_precision(precision, hardware))
        kind = "random" if random_weights else "real"
        print(f"{_machine(hardware)}, torch {torch.__version__}, SAM with {kind} weights\n")
        _print_table(stages or [each for each in STAGES if each not in left_out], options)


def _print_table(stages: Sequence[str], options: Options) -> None:
    print("| stage | baseline | baseline's time | our time | speed-up | agreement |")
    print("|---|---|---:|---:|---:|---|")
    for stage in stages:
        for result in STAGES[stage](options):
            print(
                f"| {result.stage} | {result.baseline} | {result.baseline_seconds:.3g} s "
                f"| {result.seconds:.3g} s | {result.baseline_seconds / result.seconds:.2f}x "
                f"| {result.agreement} |",
                flush=True,
            )


def _machine(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name()
    instructions = torch.backends.cpu.get_cpu_capability()
    return f"{cpu_name()} with {instructions}, {torch.get_num_threads()} threads"


def _random_sam(name: str, folder: Path) -> Weights:
    torch.manual_seed(0)
    if name == "sam2_tiny":  # transformers' default sizes are this model's.
        transformers.Sam2Model(transformers.Sam2Config()).save_pretrained(folder / name)
        return find_weights(name, str(folder / name))
    if name not in sam_model_registry:
        raise InputError("--random-weights needs --model vit_b, vit_l or vit_h.")
    if not (path := folder / f"{name}.pth").exists():
        state = sam_model_registry[name]().state_dict()
        for key in (key for key in state if "rel_pos" in key or "pos_embed" in key):
            state[key].normal_(std=0.02)  # They start at zero, which would check nothing.
        torch.save(state, path)
    return find_weights(name, str(path))


def compare_startup(options: Options) -> Iterator[Comparison]:
    """Time an audit that has nothing to do, and `--help`, beside importing torch."""

    def python(*arguments: str) -> bytes:
        return subprocess.run(
            [sys.executable, *arguments], cwd=folder, check=True, capture_output=True
        ).stdout

    with tempfile.TemporaryDirectory() as folder:
        Image.fromarray(skimage.data.coffee()).save(Path(folder, "cup.png"))
        Image.fromarray(np.hypot(*np.ogrid[-130:270, -290:310]) < 110).save(
            Path(folder, "cup_mask.png")
        )
        command = partial(python, "-c", "from samscope.cli.main import main; main()")
        flags = ["--model", options.weights.source, "--precision", options.precision]
        flags += ["--device", options.device.type, "--out", "out"]
        audit = partial(command, "audit", ".", ".", *flags)
        first = audit()
        torch_time, *times = best_times(
            partial(python, "-c", "import torch"), audit, partial(command, "--help")
        )
        agreement = "the same answer" if audit() == first else "DIFFERENT"
    yield Comparison("an audit with nothing to do", "import torch", torch_time, times[0], agreement)
    yield Comparison("samscope --help", "import torch", torch_time, times[1], "")


STAGES: dict[str, Callable[[Options], Iterator[Comparison]]] = {
    "encoder": compare_encoders,
    "peers": compare_peers,
    "sam2": compare_sam2,
    "predict": compare_predicting,
    "decoder": compare_decoding,
    "finetuning": compare_finetuning,
    "style_transfer": compare_style_transfer,
    "tree_likeness": compare_sweep,
    "prompting": compare_prompting,
    "startup": compare_startup,
}
