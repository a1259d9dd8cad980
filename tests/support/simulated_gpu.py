"""A stand-in for CUDA, which checks where tensors are, and nothing about kernels or speed.

The data stays on the CPU. Storages on the "GPU" are marked, and what CUDA would refuse raises.
"""

import weakref
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

CUDA = torch.device("cuda")
MEMORY = 2**36
# These take tensors from both devices.
_MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "_parse_to"}
_INDEXING = {"__getitem__", "__setitem__"}


class SimulatedGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self._marked = weakref.WeakSet()
        self.used = self.peak = 0
        self.limit = MEMORY

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name == "__get__":
            return self._property(function, args[0])
        if name in ("to", "cpu", "cuda"):
            return self._move(name, *args, **kwargs)
        if name == "_parse_to":
            return function(*args, **kwargs)
        tensors = _tensors([args, kwargs])
        on_gpu = any(map(self._holds, tensors))
        if name in ("numpy", "__array__") and on_gpu:
            raise TypeError("can't convert a cuda tensor to numpy")
        # CUDA takes a number from the CPU, and indices too.
        strays = [each for each in tensors if each.ndim and not self._holds(each)]
        if name in _INDEXING:
            strays = [] if self._holds(args[0]) else strays[:1] * _is_indexed_on(self, args)
        if on_gpu and strays and name not in _MAY_MIX:
            raise RuntimeError(f"{name} expected all tensors to be on the same device")
        if kwargs.get("device") is not None:
            on_gpu, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", "cpu"
        result = function(*args, **kwargs)
        return self._mark(result) if on_gpu and name not in _MAY_MIX else result

    def _holds(self, tensor):
        return tensor.untyped_storage() in self._marked

    def _property(self, getter, tensor):
        value = getter(tensor)
        if not self._holds(tensor):
            return value
        facts = {"device": CUDA, "is_cuda": True, "is_cpu": False}
        return facts.get(getter.__self__.__name__, self._mark(value))

    def _move(self, name, tensor, *args, **kwargs):
        if name != "to":
            args, kwargs = [name], {}
        copy = kwargs.pop("copy", False)
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        to_gpu = self._holds(tensor) if device is None else device.type == "cuda"
        if args and torch.is_tensor(args[0]):
            to_gpu = self._holds(args[0])
        copy |= to_gpu != self._holds(tensor)
        moved = tensor.to(dtype=dtype, copy=copy, memory_format=layout or torch.preserve_format)
        return self._mark(moved) if to_gpu else moved

    def _mark(self, result):
        for storage in (each.untyped_storage() for each in _tensors(result)):
            if storage not in self._marked:
                if self.used + storage.nbytes() > self.limit:
                    raise torch.OutOfMemoryError("The simulated GPU is out of memory.")
                self._marked.add(storage)
                self._take(storage.nbytes())
                weakref.finalize(storage, self._take, -storage.nbytes())
        return result

    def _take(self, size):
        self.used += size
        self.peak = max(self.peak, self.used)


def _tensors(tree):
    return [each for each in tree_leaves(tree) if isinstance(each, torch.Tensor)]


def _is_indexed_on(gpu, args):
    return any(map(gpu._holds, _tensors(args[1])))


def _load(file, map_location="cpu", load=torch.load, **options):
    loaded = load(file, map_location="cpu", **options)
    return tree_map_only(torch.Tensor, lambda each: each.to(map_location), loaded)


@contextmanager
def simulated_gpu():
    gpu = SimulatedGpu()
    cuda = {
        "is_bf16_supported": lambda **_: True,
        "empty_cache": lambda: None,
        "memory_allocated": lambda: gpu.used,
        "memory_reserved": lambda: gpu.used,
        "max_memory_allocated": lambda: gpu.peak,
        "reset_peak_memory_stats": lambda: setattr(gpu, "peak", gpu.used),
        "mem_get_info": lambda: (MEMORY - gpu.used, MEMORY),
        "set_per_process_memory_fraction": lambda share: setattr(gpu, "limit", share * MEMORY),
    }
    autocast = torch.autocast
    with ExitStack() as stack:
        for context in (
            patch.multiple(torch.cuda, **cuda),
            patch("samscope.models.devices._cuda_problem", lambda: None),
            patch.object(torch, "load", _load),
            patch.object(torch, "compile", lambda function, **_: function),
            patch.object(torch, "autocast", lambda *_, **__: autocast("cpu", enabled=False)),
            gpu,
        ):
            stack.enter_context(context)
        yield
