"""The training loops of the fine-tuning methods, and the labelled examples that they learn from."""

from collections.abc import Iterator, Sequence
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

from samscope.core.hashing import stable_hash
from samscope.core.masks import Mask, bounding_box, encode_rle, resize_mask
from samscope.core.messages import track
from samscope.core.prompts import Prompt
from samscope.datasets.object_set import ImageRecord
from samscope.finetuning.muon import Muon, schedule
from samscope.inference.cached_sam import CachedSam
from samscope.models.block_head import BlockHead, block_tokens
from samscope.models.decoder import Decoder
from samscope.models.detail_head import DetailHead, HeadInput
from samscope.models.encoder import LOGIT_SIDE, Features, fitted_shape
from samscope.models.finetuned import whole_frame
from samscope.models.predictor import load_decoder

# Training takes a fixed number of steps, which couldn't make use of more.
MOST_IMAGES, MOST_OBJECTS = 100, 12

_DECODER_RATE = 2e-4
_PROMPT_TOKENS, _TOKEN_RATE = 8, 0.05
_CROPS, _CROP_SIDE = 8, 48
# Thin objects are rare, so this share of the crops lies near one.
_NEAR_SHARE = 0.4
_BLOCK_STEPS_PER_STEP, _BLOCK_RATE = 0.6, 5e-3
_TOKEN_CROPS, _TOKEN_CROP, _SAMPLED_TOKENS = 4, 32, 20_000


def objects_to_learn(record: ImageRecord, prompt: str) -> ImageRecord:
    """Keep some objects at random or, if there is no prompt, join them all into one."""
    if prompt == "none":
        return join_objects(record)
    rles = dict(zip(record.objects, record.object_rles, strict=True))
    names = sorted(rles, key=lambda name: stable_hash(record.image, name))[:MOST_OBJECTS]
    return replace(record, objects=names, object_rles=[rles[name] for name in names], categories=())


def join_objects(record: ImageRecord) -> ImageRecord:
    """Return the same image with one object, named `all`, in the place of all its objects."""
    return replace(record, objects=["all"], object_rles=[encode_rle(record.union())], categories=())


def prompt_for(ground_truth: Mask, prompt: str) -> Prompt:
    """Return an object's box or, if `prompt` is `none`, the box around the whole image."""
    if prompt == "none":
        return whole_frame(ground_truth.shape)
    return Prompt(box=np.array(bounding_box(ground_truth)))


@dataclass(frozen=True, eq=False)
class Example:
    """One labelled image. `model` is untuned SAM, whose embeddings every method shares."""

    record: ImageRecord
    prompt: str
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
        prompts = (prompt_for(mask, self.prompt) for _, mask in self.record.masks())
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
        prompt = prompt_for(ground_truth, example.prompt)
        logits = decoder.logits(example.features, [prompt], tokens)[0][0, 0]
        optimiser.zero_grad()
        _loss(logits[:height, :width], torch.tensor(targets, device=logits.device)).backward()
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


def train_heads(examples: Sequence[Example], steps: int, rng: Generator, label: str) -> nn.Module:
    """Train the detail head and, if there is no prompt, the block head that goes with it."""
    head = train_detail_head(examples, steps, rng, label)
    if examples[0].prompt == "none":
        block_steps = round(_BLOCK_STEPS_PER_STEP * steps)
        head.blocks = train_block_head(examples, block_steps, rng, f"{label}, from SAM's blocks")
    return head


