"""Fine-tuned models: the decoders that run them, and the files that hold their weights."""

import json
import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from samscope.core.errors import InputError
from samscope.core.file_io import FORMAT_VERSION, atomic
from samscope.core.masks import Shape, Slices, bounding_box
from samscope.core.messages import warn
from samscope.core.paths import without_home
from samscope.core.prompts import Prompt
from samscope.models.block_head import FLIPS
from samscope.models.decoder import Decoded, Decoder
from samscope.models.detail_head import STRIDE, DetailHead, HeadInput
from samscope.models.devices import exact_fp32
from samscope.models.encoder import INPUT_SIDE, LOGIT_SIDE, Features, Maps, fitted_shape
from samscope.models.upscaling import to_masks
from samscope.models.weights import TUNED_FORMAT, Weights, tuned_checksum

State: TypeAlias = Mapping[str, Tensor]

# A trained model has one mask, which stands for the first two outputs. The other two are that mask
# cut at a higher and a lower logit, so that their agreement shows how sure the model is.
_THRESHOLDS = (0, 0, 1, -1)
# The detail head may draw this far outside a box, in its own pixels.
_MARGIN = 8
BACKGROUND_LOGIT = -16.0

UNTUNED = "untuned"


def whole_frame(shape: Shape) -> Prompt:
    """Return the box around a whole image, which SAM gets where a user gives no prompt."""
    return Prompt(box=np.array([0, 0, shape[1] - 1, shape[0] - 1]))


def inside_box(prompt: Prompt, shape: Sequence[int]) -> Slices:
    """Return the pixels in a prompt's box, or the whole image if it has none."""
    box = [0, 0, shape[1] - 1, shape[0] - 1] if prompt.box is None else prompt.box
    x0, y0, x1, y1 = np.clip(box, 0, None).round().astype(int).tolist()
    return np.s_[y0 : max(min(y1 + 1, shape[0]), y0), x0 : max(min(x1 + 1, shape[1]), x0)]


def warn_of_scale(weights: Weights, shape: tuple[int, ...], is_tiled: bool) -> bool:
    """Warn if an image's size is far from that of a model's training images, and say if it is."""
    length, usual, tile = max(shape[:2]), weights.image_side, weights.trained_at
    if not (length > INPUT_SIDE if usual is None else max(length / usual, usual / length) > 1.5):
        return False
    known = "of a size that it doesn't record" if usual is None else f"about {usual} px long"
    if tile and weights.classes:
        advice = (
            "It is taken at its own resolution, which is right if objects are as many pixels wide "
            f"as in training. If they are twice as wide, give `segment` --tile {2 * tile}."
        )
    elif tile and length < tile:
        advice = f"It is magnified to fit, so give images that show as much as {tile} px of those."
    elif tile and is_tiled and length > INPUT_SIDE:
        advice = (
            f"It is cut into tiles of {tile} px, which is right if objects are as many pixels wide "
            f"as in training. If they are twice as wide, give --tile {2 * tile}, and so on."
        )
    else:
        advice = (
            "It is taken whole. If it shows a wider view than those did, give `segment` their "
            f"length, as in --tile {tile or INPUT_SIDE}."
        )
    warn(f"An image is {length} px long, but the model was tuned on images {known}. {advice}")
    return True


class FinetunedDecoder(Decoder):
    """The base of each fine-tuning method's decoder. By itself, it answers as `base` does.

    A model that needs no prompt finds all objects of its kind. A box keeps what is inside it.
    """

    def __init__(self, base: Decoder, state: State, needs_prompt: bool) -> None:
        self.device, self.stretches = base.device, base.stretches
        self.prompt_encoder, self.needs_prompt = base.prompt_encoder, needs_prompt
        self._base, self.postprocessing = base, base.postprocessing

    @torch.no_grad()
    def decode(
        self, features: Features, prompts: Sequence[Prompt], by_column: bool = False
    ) -> Iterator[Decoded]:
        if not self.needs_prompt:
            everything = self._answer(features, whole_frame(features.image_shape))
            yield from self.restrict(everything, prompts)
            return
        for index, prompt in enumerate(prompts):
            answer = self._base_answer if prompt.is_empty else self._answer
            yield answer(features, prompt)._replace(indices=[index])

    @staticmethod
    def restrict(everything: Decoded, prompts: Sequence[Prompt]) -> Iterator[Decoded]:
        """Answer each prompt with the masks of a whole image, cut down to any box."""
        for index, prompt in enumerate(prompts):
            masks = everything.masks
            if prompt.box is not None:
                inside = torch.zeros_like(masks[0, 0])
                inside[inside_box(prompt, inside.shape)] = True
                masks = masks & inside
            yield everything._replace(indices=[index], masks=masks)

    def _answer(self, features: Features, prompt: Prompt) -> Decoded:
        """Predict the four outputs for one prompt. Each method overrides this."""
        return self._base_answer(features, prompt)

    def _base_answer(self, features: Features, prompt: Prompt) -> Decoded:
        return next(self._base.decode(features, [prompt]))

    def _embed_prompts(self, *prompts: Any) -> tuple[Tensor, Tensor]:
        return self._base._embed_prompts(*prompts)

    def _predict(self, maps: Maps, sparse: Tensor, dense: Tensor) -> tuple[Tensor, Tensor]:
        return self._base._predict(maps, sparse, dense)


