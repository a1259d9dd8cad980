"""Finding a network's weights: on disk, on the Hugging Face hub or in torchvision."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import huggingface_hub
import safetensors
from huggingface_hub import errors as hub_errors

from samscope.core.errors import InputError
from samscope.core.file_io import check_version, read_json, write_json
from samscope.core.hashing import digest_file
from samscope.core.messages import on_terminal
from samscope.core.paths import is_hidden, walk_files
from samscope.core.photo_values import FLOATS, INTEGERS, PhotoRules

# Of what `samscope tune` writes. A release that doesn't know it says why it can't load the file.
TUNED_FORMAT = 5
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
class Checkpoint:
    """A file of weights on this machine. This is all that an image encoder depends on."""

    name: str
    source: str
    revision: str | None
    path: str
    sha256: str

    def load(self) -> dict[str, Any]:
        """Read the tensors, by name."""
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


@dataclass(frozen=True)
class Weights(Checkpoint):
    """A network's checkpoint, where it came from, and any fine-tuning on top of it.

    `revision` is what was asked of the hub, and `commit` is what the hub then gave.

    `tuned` is a file that changes the model at `path`. It holds a prompt encoder or, with
    `tuned_for`, what `samscope tune` made for that prompt from the images in `tuned_on`.

    The last fields are such a file's settings. Its images were about `image_side` long, and it saw
    `trained_at` pixels of them at once. A model that `reads_blocks` needs the encoder's later
    blocks. Its photos were read with `bands` and `ranges`. The next three are its `Postprocessing`.

    A model with `classes` is a U-Net, which sees photos at `scale` times their size. Unless it
    reads blocks, it needs no SAM: its `path` is its own, and `source` only names a SAM for clicks.
    """

    variant: str | None = None
    tuned: str | None = None
    tuned_sha256: str | None = None
    tuned_for: str | None = None
    tuned_on: str = ""
    commit: str | None = None
    image_side: int | None = None
    trained_at: int | None = None
    reads_blocks: bool = False
    bands: list[int] = field(default_factory=list, hash=False)
    ranges: dict[str, list[float]] = field(default_factory=dict, hash=False)
    threshold: float = 0.5
    min_area: int = 0
    block_share: float = 0
    classes: list[str] = field(default_factory=list, hash=False)
    finds_objects: bool = False
    classes_overlap: bool = False
    scale: float = 1

    @classmethod
    def from_record(cls, record: Path) -> Self:
        """Read the record that a `fetch_weights` job wrote."""
        return cls(**read_json(record))

    @property
    def photo_rules(self) -> PhotoRules:
        return PhotoRules(self.bands, self.ranges)

    @property
    def uses_sam(self) -> bool:
        return self.reads_blocks or not self.classes

    @property
    def stand_in(self) -> str:
        """Return the label for outputs, which is empty if these are the papers' own weights."""
        if self.tuned:
            part = "tuning" if self.tuned_for else "prompt encoder"
            return f"{self.name} ({part} from {Path(self.tuned).name})"
        digests = _PAPER_WEIGHTS.get(self.name, ())
        if self.sha256.startswith(digests) or self.source == _PAPER_PIPELINE:
            return ""
        origin = Path(self.source).name if Path(self.source).is_absolute() else self.source
        return f"{self.name} (weights from {origin})"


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
        raise InputError(
            f"{source!r} is neither local weights nor a model that could be downloaded. "
            + _explain_download(error, revision)
        ) from error
    # Named in full, so that a prompt encoder that is tuned on it can find it from any folder.
    if (local := Path(source).expanduser()).exists():
        source, commit = str(local.absolute()), None
    else:
        commit = _hub_commit(path)
    return _with_base(
        Weights(name, source, revision, str(path.absolute()), sha256, variant, commit=commit)
    )


def _explain_download(error: Exception, revision: str | None) -> str:
    match error:
        case hub_errors.GatedRepoError():
            return "It is gated: accept its terms on the Hugging Face hub, and run `hf auth login`."
        case hub_errors.RepositoryNotFoundError():
            return "The hub has no such model. If it is a private one, run `hf auth login`."
        case hub_errors.RevisionNotFoundError():
            return f"The hub has no revision {revision!r} of it."
        case hub_errors.RemoteEntryNotFoundError():
            return f"On the hub, it has no {_HUB_FILE}."
        case hub_errors.LocalEntryNotFoundError():
            return "The hub can't be reached, and the cache lacks some of its files."
    return str(error).strip().partition("\n")[0]


