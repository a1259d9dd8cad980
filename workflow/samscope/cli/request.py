"""What an audit was asked for, and whether its folder holds the answer already."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from samscope.core.errors import InputError
from samscope.core.files import digest_file, fingerprint
from samscope.core.json_files import read_json
from samscope.core.paths import AUDIT_OUTPUTS, PACKAGE, WORK_FOLDER
from samscope.datasets.formats.class_names import class_list

_CODE = ("*.py", "*.jinja", "*.js", "*.css", "*.csv")


@dataclass(frozen=True)
class Request:
    images: Path
    masks: Path
    out: Path
    models: list[str]
    prompts: list[str]
    points: list[int]
    reading: Mapping[str, Any]
    device: str
    precision: str

    @property
    def work(self) -> Path:
        return self.out.absolute() / WORK_FOLDER

    @property
    def results(self) -> Path:
        return self.work / "results/audit"

    @property
    def data_arguments(self) -> list[str]:
        """Those with which another command, in any folder, reads the same data."""
        words = [str(path.resolve()) for path in (self.images, self.masks)]
        for key, value in self.reading.items():
            if value and (key, value) != ("masks_are", "auto"):
                flag = f"--{key.replace('_', '-')}"
                words.append(flag if value is True else f"{flag}={value}")
        return words

    @cached_property
    def data_state(self) -> str:
        """A text that changes when the files do, or the way that they are read."""
        paths = [path.resolve() for path in (self.images, self.masks)]
        paths += filter(None, [class_list(paths[1])])
        return repr([paths, self.reading, fingerprint(*paths)])

    @cached_property
    def state(self) -> str:
        """A text that changes with anything that could change the answer."""
        weights = [Path(name).expanduser() for name in self.models]
        code = [path for pattern in _CODE for path in sorted(PACKAGE.rglob(pattern))]
        asked = [self.work, self.models, self.prompts, self.points, self.device, self.precision]
        return repr([self.data_state, asked, fingerprint(*weights, *code)])

    def answer(self, name: str = "finished.json") -> dict[str, Any] | None:
        """The record of that name, if it is for this request and its files are as it says."""
        with suppress(OSError, InputError, KeyError):
            record = read_json(self.results / name)
            is_whole = all(
                digest_file(self.results / each) == record["files"][each] for each in AUDIT_OUTPUTS
            )
            if is_whole and record.get("state", self.state) == self.state:
                return record
        return None
