"""Estimates with 95% bootstrap intervals that resample whole groups, and tables of them."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, stdtrit

from samscope.core.hashing import stable_hash
from samscope.core.stand_ins import merge_stand_ins

# Below this many points a correlation is NaN, and below this many groups any interval is.
MIN_N = 5
_MIN_N_FOR_MEAN = 2
_TOO_FEW_GROUPS = f"no interval from fewer than {MIN_N} independent groups"

Rows: TypeAlias = NDArray[np.intp]

VALUE_COLUMNS = ["value", "ci_low", "ci_high", "n", "published", "stand_ins", "note"]
# One column more, in a run with several seeds.
SEED_SPREAD = "seed_sd"

Cell: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Estimate:
    """A statistic of `n` objects with its interval. `note` says why either is missing."""

    value: float = math.nan
    ci_low: float = math.nan
    ci_high: float = math.nan
    n: int = 0
    note: str = ""


@dataclass(frozen=True)
class Bootstrap:
    """Percentile bootstrap intervals.

    These are too narrow for few groups, so `student` widens them as Student's t widens a z
    interval.
    """

    resamples: int = 1000
    seed: int = 0
    student: bool = False
    level: float = 0.95

    def estimate(
        self, statistics: Callable[[Rows], Sequence[float]], frame: pd.DataFrame, biased: int = 0
    ) -> list[Estimate]:
        """Estimate each of the values that `statistics` gives for row positions in `frame`.

        Rows of one `group` are drawn together, and each `dataset` keeps its number of groups.
        The first `biased` values are correlations that resampling itself weakens. Their
        intervals are stretched by the gap between the value and its resamples' median.
        """
        n = len(frame)
        values = statistics(np.arange(n))
        if (groups := _count_groups(frame)) < MIN_N:
            return [_checked(Estimate(value, n=n, note=_TOO_FEW_GROUPS)) for value in values]
        replicates = np.array([statistics(rows) for rows in self._resample(frame)])
        tail = (1 - self.level) / 2
        if self.student:  # Hesterberg's expanded percentile interval (2015).
            tail = ndtr(stdtrit(groups - 1, tail) * math.sqrt(groups / (groups - 1)))
        return [
            _checked(_with_interval(value, replicates[:, index], n, tail, stretch=index < biased))
            for index, value in enumerate(values)
        ]

    def mean(self, values: ArrayLike, frame: pd.DataFrame) -> Estimate:
        """Estimate the mean of `values`, which has one value for each row of `frame`."""
        numbers = np.asarray(values, float)
        return self.estimate(lambda rows: [mean_of_enough(numbers[rows])], frame)[0]

    def _resample(self, frame: pd.DataFrame) -> Iterator[Rows]:
        # The same draws for every statistic, so that a cell is the same in every table.
        rng = np.random.default_rng(stable_hash(self.seed, "bootstrap"))
        strata = [
            (rows, pd.factorize(frame["group"].iloc[rows], sort=True)[0])
            for rows in frame.groupby("dataset").indices.values()
        ]
        for _ in range(self.resamples):
            yield np.concatenate([np.repeat(rows, _draws(codes, rng)) for rows, codes in strata])


def mean_of_enough(values: NDArray[Any]) -> float:
    """Return the mean, or NaN for fewer than two values."""
    return float(values.mean()) if len(values) >= _MIN_N_FOR_MEAN else math.nan


def restricted_to(estimate: Estimate, rows: pd.DataFrame) -> Estimate:
    """Restrict an estimate to the rows that had values for it. Too few get no interval."""
    if _count_groups(rows) >= MIN_N:
        return replace(estimate, n=len(rows))
    return _checked(Estimate(estimate.value, n=len(rows), note=_TOO_FEW_GROUPS))


def _count_groups(frame: pd.DataFrame) -> int:
    return int(frame.groupby(["dataset", "group"]).ngroups)


def _draws(group_codes: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    """Resample the groups, and return how often each row's group was drawn."""
    count = group_codes.max() + 1
    return np.asarray(np.bincount(rng.integers(count, size=count), minlength=count)[group_codes])


