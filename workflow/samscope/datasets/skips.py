"""What was left out, told once for each reason."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple


class Skip(NamedTuple):
    image: str
    object: str
    reason: str


def by_reason(skipped: Iterable[tuple[str, str, str]]) -> list[list[Skip]]:
    """The commonest first. Reasons that differ only in their files and numbers are one."""
    alike = defaultdict(list)
    for skip in map(Skip._make, skipped):
        alike[bool(skip.object), re.sub(r"\S*[/.]\w\S*|\d+", "", skip.reason)].append(skip)
    return sorted(alike.values(), key=len, reverse=True)
