"""Our image encoders beside segment-anything's own predictor, transformers and OpenVINO."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import skimage.data
import torch
import transformers
from segment_anything import SamPredictor
from segment_anything.modeling import Sam
from segment_anything.utils.transforms import ResizeLongestSide
from torch import Tensor

from samscope.bench.timing import Comparison, Options, best_times
from samscope.core.images import RGB
from samscope.models.devices import exact_fp32
from samscope.models.encoder import INPUT_SIDE, Encoder
from samscope.models.openvino_encoder import compile_graph, convert_to_graph
from samscope.models.predictor import load_encoder
from samscope.models.sam1 import load_sam, rename_from_transformers
from samscope.models.sam2_and_hq_sam import load_pretrained
from samscope.models.weights import Weights

_IMAGES = {"cpu": 1, "cuda": 32}
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


def compare_encoders(options: Options) -> Iterator[Comparison]:
    """Time encoding beside `SamPredictor.set_image`, and on a GPU also once it is compiled."""
    stock = SamPredictor(load_sam(options.weights).to(options.device))
    encoder = load_encoder(options.weights, options.device, options.precision)
    count = _IMAGES[options.device.type]
    images = [np.roll(skimage.data.coffee(), shift, axis=1) for shift in range(count)]
    latest = {}

    def run_stock() -> None:
        for image in images:
            stock.set_image(image)

    def run_ours() -> None:
        latest["embedding"] = _encode_all(encoder, images)

    def compare(manner: str) -> Comparison:
        baseline, ours = (seconds / count for seconds in best_times(run_stock, run_ours))
        stage = f"encode an image, {options.weights.name}, {options.precision}{manner}"
        agreement = f"relative error {_error(latest['embedding'], stock.features[0])}"
        if options.device.type == "cuda":
            agreement += f", with {_attention_kernels(run_ours)}"
        return Comparison(stage, "SamPredictor.set_image", baseline, ours, agreement)

    yield compare("")
    if options.device.type == "cuda":
        encoder.compile()
        yield compare(", compiled")


def compare_peers(options: Options) -> Iterator[Comparison]:
    """Time SAM's encoder beside transformers', and on a CPU beside OpenVINO on the stock graph."""
    sam = load_sam(options.weights).to(options.device)
    resized = ResizeLongestSide(INPUT_SIDE).apply_image(skimage.data.astronaut())
    pixels = sam.preprocess(torch.tensor(resized, device=options.device).permute(2, 0, 1)[None])
    peers = {"transformers": _sam_on_transformers(sam, _DTYPES[options.float_precision])}
    if options.device.type == "cpu":
        compiled = compile_graph(convert_to_graph(sam.image_encoder), options.precision)
        peers["OpenVINO, stock graph"] = lambda batch: torch.from_numpy(compiled(batch.numpy())[0])
    with exact_fp32():
        expected = sam.image_encoder(pixels)[0]
    yield from _compare_with_peers(options.weights, peers, pixels, expected, options)


def compare_sam2(options: Options) -> Iterator[Comparison]:
    """Time the encoder of SAM 2.1 tiny beside transformers'."""
    weights, dtype = options.find_weights("sam2_tiny"), _DTYPES[options.float_precision]
    model = load_pretrained(weights, "Sam2Model").to(options.device)
    processor = transformers.Sam2ImageProcessor()
    resized = ResizeLongestSide(INPUT_SIDE).apply_image(skimage.data.astronaut())
    pixels = processor(resized, return_tensors="pt")["pixel_values"].to(options.device)
    with exact_fp32():
        expected = model.get_image_embeddings(pixels)[-1][0]
    model.to(dtype)
    peers = {"transformers": lambda batch: model.get_image_embeddings(batch.to(dtype))[-1]}
    yield from _compare_with_peers(weights, peers, pixels, expected, options)


def _compare_with_peers(
    weights: Weights,
    peers: Mapping[str, Callable[[Tensor], Tensor]],
    pixels: Tensor,
    expected: Tensor,
    options: Options,
) -> Iterator[Comparison]:
    """Time each peer on ready-made `pixels`, while our own time includes making them."""
    encoder = load_encoder(weights, options.device, options.precision)
    images = [skimage.data.astronaut()] * _IMAGES[options.device.type]
    batches = pixels.repeat(len(images), 1, 1, 1).contiguous().split(encoder.batcher.size)
    latest = {}

    def run_ours() -> None:
        latest["ours"] = _encode_all(encoder, images)

    def run_peer(name: str) -> None:
        for batch in batches:
            latest[name] = peers[name](batch).cpu()[-1]

    seconds, *times = best_times(run_ours, *(partial(run_peer, name) for name in peers))
    stage = f"encode an image, {weights.name}, {options.precision}"
    for name, baseline in zip(peers, times, strict=True):
        ours, theirs = _error(latest["ours"], expected), _error(latest[name], expected)
        agreement = f"relative error {ours}, and its own {theirs}"
        yield Comparison(stage, name, baseline / len(images), seconds / len(images), agreement)


def _encode_all(encoder: Encoder, images: list[RGB]) -> Tensor:
    """Bring every embedding to the host, as caching it would, and return the last."""
    return [maps["embedding"].cpu() for maps in encoder.encode_all(images, np.asarray)][-1]


def _error(embedding: Tensor, expected: Tensor) -> str:
    return f"{(embedding.to(expected) - expected).norm() / expected.norm():.1e}"


def _attention_kernels(encode: Callable[[], object]) -> str:
    """Name the fused kernels that torch picks. FlashAttention may refuse the widened queries."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        encode()
    names = {event.key for event in profile.key_averages()}
    prefix = "aten::_scaled_dot_product_"
    return ", ".join(sorted(name.removeprefix(prefix) for name in names if prefix in name))


def _sam_on_transformers(sam: Sam, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    """Build transformers' image encoder with this SAM's weights, whichever file they came from."""
    blocks, state = sam.image_encoder.blocks, sam.state_dict()
    config = transformers.SamVisionConfig(
        hidden_size=blocks[0].attn.proj.in_features,
        mlp_dim=blocks[0].mlp.lin1.out_features,
        num_hidden_layers=len(blocks),
        num_attention_heads=blocks[0].attn.num_heads,
        output_channels=sam.prompt_encoder.embed_dim,
        global_attn_indexes=[index for index, block in enumerate(blocks) if not block.window_size],
    )
    with torch.device("meta"):
        model = transformers.SamVisionModel(config)
    renamed = {key: state[rename_from_transformers(key)].to(dtype) for key in model.state_dict()}
    model.load_state_dict(renamed, assign=True)
    model.eval().requires_grad_(False)
    return lambda batch: model(batch.to(dtype)).last_hidden_state