class SingleMaskDecoder(FinetunedDecoder):
    """SAM with its single mask in the first mask's place, and with no other predicted as better."""

    def _answer(self, features: Features, prompt: Prompt) -> Decoded:
        _, masks, predicted_iou, logits = self._base_answer(features, prompt)
        order = [0, 0, 2, 3]
        capped = predicted_iou[:, order].minimum(predicted_iou[:, :1])
        return Decoded([0], masks[:, order], capped, logits[:, order])


class TrainedDecoder(FinetunedDecoder):
    """A decoder that has learned one mask, which it draws as a logit for each pixel."""

    @torch.no_grad()
    def draw(self, features: Features, prompt: Prompt) -> Tensor:
        """Compute the (H, W) logits of a prompt's mask, at the image's own size."""
        return self._enlarge(self._draw(features, prompt)[0], features.image_shape)[0, 0]

    def within(self, logits: Tensor, prompts: Sequence[Prompt]) -> Iterator[Decoded]:
        """Answer each prompt from an image's (1, H, W) logits, with masks as large as its box."""
        everything = self.finish(logits[0])
        for index, prompt in enumerate(prompts):
            masks = everything.masks[(..., *inside_box(prompt, logits.shape[1:]))]
            yield everything._replace(indices=[index], masks=masks)

    def finish(self, logits: Tensor, drawn: Tensor | None = None) -> Decoded:
        """Turn (H, W) logits into four outputs, with the IoU that their probabilities expect.

        That IoU comes from the logits as they were `drawn` if given, and otherwise from a sample.
        """
        cut, step = self.postprocessing.logit, math.ceil(max(logits.shape) / INPUT_SIDE)
        masks = logits.new_empty((1, len(_THRESHOLDS), *logits.shape), dtype=torch.bool)
        for mask, threshold in zip(masks[0], _THRESHOLDS, strict=True):
            torch.gt(logits, cut + threshold, out=mask)
        sample = logits[::step, ::step].float() if drawn is None else drawn
        probability, inside = sample.sigmoid(), sample > cut
        union = torch.maximum(probability, inside).sum().clamp(min=1)
        predicted_iou = (probability * inside).sum() / union * sample.new_tensor([[1, 1, 0.9, 0.9]])
        unused = sample.new_zeros(1, 4, LOGIT_SIDE, LOGIT_SIDE)
        return Decoded([0], self._without_small_pieces(masks), predicted_iou, unused)

    def _answer(self, features: Features, prompt: Prompt) -> Decoded:
        drawn, sam_logits = self._draw(features, prompt)
        decoded = self.finish(self._enlarge(drawn, features.image_shape)[0, 0], drawn)
        return decoded._replace(logits=sam_logits.expand(1, 4, LOGIT_SIDE, LOGIT_SIDE))

    @abstractmethod
    def _draw(self, features: Features, prompt: Prompt) -> tuple[Tensor, Tensor]:
        """Compute (1, 1, h, w) logits at the network's own size, and SAM's at 256 px."""

    @abstractmethod
    def _enlarge(self, drawn: Tensor, shape: Shape) -> Tensor:
        """Bring drawn logits to an image's size."""


class TrainedMaskDecoder(TrainedDecoder):
    """SAM with other weights in its mask decoder, trained for the single mask."""

    def __init__(self, base: Decoder, state: State, needs_prompt: bool) -> None:
        super().__init__(deepcopy(base), state, needs_prompt)
        self._base.mask_decoder.load_state_dict(state)
        self._base.weights_changed()

    def _draw(self, features: Features, prompt: Prompt) -> tuple[Tensor, Tensor]:
        logits = self._base.logits(features, [prompt])[0][:, :1]
        return logits, logits

    def _enlarge(self, drawn: Tensor, shape: Shape) -> Tensor:
        if not self.stretches:
            height, width = fitted_shape(shape, self.stretches)
            drawn = functional.interpolate(drawn, INPUT_SIDE, mode="bilinear")[..., :height, :width]
        return functional.interpolate(drawn, shape, mode="bilinear")


