"""A random spot check of the unchecked masks, and its bound on the number of bad ones."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from scipy.stats import hypergeom

from samscope.core.errors import DamagedFileError
from samscope.core.file_io import read_json, write_json
from samscope.core.hashing import stable_hash
from samscope.core.messages import warn
from samscope.segmenting.marks import EDITED, REJECTED, UNCHECKED

# An image's name and an object's number.
Key: TypeAlias = tuple[str, int]
Statuses: TypeAlias = Mapping[Key, str]
# A hash of each object's photo and of the mask that the model gave it.
Predictions: TypeAlias = Mapping[Key, int]

_FILE = "spot_check.json"
_CONFIDENCE = 0.95


@dataclass(frozen=True)
class SpotCheck:
    """A `sample` of the masks that were unchecked when it was drawn, and the `others`.

    `predictions` is a hash of the model's masks of both. `others` is None if those masks have been
    predicted again since, so that the sample says nothing of them.
    """

    sample: list[Key]
    others: list[Key] | None
    predictions: int

    @classmethod
    def draw(cls, out: Path, statuses: Statuses, predictions: Predictions, size: int) -> Self:
        """Draw a new sample, and keep it, so that a restart can't bring an easier one."""
        unchecked = [key for key, status in statuses.items() if status == UNCHECKED]
        drawn = [unchecked[index] for index in np.random.default_rng().permutation(len(unchecked))]
        check = cls(drawn[:size], drawn[size:], _hash(drawn, predictions))
        write_json(out / _FILE, {"population": len(drawn), **asdict(check)})
        return check

    @classmethod
    def load(cls, out: Path, predictions: Predictions) -> Self | None:
        """Load the folder's spot check, unless it has none that fits its masks."""
        if not (out / _FILE).exists():
            return None
        try:
            kept = read_json(out / _FILE)
            sample, others = (
                [(x, n) for x, n in kept.get(key, ())] for key in ("sample", "others")
            )
            digest = _hash([*sample, *others], predictions)
            if sample and all(key in predictions for key in sample):
                return cls(sample, others if kept.get("predictions") == digest else None, digest)
        except (DamagedFileError, TypeError, ValueError):
            pass
        warn(f"{out / _FILE} is damaged, or is of masks that are gone. Start a new spot check.")
        return None

    def outcome(self, statuses: Statuses) -> dict[str, Any]:
        """Count the sample's masks, and once all are checked, bound the bad ones among the others.

        The bound is withdrawn if more of the others have been found bad than it allows.
        """
        sample = Counter(statuses[key] for key in self.sample)
        others = Counter(statuses[key] for key in self.others or ())
        size, bad, found = len(self.sample), *(x[EDITED] + x[REJECTED] for x in (sample, others))
        most_bad = None
        if self.others is not None and not sample[UNCHECKED]:
            bound = most_bad_left(size + len(self.others), size, bad)
            most_bad = min(bound, others[UNCHECKED]) if found <= bound else None
        return {
            "size": size,
            "left": sample[UNCHECKED],
            "bad": bad,
            "others": others[UNCHECKED],
            "found_since": found,
            "most_bad": most_bad,
            "is_outdated": self.others is None,
        }


def _hash(keys: Sequence[Key], predictions: Predictions) -> int:
    return stable_hash(*(predictions.get(key, 0) for key in keys))


@cache
def most_bad_left(population: int, checked: int, bad: int) -> int:
    """Bound the number of bad masks outside a random sample, with 95% confidence.

    It is the most for which a sample with so few bad masks still has a chance of 5%.
    """

    def is_ruled_out(left: int) -> bool:
        return bool(hypergeom.cdf(bad, population, bad + left, checked) <= 1 - _CONFIDENCE)

    return max(bisect_left(range(population - checked + 1), True, key=is_ruled_out) - 1, 0)
