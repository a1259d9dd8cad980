"""SAM's stock image encoder on other runtimes."""

import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import torch
from segment_anything.modeling import Sam
from torch import Tensor

from samscope.bench.timing import Options
from samscope.models.pretrained import load_pretrained


def load_peers(sam: Sam, pixels: Tensor, options: Options) -> dict[str, Callable[[], Tensor]]:
    """Each encodes these normalised pixels, in the precision that ours has."""
    peers = {}
    if Path(options.weights.path).with_name("config.json").exists():
        peers["transformers"] = _on_transformers(pixels, options)
    if options.device.type == "cpu":
        with suppress(ModuleNotFoundError):  # It comes with the `bench` extra.
            peers["OpenVINO"] = _on_openvino(sam, pixels, options.precision)
    return peers


def _on_transformers(pixels: Tensor, options: Options) -> Callable[[], Tensor]:
    dtype = torch.bfloat16 if options.precision == "bf16" else torch.float32
    model = load_pretrained(options.weights, "SamModel").to(options.device, dtype)
    return lambda: model.get_image_embeddings(pixels.to(dtype))[0].float().cpu()


def _on_openvino(sam: Sam, pixels: Tensor, precision: str) -> Callable[[], Tensor]:
    # With this import barred, OpenVINO reports nothing to its makers.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    openvino = import_module("openvino")
    # The tracer warns that the graph fits only this size of image, as SAM does.
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        graph = openvino.convert_model(
            torch.jit.trace(sam.image_encoder, pixels, check_trace=False), input=[pixels.shape]
        )
    hint = {"INFERENCE_PRECISION_HINT": precision.replace("fp", "f")}
    compiled = openvino.compile_model(graph, "CPU", hint)
    return lambda: torch.from_numpy(compiled(pixels.numpy())[0][0])
