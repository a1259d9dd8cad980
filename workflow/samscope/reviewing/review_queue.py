"""The masks under review, riskiest first, and the changes that a reviewer makes to each."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple

import cv2
import numpy as np

from samscope.core.errors import InputError, UnusableFileError
from samscope.core.hashing import stable_hash
from samscope.core.images import RGB
from samscope.core.masks import Shape, decode_rle_part, encode_rle_part, subtract_rle
from samscope.core.messages import warn
from samscope.methods.scores import Row
from samscope.reviewing.clicks import Click, ClickAnswerer, Place
from samscope.reviewing.spot_check import SpotCheck
from samscope.segmenting.folder import SegmentFolder, review_rows, riskiest_first
from samscope.segmenting.marks import (
    ACCEPTED,
    EDITED,
    REJECTED,
    STATUSES,
    UNCHECKED,
    MarkedObject,
    MaskFileError,
    read_marks,
)
from samscope.workspace import Workspace

_PREPARED_AHEAD = 3
_MOST_UNDONE = 100
# In pixels. The page can't make a wider brush, or reach farther from the photo.
_WIDEST_RADIUS, _FARTHEST_POINT = 10_000, 10**6


class ConflictError(InputError):
    """A change was made to a mask that has since been changed from somewhere else."""


class _State(NamedTuple):
    """One object's mask as run lengths, its status, and the clicks that led there."""

    mask: str
    status: str
    clicks: tuple[Click, ...] = ()

    @property
    def version(self) -> str:
        return f"{stable_hash(self.mask, self.status):x}"


