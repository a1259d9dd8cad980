"""Stable Diffusion inpainting, through diffusers."""

import numpy as np
import torch
from diffusers import StableDiffusionInpaintPipeline
from PIL import Image

from samscope.core.errors import InputError
from samscope.core.images import RGB
from samscope.core.masks import Mask
from samscope.models.weights import Weights


class DiffusionInpainter:
    def __init__(self, weights: Weights, device: torch.device) -> None:
        dtype = torch.float16 if device.type == "cuda" else torch.float32
        try:
            pipeline = StableDiffusionInpaintPipeline.from_pretrained(
                weights.path, variant=weights.variant, dtype=dtype
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"models.{weights.name} isn't a Stable Diffusion inpainting pipeline: {error}"
            ) from error
        pipeline.set_progress_bar_config(disable=True)
        self._pipeline = pipeline.to(device)

    def __call__(self, photo: RGB, hole: Mask, seed: int) -> RGB | None:
        """Inpaint the hole. Return None if the safety filter flags the result and blacks it out."""
        result = self._pipeline(
            prompt="",
            image=Image.fromarray(photo),
            mask_image=Image.fromarray(hole.astype(np.uint8) * 255),
            height=photo.shape[0],
            width=photo.shape[1],
            # Guidance from an empty prompt changes nothing, and would double the work.
            guidance_scale=1.0,
            # On the CPU, so that a seed gives the same noise on any device.
            generator=torch.Generator().manual_seed(seed),
        )
        if any(result.nsfw_content_detected or ()):
            return None
        return np.asarray(result.images[0])
