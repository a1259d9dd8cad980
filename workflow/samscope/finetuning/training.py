"""The training loops of the methods for boxes, and the labelled examples that they learn from."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from samscope.core.cache import Arrays, Cache
from samscope.core.hashing import stable_hash
from samscope.core.masks import Mask, bounding_box, encode_rle, resize_mask
from samscope.core.messages import track
from samscope.core.prompts import Prompt
from samscope.datasets.object_set import ImageRecord
from samscope.finetuning.muon import Muon, schedule
from samscope.inference.cached_sam import CachedSam
from samscope.models.decoder import Decoder
from samscope.models.detail_head import DetailHead, HeadInput
from samscope.models.devices import exact_fp32
from samscope.models.encoder import LOGIT_SIDE, Features, fitted_shape
from samscope.models.finetuned import State
from samscope.models.predictor import load_decoder

# Training takes a fixed number of steps, which couldn't make use of more.
MOST_IMAGES, MOST_OBJECTS = 100, 12

_DECODER_RATE = 2e-4
_PROMPT_TOKENS, _TOKEN_RATE = 8, 0.05
_CROPS, _CROP_SIDE = 8, 48
# Thin objects are rare, so this share of the crops lies near one.
_NEAR_SHARE = 0.4
_HEAD_FILTER_RATE, _HEAD_RATE = 0.025, 0.01


def objects_to_learn(record: ImageRecord) -> ImageRecord:
    """Keep some of an image's objects at random."""
    rles = dict(zip(record.objects, record.object_rles, strict=True))
    names = sorted(rles, key=lambda name: stable_hash(record.image, name))[:MOST_OBJECTS]
    return replace(record, objects=names, object_rles=[rles[name] for name in names], categories=())


def join_objects(record: ImageRecord) -> ImageRecord:
    """Return the same image with one object, named `all`, in the place of all its objects."""
    return replace(record, objects=["all"], object_rles=[encode_rle(record.union())], categories=())


def box_prompt(ground_truth: Mask) -> Prompt:
    """Return an object's tight box."""
    return Prompt(box=np.array(bounding_box(ground_truth)))


def trained_state(
    cache: Cache, key: Sequence[Any], name: str, seed: int, fit: Callable[[], nn.Module]
) -> State:
    """Train a network unless it is cached, and return its weights with `name` before theirs."""

    def make() -> Arrays:
        with torch.random.fork_rng(devices=[]), exact_fp32():
            torch.manual_seed(seed)
            state = fit().state_dict(prefix=f"{name}.")
        return {name: tensor.cpu().numpy().copy() for name, tensor in state.items()}

    return {name: torch.from_numpy(values) for name, values in cache.arrays(key, make).items()}


@dataclass(frozen=True, eq=False)
class Example:
    """One labelled image. `model` is untuned SAM, whose embeddings every method shares."""

    record: ImageRecord
    model: CachedSam

    @property
    def features(self) -> Features:
        return self.model.features(self.record)

    @cached_property
    def head_input(self) -> HeadInput:
        embedding = self.features.maps["embedding"]
        return HeadInput.of(self.record.pixels(), embedding, self.model.decoder.stretches)

    @cached_property
    @torch.no_grad()
    def untuned_logits(self) -> list[Tensor]:
        """Compute the logits of untuned SAM's single mask for each object."""
        prompts = (box_prompt(mask) for _, mask in self.record.masks())
        decoder = self.model.decoder
        return [decoder.logits(self.features, [each])[0][0, 0].half() for each in prompts]

    def resize_for_head(self, mask: Mask) -> Mask:
        size = self.head_input.shape[::-1]
        return cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA) >= 0.5


def train_mask_decoder(
    examples: Sequence[Example], steps: int, rng: Generator, label: str
) -> nn.Module:
    """Train all of SAM's mask decoder for its single mask."""
    model = examples[0].model
    decoder = load_decoder(model.weights, model.decoder.device)
    parameters = decoder.mask_decoder.requires_grad_().parameters()
    optimiser = torch.optim.AdamW(parameters, _DECODER_RATE, fused=True)
    _train_single_mask(decoder, None, optimiser, examples, steps, rng, label)
    return decoder.mask_decoder


def train_prompt_tokens(
    examples: Sequence[Example], steps: int, rng: Generator, label: str
) -> Tensor:
    """Learn tokens to add to each prompt of the frozen decoder, as in PTSAM (arXiv 2504.16739)."""
    decoder, channels = examples[0].model.decoder, len(examples[0].features.maps["embedding"])
    start = rng.normal(0, 0.02, (_PROMPT_TOKENS, channels))
    tokens = torch.tensor(start, dtype=torch.float32, device=decoder.device, requires_grad=True)
    optimiser = torch.optim.Adam([tokens], _TOKEN_RATE)
    _train_single_mask(decoder, tokens, optimiser, examples, steps, rng, label)
    return tokens.detach()


