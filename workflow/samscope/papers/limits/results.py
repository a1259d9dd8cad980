"""The tidy tables that one artifact of the Limits paper is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from samscope.core.errors import InputError
from samscope.core.stand_ins import merge_stand_ins
from samscope.core.table_files import read_shards
from samscope.datasets.object_set import OBJECT_KEY, ImageRecord, read_object_set
from samscope.measures.registry import CPR, DOGD, Setting, chosen_settings
from samscope.methods.controls import CONTROLS
from samscope.methods.scores import select

_SCORE_KEY = [*OBJECT_KEY, "model"]


@dataclass(frozen=True)
class Results:
    """The input files of one artifact, and the tables that are read from them.

    `roles` lists the data sets that play each part in the paper, such as `synthetic`. `miscast`
    names the data sets that are of another kind than the paper's in their role. `unscored` has
    "model/dataset" for each model that is kept off a data set. `also_synthetic` names the synthetic
    sets among the sensitivity checks. `retinas` names the sources of shapes that are retinas.
    `baselines` has each data set's models that came from a bundle.
    """

    roles: Mapping[str, Sequence[str]]
    models: Sequence[str] = ()
    miscast: Sequence[str] = ()
    unscored: Sequence[str] = ()
    also_synthetic: Sequence[str] = ()
    retinas: Sequence[str] = ()
    baselines: Mapping[str, Sequence[str]] = field(default_factory=dict)
    tree_likeness: Mapping[str, Any] = field(default_factory=dict)
    extra_alpha: float | None = None
    shapes: Sequence[Path] = ()
    textures: Sequence[Path] = ()
    scores: Sequence[Path] = ()
    votes: Sequence[Path] = ()
    controls: Sequence[Path] = ()
    finetuning: Sequence[Path] = ()
    stages: Sequence[Path] = ()
    gaps: Sequence[Path] = ()
    transfers: Sequence[Path] = ()
    object_sets: Sequence[Path] = ()
    composites: Sequence[Path] = ()

    @property
    def datasets(self) -> list[str]:
        return self.playing(*self.roles)

    def playing(self, *roles: str) -> list[str]:
        """List the data sets that play any of these roles."""
        return list(dict.fromkeys(name for role in roles for name in self.roles.get(role, ())))

    def models_on(self, *datasets: str) -> list[str]:
        """List the models that were scored on all of these data sets."""
        return [
            model
            for model in self.models
            if not any(f"{model}/{name}" in self.unscored for name in datasets)
        ]

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """List each data set with each model that was scored on it."""
        return [(name, model) for name in self.datasets for model in self.models_on(name)]

    def chosen(self, setting: Setting) -> Setting:
        """Return the config's own setting in the place of the paper's main CPR or DoGD."""
        cpr, dogd = chosen_settings(self.tree_likeness)
        return {CPR: cpr, DOGD: dogd}.get(setting, setting)

    def is_synthetic(self, dataset: str) -> bool:
        return dataset in (*self.roles.get("synthetic", ()), *self.also_synthetic)

    @cached_property
    def objects(self) -> pd.DataFrame:
        """Read each object's measures."""
        objects = read_shards(self.shapes, OBJECT_KEY)
        for name in set(self.datasets) - set(objects["dataset"]):
            raise InputError(f"datasets.{name} has no usable object. skipped/{name}.csv says why.")
        unlabelled = objects["dataset"].isin(self.miscast) & (objects["stand_ins"] == "")
        objects["stand_ins"] = objects["stand_ins"].mask(unlabelled, objects["dataset"])
        cpr, dogd = chosen_settings(self.tree_likeness)
        if {x.column for x in (cpr, dogd) if x not in (CPR, DOGD)} - set(objects):
            raise InputError("tree_likeness: the bundle wasn't measured at this radius or window.")
        labels = [f"CPR's radius of {cpr.R}"] * (cpr != CPR)
        labels += [f"DoGD's windows of {dogd.a} and {dogd.b}"] * (dogd != DOGD)
        if labels:
            objects["stand_ins"] = [merge_stand_ins([x, *labels]) for x in objects["stand_ins"]]
        if self.textures:
            objects = join_objects(objects, read_shards(self.textures, OBJECT_KEY))
        return objects

    @cached_property
    def distinct_objects(self) -> pd.DataFrame:
        """Return the objects, with a synthetic shape once for all its pairs of textures."""
        synthetic = self.objects["dataset"].map(self.is_synthetic)
        return self.objects[~(synthetic & self.objects.duplicated(["dataset", "object"]))]

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """Join each object to each model's score: the vote's if synthetic, else the oracle's."""
        objects = self.objects
        parts = [read_shards(self.votes, _SCORE_KEY)] if self.votes else []
        if self.scores:
            parts.append(select(read_shards(self.scores, _SCORE_KEY), "oracle"))
        return join_objects(objects, pd.concat(parts))

    @cached_property
    def rescored(self) -> pd.DataFrame:
        """Join each object to each model's scores, and to each control's in a model's place."""
        # Each baseline's file repeats the controls.
        rows = read_shards(self.controls, _SCORE_KEY).drop_duplicates(_SCORE_KEY)
        return join_objects(self.objects, rows)

    def with_controls(self, outcomes: pd.DataFrame) -> pd.DataFrame:
        """Add a column for each control's IoU, unless these results lack some."""
        if not self.controls:
            return outcomes
        ious = self.rescored.pivot(index=OBJECT_KEY, columns="model", values="iou")
        joined = outcomes.join(ious[list(CONTROLS)], on=OBJECT_KEY)
        return outcomes if joined[list(CONTROLS)].isna().any(axis=None) else joined

    @cached_property
    def records(self) -> dict[tuple[str, str], ImageRecord]:
        return {(each.dataset, each.image): each for each in read_object_set(*self.object_sets)}

    def with_transfers(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Add each styled image's condition, and how its optimisation went."""
        return rows.merge(read_shards(self.transfers, OBJECT_KEY), on=OBJECT_KEY)

    def outcomes_of(self, dataset: str, model: str) -> pd.DataFrame:
        rows = self.outcomes
        return rows[(rows["dataset"] == dataset) & (rows["model"] == model)]

    def selected(self, selection: str) -> pd.DataFrame:
        """Join each object in each image to the mask that `selection` takes, with no vote."""
        return join_objects(self.objects, select(read_shards(self.scores, _SCORE_KEY), selection))


def join_objects(objects: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """Join on the object, and keep the stand-ins of both sides."""
    joined = objects.merge(other, on=OBJECT_KEY, suffixes=("", "_other"))
    pairs = list(zip(joined["stand_ins"], joined.pop("stand_ins_other"), strict=True))
    merged = {pair: merge_stand_ins(pair) for pair in set(pairs)}
    return joined.assign(stand_ins=[merged[pair] for pair in pairs])
