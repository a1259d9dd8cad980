"""The summary of what a data set holds and how it was read, which needs no model."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from samscope.core.images import RGB, digest_pixels
from samscope.core.masks import crop_to_object, label_components
from samscope.core.messages import counted, track
from samscope.datasets.importing import Listing
from samscope.datasets.object_set import Collector, ImageRecord

# Pixels at the size that SAM sees, 1024 across. Under the first, even a disc has a tree's CPR.
SIZES = {"small": 32**2, "medium": 96**2, "large": math.inf}
# A piece under this share of its object is a speck, and not worth a mention.
_LEAST_PIECE = 0.05
_MOST_LISTED = 8


class Skip(NamedTuple):
    image: str
    object: str
    reason: str


def by_reason(skipped: Iterable[tuple[str, str, str]]) -> list[list[Skip]]:
    """Group what was skipped by reason, commonest first, ignoring file names and numbers."""
    alike = defaultdict(list)
    for skip in map(Skip._make, skipped):
        alike[bool(skip.object), re.sub(r"\S*[/.]\w\S*|\d+", "", skip.reason)].append(skip)
    return sorted(alike.values(), key=len, reverse=True)


class DatasetSummary(Collector):
    """Reads a whole data set into `records`, and counts its objects by class and size."""

    def __init__(self, listing: Listing) -> None:
        super().__init__(listing.dataset)
        self.listing = listing
        self.records: list[ImageRecord] = []
        self._classes: Counter[str] = Counter()
        self._sizes = Counter(dict.fromkeys(SIZES, 0))
        self._in_pieces: list[str] = []
        for item in listing.left_out:
            self.skip(item.image, item.reason)
        for entry in track(listing.entries, "read"):
            listing.read(entry, self)

    def summary(self) -> str:
        """Describe the pairing, the objects and what was skipped, for `samscope inspect`."""
        entries, count = self.listing.entries, self._classes.total()
        examples = {each.pairing: f"{each.image} with {each.example}" for each in entries}
        pairings = Counter(each.pairing for each in entries)
        sizes = ", ".join(f"{amount:,} {name}" for name, amount in self._sizes.items())
        classes = self._classes.most_common() if any(self._classes) else []
        sections = {
            "Paired": [
                f"{counted(n, 'image')} {how}, as {examples[how]}"
                for how, n in pairings.most_common()
            ],
            "Masks": [f"{counted(n, 'time')}, {rule}" for rule, n in self.rules.most_common()],
            "Classes": [f"{name or 'no class'}: {counted(n, 'object')}" for name, n in classes],
            "Sizes": [f"{sizes} (by 32 and 96 px squared, with the image 1024 px across)"],
            "Skipped": self._skips() or ["nothing"],
            "Check": self._warnings(),
        }
        lines = [f"Read {counted(count, 'object')} in {counted(len(self.records), 'image')}."]
        for title, items in sections.items():
            if len(items) > _MOST_LISTED:
                items[_MOST_LISTED - 1 :] = [f"and {len(items) - _MOST_LISTED + 1:,} more"]
            lines += [f"  {'' if row else title + ':':9}{item}" for row, item in enumerate(items)]
        return "\n".join(re.sub(r"[\x00-\x1f]", "?", line) for line in lines)

    def _skips(self) -> list[str]:
        lines = []
        for cases in by_reason(row[1:] for row in self.skipped):
            image, name, reason = cases[0]
            count = counted(len(cases), "object" if name else "file")
            lines.append(f"{count}, as {'in ' * bool(name)}{image}: {reason}")
        return lines

    def _warnings(self) -> list[str]:
        warnings = []
        if self._in_pieces:
            warnings.append(
                f"one label covers several separate pieces in "
                f"{counted(len(self._in_pieces), 'object')}, as in "
                f"{self._in_pieces[0]}. If each piece is an object, add --split-components"
            )
        if not self.records and (wanted := self.listing.settings.get("categories")):
            warnings.append(
                f"no object has a class out of {', '.join(wanted)}. Without --categories, the "
                f"classes are listed"
            )
        return warnings

    def _keep(self, record: ImageRecord, pixels: RGB | None) -> None:
        self.records.append(
            record if pixels is None else replace(record, digest=digest_pixels(pixels))
        )
        for name, mask in record.masks():
            self._classes[record.category(name)] += 1
            areas = label_components(crop_to_object(mask))[1]
            size = areas.sum() * (1024 / max(record.shape)) ** 2
            self._sizes[next(kind for kind, most in SIZES.items() if size < most)] += 1
            if areas.max() < (1 - _LEAST_PIECE) * areas.sum():
                self._in_pieces.append(record.image)
