"""Labels for data and models that aren't the papers'. They travel with every row."""

from collections.abc import Iterable

_SEPARATOR = "; "
# Ends the label of a data set that samscope has drawn for its demo.
GENERATED = "(generated)"
# The label of a data set that `stands_for` one of a paper's.
OTHER_IMAGES = "other images of the same kind"
INT8 = "encoder in int8"


def merge_stand_ins(labels: Iterable[str]) -> str:
    """Join labels, which may themselves be joined or empty, into one sorted list."""
    parts = {part for label in set(labels) for part in label.split(_SEPARATOR) if part}
    return _SEPARATOR.join(sorted(parts))


def int8_remark(precision: str) -> str:
    """Return the words that mark an output as made in int8, in brackets after a space, or ""."""
    return f" ({INT8})" if precision == "int8" else ""


def without_stand_in(labels: str, label: str) -> str:
    """Remove one label from a joined list of labels."""
    return merge_stand_ins(set(labels.split(_SEPARATOR)) - {label})


def departure(what: str, ours: int, theirs: int, source: str = "paper") -> str:
    """Return a stand-in label for a count that differs from its source's, or else ""."""
    return "" if ours == theirs else f"{ours} {what} for the {source}'s {theirs}"
