"""Progress bars that reach the terminal while a step's other output goes to its log."""

import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, redirect_stderr
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def on_terminal() -> AbstractContextManager[object]:
    """For libraries that draw their own bars."""
    return redirect_stderr(sys.__stderr__)


def track(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    terminal = sys.__stderr__
    is_live = terminal is not None and terminal.isatty()
    return tqdm(
        items,
        desc=label,
        total=total,
        file=terminal,
        delay=5,
        # A redirected bar can't overwrite itself, so it reports seldom.
        mininterval=0.5 if is_live else 60,
    )


def warn(message: str) -> None:
    for stream in {sys.stderr, sys.__stderr__}:
        print(f"samscope: warning: {message}", file=stream)
