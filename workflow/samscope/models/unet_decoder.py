"""Running a tuned U-Net: from a photo to each class's logits, and from those to separate masks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from skimage.segmentation import watershed
from torch import Tensor
from torch.nn import functional

from samscope.core.masks import (
    Mask,
    Shape,
    Slices,
    bounding_box,
    label_components,
    relative_part,
    shared_part,
)
from samscope.core.prompts import Prompt
from samscope.models.block_head import BlockHead
from samscope.models.decoder import Decoded
from samscope.models.encoder import LOGIT_SIDE, Features
from samscope.models.finetuned import BACKGROUND_LOGIT, TrainedDecoder, inside_box
from samscope.models.postprocessing import Postprocessing
from samscope.models.unet import Labelling, UNet

UNET = "unet"
# A patch of an object's inside that is smaller than this, in the U-Net's pixels, is noise.
_SMALLEST_SEED = 4
# An object's looser mask may reach this many pixels past its own.
_MARGIN = 4


class Drawing(NamedTuple):
    """The (outputs, H, W) logits of an image, and its `novelty`.

    Above a novelty of 1, the image is unlike those that the model was tuned on.
    """

    logits: Tensor
    novelty: float


class Found(NamedTuple):
    """One object, or all of one class, with its four outputs within a `part` of the image.

    `category` counts the classes from 0, and `peak` is the highest probability in the part.
    """

    category: int
    part: Slices
    decoded: Decoded
    peak: float

    @property
    def mask(self) -> Mask:
        return self.decoded.masks[0, 0].cpu().numpy()

    def within(self, box: Slices) -> Tensor:
        """Return the (1, 4, h, w) masks within another part of the image."""
        masks = self.decoded.masks.new_zeros(1, 4, *(each.stop - each.start for each in box))
        if shared := shared_part(self.part, box):
            masks[(..., *relative_part(shared, box))] = self.decoded.masks[
                (..., *relative_part(shared, self.part))
            ]
        return masks

    def fit(self, box: Slices, is_object: bool) -> tuple[float, int]:
        """Rate how much of a box the mask spans, and then how much it fills.

        An object also loses for the share of it that lies outside.
        """
        shared = shared_part(self.part, box)
        if not (shared and (inside := self.mask[relative_part(shared, self.part)]).any()):
            return 0, 0
        (x0, y0, x1, y1), area = bounding_box(inside), int(inside.sum())
        spanned = (x1 - x0 + 1) * (y1 - y0 + 1)
        return spanned * (area / int(self.mask.sum()) if is_object else 1), area


class UNetDecoder(TrainedDecoder):
    """A U-Net that needs no prompt. It looks at SAM's features only if it has a block head."""

    needs_prompt = False

    def __init__(
        self,
        state: Mapping[str, Tensor],
        labelling: Labelling,
        scale: float,
        postprocessing: Postprocessing,
        device: torch.device,
        stretches: bool = False,
    ) -> None:
        self.device, self.stretches, self.postprocessing = device, stretches, postprocessing
        self.labelling, self._scale = labelling, scale
        unet, blocks = (
            {key.removeprefix(start): state[key] for key in state if key.startswith(start)}
            for start in (f"{UNET}.", "blocks.")
        )
        self._unet = UNet.for_inference(unet).to(device)
        self._blocks = BlockHead.from_state(blocks).to(device).eval() if blocks else None

    def draw_unet(self, features: Features, zoom: float = 1) -> Drawing:
        """Draw the U-Net's own logits, of an image that is first magnified by `zoom`."""
        assert features.pixels
        return Drawing(*self._unet.draw(features.pixels(), self._scale * zoom))

    def draw_blocks(self, features: Features) -> Tensor:
        """Draw the block head's (classes, H, W) logits, from SAM's features."""
        assert self._blocks
        return self._blocks.draw(features, self.stretches, features.image_shape)[0]

    def draw_all(self, features: Features, zoom: float = 1) -> Drawing:
        """Draw the logits of every class, followed by those of the objects' insides."""
        drawing = self.draw_unet(features, zoom)
        if share := self.postprocessing.block_share:
            coarse = self.draw_blocks(features)
            drawing.logits[: len(coarse)].lerp_(coarse, share)
        return drawing

    @torch.no_grad()
    def decode(
        self, features: Features, prompts: Sequence[Prompt], by_column: bool = False
    ) -> Iterator[Decoded]:
        answers = self.within(self.draw_all(features).logits, prompts)
        for prompt, answer in zip(prompts, answers, strict=True):
            masks = answer.masks.new_zeros(1, 4, *features.image_shape)
            masks[(..., *inside_box(prompt, features.image_shape))] = answer.masks
            yield answer._replace(masks=masks)

    def within(self, logits: Tensor, prompts: Sequence[Prompt]) -> Iterator[Decoded]:
        """Answer a box with the class or object that fits it best, and no box with all of them."""
        classes = len(self.labelling.classes)
        answers = super().within(logits[:classes].amax(dim=0, keepdim=True), prompts)
        has_box = any(prompt.box is not None for prompt in prompts)
        found = list(self.find(logits)) if has_box and self.labelling.outputs > 1 else []
        for prompt, answer in zip(prompts, answers, strict=True):
            if found and prompt.box is not None:
                box = inside_box(prompt, logits.shape[1:])
                best = max(found, key=lambda each: each.fit(box, self.labelling.finds_objects))
                masks, predicted_iou = best.within(box), best.decoded.predicted_iou
                answer = answer._replace(masks=masks, predicted_iou=predicted_iou)
            yield answer

    def find(self, logits: Tensor) -> Iterator[Found]:
        """Yield each class's mask, even an empty one, or else each object that is found."""
        logits, whole = logits.cpu(), np.s_[0 : logits.shape[1], 0 : logits.shape[2]]
        for index, layer in enumerate(self.labelling.layers):
            classes = logits[layer.start : layer.stop]
            best = classes[0] if len(layer) == 1 else classes.amax(dim=0)
            if self.labelling.finds_objects:
                insides = logits[len(self.labelling.classes) + index]
                yield from self._objects(layer, classes, best, insides)
            elif len(layer) == 1:
                yield self._found(layer.start, whole, best)
            else:
                winners = classes.max(dim=0).indices
                for n, category in enumerate(layer):
                    yield self._found(category, whole, best.where(winners == n, BACKGROUND_LOGIT))

    def _objects(
        self, layer: range, classes: Tensor, best: Tensor, insides: Tensor
    ) -> Iterator[Found]:
        """Separate one layer's objects, and give each the class that most of its pixels favour."""
        foreground = (best > self.postprocessing.logit).numpy()
        pieces = label_components(foreground)[0]
        for piece, tight in enumerate(ndimage.find_objects(pieces), start=1):
            part = _widened(tight, foreground.shape)
            smallest = _SMALLEST_SEED / self._scale**2
            labels = split_touching(pieces[part] == piece, insides[part].float().numpy(), smallest)
            is_free = ~foreground[part]
            for number, inner in enumerate(ndimage.find_objects(labels), start=1):
                rows, columns = inner = _widened(inner, labels.shape)
                top, left = part[0].start + rows.start, part[1].start + columns.start
                is_own = torch.from_numpy(labels[inner] == number)
                place = np.s_[top : top + is_own.shape[0], left : left + is_own.shape[1]]
                votes = classes[(slice(None), *place)][:, is_own].float().sigmoid().sum(dim=1)
                own = best[place].where(is_own | torch.from_numpy(is_free[inner]), BACKGROUND_LOGIT)
                if (found := self._found(layer[int(votes.argmax())], place, own)).mask.any():
                    yield found

    def _found(self, category: int, part: Slices, logits: Tensor) -> Found:
        return Found(category, part, self.finish(logits), float(logits.max().float().sigmoid()))

    def _draw(self, features: Features, prompt: Prompt) -> tuple[Tensor, Tensor]:
        logits = (
            self.draw_all(features).logits[: len(self.labelling.classes)].amax(dim=0)[None, None]
        )
        return logits, functional.interpolate(logits, LOGIT_SIDE, mode="bilinear")

    def _enlarge(self, drawn: Tensor, shape: Shape) -> Tensor:
        return drawn


def split_touching(piece: Mask, insides: NDArray[Any], smallest_seed: float) -> NDArray[Any]:
    """Number the objects of a connected piece, by a watershed from the logits of their insides."""
    seeds, count = ndimage.label(piece & (insides > 0))
    is_large = np.bincount(seeds.ravel(), minlength=count + 1) >= smallest_seed
    is_large[0] = False
    if is_large.sum() < 2:
        return piece.astype(np.int32)
    markers = (is_large.cumsum() * is_large)[seeds]
    return np.asarray(watershed(-insides, markers, connectivity=2, mask=piece))


def _widened(part: Slices, shape: tuple[int, ...]) -> Slices:
    rows, columns = (
        slice(max(each.start - _MARGIN, 0), min(each.stop + _MARGIN, length))
        for each, length in zip(part, shape, strict=True)
    )
    return rows, columns
