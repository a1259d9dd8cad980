"""bf16 at a usable speed on a CPU that lacks it."""

from contextlib import nullcontext

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from samscope.models.devices import resolve_precision

_PRODUCTS = {"mm", "addmm", "bmm", "convolution", "convolution_backward"}


class _SummedInFp32(TorchDispatchMode):
    """As the hardware does it: exact products of bf16 values, summed in fp32 and rounded once."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.overloadpacket.__name__ in _PRODUCTS and args[0].dtype == torch.bfloat16:
            widened = (each.float() if torch.is_tensor(each) else each for each in args)
            return tree_map_only(
                torch.Tensor, torch.Tensor.bfloat16, function(*widened, **kwargs or {})
            )
        return function(*args, **kwargs or {})


def fast_bf16():
    is_native = resolve_precision("auto", torch.device("cpu")) == "bf16"
    return nullcontext() if is_native else _SummedInFp32()
