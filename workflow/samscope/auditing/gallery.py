"""The objects that the report lets you look through, as data for its script."""

from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from samscope.auditing.findings import Findings
from samscope.core.masks import decode_rle
from samscope.measures.registry import FAILURE_IOU
from samscope.render.html import CloseUp
from samscope.render.labels import label

# These bound the page's size and the time that it takes to make, however many objects there are.
_MOST_BYTES, _MOST_PICTURED, _MOST_LISTED = 12_000_000, 600, 10_000
_WIDE_SIDE = 400
_MEASURED = ["iou", "tolerant_f", "predicted_iou", "cpr", "separability", "area"]


def gallery(found: Findings) -> dict[str, Any]:
    """Collect the objects, settings and pictures that gallery.js shows."""
    rows, order = found.outcomes, _most_telling_first(found)
    tags = found.kinds | _failure_tags(rows) | {"near_miss": found.near_misses}
    listed = pd.DataFrame(
        {
            **{name: rows[name] for name in ("image", "object", "category")},
            **{name: rows[name].round(3) for name in _MEASURED},
            "tags": pd.DataFrame(tags).apply(lambda has: list(has.index[has]), axis=1),
        }
    )
    listed = listed.astype(object).where(listed.notna(), None).iloc[order[:_MOST_LISTED]]
    return {
        "settings": [
            f"{label(each.model)}, {each.prompt}, {each.mask} mask" for each in found.settings
        ],
        "shown": _compared(found),
        "columns": list(listed),
        "objects": listed.to_numpy().tolist(),
        "pictures": list(_pictures(found, order[:_MOST_PICTURED])),
    }


def _failure_tags(rows: pd.DataFrame) -> dict[str, pd.Series]:
    fails, adds = rows["iou"] < FAILURE_IOU, rows["fp"] > rows["fn"]
    return {"fails": fails, "adds": fails & adds, "misses": fails & ~adds}


def _compared(found: Findings) -> list[int]:
    """Pick the two settings to show first: the recommended one, and its best rival."""
    best, settings = found.recommended.setting, found.settings
    rival = max(
        (each for each in settings if each != best),
        key=lambda each: (each[:2] != best[:2], found.ious(each).mean()),
    )
    return [settings.index(best), settings.index(rival)]


def _most_telling_first(found: Findings) -> list[int]:
    """Order the objects in turns from the top of each of the page's orders, classes and kinds."""
    rows = found.outcomes
    iou = rows["iou"]
    worst = iou.sort_values(kind="stable").index
    typical = (iou - iou.median()).abs().sort_values(kind="stable").index
    parts = [worst[among[worst]] for among in (found.kinds | found.classes).values()]
    keys = iou - rows["predicted_iou"], -rows["cpr"], rows["separability"], rows["area"]
    others = [key.sort_values(kind="stable").index for key in keys]
    turns = zip_longest(worst, typical, worst[::-1], *others, _in_turns(zip_longest(*parts)))
    return _in_turns(turns)


def _in_turns(turns: Iterator[tuple[Any, ...]]) -> list[int]:
    return [each for each in dict.fromkeys(chain.from_iterable(turns)) if each is not None]


def _pictures(found: Findings, positions: list[int]) -> Iterator[dict[str, Any]]:
    room = _MOST_BYTES
    for position in positions:
        picture = _picture(found, position)
        if (room := room - len(str(picture))) < 0:
            return
        yield picture


def _picture(found: Findings, position: int) -> dict[str, Any]:
    """Crop an object's photo to its mask, and add a `wide` crop if another setting's needs one."""
    outcome = found.outcomes.iloc[position]
    record = found.records[outcome["image"]]
    ground_truth, void, pixels = record.mask(outcome["object"]), record.void(), record.pixels()
    counted = np.ones_like(ground_truth) if void is None else ground_truth | ~void
    rows = {each[:2]: found.rows(*each[:2]).iloc[position] for each in found.settings}
    runs = [rows[model, prompt][f"mask_{mask}"] for model, prompt, mask in found.settings]
    masks = {each: decode_rle(each, record.shape) & counted for each in runs}

    def crop(close_up: CloseUp) -> dict[str, Any]:
        results = []
        for (model, prompt, mask), own in zip(found.settings, runs, strict=True):
            row = rows[model, prompt]
            points = close_up.place(np.column_stack([row["xs"], row["ys"]]))
            marked = [[*xy, int(kind)] for xy, kind in zip(points, row["labels"], strict=True)]
            box = close_up.place(np.reshape(row["box"], (-1, 2)))
            results.append([list(masks).index(own), round(row[f"iou_{mask}"], 3), marked, box])
        return {
            "photo": close_up.photo(pixels),
            "truth": close_up.runs(ground_truth),
            "masks": [close_up.runs(mask) for mask in masks.values()],
            "results": results,
        }

    near = CloseUp(ground_truth | masks[outcome["mask"]])
    is_cut = {each: not near.holds(mask) for each, mask in masks.items()}
    if not (cut := [index for index, each in enumerate(runs) if is_cut[each]]):
        return crop(near)
    wide = CloseUp(np.logical_or.reduce([ground_truth, *masks.values()]), longest=_WIDE_SIDE)
    return crop(near) | {"wide": crop(wide), "cut": cut}