def _with_interval(
    value: float, replicates: NDArray[Any], n: int, tail: float, stretch: bool
) -> Estimate:
    defined = replicates[np.isfinite(replicates)]
    if 2 * len(defined) < len(replicates):
        return Estimate(value, n=n, note="no interval: it is undefined in most resamples")
    low, median, high = np.quantile(defined, [tail, 0.5, 1 - tail])
    if stretch:
        gap = value - median
        low, high = np.clip([low + min(gap, 0), high + max(gap, 0)], -1, 1)
    return Estimate(value, float(low), float(high), n)


def _checked(estimate: Estimate) -> Estimate:
    if not math.isnan(estimate.value):
        return estimate
    note = f"a mean needs {_MIN_N_FOR_MEAN} objects, and a correlation {MIN_N} whose values vary"
    return Estimate(n=estimate.n, note=note)


def cell(estimate: Estimate, rows: pd.DataFrame, **keys: Any) -> Cell:
    """Make a table cell from an estimate, the rows that it was made from, and its key columns."""
    return {**keys, **asdict(estimate), "stand_ins": merge_stand_ins(rows["stand_ins"])}


def to_table(
    cells: Iterable[Cell],
    published: Path | None = None,
    ignored: Sequence[str] = (),
    stands_for: Mapping[str, Mapping[str, str]] | None = None,
) -> pd.DataFrame:
    """Tabulate cells as key columns of text and then values, beside any `published` values.

    `stands_for` gives, for some of our data sets, the paper's words for keys of that set's cells.
    """
    table = pd.DataFrame([_with_text_keys(cell) for cell in cells])
    if published is None:
        keys = [column for column in table if column not in VALUE_COLUMNS]
        return table.reindex(columns=[*keys, *VALUE_COLUMNS])
    paper = _read_published(published)
    keys = list(paper.columns.drop("published"))
    table[[key for key in keys if key not in table]] = ""
    wanted = _in_papers_words(table[keys], stands_for or {})
    joined = wanted.merge(paper.drop(columns=list(ignored)), how="left", validate="many_to_one")
    return table.assign(published=joined["published"])[[*keys, *VALUE_COLUMNS]]


def unmatched_cells(
    table: pd.DataFrame,
    published: Path,
    ignored: Sequence[str],
    stands_for: Mapping[str, Mapping[str, str]],
) -> pd.DataFrame:
    """Return the published cells that `to_table` found no place for, as rows with no value.

    A data set takes the name of ours that has its other cells.
    """
    paper = _read_published(published).assign(**dict.fromkeys(ignored, ""))
    keys = list(paper.columns.drop(["published", *ignored]))
    matched = table.dropna(subset="published")
    taken = _in_papers_words(matched[keys], stands_for)
    rest = paper[~pd.MultiIndex.from_frame(paper[keys]).isin(pd.MultiIndex.from_frame(taken))]
    ours = dict(zip(taken["dataset"], matched["dataset"], strict=True))
    return rest.assign(dataset=rest["dataset"].replace(ours)).reindex(columns=table.columns)


def _read_published(path: Path) -> pd.DataFrame:
    paper = pd.read_csv(path, dtype=str, keep_default_na=False)
    paper["published"] = paper.pop("value").astype(float)
    return paper


def _in_papers_words(
    keys: pd.DataFrame, stands_for: Mapping[str, Mapping[str, str]]
) -> pd.DataFrame:
    wanted = keys.copy()
    for dataset, words in stands_for.items():
        rows = keys["dataset"] == dataset
        wanted[rows] = wanted[rows].replace(dict(words))
    return wanted


def read_cells(csv: Path) -> pd.DataFrame:
    """Read a result table. Only an empty number is NaN, so a data set named NA stays text."""
    numbers = {name: [""] for name in ("value", "ci_low", "ci_high", "published", SEED_SPREAD)}
    texts = dict.fromkeys(("dataset", "stated"), str)
    return pd.read_csv(csv, keep_default_na=False, na_values=numbers, dtype=texts)


def _with_text_keys(cell: Mapping[str, Any]) -> Cell:
    return {
        name: value if name in VALUE_COLUMNS else "" if value is None else str(value)
        for name, value in cell.items()
    }