def _train_single_mask(
    decoder: Decoder,
    tokens: Tensor | None,
    optimiser: torch.optim.Optimizer,
    examples: Sequence[Example],
    steps: int,
    rng: Generator,
    label: str,
) -> None:
    """Lower the loss of SAM's single mask, on one random object at each step."""
    for step in track(range(steps), label):
        example = examples[int(rng.integers(len(examples)))]
        record = example.record
        ground_truth = record.mask(rng.choice(record.objects))
        height, width = shape = fitted_shape(record.shape, decoder.stretches, LOGIT_SIDE)
        targets = resize_mask(_targets(ground_truth, record.void()), shape)
        decoder.weights_changed()
        logits = decoder.logits(example.features, [box_prompt(ground_truth)], tokens)[0][0, 0]
        optimiser.zero_grad()
        on_device = torch.tensor(targets, device=logits.device)
        segmentation_loss(logits[:height, :width], on_device).backward()
        optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * schedule(step, steps)
        optimiser.step()


@contextmanager
def _one_thread() -> Iterator[None]:
    """Run torch on one thread, since the head's steps are too small for threads to share."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@_one_thread()
def train_detail_head(
    examples: Sequence[Example], steps: int, rng: Generator, label: str
) -> DetailHead:
    """Train the detail head on random crops."""
    embedding = examples[0].head_input.embedding
    head = DetailHead(len(embedding)).to(embedding.device)
    filters = {x: _HEAD_FILTER_RATE for x in head.parameters() if x.ndim > 1 and len(x) > 1}
    optimiser = Muon(filters, [(head.parameters(), _HEAD_RATE)])
    samplers = [
        [CropSampler(example, index) for index in range(len(example.record.objects))]
        for example in examples
    ]
    for step in track(range(steps), label):
        images = (samplers[index] for index in rng.integers(len(samplers), size=_CROPS))
        crops = [objects[rng.integers(len(objects))].sample(rng) for objects in images]
        planes, embeddings, targets = map(torch.stack, zip(*crops, strict=True))
        head.zero_grad()
        segmentation_loss(head(planes, embeddings), targets[:, 0]).backward()
        optimiser.step(schedule(step, steps))
    return head


class CropSampler:
    """A source of training crops around one object of an example."""

    def __init__(self, example: Example, index: int) -> None:
        record, self._image = example.record, example.head_input
        full_mask, void = record.mask(record.objects[index]), record.void()
        mask = example.resize_for_head(full_mask)
        targets = _targets(mask, None if void is None else example.resize_for_head(void))
        self._targets = torch.tensor(targets[None], device=self._image.planes.device)
        pixels = np.argwhere(mask)
        self._anchors = pixels[:: len(pixels) // 2000 + 1].copy()
        self._box = self._image.scale_box(np.array(bounding_box(full_mask)), record.shape)
        self._logits = example.untuned_logits[index]

    def sample(self, rng: Generator) -> list[Tensor]:
        """Cut one crop's planes, embedding and targets, flipped and transposed at random."""
        image, half = self._image, _CROP_SIDE // 2
        if len(self._anchors) and rng.random() < _NEAR_SHARE:
            centre = rng.choice(self._anchors) + rng.integers(-half, half, 2)
        else:
            centre = rng.integers(self._box[:2], self._box[2:] + 1)[::-1]
        top, left = np.minimum(centre - half, np.subtract(image.shape, _CROP_SIDE)).clip(0).tolist()
        window = top, left, _CROP_SIDE, _CROP_SIDE
        planes, embedding = image.inputs(window, self._box, self._logits)
        planes[:-2] *= np.exp(rng.normal(0, 0.2))  # This varies the photo's contrast.
        flips, transposes = [axis for axis in (1, 2) if rng.random() < 0.5], rng.random() < 0.5
        parts = (each.flip(flips) for each in (planes, embedding, image.cut(self._targets, window)))
        return [each.mT if transposes else each for each in parts]


def _targets(ground_truth: Mask, void: Mask | None) -> NDArray[Any]:
    """Label each pixel 1 on the object, 0 off it, and -1 where it is void."""
    return ground_truth.astype(np.int8) - (False if void is None else void & ~ground_truth)


def segmentation_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Compute cross-entropy plus Dice loss over the pixels whose target isn't -1, for void."""
    weights, ground_truth = (targets >= 0).float(), targets.float().clamp(min=0)
    probability = logits.sigmoid() * weights
    overlap = (probability * ground_truth).sum()
    dice = (2 * overlap + 1) / (probability.sum() + ground_truth.sum() + 1)
    return functional.binary_cross_entropy_with_logits(logits, ground_truth, weights) + 1 - dice
