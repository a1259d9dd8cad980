"""A decoder as `samscope tune` leaves it: with a remedy, or for use with no prompt, or both."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from samscope.core.atomic import atomic
from samscope.core.json_files import FORMAT_VERSION
from samscope.core.masks import Shape, bounding_box
from samscope.core.paths import without_home
from samscope.core.prompts import Prompt
from samscope.models.decoder import Decoded, Decoder
from samscope.models.detail_head import STRIDE, DetailHead, HeadInput
from samscope.models.devices import exact_fp32
from samscope.models.encoder import LOGIT_SIDE, Features, Maps
from samscope.models.upscaling import to_masks
from samscope.models.weights import TUNED_FORMAT, Weights

UNTUNED, SINGLE, DECODER, HEAD = "untuned", "single", "decoder", "head"
# A trained remedy has one mask. It stands for the first two outputs. The others are that mask cut
# tighter and looser, so that their agreement shows how sure it is.
_CUTS = (0, 0, 1, -1)
# The head may draw this far outside a box, in its own pixels.
_MARGIN = 8
_SURELY_NOT = -16.0


def whole_frame(shape: Shape) -> Prompt:
    return Prompt(box=np.array([0, 0, shape[1] - 1, shape[0] - 1]))


def box_on(sheet: HeadInput, box: NDArray[Any], shape: Shape) -> NDArray[Any]:
    """A box of the image, in the sheet's whole pixels."""
    scale = np.divide(sheet.shape, shape)[::-1]
    corners = np.array([np.floor(box[:2] * scale), np.ceil((box[2:] + 1) * scale) - 1])
    return corners.clip(0, np.subtract(sheet.shape[::-1], 1)).astype(int).ravel()


