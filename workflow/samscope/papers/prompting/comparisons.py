"""The Prompting paper's tables."""

from collections.abc import Iterator

from samscope.methods.registry import FEEDBACK
from samscope.papers.prompting.ious import (
    CLICKS,
    Condition,
    Ious,
    Request,
    against_clicks,
    alone,
    with_clicks,
)
from samscope.papers.prompting.needs import HUMAN
from samscope.papers.prompting.printed import misprints
from samscope.papers.prompting.results import Results
from samscope.stats.cells import Cell
from samscope.stats.estimates import Bootstrap


def own_points(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Table I."""
    sources = [CLICKS, *results.strategies]
    if set(results.references.values()) == {HUMAN}:
        sources.append(FEEDBACK)  # The like-for-like comparison, since people saw their errors.
    requests = [request for source in sources for request in _level(alone(source))]
    requests += map(against_clicks, results.strategies)
    return Ious(results).cells(requests, bootstrap)


def by_mask(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Table I and its gap to the clicks, under each way to choose among SAM's masks."""
    requests = [Request("miou", alone(source)) for source in (CLICKS, *results.strategies)]
    requests += map(against_clicks, results.strategies)
    for selection in ("first", "confident", "single", "oracle"):
        for cell in Ious(results, selection).cells(requests, bootstrap):
            yield {"dataset": cell["dataset"], "selection": selection} | cell


def crossed_points(results: Results, bootstrap: Bootstrap, automated: str) -> Iterator[Cell]:
    """Tables II and III. A strategy gives the `automated` points, and the clicks the others."""
    requests = _level(alone(CLICKS))
    for name in results.strategies:
        change = with_clicks(name, automated)
        requests += [Request("miou", change.condition), change]
    return Ious(results).cells(requests, bootstrap)


def after_finetuning(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Table IV."""
    requests = []
    for source in (CLICKS, *results.strategies):
        tuned, untrained = (source, source, "tuned"), (source, source, "untrained")
        requests += [
            Request("miou", tuned),
            Request("miou", untrained),
            Request("pct_change_vs_table1", tuned, alone(source), paired=False),
            Request("pct_change_vs_untrained", tuned, untrained),
        ]
    wrong = misprints()
    for cell in Ious(results).cells(requests, bootstrap):
        right = wrong.get((cell["dataset"], cell["strategy"]))
        if right and cell["statistic"] == "pct_change_vs_table1":
            note = f"the paper misprints {cell['strategy']}, for which its means give {right:.1f}"
            cell["note"] = "; ".join(filter(None, [cell["note"], note]))
        yield cell


def _level(condition: Condition) -> list[Request]:
    return [Request("miou", condition), Request("iou_std", condition)]
