"""The part of a data set that one job works on."""

from dataclasses import dataclass

from samscope.core.seeds import stable_hash


@dataclass(frozen=True)
class Shard:
    dataset: str
    index: int = 0
    count: int = 1

    def holds(self, group: str) -> bool:
        return stable_hash(group) % self.count == self.index
