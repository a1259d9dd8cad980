"""How often a true replicate is called different: each run's figure is the next one's paper."""

import sys
import tempfile
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from samscope.core.table_files import write_table
from samscope.papers.claims import NEGATIVE, Claim
from samscope.papers.prompting.analysis.ious import IouTable, change_from_clicks
from samscope.papers.prompting.claims import _kmedoids_wins
from samscope.papers.prompting.inputs import PAPER_STRATEGIES
from samscope.papers.registry import ARTIFACTS
from samscope.stats.estimates import Bootstrap
from support.worlds import as_outputs, limits_world, prompting_world


def _results(folder, target, settings, tables):
    for name, table in tables.items():
        write_table(folder / name, table)
    return ARTIFACTS[target].needs.results(**settings, **{name: [folder / name] for name in tables})


def correlations(folder, seed, table, resamples):
    rng = np.random.default_rng(seed)
    role, count = {"table1": ("synthetic", 160), "table2": ("detailed", 470)}[table]
    settings, tables = limits_world(role, "true", rng, count)
    iou = (0.7 - 0.3 * tables["shapes"]["cpr_5"] + rng.normal(0, 0.12, count)).clip(0.01, 1)
    tables = {"shapes": tables["shapes"], "scores": tables["scores"].assign(**as_outputs(iou))}
    results = _results(folder, f"limits_{table}", settings, tables)
    claims = ARTIFACTS[f"limits_{table}"].claims(results, None, Bootstrap(resamples, seed))
    return [next(claims), next(claims)]  # DoGD's two mirror these.


def prompting(folder, seed, resamples):
    """The noise is such that K-medoids wins on about 11 of the 16."""
    world = prompting_world(
        "true", np.random.default_rng(seed), list("abcdefghijklmnop"), noise=0.3
    )
    ious, bootstrap = (
        IouTable(_results(folder, "prompting_table4", *world)),
        Bootstrap(resamples, seed),
    )
    requests = list(map(change_from_clicks, PAPER_STRATEGIES))
    [gap] = ious.estimate(requests, lambda values: [values.mean()], bootstrap)
    table = world[1]["tuned"].assign(strategy="kmedoids")
    return [
        Claim("", "gap", "", "", gap, "", NEGATIVE),
        _kmedoids_wins(ious, table, bootstrap, "automated"),
    ]


def shares_called_different(simulate, runs):
    with tempfile.TemporaryDirectory() as folder:
        claims = [simulate(Path(folder), seed) for seed in range(runs + 1)]
    verdicts = [
        (ours.claim, replace(ours, stand_ins="", published=theirs.estimate.value).verdict)
        for earlier, later in pairwise(claims)
        for theirs, ours in zip(earlier, later, strict=True)
    ]
    table = pd.DataFrame(verdicts, columns=["claim", "verdict"])
    return (table["verdict"] == "differs").groupby(table["claim"]).mean()


if __name__ == "__main__":
    for simulate in (
        lambda folder, seed: correlations(folder, seed, "table1", 200),
        lambda folder, seed: correlations(folder, seed, "table2", 200),
        lambda folder, seed: prompting(folder, seed, 100),
    ):
        shares = shares_called_different(simulate, int(sys.argv[1]) if sys.argv[1:] else 300)
        print(shares.to_string(header=False, float_format="{:.1%}".format), flush=True)
