"""Our encoder beside segment-anything's own predictor, and beside other runtimes."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np
import skimage.data
import torch
from segment_anything import SamPredictor
from segment_anything.modeling import Sam
from segment_anything.utils.transforms import ResizeLongestSide
from torch import Tensor

from samscope.bench.timing import Comparison, Options, best_times
from samscope.models.encoder import INPUT_SIDE, Maps
from samscope.models.predictor import load_encoder
from samscope.models.pretrained import load_pretrained
from samscope.models.sam1 import load_sam

_IMAGES = {"cpu": 1, "cuda": 64}


def compare_encoders(options: Options) -> Iterator[Comparison]:
    stock = SamPredictor(load_sam(options.weights).to(options.device))
    encoder = load_encoder(options.weights, options.device, options.precision)
    count = _IMAGES[options.device.type]
    images = [np.roll(skimage.data.coffee(), shift, axis=1) for shift in range(count)]
    latest: Maps = {}

    def run_stock() -> None:
        for image in images:
            stock.set_image(image)

    def run_ours() -> None:
        for maps in encoder.encode_all(images, load=lambda image: image):
            latest.update(embedding=maps["embedding"].cpu())

    def compare(manner: str, rates: list[str]) -> Comparison:
        baseline, ours = (seconds / count for seconds in best_times(run_stock, run_ours))
        expected = stock.features[0].cpu()
        error = (latest["embedding"] - expected).norm() / expected.norm()
        stage = f"encode an image, {options.weights.name}, {options.precision}{manner}"
        agreement = f"relative error {error:.0e}"
        if options.device.type == "cuda":
            agreement += f", with {_attention_kernels(run_ours)}"
        measured = dict.fromkeys(rates, ours)
        return Comparison(stage, "SamPredictor.set_image", baseline, ours, agreement, measured)

    yield compare("", [f"encode {options.weights.name}"])
    if options.device.type == "cuda":
        encoder.compile()
        yield compare(", compiled", [])


def compare_peers(options: Options) -> Iterator[Comparison]:
    """The peers get their pixels ready-made, while our time includes resizing them."""
    sam, image = load_sam(options.weights).to(options.device), skimage.data.astronaut()
    encoder = load_encoder(options.weights, options.device, options.precision)
    resized = ResizeLongestSide(INPUT_SIDE).apply_image(image)
    pixels = sam.preprocess(torch.tensor(resized, device=options.device).permute(2, 0, 1)[None])
    with torch.no_grad():
        expected = sam.image_encoder(pixels)[0].cpu()

    def ours() -> torch.Tensor:
        return encoder(image).maps["embedding"].float().cpu()

    def error(encode: Callable[[], torch.Tensor]) -> str:
        return f"{(encode() - expected).norm() / expected.norm():.0e}"

    peers = load_peers(sam, pixels, options)
    seconds, *times = best_times(ours, *peers.values())
    stage, our_error = f"encode an image, {options.weights.name}, {options.precision}", error(ours)
    for (name, peer), baseline in zip(peers.items(), times, strict=True):
        agreement = f"relative error {our_error}, and its own {error(peer)}"
        yield Comparison(stage, name, baseline, seconds, agreement)


def _attention_kernels(encode: Callable[[], object]) -> str:
    """The fused kernels that torch picks. FlashAttention may refuse the folded, wider queries."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        encode()
    names = {event.key for event in profile.key_averages()}
    prefix = "aten::_scaled_dot_product_"
    return ", ".join(sorted(name.removeprefix(prefix) for name in names if prefix in name))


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
