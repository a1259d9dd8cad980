"""The tables of a run with several seeds: each cell's mean, and its standard deviation."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from samscope.core.stand_ins import merge_stand_ins
from samscope.stats.estimates import SEED_SPREAD, VALUE_COLUMNS


def inputs_by_seed(
    inputs: Mapping[str, Sequence[Path]], later_seeds: Sequence[Path]
) -> list[dict[str, list[Path]]]:
    """Sort the later seeds' files under the same names as the first seed's `inputs` have."""
    in_place_of: dict[str, dict[Path, Path]] = defaultdict(dict)
    for file in later_seeds:
        [(root, seed, name)] = re.findall(r"(.*/|)seeds/(\d+)/(.*)", file.as_posix())
        in_place_of[seed][Path(root, name)] = file
    return [
        {name: [own[x] for x in files if x in own] for name, files in inputs.items()}
        for own in in_place_of.values()
    ]


def mean_over_seeds(first: pd.DataFrame, *later: pd.DataFrame) -> pd.DataFrame:
    """Average the value of each of the first seed's cells, and both ends of its interval.

    The interval still says how much the choice of objects matters. `seed_sd` says so of the seed.
    """
    if not later:
        return first
    keys = [column for column in first if column not in VALUE_COLUMNS]
    tables = [first, *(first[keys].merge(table, how="left", on=keys) for table in later)]
    cells = pd.concat([table.reset_index(drop=True) for table in tables]).groupby(level=0)
    means, counts = cells[["value", "ci_low", "ci_high", "n"]].mean(), cells["value"].count()
    notes = [
        f"from {count} of {len(tables)} seeds" if 0 < count < len(tables) else note
        for count, note in zip(counts, first["note"], strict=True)
    ]
    return first.reset_index(drop=True).assign(
        **means.assign(n=means["n"].round().astype(int)),
        stand_ins=cells["stand_ins"].agg(lambda labels: merge_stand_ins(labels.dropna())),
        note=notes,
        **{SEED_SPREAD: cells["value"].std()},
    )
