"""Set each headline claim of both papers beside this run's result."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from samscope.analysis import limits_headlines
from samscope.analysis.claims import Claim
from samscope.analysis.estimates import Bootstrap
from samscope.analysis.prompting_headlines import prompting_claims
from samscope.analysis.results import Results
from samscope.datasets.object_set import OBJECT_KEY
from samscope.errors import InputError
from samscope.report.scorecard import write_scorecard
from samscope.storage import read_shards


def run(
    transfers: list[Path],
    prompting: list[Path],
    published: list[Path],
    out: Path,
    *,
    limits: dict[str, dict[str, Any]],
    resamples: int,
    seed: int,
) -> None:
    bootstrap = Bootstrap(resamples, seed)
    claims = list(_limits_claims(limits, transfers, _read("limits", published), bootstrap))
    if prompting:
        claims += prompting_claims(_read("prompting", prompting), _read("prompting", published))
    if not claims:
        raise InputError("scorecard needs a `limits` or a `prompting` section in the config.")
    write_scorecard(claims, out)


def _limits_claims(
    limits: dict[str, dict[str, Any]],
    transfers: list[Path],
    published: dict[str, pd.DataFrame],
    bootstrap: Bootstrap,
) -> Iterator[Claim]:
    for name, fields in limits.items():
        results = Results(**fields)
        if name == "figure8":
            styled = read_shards(transfers, OBJECT_KEY)
            yield limits_headlines.intensity_lowers_iou(results, styled, bootstrap)
        elif name == "table11":
            yield limits_headlines.agreement(results, published[name], bootstrap)
        else:
            yield from limits_headlines.mean_correlations(name, results, published[name], bootstrap)


def _read(paper: str, files: list[Path]) -> dict[str, pd.DataFrame]:
    """One paper's tables, by the artifact's name."""
    texts = dict.fromkeys(["dataset", "model", "stand_ins", "note"], str)
    return {
        file.stem.partition("_")[2].replace("table0", "table"): pd.read_csv(file, converters=texts)
        for file in files
        if file.stem.startswith(paper)
    }
