"""The leaderboard's prompts, and the steps that score and time a SAM or a user's own class."""

import platform
import re
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from samscope.core.file_io import read_json
from samscope.core.gpus import list_gpus, visible_gpus
from samscope.core.masks import bounding_box
from samscope.core.messages import counted, track
from samscope.core.prompts import PROMPT_COLUMNS, Prompt
from samscope.core.stand_ins import INT8
from samscope.core.table_files import write_table
from samscope.datasets.object_set import ImageRecord, read_object_set
from samscope.inference.custom_model import CustomModel, load_class
from samscope.methods.controls import filled_box
from samscope.methods.evaluation import Counts, Options, Segmenter, Target, evaluate
from samscope.methods.prompts import box_alone
from samscope.methods.registry import Method
from samscope.methods.scores import CHOICES, USUAL, Row, selected_iou
from samscope.methods.simulated_clicks import click_on_errors
from samscope.models.registry import HUB_NAMES
from samscope.papers.leaderboard.inputs import CLICK_COUNT

_TIMED_RUNS = 2


def box_then_clicks(target: Target, options: Options) -> Iterator[Row]:
    """Yield the row of the object's tight box, and apart from it the row after the last click."""
    floor = selected_iou(target.answer(filled_box(target.ground_truth)), "single")
    about = {"category": target.scene.record.category(target.name), "filled_box_iou": floor}
    [box] = target.ask(*box_alone(target, options))
    yield box | about | {"prompt": "box"}
    *_, last = islice(click_on_errors(target, options), CLICK_COUNT)
    yield last | about | {"prompt": "clicks"}


def score_entrant(
    object_set: Path, weights: Path, embedded: Path, out: Path, *, device: str
) -> None:
    """Score a SAM with a box and with clicks on each object."""
    from samscope.inference.cached_sam import CachedSam  # A user's own env may have no torch.

    model = CachedSam.load(weights, [embedded], device)
    _score(model, object_set, weights, out, read_json(embedded)["precision"])


def score_entrant_class(
    object_set: Path, weights: Path, out: Path, *, entry: dict[str, Any]
) -> None:
    """Score a user's own class with a box and with clicks on each object."""
    _score(load_class(weights, entry), object_set, weights, out, precision="")


def _score(model: Segmenter, object_set: Path, weights: Path, out: Path, precision: str) -> None:
    records = track(read_object_set(object_set), f"prompt {model.name}")
    options = Options(Counts(CLICK_COUNT, 0))
    rows = evaluate(records, Method("", box_then_clicks), model, options, keep=USUAL)
    masks = ["mask", *(f"mask_{name}" for name in CHOICES)]
    # No paper is followed here. So a model stands in only if it has taken a known SAM's name.
    source = read_json(weights)["source"]
    label = model.stand_in if HUB_NAMES.get(model.name, source) != source else ""
    label = label or INT8 * (precision == "int8")
    rows = rows.drop(columns=[*masks, *PROMPT_COLUMNS], errors="ignore")
    write_table(out, rows.assign(precision=precision, stand_ins=label))


def time_entrant(
    object_sets: list[Path], weights: Path, out: Path, *, device: str, precision: str
) -> None:
    """Time a SAM on one image, through the same two calls that a user's class has."""
    from samscope.models.predictor import Model
    from samscope.models.weights import Weights

    found = Weights.from_record(weights)
    model = CustomModel(Model(found, device, precision), found.name)
    _time(model, read_object_set(*object_sets)[0], out, precision, on_gpu=device == "cuda")


def time_entrant_class(
    object_sets: list[Path], weights: Path, out: Path, *, entry: dict[str, Any]
) -> None:
    """Time a user's own class on one image."""
    model = load_class(weights, entry)
    _time(model, read_object_set(*object_sets)[0], out, "", on_gpu=bool(visible_gpus()))


def _time(model: CustomModel, record: ImageRecord, out: Path, precision: str, on_gpu: bool) -> None:
    """Write the shorter of two times to encode an image and answer a box. The first warms up."""
    pixels, mask = record.pixels(), record.mask(record.objects[0])
    prompts = [Prompt(box=np.array(bounding_box(mask)))]
    runs = []
    for _ in range(_TIMED_RUNS):
        wall, cpu = time.perf_counter(), time.process_time()
        list(model.segment(model.embed(pixels.copy()), prompts, lambda _: mask, None))
        runs.append((time.perf_counter() - wall, time.process_time() - cpu))
    seconds, busy = min(runs)
    # A user's class may take more threads than its job was given.
    hardware = f"{counted(max(round(busy / seconds), 1), 'core')} of {_cpu_name()}"
    hardware += "".join(f", with one {name}" for name in list_gpus()[:on_gpu])
    row = {"model": model.name, "seconds": seconds, "hardware": hardware, "precision": precision}
    write_table(out, pd.DataFrame([row]))


def _cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1].strip() if found else platform.processor() or platform.machine()
