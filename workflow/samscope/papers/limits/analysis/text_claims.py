"""What the Limits paper says only in prose, and what its oracle hides."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from samscope.measures.registry import CPR, FAILURE_IOU, TREE_LIKE_CPR
from samscope.methods.scores import SELECTIONS, SMALLEST
from samscope.papers.limits.analysis.mean_iou import iou_difference
from samscope.papers.limits.results import Results
from samscope.stats.estimates import Bootstrap, Cell, cell


def iou_by_source(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Compare IoU on shapes from retinas and from roads, as the paper's section 2.1 does."""
    [dataset] = results.datasets
    for model in results.models:
        # Each source is resampled by itself.
        outcomes = results.outcomes_of(dataset, model).assign(dataset=lambda rows: rows["origin"])
        sources = sorted(set(outcomes["origin"]))
        for source in sources:
            rows = outcomes[outcomes["origin"] == source]
            estimate = bootstrap.mean(rows["iou"], rows)
            yield cell(estimate, rows, dataset=source, model=model, statistic="miou")
        for first, second in combinations(sources, 2):
            rows = outcomes[outcomes["origin"].isin([first, second])]
            estimate = iou_difference(rows, rows["origin"] == first, bootstrap)
            yield cell(
                estimate, rows, dataset=f"{first} minus {second}", model=model, statistic="miou"
            )


def oversegmentation(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Count the failures that add more pixels than they miss, for tree-like and other objects."""
    for dataset, model in results.pairs:
        outcomes = results.outcomes_of(dataset, model)
        is_tree = outcomes[CPR.column] >= TREE_LIKE_CPR
        for kind, objects in {"tree_like": outcomes[is_tree], "other": outcomes[~is_tree]}.items():
            keys = {"dataset": dataset, "model": model, "objects": kind}
            fails = objects["iou"] < FAILURE_IOU
            yield cell(bootstrap.mean(fails, objects), outcomes, **keys, statistic="failure_share")
            rows = objects[fails]
            measures = {
                "oversegmented_share": rows["fp"] > rows["fn"],
                "precision": rows["tp"] / (rows["tp"] + rows["fp"]).clip(lower=1),
                "recall": rows["tp"] / (rows["tp"] + rows["fn"]),
            }
            for name, values in measures.items():
                estimate = bootstrap.mean(values, rows)
                if len(rows) < 2:
                    estimate = replace(estimate, note="n/a where fewer than two objects fail")
                yield cell(estimate, outcomes, **keys, statistic=name)


def mask_choice(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Yield the mean IoU under each choice among SAM's masks, and which size the first one is."""
    for selection in SELECTIONS:
        chosen = results.selected(selection)
        for dataset, model in results.pairs:
            rows = chosen[(chosen["dataset"] == dataset) & (chosen["model"] == model)]
            keys = {"dataset": dataset, "model": model, "selection": selection, "statistic": "miou"}
            yield cell(bootstrap.mean(rows["iou"], rows), rows, **keys)
    first, smallest = (results.selected(selection) for selection in ("first", SMALLEST))
    is_smallest = first["tp"] + first["fp"] == smallest["tp"] + smallest["fp"]
    for dataset, model in results.pairs:
        rows = first[(first["dataset"] == dataset) & (first["model"] == model)]
        keys = {"dataset": dataset, "model": model, "selection": "first"}
        share = bootstrap.mean(is_smallest[rows.index], rows)
        yield cell(share, rows, **keys, statistic="smallest_share")
