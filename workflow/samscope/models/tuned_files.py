"""Files of tuned weights. Each names its base, so `find_weights` loads it as a whole model."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from samscope.core.atomic import atomic
from samscope.core.files import without_home
from samscope.core.json_files import FORMAT_VERSION
from samscope.models.adapted import DECODER, HEAD, UNTUNED, AdaptedDecoder
from samscope.models.decoder import Decoder
from samscope.models.detail_head import DetailHead
from samscope.models.weights import REMEDY_FORMAT, Weights


def save_tuned(path: Path, prompt_encoder: torch.nn.Module, base: Weights, stand_ins: str) -> None:
    about = {"samscope_format": str(FORMAT_VERSION), "stand_ins": stand_ins}
    _save(path, prompt_encoder.state_dict(prefix="prompt_encoder."), base, about)


def save_remedy(
    path: Path,
    state: Mapping[str, Tensor],
    base: Weights,
    prompt: str,
    report: Mapping[str, Any],
    digests: Sequence[str] = (),
) -> None:
    """A tensor's name starts with its remedy's. `digests` are those of the images tuned on."""
    about = {"samscope_format": str(REMEDY_FORMAT), "prompt": prompt, "report": json.dumps(report)}
    _save(path, state, base, about | {"tuned_on": " ".join(sorted(digests))})


def with_remedy(decoder: Decoder, state: Mapping[str, Tensor], prompt: str) -> Decoder:
    """A tuned mask decoder's weights replace those of `decoder` itself."""
    remedy, head = next(iter(state), UNTUNED).partition(".")[0], None
    own = {name.partition(".")[2]: tensor for name, tensor in state.items()}
    if remedy == DECODER:
        decoder.mask_decoder.load_state_dict(own)
        decoder.weights_changed()
    elif remedy == HEAD:
        head = DetailHead(own["hint.0.weight"].shape[1] if "hint.0.weight" in own else 0)
        head.load_state_dict(own)
    return AdaptedDecoder(decoder, remedy, prompt != "none", head)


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
