"""The CPU back end of the image encoders: OpenVINO, with a cache of converted models.

A converted model holds fp32 weights and the output of every block. The precision and the blocks
are chosen when it is loaded, so one conversion serves them all. Only int8 needs a copy of its own.
"""

import os
import re
import shutil
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import skimage.data
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from samscope.core.code_hash import code_hash
from samscope.core.errors import InputError
from samscope.core.file_io import atomic
from samscope.core.hashing import digest_file
from samscope.core.locks import waiting_lock
from samscope.core.messages import inform, warn
from samscope.models.devices import float_precision
from samscope.models.encoder import INPUT_SIDE, Encoder, ImageEncoder, Maps, is_block, name_blocks
from samscope.models.int8 import Values, quantise
from samscope.models.weights import Checkpoint

CACHE_VARIABLE = "SAMSCOPE_CACHE"
_GRAPH, _EXPECTED, _CHECKSUMS = "encoder.xml", "expected.npy", "checksums.txt"
# Relative errors. Rounding to bf16 gives 0.01 to 0.03, and a faulty kernel has given 0.15.
_TOLERANCES = {"fp32": 0.001, "bf16": 0.07, "int8": 0.1}
# Everyday and medical photos, and a texture. They come with scikit-image.
_CALIBRATION = "coffee", "chelsea", "rocket", "camera", "immunohistochemistry", "retina", "grass"


class OpenVinoEncoder(Encoder):
    """Runs a converted model. `load_network` is called only if the cache lacks that model."""

    def __init__(
        self,
        weights: Checkpoint,
        load_network: Callable[[], ImageEncoder],
        precision: str,
        stretches: bool,
        blocks: Sequence[int] = (),
    ) -> None:
        super().__init__(torch.device("cpu"), precision, stretches)
        folder = converted_folder(weights)
        graph = _cached_graph(folder, weights.name, lambda: _convert(load_network()))
        if precision == "int8":
            expected = np.load(folder / _EXPECTED)
            folder = folder.with_name(f"{folder.name}-int8-{code_hash(OpenVinoEncoder)}")
            graph = _cached_graph(
                folder, f"{weights.name} to int8", lambda: (self._quantised(graph), expected)
            )
        names = [output.any_name for output in graph.outputs]
        self._names = [name for name in names if not is_block(name)]
        self._names += name_blocks(blocks, depth=len(names) - len(self._names))
        outputs = [graph.output(name) for name in self._names]
        selected = import_openvino().Model(outputs, graph.get_parameters())
        self._compiled = compile_graph(selected, precision)
        self._in_use = threading.Lock()  # A compiled model serves one call at a time.
        self._check_once(folder, weights, precision)

    def _quantised(self, graph: Any) -> Any:
        def run(values: list[Any]) -> Iterator[tuple[Values, ...]]:
            probing = compile_graph(import_openvino().Model(values, graph.get_parameters()), "int8")
            for name in _CALIBRATION:
                photo = np.asarray(Image.fromarray(getattr(skimage.data, name)()).convert("RGB"))
                yield probing(self._normalise([self._resize(photo)]).numpy()).to_tuple()

        quantise(graph, run)
        return graph

    def _check_once(self, folder: Path, weights: Checkpoint, precision: str) -> None:
        """Compare one embedding with torch's, the first time that this kind of CPU runs the model.

        OpenVINO generates kernels for each CPU and precision, and a faulty one raises no error.
        """
        passed = folder / re.sub(r"\W+", "-", f"passed {precision} {cpu_name()}")
        if passed.exists():
            return
        expected = np.load(folder / _EXPECTED)
        embedding = self._encode(_example_pixels())["embedding"].numpy()
        error = np.linalg.norm(embedding - expected) / np.linalg.norm(expected)
        if not error < _TOLERANCES[precision]:
            raise InputError(
                f"On this CPU, OpenVINO's {precision} embedding from {weights.name} is {error:.1%} "
                "off torch's. Try another precision, or another version of OpenVINO."
            )
        with suppress(OSError):  # Then the next run checks again.
            passed.touch()

    def _encode(self, pixels: Tensor) -> Maps:
        with self._in_use:
            outputs = self._compiled(pixels.numpy()).to_tuple()
        return dict(zip(self._names, map(torch.from_numpy, outputs), strict=True))


def import_openvino() -> Any:
    """Import OpenVINO with its telemetry off."""
    # It reports each import and conversion to its makers, unless this package can't be imported.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    return import_module("openvino")


