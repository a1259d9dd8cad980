"""The masks under review, riskiest first, and the changes that a reviewer makes to each."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple

import cv2
import numpy as np
import pandas as pd

from samscope.core.errors import InputError
from samscope.core.hashing import stable_hash
from samscope.core.masks import Mask, decode_rle, encode_rle
from samscope.methods.scores import Row
from samscope.reviewing.clicks import Click, ClickAnswerer, Place
from samscope.reviewing.spot_check import SpotCheck
from samscope.segmenting.folder import SegmentFolder
from samscope.segmenting.mask_files import ACCEPTED, EDITED, REJECTED, STATUSES, UNCHECKED

_PREPARED_AHEAD = 3
_MOST_UNDONE = 100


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
    """Each mask is known by its position in `review`. Each save is made within `saving()`."""

    def __init__(
        self,
        folder: SegmentFolder,
        review: pd.DataFrame,
        saving: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self.folder, self._saving = folder, saving
        self._rows = review.to_dict("records")
        self._images = {image.name: image for image in folder.batch.images}
        self._keys = [(row["image"], row["object"]) for row in self._rows]
        self._statuses = dict(zip(self._keys, review["status"], strict=True))
        self._positions = {key: position for position, key in enumerate(self._keys)}
        self._spot_check = SpotCheck.load(folder.files.out, self._statuses)
        self._history: dict[int, list[_State]] = defaultdict(list)
        self.answerer, self._lock = ClickAnswerer(folder.files.predictor), threading.RLock()

    def __len__(self) -> int:
        return len(self._rows)

    def progress(self) -> dict[str, Any]:
        """Count the masks of each status, and say how the spot check stands."""
        counts, check = Counter(self._statuses.values()), self._spot_check
        sample = [self._positions[key] for key in check.sample] if check else []
        return {
            "total": len(self),
            "counts": {name: counts[name] for name in STATUSES},
            "spot_check": check and check.outcome(self._statuses) | {"positions": sample},
        }

    def listed(self, positions: Sequence[int]) -> list[Row]:
        """Describe masks for the page's list, without opening any file."""
        return [
            self._rows[each] | {"position": each, "status": self._statuses[self._keys[each]]}
            for each in positions
        ]

    def next_unchecked(self, after: int, in_spot_check: bool = False) -> list[int]:
        """List the next few unchecked masks, in the spot check's order or else by risk."""
        order = self._spot_check.sample if in_spot_check and self._spot_check else self._keys
        start = (
            order.index(self._keys[after]) + 1 if after >= 0 and self._keys[after] in order else 0
        )
        waiting = (x for x in (*order[start:], *order[:start]) if self._statuses[x] == UNCHECKED)
        return [self._positions[x] for x, _ in zip(waiting, range(_PREPARED_AHEAD), strict=False)]

    def start_spot_check(self, size: int) -> None:
        with self._lock:
            if UNCHECKED not in self._statuses.values():
                raise InputError("Every mask has been checked, so there are none to draw.")
            self._spot_check = SpotCheck.draw(self.folder.files.out, self._statuses, size)

    def show(self, position: int, in_spot_check: bool = False) -> Row:
        """Describe one mask as its files now have it, and start to prepare it and the next ones."""
        with self._lock:
            place, state = self._load(position)
            places = [place]
            for each in self.next_unchecked(position, in_spot_check):
                with suppress(InputError, OSError):  # That is reported if the mask is opened.
                    places.append(self._load(each)[0])
            self.answerer.prepare(places)
            return self._describe(position, place, state)

    def is_ready(self, position: int) -> bool:
        with self._lock:
            return self.answerer.is_ready(self._load(position)[0])

    def change(self, position: int, version: str, action: str, **details: Any) -> Row:
        """Make and save one change to a mask that the reviewer saw at `version`."""
        with self._lock:
            place, state = self._load(position)
            if version != state.version:
                raise ConflictError(
                    "This mask was changed elsewhere, perhaps in another tab, so your last change "
                    "wasn't saved. The page now shows the mask as it is."
                )
            history = self._history[position]
            if action == "undo":
                new = history[-2] if len(history) > 1 else state
            else:
                new = self._changed(position, place, state, action, **details)
            # Accepting an edited mask changes nothing in it, but records that a person saw it.
            if new.version != state.version or action == "accept":
                number = self._keys[position][1]
                with self._saving():
                    self.folder.files.save(place.image, number, new.mask, new.status)
            if new.version != state.version:
                self._statuses[self._keys[position]] = new.status
                history[:] = history[:-1] if action == "undo" else [*history[-_MOST_UNDONE:], new]
            return self._describe(position, place, new)

    def _changed(
        self, position: int, place: Place, state: _State, action: str, **details: Any
    ) -> _State:
        if action == "reject":
            return state._replace(status=REJECTED)
        if action == "accept" and state.status in (UNCHECKED, ACCEPTED):
            return state._replace(status=ACCEPTED)
        if action == "accept":
            # A corrected mask stays `edited`, so that a spot check counts it as one that was bad.
            _, *predicted = self.folder.files.predictor.rows(place.image)
            number = self._keys[position][1]
            is_as_predicted = any(
                x["object"] == number and x["mask"] == state.mask for x in predicted
            )
            return state._replace(status=ACCEPTED if is_as_predicted else EDITED)
        mask, clicks = decode_rle(state.mask, place.shape), state.clicks
        if action == "click":
            click = Click(int(details["x"]), int(details["y"]), bool(details["includes"]))
            if not (0 <= click.x < place.shape[1] and 0 <= click.y < place.shape[0]):
                raise InputError("That click lies outside the photo.")
            mask = self.answerer.correct(place, mask, clicks := (*clicks, click))
        elif action == "brush":
            mask = brush(mask, details["points"], details["radius"], details["erases"])
        else:
            raise InputError(f"{action!r} is no change that a mask can have.")
        return state if (runs := encode_rle(mask)) == state.mask else _State(runs, EDITED, clicks)

    def _load(self, position: int) -> tuple[Place, _State]:
        name, number = self._keys[position]
        image = self._images[name]
        shape, objects = self.folder.files.read(image)
        if not (rows := [row for row in objects if row["object"] == number]):
            raise InputError(f"The mask file of {name} no longer has object {number}.")
        state, history = _State(rows[0]["mask"], rows[0]["status"]), self._history[position]
        is_edited_by_hand = bool(history) and history[-1].version != state.version
        if is_edited_by_hand or self._statuses[name, number] != state.status:
            with self._saving():  # So that the exports follow.
                self._statuses[name, number] = state.status
        if is_edited_by_hand or not history:
            history[:] = [state]
        box = np.array(image.boxes[number - 1].corners(shape)) if image.boxes else None
        return Place(image, shape, box), history[-1]

    def _describe(self, position: int, place: Place, state: _State) -> Row:
        [row], files = self.listed([position]), self.folder.files
        return row | {
            "shape": place.shape,
            "box": None if place.box is None else place.box.tolist(),
            "file": str(files.path(place.image)),
            "mask": state.mask,
            "clicks": state.clicks,
            "version": state.version,
            "can_undo": len(self._history[position]) > 1,
            "progress": self.progress(),
        }


def brush(mask: Mask, points: Sequence[Sequence[float]], radius: float, erases: bool) -> Mask:
    """Paint or erase along (x, y) points, with a round brush."""
    canvas = np.ascontiguousarray(mask.T).view(np.uint8).copy()
    # The canvas is transposed, since masks lie in memory by column.
    stroke = np.floor(np.array([points[0], *points])[:, ::-1]).astype(np.int32)
    cv2.polylines(canvas, [stroke], False, int(not erases), max(round(2 * radius), 1))
    return canvas.T.view(bool)
