"""Keeping a GPU fed: batches that shrink to fit, and loading that runs ahead."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import torch

from samscope.core.progress import warn

T = TypeVar("T")
R = TypeVar("R")

_MAX_LOADERS = 6


class Batcher:
    """Halves its `size` for good whenever the device runs out of memory."""

    def __init__(self, size: int) -> None:
        self.size = size

    def map(
        self, function: Callable[[list[T]], R], items: Iterable[T], at_most: int | None = None
    ) -> Iterator[R]:
        """Yield the result of each batch, in order."""
        remaining = iter(items)
        waiting: list[T] = []
        while True:
            size = min(self.size, at_most or self.size)
            waiting += islice(remaining, max(size - len(waiting), 0))
            if not (batch := waiting[:size]):
                return
            try:
                result = function(batch)
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise
                self.size = len(batch) // 2
                warn(f"The GPU ran out of memory. Going on in batches of {self.size}.")
            else:
                del waiting[: len(batch)]
                yield result


def prefetch(load: Callable[[T], R], items: Iterable[T], ahead: int) -> Iterator[R]:
    """`map(load, items)`, with threads that stay no more than `ahead` items in front."""
    remaining = iter(items)
    with ThreadPoolExecutor(min(ahead, _MAX_LOADERS)) as pool:
        loading = deque(pool.submit(load, item) for item in islice(remaining, ahead))
        while loading:
            loaded = loading.popleft().result()
            loading.extend(pool.submit(load, item) for item in islice(remaining, 1))
            yield loaded