class DetailHeadDecoder(TrainedDecoder):
    """SAM followed by the detail head, which draws the mask at the photo's own resolution.

    It is trained for boxes. Models of formats 2 to 4 also use it with no prompt.
    """

    def __init__(self, base: Decoder, state: State, needs_prompt: bool) -> None:
        super().__init__(base, state, needs_prompt)
        self._detail_head = DetailHead.from_state(state).to(base.device).eval()
        self._latest: tuple[Features, HeadInput] | None = None

    def _enlarge(self, drawn: Tensor, shape: Shape) -> Tensor:
        return functional.interpolate(drawn, shape, mode="bilinear")

    def _draw(self, features: Features, prompt: Prompt) -> tuple[Tensor, Tensor]:
        logits, sam_logits = self._draw_detail(features, prompt)
        if blocks := self._detail_head.blocks:
            coarse = blocks.draw(features, self.stretches, logits.shape[2:])
            logits = logits.lerp(coarse, self.postprocessing.block_share)
        return logits, sam_logits

    def _draw_detail(self, features: Features, prompt: Prompt) -> tuple[Tensor, Tensor]:
        assert features.pixels
        sam_logits = self._base.logits(features, [prompt])[0][:, :1]
        if self._latest is None or self._latest[0] is not features:
            embedding = features.maps["embedding"].to(self.device)
            self._latest = features, HeadInput.of(features.pixels(), embedding, self.stretches)
        image, shape, corners = self._latest[1], features.image_shape, prompt.box
        if corners is None:  # The head was trained with boxes, so SAM's own mask supplies one.
            found = to_masks(sam_logits, shape, self.stretches)[0, 0].cpu().numpy()
            corners = np.array(bounding_box(found)) if found.any() else whole_frame(shape).box
        assert corners is not None
        box = image.scale_box(corners, shape)
        left, top = (box[:2] - _MARGIN).clip(0).tolist()
        right, bottom = np.minimum(box[2:] + 1 + _MARGIN, image.shape[::-1]).tolist()
        height, width = (-(-length // STRIDE) * STRIDE for length in (bottom - top, right - left))
        hints = (box, sam_logits[0, 0]) if self.needs_prompt else (None, None)
        planes, embedding = image.inputs((top, left, height, width), *hints)
        with exact_fp32():
            # Models from before the block head were scored unflipped, and keep their masks.
            drawn = torch.stack(
                [
                    self._detail_head(planes[None].flip(axes), embedding[None].flip(axes)).flip(
                        axes
                    )
                    for axes in (FLIPS if self._detail_head.blocks else FLIPS[:1])
                ]
            ).mean(dim=0)
        logits = sam_logits.new_full((1, 1, *image.shape), BACKGROUND_LOGIT)
        logits[0, :, top:bottom, left:right] = drawn[:, : bottom - top, : right - left]
        return logits, sam_logits


# By the name of the fine-tuning method. That name is stored in tuned models, so it never changes.
FINETUNED_DECODERS: dict[str, type[FinetunedDecoder]] = {
    UNTUNED: FinetunedDecoder,
    "single": SingleMaskDecoder,
    "decoder": TrainedMaskDecoder,
    "head": DetailHeadDecoder,
}


def apply_finetuning(base: Decoder, state: State, prompt: str) -> Decoder:
    """Build the decoder for fine-tuned weights, whose names start with their method's."""
    name = next(iter(state), UNTUNED).partition(".")[0]
    if name not in FINETUNED_DECODERS:
        raise InputError(f"This model was tuned by the method {name!r}. Upgrade to run it.")
    if name == UNTUNED and prompt != "none":
        return base
    own = {key.removeprefix(f"{name}."): tensor for key, tensor in state.items()}
    return FINETUNED_DECODERS[name](base, own, needs_prompt=prompt != "none")


def save_prompt_encoder(
    path: Path, prompt_encoder: torch.nn.Module, base: Weights, stand_ins: str
) -> None:
    """Save a prompt encoder that was fine-tuned as in the Prompting paper."""
    about = {"samscope_format": str(FORMAT_VERSION), "stand_ins": stand_ins}
    _save(path, prompt_encoder.state_dict(prefix="prompt_encoder."), base, about)


def save_finetuned_model(
    path: Path,
    state: State,
    base: Weights,
    prompt: str,
    report: Mapping[str, Any],
    digests: Sequence[str] = (),
    **settings: object,
) -> None:
    """Save what `tune` made. Each tensor's name starts with its network's or method's.

    `digests` are those of the images that it was tuned on. `settings` are fields of `Weights`.
    """
    about = {"samscope_format": str(TUNED_FORMAT), "prompt": prompt, "report": json.dumps(report)}
    about |= {"tuned_on": " ".join(sorted(digests)), "settings": json.dumps(settings)}
    _save(path, state, base, about)


def _save(path: Path, state: Mapping[str, Tensor], base: Weights, about: dict[str, str]) -> None:
    origin = {
        "base_source": without_home(base.source),
        "base_revision": base.revision or "",
        "base_sha256": base.sha256,
        **({"base_commit": base.commit} if base.commit else {}),
    }
    checksum = tuned_checksum(safetensors.torch.save(dict(state)), about | origin)
    content = safetensors.torch.save(dict(state), about | origin | {"checksum": checksum})
    # The library orders the metadata at random, which would give equal models different hashes.
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.dumps(json.loads(content[8:end]), sort_keys=True).encode()
    header += b" " * (-len(header) % 8)
    with atomic(path) as draft:
        draft.write_bytes(len(header).to_bytes(8, "little") + header + content[end:])
