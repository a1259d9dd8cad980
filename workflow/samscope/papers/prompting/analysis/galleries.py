"""The Prompting paper's example figures."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from samscope.core.masks import Mask, decode_rle
from samscope.core.prompts import Prompt
from samscope.datasets.object_set import OBJECT_KEY, ImageRecord
from samscope.measures.prompting_features import PromptFeatures
from samscope.methods.scores import select
from samscope.papers.prompting.inputs import HUMAN, PAPER_STRATEGIES
from samscope.papers.prompting.trials import Results, unmixed_trials
from samscope.render.figures import (
    ERROR_KEY,
    Drawing,
    Tile,
    error_tile,
    gallery,
    photo_tile,
    with_points,
)
from samscope.render.labels import label

_POINT_KEY = "Green dots include, and red crosses exclude."


def draw_sources(results: Results) -> Drawing:
    """Draw Figure 2: every source's prompt and mask, for an object of median mean IoU."""
    [clicks], records = results.references.values(), results.records
    rows = _of_median_object(results.all_trials, clicks).drop_duplicates("inclusion")
    by_source = {row["inclusion"]: row for row in rows.to_dict("records")}
    tiles = [_ground_truth_tile(by_source[clicks], records)]
    sources = [name for name in (clicks, *PAPER_STRATEGIES) if name in by_source]
    tiles += [_prompt_tile(by_source[source], records) for source in sources]
    note = (
        f"An object of {label(rows['dataset'].iloc[0])} with median IoU. {_POINT_KEY} {ERROR_KEY}"
    )
    return Drawing(gallery([tiles[:4], tiles[4:]]), rows["stand_ins"], note)


def draw_contrasting_prompts(results: Results) -> Drawing:
    """Draw Figure 5: the most spread-out and the most compact of one object's prompts."""
    [clicks], records = results.references.values(), results.records
    rows = _of_median_object(results.all_trials, clicks)
    if clicks == HUMAN:
        # People and strategies may have seen different conversions of a seismic image.
        is_human = rows["inclusion"] == HUMAN
        rows = rows[is_human if is_human.sum() > 1 else ~is_human]
    ground_truth = records[rows["image"].iloc[0]].mask(rows["object"].iloc[0])
    # Points on the wrong side, as saliency's may be, would be the farthest-flung of all.
    is_right = [_on_their_sides(Prompt.from_row(row), ground_truth) for row in rows.itertuples()]
    rows = rows[is_right] if sum(is_right) > 1 else rows
    trials, describe = rows.to_dict("records"), PromptFeatures(ground_truth)
    features = pd.DataFrame([describe(Prompt.from_row(row)) for row in rows.itertuples()])
    reach = features[["inclusion_spread", "exclusion_margin"]]
    order = reach.rank().mean(axis=1, skipna=False).dropna().sort_values(kind="stable").index
    tiles = [_ground_truth_tile(trials[0], records)]
    for index in order[[-1, 0]] if len(order) else (0, len(trials) - 1):
        spread, margin = reach.loc[index]
        detail = f"\nInclusion spread {spread:.2f}, exclusion margin {margin:.2f}"
        tiles.append(_prompt_tile(trials[index], records, detail))
    note = f"The two prompts are chosen by those features, not by IoU. {_POINT_KEY} {ERROR_KEY}"
    return Drawing(gallery([tiles]), rows["stand_ins"], note)


def _on_their_sides(prompt: Prompt, ground_truth: Mask) -> bool:
    rows, columns = (
        np.clip(prompt.points[:, ::-1], 0, np.subtract(ground_truth.shape, 1)).astype(int).T
    )
    return bool((ground_truth[rows, columns] == prompt.labels).all())


def _of_median_object(trials: pd.DataFrame, clicks: str) -> pd.DataFrame:
    rows = select(unmixed_trials(trials).query("reported"), "first")
    rows = rows[rows["inclusion"].isin([clicks, *PAPER_STRATEGIES])]
    objects = [group for _, group in rows.groupby(OBJECT_KEY) if clicks in set(group["inclusion"])]
    return objects[np.argsort([group["iou"].mean() for group in objects])[len(objects) // 2]]


def _ground_truth_tile(row: Mapping[str, Any], records: Mapping[str, ImageRecord]) -> Tile:
    record = records[row["image"]]
    return photo_tile(record.pixels(), "The object", record.mask(row["object"]))


def _prompt_tile(
    row: Mapping[str, Any], records: Mapping[str, ImageRecord], detail: str = ""
) -> Tile:
    record = records[row["image"]]
    title = f"{label(row['inclusion'])}, IoU {row['iou']:.2f}{detail}"
    tile = error_tile(decode_rle(row["mask"], record.shape), record.mask(row["object"]), title)
    points = np.column_stack([row["xs"], row["ys"]]) / record.shape[::-1]
    return with_points(tile, points, row["labels"])
