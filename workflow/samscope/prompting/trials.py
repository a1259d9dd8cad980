"""The benchmark's tidy table: each prompt with where it came from and how it scored.

`inclusion` and `exclusion` name the sources of the two kinds of point. Of an annotator's steps,
one is `reported` in the tables.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias

import pandas as pd

from samscope.datasets.object_set import OBJECT_KEY, Picture
from samscope.prompting.design import FEEDBACK
from samscope.prompts.prompt import PROMPT_COLUMNS, Prompt
from samscope.scores import OUTPUT_COLUMNS
from samscope.stand_ins import merge_stand_ins

TRIAL_KEY = [*OBJECT_KEY, "inclusion", "exclusion", "annotator", "step"]
_COLUMNS = [*TRIAL_KEY, "reported", "group", *PROMPT_COLUMNS, *OUTPUT_COLUMNS, "mask", "stand_ins"]

Trial: TypeAlias = dict[str, Any]


def trial(
    picture: Picture,
    name: str,
    prompt: Prompt,
    score: dict[str, Any],
    sources: tuple[str, str],
    annotator: str = "",
    step: int = 0,
    stand_in: str = "",
) -> Trial:
    origin = {
        "inclusion": sources[0],
        "exclusion": sources[1],
        "annotator": annotator,
        "step": step,
    }
    simulated = "simulated clicks" if FEEDBACK in sources else ""
    labels = merge_stand_ins([picture.stand_ins, stand_in, simulated])
    about = {"reported": True, "group": picture.group, "mask": "", "stand_ins": labels}
    return picture.key(name) | origin | about | prompt.to_row() | score


def to_frame(trials: Iterable[Trial], model: str, stand_in: str) -> pd.DataFrame:
    frame = pd.DataFrame(trials, columns=_COLUMNS)
    labels = [merge_stand_ins([label, stand_in]) for label in frame["stand_ins"]]
    return frame.assign(model=model, stand_ins=labels)
