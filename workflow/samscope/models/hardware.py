"""Where, and in what precision, a network runs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from samscope.core.cards import list_cards, visible_cards
from samscope.core.errors import InputError
from samscope.core.progress import warn

_FITTING_WHEEL = "Install a torch that fits it, from https://pytorch.org/get-started/locally/"


def resolve_device(device: str) -> torch.device:
    if device not in ("auto", "cpu", "cuda"):
        unsupported = " Apple's GPUs aren't supported." * (device == "mps")
        raise InputError(f"device is {device!r}, but must be auto, cpu or cuda.{unsupported}")
    if device == "cpu":
        return torch.device("cpu")
    if (problem := _cuda_problem()) is None:
        return torch.device("cuda")
    if device == "cuda":
        raise InputError(f"device is cuda, but {problem}")
    if visible_cards():
        warn(f"This takes the CPU, since {problem}")
    elif torch.backends.mps.is_available():
        warn("This takes the CPU, since Apple's GPUs aren't supported.")
    return torch.device("cpu")


@contextmanager
def exact_fp32() -> Iterator[None]:
    """Unless told not to, cuDNN convolves fp32 with only 10 of its 23 bits."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def _cuda_problem() -> str | None:
    target = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU"
    build = f"torch {torch.__version__}, built for {target}"
    if not torch.cuda.is_available():
        cards = list_cards() if visible_cards() else []
        found = f" It has {cards[0]}, which {build}, can't use. {_FITTING_WHEEL}" if cards else ""
        return f"PyTorch finds no CUDA device on this machine.{found}"
    major, minor = torch.cuda.get_device_capability()
    oldest = min(
        map(int, re.findall(r"(?:sm|compute)_(\d+)", str(torch.cuda.get_arch_list()))), default=0
    )
    if 10 * major + minor < oldest:
        return f"the {torch.cuda.get_device_name()} is too old for {build}. {_FITTING_WHEEL}"
    return None


def resolve_precision(precision: str, device: torch.device) -> str:
    if precision == "auto":
        return "bf16" if _has_native_bf16(device) else "fp32"
    if precision not in ("fp32", "bf16"):
        raise InputError(f"precision is {precision!r}, but must be auto, fp32 or bf16.")
    return precision


def _has_native_bf16(device: torch.device) -> bool:
    # Emulated bf16 is several times slower than fp32.
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())
