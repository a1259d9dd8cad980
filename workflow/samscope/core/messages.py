"""Progress bars that reach the terminal while a step's other output goes to its log.

A step's bars take standard output, so that they can be told from Snakemake's own messages.
"""

import os
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, redirect_stderr
from typing import Any, TypeVar

from tqdm import tqdm

T = TypeVar("T")

# Set where Snakemake's messages are hidden, so that even a short step shows its bar.
SHOW_EVERY_BAR = "SAMSCOPE_SHOW_EVERY_BAR"


def on_terminal() -> AbstractContextManager[object]:
    """For libraries that draw their own bars."""
    return redirect_stderr(sys.__stdout__)


def track(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    terminal = _terminal()
    is_live = terminal is not None and terminal.isatty()
    return tqdm(
        items,
        desc=label,
        total=total,
        file=terminal,
        bar_format="{desc}: {n_fmt} of {total_fmt} |{bar}| {elapsed} gone, {remaining} left",
        delay=0 if SHOW_EVERY_BAR in os.environ else 5,
        # A redirected bar can't overwrite itself, so it reports seldom.
        mininterval=0.5 if is_live else 60,
    )


def warn(message: str) -> None:
    """On the terminal, and in the log if this is a step."""
    for stream in {sys.stderr, _terminal()}:
        print(f"samscope: warning: {message}", file=stream, flush=True)


def _terminal() -> Any:
    return sys.stderr if sys.stderr is sys.__stderr__ else sys.__stdout__


def counted(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"
