"""Prompts that were made before, by people or by other methods, scored again."""

from collections.abc import Iterator

import pandas as pd

from samscope.core.points import Prompt
from samscope.datasets.object_set import OBJECT_KEY
from samscope.methods.evaluation import Target
from samscope.methods.options import Options
from samscope.methods.registry import Method
from samscope.methods.scores import Row


def replay(name: str, prompts: pd.DataFrame) -> Method:
    """`prompts` has an object's key and a prompt in each row. Its other columns are kept."""
    by_object = dict(iter(prompts.groupby(OBJECT_KEY)))

    def run(target: Target, options: Options) -> Iterator[Row]:
        if (rows := by_object.get(target.key)) is not None:
            scores = target.ask(*map(Prompt.from_row, rows.itertuples()))
            for given, score in zip(rows.to_dict("records"), scores, strict=True):
                yield given | score

    return Method(name, run)