def _hub_commit(path: Path) -> str | None:
    """Return the commit of a download, which the hub's cache keeps in `snapshots/<commit>`."""
    folder = path if path.is_dir() else path.parent
    return folder.name if folder.parent.name == "snapshots" else None


def _with_base(found: Weights) -> Weights:
    """Resolve a file of tuned weights to the weights that it was trained on, with itself on top."""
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
    if "checksum" in about:
        others = {key: value for key, value in about.items() if key != "checksum"}
        if about["checksum"] != tuned_checksum(Path(found.path).read_bytes(), others):
            raise InputError(
                f"{found.source} is damaged: its content doesn't match its checksum. Copy it "
                "again, or tune again."
            )
    tuning: dict[str, Any] = {"tuned_for": about.get("prompt")}
    tuning["tuned_on"] = about.get("tuned_on", "")
    if tuning["tuned_for"] and int(about["samscope_format"]) < 4:
        # Such a model learned from photos that were each scaled by their own values.
        tuning["ranges"] = {INTEGERS: [], FLOATS: []}
    tuning |= json.loads(about.get("settings", "{}"))
    tuning |= {"tuned": found.path, "tuned_sha256": found.sha256}
    if not (alone := replace(found, source=about["base_source"], **tuning)).uses_sam:
        return alone
    try:
        base = _find_base(found.name, about)
    except InputError as error:
        raise InputError(f"{found.source} needs the model that it was tuned on: {error}") from error
    if base.sha256 != about["base_sha256"]:
        raise InputError(f"{found.source} was tuned on other weights than {base.source} now has.")
    return replace(base, **tuning)


def tuned_checksum(content: bytes, metadata: dict[str, str]) -> str:
    """Hash the tensors of a safetensors file's content, together with this metadata."""
    tensors = content[8 + int.from_bytes(content[:8], "little") :]
    return hashlib.sha256(json.dumps(metadata, sort_keys=True).encode() + tensors).hexdigest()


def _find_base(name: str, about: dict[str, str]) -> Weights:
    source, revision = about["base_source"], about["base_revision"] or None
    # A branch may have moved since. Older files lack the commit, and a hub may have dropped it.
    if commit := about.get("base_commit"):
        with suppress(InputError):
            return replace(find_weights(name, source, commit), revision=revision)
    return find_weights(name, source, revision)


def _is_safetensors(path: Path) -> bool:
    """Recognise the format by its JSON header too, since `samscope tune` writes under any name."""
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
    _download_config(source, _hub_commit(file) or revision)
    return file


def _download_config(source: str, commit: str | None) -> None:
    """Download the file that gives a model's family and sizes, unless the hub says it has none."""
    # The cache gives a path, or a mark that the hub has no such file, or None if it doesn't know.
    if huggingface_hub.try_to_load_from_cache(source, "config.json", revision=commit) is None:
        with suppress(hub_errors.RemoteEntryNotFoundError):
            huggingface_hub.hf_hub_download(source, "config.json", revision=commit)


def _download_from_torchvision(architecture: str) -> Path:
    import torch
    from torchvision.models import get_model_weights  # Slow to import, and seldom needed.

    url = get_model_weights(architecture)["IMAGENET1K_V1"].url
    torch.hub.load_state_dict_from_url(url, check_hash=True, weights_only=True)
    return Path(torch.hub.get_dir(), "checkpoints", url.rsplit("/", 1)[1])


def fetch_weights(out: Path, *, model: str, entry: dict[str, Any]) -> dict[str, Any]:
    """Find or download one of the config's models, and write its record to `out`."""
    try:
        with on_terminal():
            found = find_weights(model, entry.pop("weights"), **entry)
    except InputError as error:
        raise InputError(f"models.{model}.weights: {error}") from error
    write_json(out, asdict(found))
    source = Path(found.source).name if Path(found.source).is_absolute() else found.source
    about = {"source": source, "commit": found.commit, "sha256": found.sha256}
    return {"weights": {model: about | {"tuned_sha256": found.tuned_sha256}}}
