"""Where, and in what precision, a network runs."""

import os

import torch

from samscope.core.errors import InputError
from samscope.core.progress import warn


def resolve_device(device: str) -> torch.device:
    if device == "auto":
        if torch.cuda.is_available():
            return torch.device("cuda")
        if os.environ.get("CUDA_VISIBLE_DEVICES", "") not in ("", "-1"):
            warn("CUDA_VISIBLE_DEVICES names a GPU that PyTorch can't use, so this takes the CPU.")
        return torch.device("cpu")
    if device not in ("cpu", "cuda"):
        raise InputError(f"device is {device!r}, but must be auto, cpu or cuda.")
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("device is cuda, but PyTorch finds no CUDA device on this machine.")
    return torch.device(device)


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
