"""The benchmark's objects, its table of trials, and the results that an artifact reads.

A trial is a row of scores in which `inclusion` and `exclusion` name the sources of the two kinds
of point. `chosen_for` names the mask that its prompt was optimised for. Of an annotator's steps,
one is `reported` in the tables. In a `matched` trial, a strategy has as many points as the clicks.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from samscope.core.errors import InputError
from samscope.core.hashing import stable_hash
from samscope.core.stand_ins import merge_stand_ins
from samscope.core.table_files import join_shards, read_table
from samscope.datasets.object_set import OBJECT_KEY, ImageRecord, read_object_set
from samscope.datasets.pointprompt import CONVERTED_TWICE
from samscope.methods.registry import FEEDBACK
from samscope.methods.scores import select
from samscope.papers.prompting.inputs import HUMAN, PAPER_STRATEGIES

TRIAL_KEY = [*OBJECT_KEY, "inclusion", "exclusion", "annotator", "step"]

# Bundles of earlier releases lack these columns, and chose every prompt for the first mask.
_DEFAULTS = {"chosen_for": "first", "matched": False}
_TEST_SHARE = 0.25
_VALIDATION_SHARE = 0.1


def read_objects(
    object_sets: Sequence[Path], per_image: int | None, seed: int, seismic_twice: bool = False
) -> list[ImageRecord]:
    """Read every object, or a random `per_image` of each image's, as a record of its own.

    With `seismic_twice`, a seismic image has the pixels that the authors' automated runs saw.
    """
    objects = []
    records = {(each.dataset, each.image): each for each in read_object_set(*object_sets)}
    for record in records.values():
        names = sorted(record.objects, key=lambda name: stable_hash(seed, record.image, name))
        if per_image and len(names) > per_image:
            label = f"at most {per_image} objects of an image"
            record = replace(record, stand_ins=merge_stand_ins([record.stand_ins, label]))
        twice = records.get((record.dataset, record.derive(CONVERTED_TWICE).image))
        if seismic_twice and twice:
            record = replace(record, photo=twice.photo, digest=twice.digest)
        objects += [record.only(name) for name in sorted(names[:per_image])]
    if not objects:
        raise InputError(f"{object_sets[0].parent.name} has no usable object. skipped/ says why.")
    return objects


def key_of(record: ImageRecord) -> tuple[str, str, str]:
    """Return the data set, image and object of a record that holds one object."""
    return record.dataset, record.image, record.objects[0]


def first_iou(scores: pd.DataFrame) -> pd.Series:
    """Return the IoU of SAM's first mask, which is the one that the paper scores."""
    return select(scores, "first")["iou"]


def with_point_counts(scores: pd.DataFrame) -> pd.DataFrame:
    """Add how many points of each kind a prompt has, since a bundle may drop the points."""
    inclusion = scores["labels"].map(sum).astype(int)
    exclusion = scores["labels"].map(len).astype(int) - inclusion
    return scores.assign(inclusion_points=inclusion, exclusion_points=exclusion)


def read_trials(paths: Sequence[Path]) -> pd.DataFrame:
    """Read files of trials, from this release or an earlier one, as one table."""
    tables = [
        table.assign(**{name: value for name, value in _DEFAULTS.items() if name not in table})
        for table in map(read_table, paths)
    ]
    return join_shards(tables, TRIAL_KEY)


def unmixed_trials(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the trials behind Table I, with every step of the clicks."""
    return trials.query("chosen_for == 'first' and inclusion == exclusion and not matched")


def is_reported(steps: pd.DataFrame, ious: pd.Series, reported_step: str) -> pd.Series:
    """Mark each annotator's first step on an object, their last, or their best by `ious`."""
    preferences = {"first": -steps["step"], "last": steps["step"], "best": ious.fillna(-1)}
    keys = [steps[key] for key in (*OBJECT_KEY, "inclusion", "annotator")]
    chosen = preferences[reported_step].groupby(keys).idxmax()
    return pd.Series(steps.index.isin(chosen), steps.index)


def reported_for(trials: pd.DataFrame, selection: str, reported_step: str) -> pd.DataFrame:
    """Return the reported trials that were chosen for a mask, with that mask's `iou`.

    People only ever saw the first mask, and a run may have optimised for no other. Such a source
    keeps its points and its `chosen_for`, but its best step is chosen for this mask.
    """
    own = select(trials.query("reported and chosen_for == @selection"), selection)
    first, source = unmixed_trials(trials), ["dataset", "inclusion"]
    is_covered = first.set_index(source).index.isin(own.set_index(source).index)
    rest = select(first[~is_covered], selection)
    return pd.concat([own, rest[is_reported(rest, rest["iou"], reported_step)]])


def split_groups(
    records: Iterable[ImageRecord], test_images: Mapping[str, Sequence[str]], seed: int
) -> dict[tuple[str, str], str]:
    """Assign each (data set, group) to `train`, `validation` or `test`, alike for every source."""
    group_of: dict[str, dict[str, str]] = defaultdict(dict)
    for record in records:
        group_of[record.dataset][record.image] = record.group
    splits = {}
    for dataset, groups in group_of.items():
        order = sorted(set(groups.values()), key=lambda g: stable_hash(seed, dataset, g, "split"))
        if dataset in test_images:
            for image in set(map(str, test_images[dataset])) - groups.keys():
                raise InputError(f"prompting.finetuning.test_images: {dataset} has no {image!r}.")
            test = {groups[str(image)] for image in test_images[dataset]}
        else:
            test = set(order[: _share(_TEST_SHARE, len(order))])
        rest = [group for group in order if group not in test]
        validation = set(rest[: _share(_VALIDATION_SHARE, len(rest))])
        for group in order:
            side = "test" if group in test else "validation" if group in validation else "train"
            splits[dataset, group] = side
    return splits


def _share(share: float, count: int) -> int:
    return max(round(share * count), 1)


@dataclass(frozen=True)
class Results:
    """The files of tidy tables that one artifact is made from.

    `references` gives each data set's source of clicks, in the order of a table's rows.
    `published_rows` names the row of the paper's tables that a data set is, or stands for.
    """

    references: Mapping[str, str]
    reported_step: str = "best"
    published_rows: Mapping[str, str] = field(default_factory=dict)
    trials: Sequence[Path] = ()
    clicks: Sequence[Path] = ()
    budgets: Sequence[Path] = ()
    tuned: Sequence[Path] = ()
    searches: Sequence[Path] = ()
    quirks: Sequence[Path] = ()
    tries: Sequence[Path] = ()
    features: Sequence[Path] = ()
    people: Sequence[Path] = ()
    refined: Sequence[Path] = ()
    object_sets: Sequence[Path] = ()

    @cached_property
    def all_trials(self) -> pd.DataFrame:
        return read_trials(self.trials)

    @cached_property
    def strategies(self) -> list[str]:
        """Return the strategies that were run, with the paper's first."""
        ran = set(self.all_trials["inclusion"]) - {HUMAN, FEEDBACK}
        return [*(x for x in PAPER_STRATEGIES if x in ran), *sorted(ran - set(PAPER_STRATEGIES))]

    @cached_property
    def records(self) -> dict[str, ImageRecord]:
        """Return the images of a gallery's one data set, by name."""
        return {record.image: record for record in read_object_set(*self.object_sets)}
