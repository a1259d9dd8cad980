"""Finding a network's weights: on disk, on the Hugging Face hub or in torchvision."""

import hashlib
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import huggingface_hub
import huggingface_hub.errors
import safetensors

from samscope.core.errors import InputError
from samscope.core.file_io import check_version, read_json, write_json
from samscope.core.hashing import digest_file
from samscope.core.messages import on_terminal
from samscope.core.paths import is_hidden, walk_files

# Of what `samscope tune` writes. A release that knows only format 1 says why it can't load it.
TUNED_FORMAT = 2
_HUB_FILE = "model.safetensors"
_TORCHVISION = "torchvision:"

# The start of the SHA-256 of each official file, under the name that the papers' tables use.
_PAPER_WEIGHTS = {
    "vit_b": ("892c410e496344e5", "ec2df62732614e57"),
    "vit_h": ("edfb0462392541fc", "a7bf3b02f3ebf126"),
    "resnet18": ("f37072fd", "1cf00ee468998c23"),
    "vgg19": ("dcbb9e9d",),
}
_PAPER_PIPELINE = "stable-diffusion-v1-5/stable-diffusion-inpainting"


@dataclass(frozen=True)
class Weights:
    """`tuned` is a file that changes the model at `path`.

    It holds a prompt encoder, or with `tuned_for`, what `samscope tune` made for that prompt
    from the images whose digests are in `tuned_on`.
    """

    name: str
    source: str
    revision: str | None
    path: str
    sha256: str
    variant: str | None = None
    tuned: str | None = None
    tuned_sha256: str | None = None
    tuned_for: str | None = None
    tuned_on: str = ""

    @classmethod
    def from_record(cls, record: Path) -> Self:
        """From what a `fetch_weights` job wrote."""
        return cls(**read_json(record))

    @property
    def stand_in(self) -> str:
        if self.tuned:
            part = "tuning" if self.tuned_for else "prompt encoder"
            return f"{self.name} ({part} from {Path(self.tuned).name})"
        digests = _PAPER_WEIGHTS.get(self.name, ())
        if self.sha256.startswith(digests) or self.source == _PAPER_PIPELINE:
            return ""
        origin = Path(self.source).name if Path(self.source).is_absolute() else self.source
        return f"{self.name} (weights from {origin})"

    def load(self) -> dict[str, Any]:
        # Finding weights needs no torch, which takes seconds to import.
        import safetensors.torch
        import torch

        path = Path(self.path)
        if not path.exists():
            raise InputError(
                f"The weights of {self.name} are gone from {path}. "
                "Fetch them again with `--forcerun fetch_weights`."
            )
        try:
            if path.suffix == ".safetensors":
                return safetensors.torch.load_file(path)
            state = torch.load(path, map_location="cpu", weights_only=True)
            # Training scripts save the weights under one of these, beside their optimiser.
            return dict(state.get("model", state.get("state_dict", state)))
        except Exception as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{path} is not a readable file of weights: {cause}") from error


def find_weights(
    name: str,
    source: str,
    revision: str | None = None,
    pipeline: bool = False,
    variant: str | None = None,
) -> Weights:
    """Download the weights if need be. Both hubs keep a cache that runs can share.

    A `pipeline` is a diffusers folder, of which `variant` picks one set of files.
    """
    try:
        path = (
            _locate_pipeline(source, revision, variant) if pipeline else _locate(source, revision)
        )
        sha256 = _sha256(path)
    except Exception as error:  # Each hub's client has its own errors for a broken download.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{source!r} is neither local weights nor a model that could be downloaded. {cause}"
        ) from error
    # Named in full, so that a prompt encoder that is tuned on it can find it from any folder.
    source = str(local.absolute()) if (local := Path(source).expanduser()).exists() else source
    found = Weights(name, source, revision, str(path.absolute()), sha256, variant)
    return _with_base(found)


def _with_base(found: Weights) -> Weights:
    """For a file of tuned weights, the weights that it was trained on, with itself on top."""
    if not _is_safetensors(Path(found.path)):
        return found
    try:
        with safetensors.safe_open(found.path, "np") as file:
            about = file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise InputError(f"{found.path} is not a readable file of weights: {error}") from error
    if "base_source" not in about:
        return found
    check_version(Path(found.path), int(about["samscope_format"]), TUNED_FORMAT)
    try:
        base = find_weights(found.name, about["base_source"], about["base_revision"] or None)
    except InputError as error:
        raise InputError(f"{found.source} needs the model that it was tuned on: {error}") from error
    if base.sha256 != about["base_sha256"]:
        raise InputError(f"{found.source} was tuned on other weights than {base.source} now has.")
    tuning = {"tuned_for": about.get("prompt"), "tuned_on": about.get("tuned_on", "")}
    return replace(base, tuned=found.path, tuned_sha256=found.sha256, **tuning)


def _is_safetensors(path: Path) -> bool:
    """`samscope tune` writes under any name. After its length, such a file's header is JSON."""
    if path.suffix == ".safetensors" or path.is_dir():
        return path.is_file()
    with path.open("rb") as file:
        return file.read(10)[8:] == b'{"'


def _sha256(path: Path) -> str:
    if path.is_dir():
        files = sorted(file for file in walk_files(path) if not is_hidden(file.relative_to(path)))
        return hashlib.sha256(" ".join(map(_sha256, files)).encode()).hexdigest()
    return digest_file(path)


def _locate_pipeline(source: str, revision: str | None, variant: str | None) -> Path:
    if (local := Path(source).expanduser()).is_dir():
        return local
    from diffusers import DiffusionPipeline  # Slow to import, and seldom needed.

    return Path(DiffusionPipeline.download(source, revision=revision, variant=variant))


def _locate(source: str, revision: str | None) -> Path:
    local = Path(source).expanduser()
    if local.exists():
        return local / _HUB_FILE if local.is_dir() else local
    if source.startswith(_TORCHVISION):
        return _download_from_torchvision(source.removeprefix(_TORCHVISION))
    file = Path(huggingface_hub.hf_hub_download(source, _HUB_FILE, revision=revision))
    # transformers reads a model's sizes from this file beside the weights.
    with suppress(huggingface_hub.errors.EntryNotFoundError):
        huggingface_hub.hf_hub_download(source, "config.json", revision=revision)
    return file


def _download_from_torchvision(architecture: str) -> Path:
    import torch
    from torchvision.models import get_model_weights  # Slow to import, and seldom needed.

    url = get_model_weights(architecture)["IMAGENET1K_V1"].url
    torch.hub.load_state_dict_from_url(url, check_hash=True, weights_only=True)
    return Path(torch.hub.get_dir(), "checkpoints", url.rsplit("/", 1)[1])


def fetch_weights(out: Path, *, model: str, entry: dict[str, Any]) -> None:
    try:
        with on_terminal():
            found = find_weights(model, entry.pop("weights"), **entry)
    except InputError as error:
        raise InputError(f"models.{model}.weights: {error}") from error
    write_json(out, asdict(found))
