"""`samscope bench`, which prints a Markdown table."""

from collections.abc import Callable, Iterator, Sequence

import torch

from samscope.benchmarks.encoding import compare_encoders
from samscope.benchmarks.prompting import compare_prompting
from samscope.benchmarks.style_transfer import compare_style_transfer
from samscope.benchmarks.timing import Comparison, Options
from samscope.benchmarks.tree_likeness import compare_sweep
from samscope.errors import InputError
from samscope.models.hardware import resolve_device, resolve_precision

STAGES: dict[str, Callable[[Options], Iterator[Comparison]]] = {
    "encoder": compare_encoders,
    "tree_likeness": compare_sweep,
    "style_transfer": compare_style_transfer,
    "prompting": compare_prompting,
}


def run_benchmarks(stages: Sequence[str], model: str, device: str, precision: str) -> None:
    if unknown := [stage for stage in stages if stage not in STAGES]:
        raise InputError(f"{unknown[0]!r} is not a stage. Choose from {', '.join(STAGES)}.")
    hardware = resolve_device(device)
    options = Options(model, hardware, resolve_precision(precision, hardware))
    if hardware.type == "cuda":
        machine = torch.cuda.get_device_name()
    else:
        machine = (
            f"{torch.get_num_threads()} CPU threads, {torch.backends.cpu.get_cpu_capability()}"
        )
    print(f"{machine}, torch {torch.__version__}\n")
    print("| stage | baseline | baseline's time | our time | speed-up | agreement |")
    print("|---|---|---:|---:|---:|---|")
    for stage in stages or STAGES:
        for result in STAGES[stage](options):
            print(
                f"| {result.stage} | {result.baseline} | {result.baseline_seconds:.3g} s "
                f"| {result.seconds:.3g} s | {result.baseline_seconds / result.seconds:.1f}x "
                f"| {result.agreement} |",
                flush=True,
            )
