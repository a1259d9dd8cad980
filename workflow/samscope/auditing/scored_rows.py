"""Scoring every object of an audit with one model, under each of its prompts."""

from functools import partial
from itertools import chain, product, starmap
from pathlib import Path
from typing import Any

import pandas as pd

from samscope.auditing.tables import ROW_COLUMNS, score_image
from samscope.core.cache import Cache
from samscope.core.json_files import read_json
from samscope.core.messages import track
from samscope.core.table_files import write_table
from samscope.datasets.object_set import ImageRecord, read_object_set
from samscope.methods.cached_sam import CachedSam
from samscope.methods.evaluation import Counts, Options
from samscope.methods.registry import METHODS, Method
from samscope.methods.scores import Row
from samscope.models.saliency import SaliencyNetwork
from samscope.models.weights import Weights


def audit_prompts(
    object_set: Path,
    embedded: Path,
    weights: Path,
    saliency: list[Path],
    out: Path,
    *,
    prompts: list[str],
    points: list[int],
    store: str,
    seed: int,
    code: str,
    device: str,
) -> None:
    model, records = CachedSam.load(weights, [embedded], device), read_object_set(object_set)
    network = Weights.from_record(saliency[0]) if saliency else None
    options = Options(
        Counts(*points), seed, saliency=network and SaliencyNetwork(network, model.decoder.device)
    )
    scored, encoding = Cache(Path(store)), read_json(embedded)

    def key(method: Method, record: ImageRecord) -> list[Any]:
        """Each image's rows are stored as soon as they are known, under all that they depend on."""
        networks = str([model.weights, method.needs_saliency and network])
        return [
            code,
            method.name,
            method.places_points and points,
            seed,
            encoding,
            networks,
            record.content,
        ]

    def rows(method: Method, record: ImageRecord) -> list[Row]:
        return scored.rows(
            key(method, record), partial(score_image, record, method, model, options)
        )

    methods = [METHODS[name] for name in prompts]
    for method in methods:
        missing = [each for each in records if not scored.holds_rows(key(method, each))]
        for record in track(missing, f"{method.name} prompts for {model.name}") if missing else ():
            rows(method, record)
    table = chain.from_iterable(starmap(rows, product(methods, records)))
    write_table(out, pd.DataFrame(table, columns=ROW_COLUMNS))
    print(f"Scored {scored.made} of {len(methods) * len(records)} pairs of an image and a prompt.")
