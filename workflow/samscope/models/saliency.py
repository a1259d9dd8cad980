"""Saliency maps: from a `torch.export` file, or from DINOv2's attention as a stand-in."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.export.passes import move_to_device_pass
from torch.nn import functional

from samscope.core.errors import InputError
from samscope.core.images import IMAGENET_MEAN, IMAGENET_STD, RGB
from samscope.models.weights import Weights

_INPUT_SIDE = 224


class SaliencyNetwork:
    """A network that gives an image's saliency map, with values from 0 to 1.

    An exported one takes (1, 3, 224, 224) RGB in [0, 1].
    """

    def __init__(self, weights: Weights, device: torch.device) -> None:
        self._name, self._device = weights.name, device
        self.stand_in = f"saliency from {weights.stand_in}"
        self._network: Callable[[Tensor], Tensor]
        path = Path(weights.path)
        try:
            if path.suffix == ".pt2":
                self._network = move_to_device_pass(torch.export.load(path), device).module()
            else:
                self._network = _dinov2_attention(path.parent, device)
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(
                f"models.{weights.name} is neither a .pt2 file nor a DINOv2: {error}"
            ) from error

    @torch.no_grad()
    def __call__(self, image: RGB) -> NDArray[Any]:
        resized = np.array(Image.fromarray(image).resize((_INPUT_SIDE, _INPUT_SIDE)))
        pixels = torch.from_numpy(resized).to(self._device).permute(2, 0, 1)[None] / 255
        saliency = self._network(pixels.contiguous()).squeeze()
        if saliency.ndim != 2 or not 0 <= saliency.min() <= saliency.max() <= 1:
            raise InputError(f"models.{self._name} must give one map with values from 0 to 1.")
        full = functional.interpolate(saliency[None, None], image.shape[:2], mode="bilinear")
        return full[0, 0].cpu().numpy()


def _dinov2_attention(folder: Path, device: torch.device) -> Callable[[Tensor], Tensor]:
    from transformers import AutoModel  # Slow to import, and an exported network needs none.

    model = AutoModel.from_pretrained(folder, attn_implementation="eager").to(device).eval()
    if model.config.model_type != "dinov2":
        raise ValueError(f"it is a {model.config.model_type}")
    mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=device)[..., None, None]
    side = _INPUT_SIDE // model.config.patch_size

    def attention(pixels: Tensor) -> Tensor:
        last_layer = model((pixels - mean) / std, output_attentions=True).attentions[-1]
        of_class_token = last_layer[0, :, 0, 1:].mean(dim=0).view(side, side)
        # A few patches take most of the attention, so 0.5 is put at its mean, not half its peak.
        return of_class_token / (of_class_token + of_class_token.mean())

    return attention