def train_block_head(
    examples: Sequence[Example], steps: int, rng: Generator, label: str
) -> BlockHead:
    """Train the block head on random crops of the grid of tokens."""
    decoder, samples = examples[0].model.decoder, []
    for example in examples:
        tokens = [each.flatten(0, 1) for each in block_tokens(example.features, decoder.stretches)]
        drawn = rng.permutation(len(tokens[0]))[: _SAMPLED_TOKENS // len(examples)]
        samples.append([each[drawn] for each in tokens])
    head = BlockHead([each.shape[1] for each in samples[0]]).to(decoder.device)
    head.fit_projections(map(torch.cat, zip(*samples, strict=True)))
    inputs = [head.project(block_tokens(each.features, decoder.stretches)) for each in examples]
    targets = [_token_targets(each.record, x) for each, x in zip(examples, inputs, strict=True)]
    height, width = np.min([each.shape[:2] for each in inputs] + [(_TOKEN_CROP,) * 2], axis=0)
    trained = [each for each in head.parameters() if each.requires_grad]
    optimiser = torch.optim.AdamW(trained, _BLOCK_RATE, weight_decay=0.1, fused=True)
    for step in track(range(steps), label):
        crops = []
        for index in rng.integers(len(examples), size=_TOKEN_CROPS):
            room = np.subtract(targets[index].shape, (height, width))
            # Drawn from a wider range, so that the edges are seen about as often as the middle.
            top, left = rng.integers(-8, room + 9).clip(0, room)
            window = np.s_[top : top + height, left : left + width]
            crops.append((inputs[index][window], targets[index][window]))
        values, shares = map(torch.stack, zip(*crops, strict=True))
        flips = tuple(axis for axis in (-2, -1) if rng.random() < 0.5)
        optimiser.zero_grad()
        _loss(head(values, flips, rng.random() < 0.5), shares).backward()
        optimiser.param_groups[0]["lr"] = _BLOCK_RATE * schedule(step, steps)
        optimiser.step()
    return head


def _token_targets(record: ImageRecord, like: Tensor) -> Tensor:
    """Return the share of each token that an image's objects cover, or -1 where it is void."""

    def shares(mask: Mask) -> NDArray[Any]:
        return cv2.resize(mask.astype(np.float32), like.shape[1::-1], interpolation=cv2.INTER_AREA)

    is_void = False if (void := record.void()) is None else shares(void) > 0.5
    return like.new_tensor(np.where(is_void, -1, shares(record.union())))


@_one_thread()
def train_detail_head(
    examples: Sequence[Example], steps: int, rng: Generator, label: str, uses_sam: bool = True
) -> DetailHead:
    """Train the detail head on random crops."""
    embedding = examples[0].head_input.embedding
    head = DetailHead(len(embedding) if uses_sam else 0).to(embedding.device)
    optimiser = Muon(head)
    samplers = [
        [CropSampler(example, index) for index in range(len(example.record.objects))]
        for example in examples
    ]
    for step in track(range(steps), label):
        images = (samplers[index] for index in rng.integers(len(samplers), size=_CROPS))
        crops = [objects[rng.integers(len(objects))].sample(rng) for objects in images]
        planes, embeddings, targets = map(torch.stack, zip(*crops, strict=True))
        head.zero_grad()
        _loss(head(planes, embeddings), targets[:, 0]).backward()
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
        self._box = self._logits = None
        if example.prompt == "box":
            self._box = self._image.scale_box(np.array(bounding_box(full_mask)), record.shape)
            self._logits = example.untuned_logits[index]

    def sample(self, rng: Generator) -> list[Tensor]:
        """Cut one crop's planes, embedding and targets, flipped and transposed at random."""
        image, half = self._image, _CROP_SIDE // 2
        if len(self._anchors) and rng.random() < _NEAR_SHARE:
            centre = rng.choice(self._anchors) + rng.integers(-half, half, 2)
        elif self._box is None:
            centre = rng.integers(image.shape)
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


def _loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Compute cross-entropy plus Dice loss over the pixels that aren't void."""
    weights, ground_truth = (targets >= 0).float(), targets.float().clamp(min=0)
    probability = logits.sigmoid() * weights
    overlap = (probability * ground_truth).sum()
    dice = (2 * overlap + 1) / (probability.sum() + ground_truth.sum() + 1)
    return functional.binary_cross_entropy_with_logits(logits, ground_truth, weights) + 1 - dice
