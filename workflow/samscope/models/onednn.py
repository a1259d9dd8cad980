"""Linear layers through oneDNN, with weights laid out once for its kernels.

torch sends fp32 products to MKL, which is much the slower on AMD's processors.
"""

from functools import cache
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional


def can_pack(weight: Tensor) -> bool:
    has_kernels = (
        torch.backends.cpu.get_cpu_capability().startswith("AVX")
        and torch.backends.mkldnn.is_available()
    )
    if weight.device.type != "cpu" or not has_kernels:
        return False
    return weight.dtype == torch.float32 or bool(torch.cpu._is_avx512_bf16_supported())


@cache
def is_mkl_slow() -> bool:
    return "GenuineIntel" not in Path("/proc/cpuinfo").read_text()


def linear(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """torch's `linear`, on whichever kernel is the faster here. Only torch's gives a gradient."""
    if _is_faster(weight):
        return torch.ops.mkldnn._linear_pointwise(values, weight, bias, "none", [], "")
    return functional.linear(values, weight, bias)


def product(left: Tensor, right: Tensor) -> Tensor:
    """The same for `left @ right`, of (B, rows, k) and (1 or B, k, columns)."""
    if not _is_faster(right):
        return left @ right
    if len(right) == 1:
        return linear(left, right[0].T)
    return torch.stack([linear(*pair) for pair in zip(left, right.mT, strict=True)])


def _is_faster(weight: Tensor) -> bool:
    return not torch.is_grad_enabled() and can_pack(weight) and is_mkl_slow()
