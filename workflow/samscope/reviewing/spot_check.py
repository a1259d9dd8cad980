"""A random spot check of the unchecked masks, and its bound on the number of bad ones."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from scipy.stats import hypergeom

from samscope.core.errors import DamagedFileError
from samscope.core.file_io import read_json, write_json
from samscope.core.messages import warn
from samscope.segmenting.mask_files import ACCEPTED, UNCHECKED

# Each mask's status, by its image and its object's number.
Statuses: TypeAlias = Mapping[tuple[str, int], str]

_FILE = "spot_check.json"
_CONFIDENCE = 0.95


@dataclass(frozen=True)
class SpotCheck:
    """A `sample` of images and objects, from the `population` of masks that were then unchecked."""

    population: int
    sample: list[tuple[str, int]]

    @classmethod
    def draw(cls, out: Path, statuses: Statuses, size: int) -> Self:
        """Draw a new sample, and keep it, so that a restart can't bring an easier one."""
        unchecked = [key for key, status in statuses.items() if status == UNCHECKED]
        drawn = np.random.default_rng().permutation(len(unchecked))[:size]
        check = cls(len(unchecked), [unchecked[index] for index in drawn])
        write_json(out / _FILE, asdict(check))
        return check

    @classmethod
    def load(cls, out: Path, statuses: Statuses) -> Self | None:
        """Load the folder's spot check, unless it has none that fits its masks."""
        if not (out / _FILE).exists():
            return None
        try:
            kept = read_json(out / _FILE)
            check = cls(
                int(kept["population"]), [(name, number) for name, number in kept["sample"]]
            )
            if all(key in statuses for key in check.sample):
                return check
        except (DamagedFileError, KeyError, TypeError, ValueError):
            pass
        warn(f"{out / _FILE} is damaged, or is of masks that are gone. Start a new spot check.")
        return None

    def outcome(self, statuses: Statuses) -> dict[str, Any]:
        """Count the sample's masks, and once all are checked, bound the bad ones among the rest."""
        found = [statuses[key] for key in self.sample]
        left, size = found.count(UNCHECKED), len(found)
        bad = size - left - found.count(ACCEPTED)
        counts = {"size": size, "left": left, "bad": bad, "others": self.population - size}
        return counts | {"most_bad": None if left else most_bad_left(self.population, size, bad)}


def most_bad_left(population: int, checked: int, bad: int) -> int:
    """Bound the number of bad masks outside a random sample, with 95% confidence.

    It is the most for which a sample with so few bad masks still has a chance of 5%.
    """

    def is_ruled_out(left: int) -> bool:
        return bool(hypergeom.cdf(bad, population, bad + left, checked) <= 1 - _CONFIDENCE)

    return max(bisect_left(range(population - checked + 1), True, key=is_ruled_out) - 1, 0)