def cpu_name() -> str:
    """Return the CPU's name, as its maker gives it."""
    return str(import_openvino().Core().get_property("CPU", "FULL_DEVICE_NAME")).strip()


def _example_pixels() -> Tensor:
    """Return a photo as a (1, 3, 1024, 1024) input, with roughly the usual normalisation."""
    photo = torch.tensor(skimage.data.astronaut()).permute(2, 0, 1)[None]
    return functional.interpolate(photo / 64 - 2, INPUT_SIDE, mode="bilinear").contiguous()


def convert_to_graph(network: nn.Module) -> Any:
    """Convert a network that takes one normalised image to an OpenVINO model."""
    pixels = _example_pixels()
    # The tracer warns that the graph fits only this size of image, as SAM does.
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        traced = torch.jit.trace(network.eval(), pixels, check_trace=False)
        return import_openvino().convert_model(traced, input=[pixels.shape])


def compile_graph(graph: Any, precision: str) -> Any:
    """Compile an OpenVINO model for this CPU, with as many threads as torch may use."""
    core, precision = import_openvino().Core(), float_precision(precision, torch.device("cpu"))
    settings = {
        # Left to itself, OpenVINO takes 16 bits wherever the CPU has them.
        "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[precision],
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "ENABLE_HYPER_THREADING": True,
        # Jobs that share a machine would all be pinned to its first cores.
        "ENABLE_CPU_PINNING": False,
    }
    compiled = core.compile_model(graph, "CPU", settings)
    used = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
    if used != settings["INFERENCE_PRECISION_HINT"]:
        warn(f"This CPU can't compute in {precision}, so the encoder computes in {used}.")
    return compiled


def converted_folder(weights: Checkpoint) -> Path:
    """Return the folder in which the cache keeps the converted encoder of these weights."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    root = Path(os.environ.get(CACHE_VARIABLE) or user_cache / "samscope").expanduser()
    release = import_openvino().__version__.partition("-")[0]
    code = code_hash(_convert, _save_graph, "samscope.models.registry:FAMILIES")
    return root / "openvino" / f"{weights.sha256[:16]}-{release}-{code}"


def _cached_graph(folder: Path, name: str, convert: Callable[[], tuple[Any, Values]]) -> Any:
    """Read a model from the cache. `convert` makes it, with torch's embedding of the example."""
    try:
        if not _is_intact(folder):  # Only a conversion takes the lock, so a cache may be read-only.
            with waiting_lock(folder.with_name(f"{folder.name}.lock")):
                if not _is_intact(folder):
                    why = "again, since its converted copy is damaged" * folder.exists() or "once"
                    inform(f"Converting {name} for this CPU {why}. It is kept in {folder}.")
                    _save_graph(*convert(), folder)
        return import_openvino().Core().read_model(folder / _GRAPH)
    except OSError as error:
        raise InputError(
            f"The converted encoder can't be kept in {folder.parent}: {error}. "
            f"Set {CACHE_VARIABLE} to a folder that you can write to."
        ) from error


class _AllOutputs(nn.Module):
    """A network that gives its maps and every block's output as a tuple, which the tracer needs."""

    def __init__(self, network: ImageEncoder) -> None:
        super().__init__()
        self.network = network
        self.names: list[str] = []
        self.embedding = torch.empty(0)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        maps = self.network.encode(pixels, range(len(self.network.blocks)))
        self.names, self.embedding = list(maps), maps["embedding"]
        return tuple(maps.values())


def _convert(network: ImageEncoder) -> tuple[Any, Values]:
    graph = convert_to_graph(traced := _AllOutputs(network))
    for output, name in zip(graph.outputs, traced.names, strict=True):
        output.set_names({name})
    return graph, traced.embedding.numpy()


def _save_graph(graph: Any, expected: Values, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with atomic(folder) as draft:
        draft.mkdir()
        np.save(draft / _EXPECTED, expected)
        try:
            import_openvino().save_model(graph, draft / _GRAPH, compress_to_fp16=False)
        except RuntimeError as error:  # That is how OpenVINO reports a full disk.
            raise OSError(" ".join(str(error).split())) from error
        (draft / _CHECKSUMS).write_bytes(_checksums(draft))


def _is_intact(folder: Path) -> bool:
    try:
        return (folder / _CHECKSUMS).read_bytes() == _checksums(folder)
    except FileNotFoundError:
        return False


def _checksums(folder: Path) -> bytes:
    files = folder / _GRAPH, (folder / _GRAPH).with_suffix(".bin"), folder / _EXPECTED
    return "".join(f"{digest_file(file)}  {file.name}\n" for file in files).encode()
