"""The alternating search for the numbers of inclusion and exclusion points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

_MAX_ROUNDS = 3


@dataclass(frozen=True)
class Counts:
    inclusion: int
    exclusion: int


def search_counts(
    score: Callable[[Counts], float],
    start: Counts,
    inclusion: Sequence[int],
    exclusion: Sequence[int],
) -> Counts:
    """Vary one count with the other fixed, in turn, until neither changes. A tie changes none."""
    best = start
    for _ in range(_MAX_ROUNDS):
        before = best
        best = max([best, *(replace(best, inclusion=n) for n in inclusion)], key=score)
        best = max([best, *(replace(best, exclusion=n) for n in exclusion)], key=score)
        if best == before:
            break
    return best
