"""Where each raw data set lies, and how to get one that is missing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import yaml

from samscope.core.errors import InputError
from samscope.core.hashing import fingerprint
from samscope.core.paths import DOWNLOAD_STAMP, PROJECT
from samscope.datasets.formats.class_names import class_list

_AS_DOWNLOADED = "as downloaded"
_PATH_KEYS = ("images", "masks", "annotations")


@cache
def manifest() -> dict[str, dict[str, Any]]:
    return dict(yaml.safe_load((PROJECT / "resources/datasets.yaml").read_bytes()))


@dataclass(frozen=True)
class Source:
    """A raw folder, which several data sets may read. `listing` is its entry in the manifest.

    `also` holds the files and folders outside it that its data set names.
    """

    name: str
    folder: Path
    dataset: str
    listing: Mapping[str, Any]
    also: Sequence[Path] = ()

    @property
    def archives(self) -> list[dict[str, str]]:
        return list(self.listing.get("archives", []))

    @cached_property
    def problem(self) -> str:
        """What is missing and how to get it, unless it is all there or can be downloaded."""
        if self.is_due:
            return ""
        if not self.listing and not self.folder.is_dir():
            return f"datasets.{self.dataset}.path: {self.folder} is not a folder."
        if self.listing and not self._is_unpacked():
            why = self.listing.get(
                "manual", f"{self.folder} exists already, and is never written to"
            )
            return (
                f"datasets.{self.dataset} needs {self.listing['title']}, which can't be downloaded "
                f"for you: {why}.\n"
                f"    Get it from {self.listing['page']}\n"
                f"    and unpack it so that {self.folder / self.listing['holds']} exists."
            )
        return ""

    @property
    def is_due(self) -> bool:
        return bool(self.archives) and not self.folder.exists()

    @cached_property
    def state(self) -> str:
        """A text that changes when the files do. Downloading them doesn't change it."""
        if self.is_due:
            return _AS_DOWNLOADED
        current, stamp = fingerprint(self.folder, *self.also), self.folder / DOWNLOAD_STAMP
        return _AS_DOWNLOADED if stamp.exists() and stamp.read_text() == current else current

    def _is_unpacked(self) -> bool:
        top = Path(self.listing["holds"]).parts[0].casefold()
        return any(child.name.casefold() == top for child in self.folder.glob("*"))


def named_paths(settings: Mapping[str, Any]) -> list[str]:
    """The files and folders that a data set's keys name, from its own folder."""
    places = [settings, *settings.get("splits", [])]
    return [place[key] for place in places for key in _PATH_KEYS if key in place]


def source_of(dataset: str, settings: Mapping[str, Any], data_dir: str) -> Source:
    root = Path(data_dir).expanduser().absolute()
    if "path" in settings:
        folder = root / Path(settings["path"]).expanduser()
        named = named_paths(settings)
        if "masks" in settings and (classes := class_list((folder / settings["masks"]).resolve())):
            named.append(str(classes))
        outside = [
            path
            for name in named
            if not (path := (folder / name).resolve()).is_relative_to(folder.resolve())
        ]
        return Source(f"own_{dataset}", folder, dataset, {}, outside)
    if (name := settings.get("source")) not in manifest():
        raise InputError(
            f"datasets.{dataset} needs a `path`, or a `source` out of {', '.join(manifest())}."
        )
    return Source(str(name), root / str(name), dataset, manifest()[str(name)])
