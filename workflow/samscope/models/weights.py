"""Finding a network's weights: on disk, on the Hugging Face hub or in torchvision."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
import safetensors.torch
import torch

from samscope.errors import InputError

_HUB_FILE = "model.safetensors"
_TORCHVISION = "torchvision:"

# The start of the SHA-256 of each official file, under the name that the papers' tables use.
_PAPER_WEIGHTS = {
    "vit_b": ("892c410e496344e5", "ec2df62732614e57"),
    "vit_h": ("edfb0462392541fc", "a7bf3b02f3ebf126"),
    "resnet18": ("f37072fd",),
}


@dataclass(frozen=True)
class Weights:
    name: str
    source: str
    revision: str | None
    path: str
    sha256: str

    @property
    def stand_in(self) -> str:
        if self.sha256.startswith(_PAPER_WEIGHTS.get(self.name, ())):
            return ""
        origin = Path(self.source).name if Path(self.source).is_absolute() else self.source
        return f"{self.name} (weights from {origin})"

    def load(self) -> dict[str, torch.Tensor]:
        path = Path(self.path)
        if not path.exists():
            raise InputError(
                f"The weights of {self.name} are gone from {path}. "
                "Fetch them again with `--forcerun fetch_weights`."
            )
        try:
            if path.suffix == ".safetensors":
                return safetensors.torch.load_file(path)
            return dict(torch.load(path, map_location="cpu", weights_only=True))
        except Exception as error:
            raise InputError(f"{path} is not a readable file of weights: {error}") from error


def find_weights(name: str, source: str, revision: str | None = None) -> Weights:
    """Download the weights if need be. Both hubs keep a cache that runs can share."""
    try:
        path = _locate(source, revision)
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"{source!r} is neither local weights nor a model that could be downloaded. {cause}"
        ) from error
    return Weights(name, source, revision, str(path.absolute()), sha256)


def _locate(source: str, revision: str | None) -> Path:
    local = Path(source).expanduser()
    if local.exists():
        return local / _HUB_FILE if local.is_dir() else local
    if source.startswith(_TORCHVISION):
        return _download_from_torchvision(source.removeprefix(_TORCHVISION))
    return Path(huggingface_hub.hf_hub_download(source, _HUB_FILE, revision=revision))


def _download_from_torchvision(architecture: str) -> Path:
    from torchvision.models import get_model_weights  # Slow to import, and seldom needed.

    url = get_model_weights(architecture)["IMAGENET1K_V1"].url
    torch.hub.load_state_dict_from_url(url, check_hash=True, weights_only=True)
    return Path(torch.hub.get_dir(), "checkpoints", url.rsplit("/", 1)[1])
