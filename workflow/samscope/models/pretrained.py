"""What the families that run on transformers' modules share."""

from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from samscope.core.errors import InputError
from samscope.models.decoder import Decoder
from samscope.models.encoder import ImageEncoder
from samscope.models.weights import Weights


def load_pretrained(weights: Weights, builder: str) -> Any:
    """`builder` names the class in transformers."""
    transformers.logging.set_verbosity_error()  # It warns of SAM 2's unused parts for video.
    transformers.logging.disable_progress_bar()
    folder = Path(weights.path).parent
    model, report = getattr(transformers, builder).from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"The weights in {folder} lack {missing[0]}.")
    return model.eval().requires_grad_(False)


class PretrainedImageEncoder(ImageEncoder):
    def __init__(self, model: Any, precision: str, blocks: nn.ModuleList) -> None:
        super().__init__()
        self.model, self._is_bf16 = model, precision == "bf16"
        # Past nn.Module's own bookkeeping, since the tracer refuses a module with two parents.
        vars(self)["blocks"] = blocks

    def _autocast(self, pixels: Tensor) -> torch.autocast:
        return torch.autocast(pixels.device.type, torch.bfloat16, enabled=self._is_bf16)


class PretrainedDecoder(Decoder):
    """transformers' modules take a batch of images, which here is always one."""

    def __init__(self, model: Any, device: torch.device) -> None:
        self._positions = model.get_image_wide_positional_embeddings().to(device)
        super().__init__(model, device)

    def _embed_prompts(
        self, points: tuple[Tensor, Tensor] | None, boxes: Tensor | None, previous: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        xy, labels = (points[0][None], points[1][None].long()) if points else (None, None)
        return self.prompt_encoder(xy, labels, None if boxes is None else boxes[None], previous)
