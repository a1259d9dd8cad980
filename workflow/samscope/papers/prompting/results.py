"""The tidy tables that one artifact of the Prompting paper is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from samscope.core.table_files import read_shards
from samscope.datasets.object_set import ImageRecord, read_object_set
from samscope.methods.registry import FEEDBACK
from samscope.papers.prompting.inputs import HUMAN, PAPER_STRATEGIES
from samscope.papers.prompting.trials import TRIAL_KEY


@dataclass(frozen=True)
class Results:
    """`references` gives each data set's source of clicks, in the order of a table's rows."""

    references: Mapping[str, str]
    trials: Sequence[Path] = ()
    tuned: Sequence[Path] = ()
    searches: Sequence[Path] = ()
    quirks: Sequence[Path] = ()
    features: Sequence[Path] = ()
    people: Sequence[Path] = ()
    refined: Sequence[Path] = ()
    object_sets: Sequence[Path] = ()

    @cached_property
    def all_trials(self) -> pd.DataFrame:
        return read_shards(self.trials, TRIAL_KEY)

    @cached_property
    def strategies(self) -> list[str]:
        """The paper's six, and then any others that were run."""
        others = set(self.all_trials["inclusion"]) - {HUMAN, FEEDBACK, *PAPER_STRATEGIES}
        return [*PAPER_STRATEGIES, *sorted(others)]

    @cached_property
    def records(self) -> dict[str, ImageRecord]:
        """Of a gallery's one data set."""
        return {record.image: record for record in read_object_set(*self.object_sets)}
