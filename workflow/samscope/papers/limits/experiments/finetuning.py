"""The fine-tuning experiment: what a given number of labelled images gains on a data set."""

from pathlib import Path

import pandas as pd

from samscope.core.cache import Cache
from samscope.core.hashing import stable_hash
from samscope.core.table_files import write_table
from samscope.datasets.object_set import OBJECT_KEY, read_object_set
from samscope.finetuning.cross_validation import TUNED
from samscope.finetuning.registry import NO_SAM, UNTUNED
from samscope.finetuning.trainer import FINAL_EFFORT, Trainer
from samscope.methods.cached_sam import CachedSam
from samscope.stats.estimates import MIN_N

_COLUMNS = [
    *OBJECT_KEY,
    "group",
    "stand_ins",
    "iou",
    "model",
    "prompt",
    "labelled",
    "remedy",
    "way",
]


def evaluate_finetuning(
    object_sets: list[Path],
    embedded: list[Path],
    weights: Path,
    out: Path,
    *,
    prompt: str,
    labelled: int,
    cache_dir: str,
    seed: int,
    device: str,
) -> None:
    """Tune on `labelled` images from one half of a data set, and score on the other half."""
    model, records = CachedSam.load(weights, embedded, device), read_object_set(*object_sets)
    groups = sorted({each.group for each in records}, key=lambda g: stable_hash(seed, g, "remedy"))
    pool, tested = groups[: len(groups) // 2], groups[len(groups) // 2 :]
    if len(pool) < max(labelled, MIN_N):
        write_table(out, pd.DataFrame(columns=_COLUMNS))
        return
    trainer = Trainer(records, prompt, model, Cache(Path(cache_dir)), seed)
    training = pool[:labelled]
    method, *_ = trainer.tune(training)
    about = {"model": model.name, "prompt": prompt, "labelled": labelled, "remedy": method}
    parts = [
        trainer.train_and_score(name, training, tested, FINAL_EFFORT).assign(**about, way=way)
        for way, name in {UNTUNED: UNTUNED, TUNED: method, NO_SAM: NO_SAM}.items()
    ]
    write_table(out, pd.concat(parts)[_COLUMNS])
