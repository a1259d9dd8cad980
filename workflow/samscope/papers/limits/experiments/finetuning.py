"""The fine-tuning experiment: what a given number of labelled images gains on a data set."""

from pathlib import Path

import pandas as pd

from samscope.core.cache import Cache
from samscope.core.hashing import stable_hash
from samscope.core.table_files import write_table
from samscope.datasets.object_set import OBJECT_KEY, read_object_set
from samscope.finetuning.cross_validation import TUNED
from samscope.finetuning.labelling import read_labelling, with_classes
from samscope.finetuning.trainer import FINAL_EFFORT, Trainer
from samscope.finetuning.unet_trainer import UNetTrainer
from samscope.inference.cached_sam import CachedSam
from samscope.models.devices import resolve_device, resolve_precision
from samscope.models.embedding_cache import EmbeddingCache
from samscope.models.finetuned import UNTUNED
from samscope.models.postprocessing import Postprocessing
from samscope.models.predictor import later_blocks, load_decoder
from samscope.models.weights import Weights
from samscope.papers.limits.experiments.plain_unet import PLAIN_UNET, score_plain_unet
from samscope.papers.limits.experiments.ridge_filter import RIDGE_FILTER, score_ridge_filter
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
    weights: Path,
    resnet: Path,
    out: Path,
    *,
    prompt: str,
    labelled: int,
    cache_dir: str,
    features_dir: str,
    seed: int,
    device: str,
    precision: str,
) -> None:
    """Tune on `labelled` images from one half of a data set, and score on the other half."""
    found, hardware = Weights.from_record(weights), resolve_device(device)
    precision = resolve_precision(precision, hardware)
    blocks = later_blocks(found) if prompt == "none" else []
    cache = EmbeddingCache(Path(features_dir), found, hardware, precision, blocks)
    model, records = (
        CachedSam(load_decoder(found, hardware), found, [cache]),
        read_object_set(*object_sets),
    )
    groups = sorted({each.group for each in records}, key=lambda g: stable_hash(seed, g, "remedy"))
    pool, tested = groups[: len(groups) // 2], groups[len(groups) // 2 :]
    if len(pool) < max(labelled, MIN_N):
        write_table(out, pd.DataFrame(columns=_COLUMNS))
        return
    training, encoder, results = (
        pool[:labelled],
        Weights.from_record(resnet),
        Cache(Path(cache_dir)),
    )
    used = [each for each in records if each.group in {*training, *tested}]
    model.encode(used)
    halves = [[each for each in used if each.group in part] for part in (training, tested)]
    if prompt == "none":
        labelling, merged = read_labelling(halves[0], "merged", {})
        unets = UNetTrainer(merged, labelling, encoder, model, results, seed, hardware, "off")
        test = [with_classes(each, labelling.classes) for each in halves[1]]
        method = (choice := unets.choose(training)).method
        ways = {UNTUNED: unets.score_untuned(test), TUNED: unets.score(choice, training, test)}
        ways[RIDGE_FILTER] = score_ridge_filter(*halves)
    else:
        trainer = Trainer(used, model, results, seed)
        method, postprocessing, _ = trainer.choose(training)
        ways = {
            UNTUNED: trainer.score(UNTUNED, training, tested, Postprocessing()),
            TUNED: trainer.score(method, training, tested, postprocessing, FINAL_EFFORT),
        }
    ways[PLAIN_UNET] = score_plain_unet(halves[0], halves[1], prompt, encoder, seed, hardware)
    about = {"model": model.name, "prompt": prompt, "labelled": labelled, "remedy": method}
    parts = [rows.assign(**about, way=way) for way, rows in ways.items()]
    write_table(out, pd.concat(parts)[_COLUMNS])
