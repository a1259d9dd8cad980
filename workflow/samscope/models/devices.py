"""Where, and in what precision, a network runs."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

import torch

from samscope.core.errors import InputError
from samscope.core.gpus import can_build_triton_kernels, list_gpus, visible_gpus
from samscope.core.messages import warn

_FITTING_WHEEL = "Install a torch that fits it, from https://pytorch.org/get-started/locally/"

T = TypeVar("T")
R = TypeVar("R")

_MAX_LOADERS = 6


def resolve_device(device: str) -> torch.device:
    """Turn `auto`, `cpu` or `cuda` into a device that works, or say why there is none."""
    if device not in ("auto", "cpu", "cuda"):
        unsupported = " Apple's GPUs aren't supported." * (device == "mps")
        raise InputError(f"device is {device!r}, but must be auto, cpu or cuda.{unsupported}")
    if device == "cpu":
        return torch.device("cpu")
    if (problem := _cuda_problem()) is None:
        _avoid_triton_if_unbuildable()
        return torch.device("cuda")
    if device == "cuda":
        raise InputError(f"device is cuda, but {problem}")
    if visible_gpus():
        warn(f"This takes the CPU, since {problem}")
    elif torch.backends.mps.is_available():
        warn("This takes the CPU, since Apple's GPUs aren't supported.")
    return torch.device("cpu")


@contextmanager
def exact_fp32() -> Iterator[None]:
    """Make cuDNN convolve fp32 with all 23 bits, where by default it takes only 10."""
    # The older `cudnn.flags` raises an error once anyone has used these newer settings.
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = before


def _avoid_triton_if_unbuildable() -> None:
    """Turn off the Triton kernels that newer versions of torch use for some small products."""
    overrides = getattr(torch.backends, "python_native", None)
    if overrides and not can_build_triton_kernels():
        overrides.triton.enabled = False


def _cuda_problem() -> str | None:
    target = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU"
    build = f"torch {torch.__version__}, built for {target}"
    if not torch.cuda.is_available():
        gpus = list_gpus() if visible_gpus() else []
        found = f" It has {gpus[0]}, which {build}, can't use. {_FITTING_WHEEL}" if gpus else ""
        return f"PyTorch finds no CUDA device on this machine.{found}"
    major, minor = torch.cuda.get_device_capability()
    oldest = min(
        map(int, re.findall(r"(?:sm|compute)_(\d+)", str(torch.cuda.get_arch_list()))), default=0
    )
    if 10 * major + minor < oldest:
        return f"the {torch.cuda.get_device_name()} is too old for {build}. {_FITTING_WHEEL}"
    return None


def resolve_precision(precision: str, device: torch.device) -> str:
    """Turn `auto` into bf16 where the device has instructions for it, and otherwise into fp32."""
    if precision == "auto":
        return "bf16" if _has_native_bf16(device) else "fp32"
    if precision not in ("fp32", "bf16", "int8"):
        raise InputError(f"precision is {precision!r}, but must be auto, fp32, bf16 or int8.")
    if precision == "int8" and device.type != "cpu":
        raise InputError("int8 is only for a CPU. On a GPU, choose the precision auto.")
    if precision == "int8" and not has_native_int8():
        raise InputError(
            "int8 would gain nothing on this CPU, which has neither VNNI nor AMX. "
            "Choose the precision auto."
        )
    return precision


def float_precision(precision: str, device: torch.device) -> str:
    """Return the precision of all that isn't quantised, which with int8 is that of `auto`."""
    return resolve_precision(precision.replace("int8", "auto"), device)


def has_native_int8() -> bool:
    """Tell whether the CPU multiplies bytes faster than floats, and with no overflow."""
    return any(map(torch.cpu.get_capabilities().get, ("avx512_vnni", "avx_vnni", "amx_int8")))


def _has_native_bf16(device: torch.device) -> bool:
    # Emulated bf16 is several times slower than fp32.
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class Batcher:
    """A splitter of work into batches, whose `size` halves whenever the GPU runs out of memory."""

    def __init__(self, size: int) -> None:
        self.size = size

    def map(
        self, function: Callable[[list[T]], R], items: Iterable[T], at_most: int | None = None
    ) -> Iterator[R]:
        """Yield the result of each batch, in order."""
        remaining = iter(items)
        waiting: list[T] = []
        while True:
            size = min(self.size, at_most or self.size)
            waiting += islice(remaining, max(size - len(waiting), 0))
            if not (batch := waiting[:size]):
                return
            try:
                result = function(batch)
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise
                self.size = len(batch) // 2
                warn(f"The GPU ran out of memory. Going on in batches of {self.size}.")
            else:
                del waiting[: len(batch)]
                yield result


def prefetch(load: Callable[[T], R], items: Iterable[T], ahead: int) -> Iterator[R]:
    """Load the items in order, with threads that stay no more than `ahead` items in front."""
    remaining = iter(items)
    with ThreadPoolExecutor(min(ahead, _MAX_LOADERS)) as pool:
        loading = deque(pool.submit(load, item) for item in islice(remaining, ahead))
        while loading:
            loaded = loading.popleft().result()
            loading.extend(pool.submit(load, item) for item in islice(remaining, 1))
            yield loaded
