"""Whether the generated suite ranks the models as real images do."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from samscope.papers.leaderboard.analysis.ranking import AVERAGE, column_means, of_kind
from samscope.papers.leaderboard.results import FLOOR, Results
from samscope.stats.correlation import spearman
from samscope.stats.estimates import Bootstrap, Cell, Estimate, Rows, cell


def compare_with_real(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Yield each model's mean IoU on each real set, and how alike the suite's ranking is.

    A real set is compared with its own kind of object, and their average with the whole suite.
    """
    ious = results.by_object()
    floor = results.by_object("filled_box_iou").iloc[:, 0]
    suite = ious.loc[[results.suite]]
    models = list(suite.mean().sort_values(ascending=False, kind="stable").index)
    bootstrap, rows = replace(bootstrap, student=True), results.stand_ins(*models)
    parts = [(name, [name], kind) for name, kind in results.real.items()]
    for dataset, members, kind in [*parts, (AVERAGE, list(results.real), AVERAGE)]:
        real = ious[models].assign(**{FLOOR: floor}).loc[members]
        # Each data set counts once, however many objects it has.
        sizes = real.groupby("dataset")[FLOOR].transform("size")
        real = real.mul(len(real) / len(members) / sizes, axis=0)
        for model, estimate in column_means(real, bootstrap).items():
            used = results.stand_ins(model)
            yield cell(estimate, used, model=model, dataset=dataset, statistic="miou")
        agreement = _agreement(of_kind(suite, kind), real, models, bootstrap)
        for name, estimate in agreement.items():
            yield cell(estimate, rows, model="", dataset=dataset, statistic=name)


def _agreement(
    suite: pd.DataFrame, real: pd.DataFrame, models: Sequence[str], bootstrap: Bootstrap
) -> dict[str, Estimate]:
    """Correlate the two rankings, and count the pairs of models that the real images tell apart."""
    both = pd.concat([suite[models], real[models]])
    values, is_real = both.to_numpy(), np.arange(len(both)) >= len(suite)

    def correlation(rows: Rows) -> list[float]:
        return [spearman(*(values[rows[is_real[rows] == side]].mean(axis=0) for side in (0, 1)))]

    # The noise of resampling reorders close models, and so weakens the correlation.
    [rho] = bootstrap.estimate(correlation, both.index.to_frame(index=False), biased=1)
    pairs = list(combinations(models, 2))
    leads = pd.DataFrame({(a, b): real[a] - real[b] for a, b in pairs}, real.index)
    estimates = column_means(leads, bootstrap) if pairs else {}
    apart = {pair: x.value for pair, x in estimates.items() if x.ci_low > 0 or x.ci_high < 0}
    alike = [(a, b) for (a, b), lead in apart.items() if lead * (suite[a] - suite[b]).mean() > 0]
    return {
        "spearman_rho": replace(rho, n=len(models)),
        "pairs_apart": Estimate(len(apart), n=len(pairs)),
        "pairs_alike": Estimate(len(alike), n=len(pairs)),
    }