class ReviewQueue:
    """Each mask is known by its position in order of risk. Each save is made within `saving()`."""

    def __init__(
        self,
        folder: SegmentFolder,
        workspace: Workspace,
        saving: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self.folder, self._saving, out = folder, saving, folder.files.out
        rows, self._predictions = [], {}
        for name in folder.images:
            try:  # Mask files are opened only when they are shown.
                marks = read_marks(folder.files.marks_path(name))
            except (MaskFileError, FileNotFoundError) as error:
                warn(f"{name} can't be reviewed: {error}")
                continue
            rows += review_rows(name, marks)
            for each in marks.objects:
                self._predictions[name, each.number] = stable_hash(
                    marks.photo, each.predicted or ""
                )
        if not rows:
            raise InputError(f"{out} has no masks to review. {out / 'skipped.csv'} says why.")
        self._rows = riskiest_first(rows)
        self._keys = [(row["image"], row["object"]) for row in self._rows]
        self._statuses = {(row["image"], row["object"]): row["status"] for row in self._rows}
        self._positions = {key: position for position, key in enumerate(self._keys)}
        # The position of each change of status, from which every tab updates its list.
        self._changes: list[int] = []
        self._spot_check = SpotCheck.load(out, self._predictions)
        self._history: dict[int, list[_State]] = defaultdict(list)
        self.answerer, self._lock = ClickAnswerer(workspace, folder.settings), threading.RLock()

    def __len__(self) -> int:
        return len(self._rows)

    def progress(self, since: int = 0) -> dict[str, Any]:
        """Give the counts and the spot check, and the statuses after the first `since` changes."""
        revision = len(self._changes)
        counts, check = Counter(self._statuses.values()), self._spot_check
        sample = [self._positions[key] for key in check.sample] if check else []
        return {
            "revision": revision,
            "statuses": {each: self._statuses[self._keys[each]] for each in self._changes[since:]},
            "total": len(self),
            "counts": {name: counts[name] for name in STATUSES},
            "spot_check": check and check.outcome(self._statuses) | {"positions": sample},
        }

    def listed(self) -> list[Row]:
        """Describe every mask for the page's list, without opening any file."""
        return [
            {name: row[name] for name in ("image", "object", "category")}
            | {"status": self._statuses[key]}
            for row, key in zip(self._rows, self._keys, strict=True)
        ]

    def start_spot_check(self, size: int) -> None:
        with self._lock:
            if UNCHECKED not in self._statuses.values():
                raise InputError("Every mask has been checked, so there are none to draw.")
            out = self.folder.files.out
            self._spot_check = SpotCheck.draw(out, self._statuses, self._predictions, size)

    def show(self, position: int, ahead: Sequence[int] = ()) -> Row:
        """Describe one mask as its files now have it, and start to prepare it and those `ahead`."""
        with self._lock:
            place, marked, state = self._load(position)
            places = [place]
            for each in ahead[:_PREPARED_AHEAD]:
                with suppress(InputError, OSError):  # That is reported if the mask is opened.
                    places.append(self._load(each)[0])
            self.answerer.prepare(places)
            return self._describe(position, place, marked, state)

    def photo(self, position: int) -> RGB:
        return self.folder.settings.read_photo(self.folder.root / self._keys[position][0])

    def is_ready(self, position: int) -> bool:
        with self._lock:
            return self.answerer.is_ready(self._load(position)[0])

    def change(self, position: int, version: str, action: str, **details: Any) -> Row:
        """Make and save one change to a mask that the reviewer saw at `version`."""
        with self._lock:
            place, marked, state = self._load(position)
            if version != state.version:
                raise ConflictError(
                    "This mask was changed elsewhere, perhaps in another tab, so your last change "
                    "wasn't saved. The page now shows the mask as it is."
                )
            history = self._history[position]
            if action == "undo":
                new = history[-2] if len(history) > 1 else state
            else:
                new = self._changed(place, marked, state, action, **details)
            # Accepting or rejecting may change nothing in a mask, but shows that a person saw it.
            if new.version != state.version or (
                marked.is_in_doubt and action in ("accept", "reject")
            ):
                with self._saving():
                    self.folder.files.save(*self._keys[position], new.mask, new.status)
            if new.version != state.version:
                self._set_status(position, new.status)
                history[:] = history[:-1] if action == "undo" else [*history[-_MOST_UNDONE:], new]
            return self._describe(position, place, marked, new)

    def _changed(
        self, place: Place, marked: MarkedObject, state: _State, action: str, **details: Any
    ) -> _State:
        if action == "reject":
            return state._replace(status=REJECTED)
        if action == "accept":
            # A corrected mask stays `edited`, so that a spot check counts it as one that was bad.
            is_models = state.status in (UNCHECKED, ACCEPTED) or state.mask == marked.predicted
            return state._replace(status=ACCEPTED if is_models else EDITED)
        if action == "reset":
            if marked.predicted is None:
                raise InputError("The model's mask isn't known. `samscope segment` makes it again.")
            return _State(marked.predicted, UNCHECKED)
        if action not in ("click", "brush"):
            raise InputError(f"{action!r} is no change that a mask can have.")
        if state.status == REJECTED:
            raise InputError("This mask is rejected. To correct it, first accept it or start over.")
        clicks = state.clicks
        if action == "click":
            click = Click(int(details["x"]), int(details["y"]), bool(details["includes"]))
            if not (0 <= click.x < place.shape[1] and 0 <= click.y < place.shape[0]):
                raise InputError("That click lies outside the photo.")
            mask = self.answerer.correct(place, state.mask, clicks := (*clicks, click))
        else:
            mask = brush(state.mask, place.shape, **details)
        mask = subtract_rle(mask, place.nodata, place.shape)
        return state if mask == state.mask else _State(mask, EDITED, clicks)

    def _load(self, position: int) -> tuple[Place, MarkedObject, _State]:
        name, number = self._keys[position]
        try:
            marks = self.folder.read(name)
        except UnusableFileError as error:
            raise InputError(
                f"This mask can't be shown, since {error}. Put the file back as it was, or stop "
                "the review and run `samscope segment` again. You can go on with other masks."
            ) from error
        [marked] = (each for each in marks.objects if each.number == number)
        state, history = _State(marked.mask, marked.status), self._history[position]
        is_edited_by_hand = bool(history) and history[-1].version != state.version
        if is_edited_by_hand or self._statuses[name, number] != state.status:
            with self._saving():  # So that the exports follow.
                self._set_status(position, state.status)
        if is_edited_by_hand or not history:
            history[:] = [state]
        box = None if marked.box is None else np.array(marked.box)
        return Place(self.folder.root / name, marks.shape, marks.nodata, box), marked, history[-1]

    def _set_status(self, position: int, status: str) -> None:
        self._statuses[self._keys[position]] = status
        self._changes.append(position)

    def _describe(self, position: int, place: Place, marked: MarkedObject, state: _State) -> Row:
        return self._rows[position] | {
            "position": position,
            "status": state.status,
            "shape": place.shape,
            "box": marked.box,
            "file": str(self.folder.files.path(self._keys[position][0])),
            "mask": state.mask,
            "clicks": state.clicks,
            "version": state.version,
            "can_undo": len(self._history[position]) > 1,
            "can_reset": (state.mask, state.status) != (marked.predicted, UNCHECKED),
        }


def brush(
    mask: str, shape: Shape, points: Sequence[Sequence[float]], radius: float, erases: bool
) -> str:
    """Paint or erase along (x, y) points with a round brush, in a mask's run lengths."""
    path = np.array(points, float)
    is_path = path.ndim == 2 and path.shape[1] == 2 and (np.abs(path) < _FARTHEST_POINT).all()
    if not (is_path and 0 < radius <= _WIDEST_RADIUS):
        raise ValueError("a stroke needs (x, y) points near the photo, and a radius in pixels")
    stroke, reach = np.floor(path[[0, *range(len(path))]]).astype(np.int32), int(radius) + 2
    left, top = corner = (stroke.min(axis=0) - reach).clip(0)
    right, bottom = np.minimum(stroke.max(axis=0) + reach + 1, shape[::-1])
    if left >= right or top >= bottom:
        return mask
    part = slice(top, bottom), slice(left, right)
    canvas = np.ascontiguousarray(decode_rle_part(mask, shape, part)).view(np.uint8)
    cv2.polylines(canvas, [stroke - corner], False, int(not erases), max(round(2 * radius), 1))
    return encode_rle_part(canvas.view(bool), shape, part, onto=mask)
