"""Fine-tuned models: the decoders that run them, and the files that hold their weights."""

import json
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from samscope.core.file_io import FORMAT_VERSION, atomic
from samscope.core.lazy import Lazy
from samscope.core.masks import Shape, bounding_box
from samscope.core.paths import without_home
from samscope.core.prompts import Prompt
from samscope.models.decoder import Decoded, Decoder
from samscope.models.detail_head import STRIDE, DetailHead, HeadInput
from samscope.models.devices import exact_fp32
from samscope.models.encoder import LOGIT_SIDE, Features, Maps
from samscope.models.upscaling import to_masks
from samscope.models.weights import TUNED_FORMAT, Weights

State: TypeAlias = Mapping[str, Tensor]

# A trained model has one mask, which stands for the first two outputs. The other two are that mask
# cut at a higher and a lower logit, so that their agreement shows how sure the model is.
_THRESHOLDS = (0, 0, 1, -1)
# The detail head may draw this far outside a box, in its own pixels.
_MARGIN = 8
_BACKGROUND_LOGIT = -16.0

# The registry of methods lies with their training, which itself builds on this folder.
apply_finetuning = Lazy("samscope.finetuning.registry:apply_finetuning")


def whole_frame(shape: Shape) -> Prompt:
    """Return the box around a whole image, which SAM gets where a user gives no prompt."""
    return Prompt(box=np.array([0, 0, shape[1] - 1, shape[0] - 1]))


class FinetunedDecoder(Decoder):
    """The base of each fine-tuning method's decoder. By itself, it answers as `base` does.

    A model that needs no prompt finds all objects of its kind. A box keeps what is inside it.
    """

    def __init__(self, base: Decoder, state: State, needs_prompt: bool) -> None:
        self.device, self.stretches = base.device, base.stretches
        self.prompt_encoder, self.needs_prompt = base.prompt_encoder, needs_prompt
        self._base = base

    @torch.no_grad()
    def decode(
        self, features: Features, prompts: Sequence[Prompt], by_column: bool = False
    ) -> Iterator[Decoded]:
        frame = whole_frame(features.image_shape)
        everything = None if self.needs_prompt else self._answer(features, frame)
        for index, prompt in enumerate(prompts):
            answer = self._base_answer if prompt.is_empty else self._answer
            _, masks, predicted_iou, logits = everything or answer(features, prompt)
            if everything and prompt.box is not None:
                x0, y0, x1, y1 = prompt.box.clip(0).round().astype(int).tolist()
                inside = torch.zeros_like(masks[0, 0])
                inside[y0 : y1 + 1, x0 : x1 + 1] = True
                masks = masks & inside
            yield Decoded([index], masks, predicted_iou, logits)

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


class TrainedMaskDecoder(FinetunedDecoder):
    """SAM with other weights in its mask decoder, trained for the single mask."""

    def __init__(self, base: Decoder, state: State, needs_prompt: bool) -> None:
        super().__init__(deepcopy(base), state, needs_prompt)
        self._base.mask_decoder.load_state_dict(state)
        self._base.weights_changed()

    def _answer(self, features: Features, prompt: Prompt) -> Decoded:
        logits = self._base.logits(features, [prompt])[0][:, :1]
        thresholds = logits.new_tensor(_THRESHOLDS).view(-1, 1, 1)
        masks = to_masks(logits - thresholds, features.image_shape, self.stretches)
        return _one_mask_as_four(masks, logits, logits)


class DetailHeadDecoder(FinetunedDecoder):
    """SAM followed by the detail head, which draws the mask at the photo's own resolution."""

    def __init__(self, base: Decoder, state: State, needs_prompt: bool) -> None:
        super().__init__(base, state, needs_prompt)
        head = DetailHead(state["hint.0.weight"].shape[1] if "hint.0.weight" in state else 0)
        head.load_state_dict(state)
        self._detail_head = head.to(base.device).eval()
        self._latest: tuple[Features, HeadInput] | None = None

    def _answer(self, features: Features, prompt: Prompt) -> Decoded:
        sam_logits = self._base.logits(features, [prompt])[0][:, :1]
        logits = self._draw(features, prompt, sam_logits)
        full = functional.interpolate(logits, features.image_shape, mode="bilinear")
        masks = torch.cat([full > threshold for threshold in _THRESHOLDS], dim=1)
        return _one_mask_as_four(masks, logits, sam_logits)

    def _draw(self, features: Features, prompt: Prompt, sam_logits: Tensor) -> Tensor:
        """Compute the head's (1, 1, H, W) logits, at the size of its input."""
        assert features.pixels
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
            drawn = self._detail_head(planes[None], embedding[None])
        logits = sam_logits.new_full((1, 1, *image.shape), _BACKGROUND_LOGIT)
        logits[0, :, top:bottom, left:right] = drawn[:, : bottom - top, : right - left]
        return logits


def _one_mask_as_four(masks: Tensor, logits: Tensor, sam_logits: Tensor) -> Decoded:
    """Give a trained model's outputs, predicting the IoU that its probabilities expect."""
    probability, inside = logits.sigmoid(), logits > 0
    union = torch.maximum(probability, inside).sum().clamp(min=1)
    predicted_iou = (probability * inside).sum() / union * logits.new_tensor([[1, 1, 0.9, 0.9]])
    return Decoded([0], masks, predicted_iou, sam_logits.expand(1, 4, LOGIT_SIDE, LOGIT_SIDE))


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
) -> None:
    """Save what `tune` made. Each tensor's name starts with its fine-tuning method's.

    `digests` are those of the images that it was tuned on.
    """
    about = {"samscope_format": str(TUNED_FORMAT), "prompt": prompt, "report": json.dumps(report)}
    _save(path, state, base, about | {"tuned_on": " ".join(sorted(digests))})


def _save(path: Path, state: Mapping[str, Tensor], base: Weights, about: dict[str, str]) -> None:
    origin = {
        "base_source": without_home(base.source),
        "base_revision": base.revision or "",
        "base_sha256": base.sha256,
    }
    content = safetensors.torch.save(dict(state), about | origin)
    # The library orders the metadata at random, which would give equal models different hashes.
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.dumps(json.loads(content[8:end]), sort_keys=True).encode()
    header += b" " * (-len(header) % 8)
    with atomic(path) as draft:
        draft.write_bytes(len(header).to_bytes(8, "little") + header + content[end:])
