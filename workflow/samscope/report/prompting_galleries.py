"""The Prompting paper's example figures."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from samscope.datasets.object_set import OBJECT_KEY, Picture
from samscope.masks import decode_rle
from samscope.metrics.prompt_features import PromptDescriber
from samscope.prompting.design import HUMAN, STRATEGIES
from samscope.prompts.prompt import Prompt
from samscope.report.gallery import (
    ERROR_KEY,
    Drawing,
    Tile,
    error_tile,
    gallery,
    photo_tile,
    with_points,
)
from samscope.report.labels import label

_POINT_KEY = "Green dots include, and red crosses exclude."


def strategies(trials: pd.DataFrame, pictures: Mapping[str, Picture], clicks: str) -> Drawing:
    """Figure 2: every source's prompt and mask, for an object of median mean IoU."""
    rows = _of_median_object(trials, clicks).drop_duplicates("inclusion")
    by_source = {row["inclusion"]: row for row in rows.to_dict("records")}
    tiles = [_truth_tile(by_source[clicks], pictures)]
    tiles += [_prompt_tile(by_source[source], pictures) for source in (clicks, *STRATEGIES)]
    note = (
        f"An object of {label(rows['dataset'].iloc[0])} with median IoU. {_POINT_KEY} {ERROR_KEY}"
    )
    return Drawing(gallery([tiles[:4], tiles[4:]]), rows, note)


def contrasting_prompts(
    trials: pd.DataFrame, pictures: Mapping[str, Picture], clicks: str
) -> Drawing:
    """Figure 5: of one object's prompts, the most far-flung and the most compact."""
    rows = _of_median_object(trials, clicks)
    if clicks == HUMAN:
        # People and strategies may have seen different conversions of a seismic image.
        is_human = rows["inclusion"] == HUMAN
        rows = rows[is_human if is_human.sum() > 1 else ~is_human]
    records = rows.to_dict("records")
    describe = PromptDescriber(pictures[records[0]["image"]].mask(records[0]["object"]))
    features = pd.DataFrame([describe(Prompt.from_row(row)) for row in rows.itertuples()])
    reach = features[["inclusion_spread", "exclusion_margin"]]
    order = reach.rank().mean(axis=1, skipna=False).dropna().sort_values(kind="stable").index
    tiles = [_truth_tile(records[0], pictures)]
    for index in order[[-1, 0]] if len(order) else (0, len(records) - 1):
        spread, margin = reach.loc[index]
        detail = f"\nInclusion spread {spread:.2f}, exclusion margin {margin:.2f}"
        tiles.append(_prompt_tile(records[index], pictures, detail))
    note = f"The two prompts are chosen by those features, not by IoU. {_POINT_KEY} {ERROR_KEY}"
    return Drawing(gallery([tiles]), rows, note)


def _of_median_object(trials: pd.DataFrame, clicks: str) -> pd.DataFrame:
    rows = trials[trials["inclusion"].isin([clicks, *STRATEGIES])]
    objects = [group for _, group in rows.groupby(OBJECT_KEY) if clicks in set(group["inclusion"])]
    return objects[np.argsort([group["iou"].mean() for group in objects])[len(objects) // 2]]


def _truth_tile(row: Mapping[str, Any], pictures: Mapping[str, Picture]) -> Tile:
    picture = pictures[row["image"]]
    return photo_tile(picture.pixels(), "The object", picture.mask(row["object"]))


def _prompt_tile(row: Mapping[str, Any], pictures: Mapping[str, Picture], detail: str = "") -> Tile:
    picture = pictures[row["image"]]
    title = f"{label(row['inclusion'])}, IoU {row['iou']:.2f}{detail}"
    tile = error_tile(decode_rle(row["mask"], picture.shape), picture.mask(row["object"]), title)
    points = np.column_stack([row["xs"], row["ys"]]) / picture.shape[::-1]
    return with_points(tile, points, row["labels"])
