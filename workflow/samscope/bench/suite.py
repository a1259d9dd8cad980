"""`samscope bench`, which prints a Markdown table."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
from segment_anything import sam_model_registry

from samscope.bench.embedding import compare_encoders, compare_peers
from samscope.bench.paper_cost import project_paper
from samscope.bench.predicting import compare_decoding, compare_finetuning, compare_predicting
from samscope.bench.startup import compare_startup
from samscope.bench.strategies import compare_prompting
from samscope.bench.style_transfer import compare_style_transfer
from samscope.bench.timing import Comparison, Options
from samscope.bench.tree_likeness import compare_sweep
from samscope.core.errors import InputError
from samscope.models.hardware import resolve_device, resolve_precision
from samscope.models.loading import find_sam_weights
from samscope.models.weights import Weights, find_weights

STAGES: dict[str, Callable[[Options], Iterator[Comparison]]] = {
    "encoder": compare_encoders,
    "peers": compare_peers,
    "predict": compare_predicting,
    "decoder": compare_decoding,
    "finetuning": compare_finetuning,
    "style_transfer": compare_style_transfer,
    "tree_likeness": compare_sweep,
    "prompting": compare_prompting,
    "startup": compare_startup,
}


def run_benchmarks(
    stages: Sequence[str], model: str | None, random_weights: bool, device: str, precision: str
) -> None:
    if unknown := [stage for stage in stages if stage not in STAGES]:
        raise InputError(f"{unknown[0]!r} is not a stage. Choose from {', '.join(STAGES)}.")
    hardware = resolve_device(device)
    name = model or {"cpu": "vit_b", "cuda": "vit_h"}[hardware.type]
    with tempfile.TemporaryDirectory() as folder:

        def find(name: str) -> Weights:
            return _random_sam(name, Path(folder)) if random_weights else find_sam_weights(name)

        options = Options(name, find, hardware, resolve_precision(precision, hardware))
        kind = "random" if random_weights else "real"
        print(f"{_machine(hardware)}, torch {torch.__version__}, SAM with {kind} weights\n")
        rates = _print_table(stages or list(STAGES), options)
    print("", *project_paper(rates, options.precision), sep="\n")


def _print_table(stages: Sequence[str], options: Options) -> dict[str, float]:
    print("| stage | baseline | baseline's time | our time | speed-up | agreement |")
    print("|---|---|---:|---:|---:|---|")
    rates: dict[str, float] = {}
    for stage in stages:
        for result in STAGES[stage](options):
            rates |= result.rates
            print(
                f"| {result.stage} | {result.baseline} | {result.baseline_seconds:.3g} s "
                f"| {result.seconds:.3g} s | {result.baseline_seconds / result.seconds:.1f}x "
                f"| {result.agreement} |",
                flush=True,
            )
    return rates


def _machine(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name()
    return f"{torch.get_num_threads()} CPU threads, {torch.backends.cpu.get_cpu_capability()}"


def _random_sam(name: str, folder: Path) -> Weights:
    if name not in sam_model_registry:
        raise InputError("--random-weights needs --model vit_b, vit_l or vit_h.")
    if not (path := folder / f"{name}.pth").exists():
        torch.manual_seed(0)
        state = sam_model_registry[name]().state_dict()
        for key in (key for key in state if "rel_pos" in key or "pos_embed" in key):
            state[key].normal_(std=0.02)  # They start at zero, which would check nothing.
        torch.save(state, path)
    return find_weights(name, str(path))
