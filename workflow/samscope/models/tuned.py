"""Saving a fine-tuned prompt encoder, which `find_weights` then loads as a whole model."""

from pathlib import Path

import safetensors.torch
import torch

from samscope.core.atomic import atomic
from samscope.core.files import without_home
from samscope.core.json_files import FORMAT_VERSION
from samscope.models.weights import Weights


def save_tuned(path: Path, prompt_encoder: torch.nn.Module, base: Weights, stand_ins: str) -> None:
    """The file names the weights that it was tuned on, so it can be loaded as a whole model."""
    about = {
        "samscope_format": str(FORMAT_VERSION),
        "base_source": without_home(base.source),
        "base_revision": base.revision or "",
        "base_sha256": base.sha256,
        "stand_ins": stand_ins,
    }
    with atomic(path) as draft:
        draft.write_bytes(
            safetensors.torch.save(prompt_encoder.state_dict(prefix="prompt_encoder."), about)
        )
