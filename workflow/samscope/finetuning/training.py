"""Labelled images as a remedy learns from them, and is scored on them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from samscope.core.masks import Mask, bounding_box, decode_rle, encode_rle, resize_mask
from samscope.core.messages import track
from samscope.core.prompts import Prompt
from samscope.core.seeds import stable_hash
from samscope.datasets.object_set import ImageRecord
from samscope.finetuning.muon import Muon, schedule
from samscope.methods.cached_sam import CachedSam
from samscope.models.detail_head import DetailHead, HeadInput
from samscope.models.devices import exact_fp32
from samscope.models.encoder import LOGIT_SIDE, Features, fitted_shape
from samscope.models.finetuned import DECODER, HEAD, box_on, whole_frame
from samscope.models.predictor import load_decoder

# Training takes a fixed number of steps, which couldn't make use of more.
MOST_IMAGES, MOST_OBJECTS = 100, 12

State: TypeAlias = dict[str, Tensor]

# Part of every stored training's key. Raise it whenever a change alters the weights.
TUNING_VERSION = 1
NO_SAM = "no_sam"
_DECODER_STEPS, _DECODER_RATE = 50, 2e-4
_HEAD_STEPS, _CROPS, _CROP_SIDE = 420, 8, 48
# Thin objects are rare, so this share of the crops lies near one.
_NEAR_SHARE = 0.4


def for_prompt(record: ImageRecord, prompt: str) -> ImageRecord:
    """With no prompt, all that is labelled is one object. With boxes, some are drawn at random."""
    runs = dict(zip(record.objects, record.object_rles, strict=True))
    if prompt == "none":
        whole = np.zeros(record.shape, bool)
        for each in runs.values():
            whole |= decode_rle(each, record.shape)
        runs = {"all": encode_rle(whole)}
    names = sorted(runs, key=lambda name: stable_hash(record.image, name))[:MOST_OBJECTS]
    kept = [runs[name] for name in names]
    return replace(record, objects=names, object_rles=kept, categories=())


@dataclass(frozen=True, eq=False)
class Example:
    """One image. `model` is the untuned one, whose stored features every remedy shares."""

    record: ImageRecord
    prompt: str
    model: CachedSam

    @property
    def features(self) -> Features:
        return self.model.features(self.record)

    def objects(self) -> Iterator[tuple[Prompt, Mask]]:
        for _, ground_truth in self.record.masks():
            yield self.prompt_for(ground_truth), ground_truth

    def prompt_for(self, ground_truth: Mask) -> Prompt:
        if self.prompt == "none":
            return whole_frame(self.record.shape)
        return Prompt(box=np.array(bounding_box(ground_truth)))

    @cached_property
    def sheet(self) -> HeadInput:
        embedding = self.features.maps["embedding"]
        return HeadInput.of(self.record.pixels(), embedding, self.model.decoder.stretches)

    @cached_property
    def untuned_logits(self) -> list[Tensor]:
        """Of each object's single mask."""
        features, decoder = self.features, self.model.decoder
        with torch.no_grad():
            return [decoder.logits(features, [each])[0][0, 0].half() for each, _ in self.objects()]

    def on_sheet(self, mask: Mask) -> Mask:
        size = self.sheet.shape[::-1]
        return cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA) >= 0.5


def fit(remedy: str, examples: Sequence[Example], effort: float, seed: int, label: str) -> State:
    """`effort` multiplies the number of steps."""
    rng = np.random.default_rng(seed)
    with torch.random.fork_rng(devices=[]), exact_fp32():
        torch.manual_seed(seed)
        if remedy == DECODER:
            network = _tune_decoder(examples, round(effort * _DECODER_STEPS), rng, label)
        else:
            network = _train_head(examples, remedy == HEAD, round(effort * _HEAD_STEPS), rng, label)
    state = network.state_dict(prefix=f"{DECODER if remedy == DECODER else HEAD}.")
    return {
        name: tensor.cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in state.items()
    }