class FinetunedDecoder(Decoder):
    """If it needs no prompt, it finds all of its kind: within the box, if it is given one."""

    def __init__(
        self, base: Decoder, remedy: str, needs_prompt: bool, head: DetailHead | None = None
    ) -> None:
        self.device, self.stretches = base.device, base.stretches
        self.prompt_encoder, self.needs_prompt = base.prompt_encoder, needs_prompt
        self._base, self._remedy = base, remedy
        self._detail = head and head.to(base.device).eval()
        self._latest: tuple[Features, HeadInput] | None = None

    def decode(
        self, features: Features, prompts: Sequence[Prompt], by_column: bool = False
    ) -> Iterator[Decoded]:
        if self.needs_prompt and self._remedy == UNTUNED:
            yield from self._base.decode(features, prompts, by_column)
            return
        whole = (
            None if self.needs_prompt else self._answer(features, whole_frame(features.image_shape))
        )
        for index, prompt in enumerate(prompts):
            _, masks, ratings, logits = whole or self._answer(features, prompt)
            if whole and prompt.box is not None:
                x0, y0, x1, y1 = prompt.box.clip(0).round().astype(int).tolist()
                inside = torch.zeros_like(masks[0, 0])
                inside[y0 : y1 + 1, x0 : x1 + 1] = True
                masks = masks & inside
            yield Decoded([index], masks, ratings, logits)

    @torch.no_grad()
    def _answer(self, features: Features, prompt: Prompt) -> Decoded:
        if self._remedy == UNTUNED or prompt.is_empty:
            return next(self._base.decode(features, [prompt]))
        if self._remedy == SINGLE:
            return _preferring_single(next(self._base.decode(features, [prompt])))
        shape, single = features.image_shape, self._base.logits(features, [prompt])[0][:, :1]
        if self._detail is None:
            cuts = single.new_tensor(_CUTS).view(-1, 1, 1)
            logits, masks = single, to_masks(single - cuts, shape, self.stretches)
        else:
            logits = self._draw(features, prompt, single)
            full = functional.interpolate(logits, shape, mode="bilinear")
            masks = torch.cat([full > cut for cut in _CUTS], dim=1)
        ratings = _expected_iou(logits) * single.new_tensor([[1, 1, 0.9, 0.9]])
        return Decoded([0], masks, ratings, single.expand(1, len(_CUTS), LOGIT_SIDE, LOGIT_SIDE))

    def _draw(self, features: Features, prompt: Prompt, single: Tensor) -> Tensor:
        """The head's (1, 1, H, W) logits, at the sheet's size."""
        assert self._detail and features.pixels
        if self._latest is None or self._latest[0] is not features:
            embedding = features.maps["embedding"].to(self.device)
            self._latest = features, HeadInput.of(features.pixels(), embedding, self.stretches)
        sheet, shape, corners = self._latest[1], features.image_shape, prompt.box
        if corners is None:  # The head was taught with boxes, so SAM's own mask supplies one.
            found = to_masks(single, shape, self.stretches)[0, 0].cpu().numpy()
            corners = np.array(bounding_box(found)) if found.any() else whole_frame(shape).box
        assert corners is not None
        box = box_on(sheet, corners, shape)
        left, top = (box[:2] - _MARGIN).clip(0).tolist()
        right, bottom = np.minimum(box[2:] + 1 + _MARGIN, sheet.shape[::-1]).tolist()
        height, width = (-(-length // STRIDE) * STRIDE for length in (bottom - top, right - left))
        given = (box, single[0, 0]) if self.needs_prompt else (None, None)
        planes, embedding = sheet.inputs((top, left, height, width), *given)
        with exact_fp32():
            drawn = self._detail(planes[None], embedding[None])
        logits = single.new_full((1, 1, *sheet.shape), _SURELY_NOT)
        logits[0, :, top:bottom, left:right] = drawn[:, : bottom - top, : right - left]
        return logits

    def _embed_prompts(self, *prompts: Any) -> tuple[Tensor, Tensor]:
        return self._base._embed_prompts(*prompts)

    def _predict(self, maps: Maps, sparse: Tensor, dense: Tensor) -> tuple[Tensor, Tensor]:
        return self._base._predict(maps, sparse, dense)


def _preferring_single(decoded: Decoded) -> Decoded:
    """The single mask takes the first's place, and no other is rated above it."""
    _, masks, ratings, logits = decoded
    order = [0, 0, 2, 3]
    return Decoded(
        [0], masks[:, order], ratings[:, order].minimum(ratings[:, :1]), logits[:, order]
    )


def _expected_iou(logits: Tensor) -> Tensor:
    """The mask's IoU with the truth, if each pixel's probability were right."""
    chance, inside = logits.sigmoid(), logits > 0
    return (chance * inside).sum() / torch.maximum(chance, inside).sum().clamp(min=1)


def save_prompt_encoder(
    path: Path, prompt_encoder: torch.nn.Module, base: Weights, stand_ins: str
) -> None:
    about = {"samscope_format": str(FORMAT_VERSION), "stand_ins": stand_ins}
    _save(path, prompt_encoder.state_dict(prefix="prompt_encoder."), base, about)


def save_finetuned_model(
    path: Path,
    state: Mapping[str, Tensor],
    base: Weights,
    prompt: str,
    report: Mapping[str, Any],
    digests: Sequence[str] = (),
) -> None:
    """A tensor's name starts with its remedy's. `digests` are those of the images tuned on."""
    about = {"samscope_format": str(TUNED_FORMAT), "prompt": prompt, "report": json.dumps(report)}
    _save(path, state, base, about | {"tuned_on": " ".join(sorted(digests))})


def apply_finetuning(decoder: Decoder, state: Mapping[str, Tensor], prompt: str) -> Decoder:
    """A tuned mask decoder's weights replace those of `decoder` itself."""
    remedy, head = next(iter(state), UNTUNED).partition(".")[0], None
    own = {name.partition(".")[2]: tensor for name, tensor in state.items()}
    if remedy == DECODER:
        decoder.mask_decoder.load_state_dict(own)
        decoder.weights_changed()
    elif remedy == HEAD:
        head = DetailHead(own["hint.0.weight"].shape[1] if "hint.0.weight" in own else 0)
        head.load_state_dict(own)
    return FinetunedDecoder(decoder, remedy, prompt != "none", head)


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
