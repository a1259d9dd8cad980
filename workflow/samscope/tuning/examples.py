"""Labelled images as a remedy learns from them, and is scored on them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
import torch
from torch import Tensor

from samscope.core.masks import Mask, bounding_box, decode_rle, encode_rle
from samscope.core.points import Prompt
from samscope.core.seeds import stable_hash
from samscope.datasets.object_set import Picture
from samscope.methods.stored_sam import StoredSam
from samscope.models.adapted import whole_frame
from samscope.models.detail_head import Sheet
from samscope.models.features import Features

# Training takes a fixed number of steps, which couldn't make use of more.
MOST_IMAGES, MOST_OBJECTS = 100, 12


def for_prompt(picture: Picture, prompt: str) -> Picture:
    """With no prompt, all that is labelled is one object. With boxes, some are drawn at random."""
    runs = dict(zip(picture.objects, picture.object_rles, strict=True))
    if prompt == "none":
        whole = np.zeros(picture.shape, bool)
        for each in runs.values():
            whole |= decode_rle(each, picture.shape)
        runs = {"all": encode_rle(whole)}
    names = sorted(runs, key=lambda name: stable_hash(picture.image, name))[:MOST_OBJECTS]
    kept = [runs[name] for name in names]
    return replace(picture, objects=names, object_rles=kept, categories=())


@dataclass(frozen=True, eq=False)
class Example:
    """One image. `model` is the untuned one, whose stored features every remedy shares."""

    picture: Picture
    prompt: str
    model: StoredSam

    @property
    def features(self) -> Features:
        return self.model.features(self.picture)

    def objects(self) -> Iterator[tuple[Prompt, Mask]]:
        for _, truth in self.picture.masks():
            yield self.prompt_for(truth), truth

    def prompt_for(self, truth: Mask) -> Prompt:
        if self.prompt == "none":
            return whole_frame(self.picture.shape)
        return Prompt(box=np.array(bounding_box(truth)))

    @cached_property
    def sheet(self) -> Sheet:
        embedding = self.features.maps["embedding"]
        return Sheet.of(self.picture.pixels(), embedding, self.model.decoder.stretches)

    @cached_property
    def untuned_logits(self) -> list[Tensor]:
        """Of each object's single mask."""
        features, decoder = self.features, self.model.decoder
        with torch.no_grad():
            return [decoder.logits(features, [each])[0][0, 0].half() for each, _ in self.objects()]

    def on_sheet(self, mask: Mask) -> Mask:
        size = self.sheet.shape[::-1]
        return cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA) >= 0.5