def _tune_decoder(examples: Sequence[Example], steps: int, rng: Generator, label: str) -> nn.Module:
    """All of SAM's mask decoder, for its single mask."""
    model = examples[0].model
    decoder = load_decoder(model.weights, model.decoder.device)
    optimiser = torch.optim.AdamW(decoder.mask_decoder.requires_grad_().parameters(), fused=True)
    for step in track(range(steps), label):
        example = examples[int(rng.integers(len(examples)))]
        record = example.record
        ground_truth, void = record.mask(rng.choice(record.objects)), record.void()
        height, width = shape = fitted_shape(record.shape, decoder.stretches, LOGIT_SIDE)
        small = resize_mask(_targets(ground_truth, void), shape)
        decoder.weights_changed()
        logits = decoder.logits(example.features, [example.prompt_for(ground_truth)])[0][0, 0]
        optimiser.zero_grad()
        _loss(logits[:height, :width], torch.tensor(small, device=logits.device)).backward()
        optimiser.param_groups[0]["lr"] = _DECODER_RATE * schedule(step, steps)
        optimiser.step()
    return decoder.mask_decoder


@contextmanager
def _one_thread() -> Iterator[None]:
    """The head's steps are too small to share, and on a busy machine threads wait on each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@_one_thread()
def _train_head(
    examples: Sequence[Example], uses_sam: bool, steps: int, rng: Generator, label: str
) -> nn.Module:
    embedding = examples[0].sheet.embedding
    head = DetailHead(len(embedding) * uses_sam).to(embedding.device)
    optimiser, lessons = Muon(head), [list(_lessons(example)) for example in examples]
    for step in track(range(steps), label):
        images = (lessons[index] for index in rng.integers(len(lessons), size=_CROPS))
        crops = [of_image[rng.integers(len(of_image))].crop(rng) for of_image in images]
        planes, embeddings, targets = map(torch.stack, zip(*crops, strict=True))
        head.zero_grad()
        _loss(head(planes, embeddings), targets[:, 0]).backward()
        optimiser.step(schedule(step, steps))
    return head


@dataclass(frozen=True)
class CropSampler:
    """One object on its image's sheet. `anchors` are some of its pixels, as (row, column)."""

    example: Example
    targets: Tensor
    anchors: NDArray[Any]
    box: NDArray[Any] | None
    logits: Tensor | None

    def crop(self, rng: Generator) -> list[Tensor]:
        """Planes, embedding and targets, turned and flipped at random."""
        sheet, half = self.example.sheet, _CROP_SIDE // 2
        if len(self.anchors) and rng.random() < _NEAR_SHARE:
            centre = rng.choice(self.anchors) + rng.integers(-half, half, 2)
        elif self.box is None:
            centre = rng.integers(sheet.shape)
        else:
            centre = rng.integers(self.box[:2], self.box[2:] + 1)[::-1]
        top, left = np.minimum(centre - half, np.subtract(sheet.shape, _CROP_SIDE)).clip(0).tolist()
        window = top, left, _CROP_SIDE, _CROP_SIDE
        planes, embedding = sheet.inputs(window, self.box, self.logits)
        planes[:-2] *= np.exp(rng.normal(0, 0.2))  # The photo's contrast.
        flips, turns = [axis for axis in (1, 2) if rng.random() < 0.5], rng.random() < 0.5
        parts = (each.flip(flips) for each in (planes, embedding, sheet.cut(self.targets, window)))
        return [each.mT if turns else each for each in parts]


def _lessons(example: Example) -> Iterator[CropSampler]:
    sheet, void = example.sheet, example.record.void()
    for index, (prompt, whole) in enumerate(example.objects()):
        ground_truth = example.on_sheet(whole)
        targets = _targets(ground_truth, None if void is None else example.on_sheet(void))
        pixels = np.argwhere(ground_truth)
        given: tuple[Any, Any] = None, None
        if example.prompt == "box":
            assert prompt.box is not None
            given = box_on(sheet, prompt.box, whole.shape), example.untuned_logits[index]
        on_device = torch.tensor(targets[None], device=sheet.planes.device)
        yield CropSampler(example, on_device, pixels[:: len(pixels) // 2000 + 1].copy(), *given)


def _targets(ground_truth: Mask, void: Mask | None) -> NDArray[Any]:
    """1 on the object, 0 off it, and -1 where it doesn't count."""
    return ground_truth.astype(np.int8) - (False if void is None else void & ~ground_truth)


def _loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy plus Dice."""
    counts, ground_truth = (targets >= 0).float(), (targets > 0).float()
    chance = logits.sigmoid() * counts
    dice = (2 * (chance * ground_truth).sum() + 1) / (chance.sum() + ground_truth.sum() + 1)
    return functional.binary_cross_entropy_with_logits(logits, ground_truth, counts) + 1 - dice
