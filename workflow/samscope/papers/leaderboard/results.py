"""The tidy tables that the leaderboard is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from samscope.core.table_files import read_shards
from samscope.datasets.object_set import OBJECT_KEY
from samscope.methods.scores import COUNTS, OUTPUTS, iou_of, select

FLOOR = "filled_box"
_OBJECT = [*OBJECT_KEY, "group", "category"]


@dataclass(frozen=True)
class Results:
    """The models' `entries` and `times`. Of the `models`, the `baselines` came from a bundle.

    `real` gives each real data set the kind of the suite's objects that should be most like it.
    """

    suite: str
    models: Sequence[str]
    baselines: Sequence[str]
    real: Mapping[str, str]
    entries: Sequence[Path]
    times: Sequence[Path] = ()

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Return each prompt's row, with the IoU of a user's mask and of the best of the four."""
        rows = read_shards(self.entries, [*OBJECT_KEY, "model", "prompt"])
        ious = [iou_of(*(rows[f"{name}_{output}"] for name in COUNTS)) for output in OUTPUTS]
        confident, single = (select(rows, name)["iou"] for name in ("confident", "single"))
        taken = confident.where(rows["selection"] == "confident", single)
        return rows.assign(iou=taken, oracle_iou=np.max(ious, axis=0))

    def by_object(self, column: str = "iou", prompt: str = "") -> pd.DataFrame:
        """Return a column for each model, with each object's mean over both prompts or one."""
        rows = self.rows[self.rows["prompt"] == prompt] if prompt else self.rows
        wide = rows.pivot_table(column, _OBJECT, "model")
        # A bundle that was kept in parts may lack a model, or some of its data sets.
        return wide[[name for name in self.models if name in wide and wide[name].notna().all()]]

    def stand_ins(self, *models: str) -> pd.DataFrame:
        """Return rows that carry these models' stand-ins."""
        return self.rows[self.rows["model"].isin(models)]
