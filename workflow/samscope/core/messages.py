"""Warnings and progress bars, which reach the terminal while a step's other output is logged.

A step's bars take standard output, so that they can be told from Snakemake's own messages.
"""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import AbstractContextManager, contextmanager, redirect_stderr
from contextvars import ContextVar
from typing import Any, TypeVar

from tqdm import tqdm

T = TypeVar("T")

# Seconds before a bar appears, so that short work shows none.
_BAR_DELAY = ContextVar("bar_delay", default=5)
_SECONDS_BETWEEN_LINES = 20


@contextmanager
def showing_every_bar() -> Iterator[None]:
    """Show each progress bar from its start, however short its work is."""
    token = _BAR_DELAY.set(0)
    try:
        yield
    finally:
        _BAR_DELAY.reset(token)


def on_terminal() -> AbstractContextManager[object]:
    """Send standard error to the terminal, for a library that draws its own progress bar."""
    return redirect_stderr(sys.__stdout__)


def track(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Show a progress bar while `items` are iterated, or whole lines if there is no terminal."""
    terminal = _terminal()
    if terminal is None or not terminal.isatty():
        total = len(items) if isinstance(items, Sized) else total
        return _report_in_lines(items, label, total, _BAR_DELAY.get())
    return tqdm(
        items,
        desc=label,
        total=total,
        file=terminal,
        bar_format="{desc}: {n_fmt} of {total_fmt} |{bar}| {elapsed} gone, {remaining} left",
        delay=_BAR_DELAY.get(),
        mininterval=0.5,
    )


def _report_in_lines(items: Iterable[T], label: str, total: int | None, delay: int) -> Iterator[T]:
    start = time.monotonic()
    due = start + delay
    for done, item in enumerate(items):
        if (now := time.monotonic()) >= due:
            due, gone = now + _SECONDS_BETWEEN_LINES, tqdm.format_interval(now - start)
            left = (
                tqdm.format_interval((now - start) * (total / done - 1)) if total and done else "?"
            )
            line = f"{label}: {done} of {total or '?'} ({gone} gone, {left} left)"
            print(line, file=_terminal(), flush=True)
        yield item


def inform(message: str) -> None:
    """Print a note on the terminal, and in the log if this is a step."""
    for stream in {sys.stderr, _terminal()}:
        print(f"samscope: {message}", file=stream, flush=True)


def warn(message: str) -> None:
    """Print a warning on the terminal, and also in the log if this is a workflow step."""
    inform(f"warning: {message}")


def _terminal() -> Any:
    # A step sends both streams to its one log. Anywhere else, as in a notebook, they differ.
    return sys.__stdout__ if sys.stderr is sys.stdout else sys.stderr


def counted(amount: int, noun: str) -> str:
    """Write an amount with its noun, such as "1 image" or "2,000 images"."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"
