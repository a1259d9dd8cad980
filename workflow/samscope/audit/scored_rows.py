"""Scoring every object of an audit with one model, under each of its prompts."""

from functools import partial
from itertools import chain, product, starmap
from pathlib import Path
from typing import Any

import pandas as pd

from samscope.audit.columns import ROW_COLUMNS, audit_picture
from samscope.core.json_files import read_json
from samscope.core.parquet import write_table
from samscope.core.progress import track
from samscope.core.store import Store
from samscope.datasets.object_set import Picture, read_object_set
from samscope.methods.options import Counts, Options
from samscope.methods.registry import METHODS, Method
from samscope.methods.scores import Row
from samscope.methods.stored_sam import StoredSam
from samscope.models.salience_network import Salience
from samscope.models.weights import Weights


def audit_prompts(
    object_set: Path,
    embedded: Path,
    weights: Path,
    salience: list[Path],
    out: Path,
    *,
    prompts: list[str],
    points: list[int],
    store: str,
    seed: int,
    code: str,
    device: str,
) -> None:
    model, pictures = StoredSam.load(weights, [embedded], device), read_object_set(object_set)
    network = Weights.from_record(salience[0]) if salience else None
    options = Options(
        Counts(*points), seed, salience=network and Salience(network, model.decoder.device)
    )
    scored, encoding = Store(Path(store)), read_json(embedded)

    def key(method: Method, picture: Picture) -> list[Any]:
        """Each image's rows are stored as soon as they are known, under all that they depend on."""
        networks = str([model.weights, method.needs_salience and network])
        return [
            code,
            method.name,
            method.places_points and points,
            seed,
            encoding,
            networks,
            picture.content,
        ]

    def rows(method: Method, picture: Picture) -> list[Row]:
        return scored.rows(
            key(method, picture), partial(audit_picture, picture, method, model, options)
        )

    methods = [METHODS[name] for name in prompts]
    for method in methods:
        missing = [each for each in pictures if not scored.holds_rows(key(method, each))]
        for picture in track(missing, f"{method.name} prompts for {model.name}") if missing else ():
            rows(method, picture)
    table = chain.from_iterable(starmap(rows, product(methods, pictures)))
    write_table(out, pd.DataFrame(table, columns=ROW_COLUMNS))
    print(f"Scored {scored.made} of {len(methods) * len(pictures)} pairs of an image and a prompt.")
