"""What an audit is asked for, and the checks on it that come before any work."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any
from uuid import uuid4

from samscope.auditing.outputs import check_outputs
from samscope.core.errors import InputError
from samscope.core.hashing import fingerprint
from samscope.core.paths import is_segment_folder
from samscope.datasets.data_files import DataFiles
from samscope.methods.registry import METHODS
from samscope.workspace import checked_tile, package_hash


@dataclass(frozen=True)
class AuditRequest:
    """All that an audit was asked for. `own` has those of the `models` that are users' objects."""

    files: DataFiles
    out: Path
    models: list[str]
    prompts: list[str]
    points: list[int]
    device: str
    precision: str
    tile: str | int = "auto"
    own: Mapping[str, Any] = field(default_factory=dict)

    def state(self) -> str:
        """Return a text that changes with anything that could change the answer."""
        weights = fingerprint(*(Path(name).expanduser() for name in self.models))
        asked = [self.models, self.prompts, self.points, self.device, self.precision, self.tile]
        asked += [uuid4().hex] * bool(self.own)  # Nothing shows when such an object has changed.
        return repr([self.files.state(), self.out.resolve(), asked, weights, package_hash()])


def checked_request(
    files: DataFiles,
    out: Path,
    model: Any,
    prompts: Any,
    points: Any,
    device: str,
    precision: str,
    tile: Any,
) -> AuditRequest:
    """Check the arguments of `samscope.audit`, and return them as a request."""
    _check_destination(out, files)
    given = [model] if hasattr(model, "embed") else model
    own = [x for x in given if hasattr(x, "embed")] if isinstance(given, Sequence) else []
    if own:
        given = [name_of(each) if hasattr(each, "embed") else str(each) for each in given]
        for name in (each for each in given if given.count(each) > 1):
            raise InputError(f"model has two named {name!r}. Give each object its own `name`.")
    models, prompts = _distinct(given, "model"), _distinct(prompts, "prompts")
    for name in (each for each in prompts if each not in METHODS):
        raise InputError(
            f"prompts has {name!r}, which isn't one of {', '.join(METHODS)}. "
            "To score a function of your own, use samscope.evaluate."
        )
    points, tile = checked_points(points), checked_tile(tile)
    by_name = {name_of(each): each for each in own}
    return AuditRequest(files, out, models, prompts, points, device, precision, tile, by_name)


def name_of(model: Any) -> str:
    """Return the name that the rows of a user's own model carry."""
    return str(getattr(model, "name", type(model).__name__))


def checked_points(points: Any) -> list[int]:
    """Check the numbers of inclusion and exclusion points that a user gave."""
    with suppress(TypeError, ValueError):
        inside, outside = points
        are_whole = isinstance(inside, Integral) and isinstance(outside, Integral)
        if are_whole and 1 <= int(inside) <= 50 and 0 <= int(outside) <= 50:
            return [int(inside), int(outside)]
    raise InputError(f"points is {points!r}, but must be 1 to 50 inside and 0 to 50 outside.")


def _check_destination(out: Path, files: DataFiles) -> None:
    if out.resolve() in (files.images.resolve(), files.masks.resolve()) or out.is_file():
        raise InputError(f"--out: {out} must be a folder of its own.")
    if is_segment_folder(out):
        raise InputError(f"--out: {out} holds what `samscope segment` made. Name another folder.")
    check_outputs(out)


def _distinct(names: Any, argument: str) -> list[str]:
    """Turn one name, or a list of names, into a list with no repeats."""
    given = [names] if isinstance(names, str | Path) else names
    if not (isinstance(given, Sequence) and given):
        raise InputError(f"{argument} is {names!r}, but must be a name or a list of names.")
    return list(dict.fromkeys(map(str, given)))
