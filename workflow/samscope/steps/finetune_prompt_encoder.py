"""Fine-tune on one source of prompts, and score the test images before and after."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from samscope.datasets.object_set import OBJECT_KEY
from samscope.errors import InputError
from samscope.models.scoring import Scorer
from samscope.models.weights import save_tuned
from samscope.prompting.finetuning import Example, finetune
from samscope.prompting.splits import split_groups
from samscope.prompting.subjects import Subject, read_subjects
from samscope.prompting.trials import TRIAL_KEY
from samscope.prompts.prompt import PROMPT_COLUMNS, Prompt
from samscope.report.spreadsheet import write_csv
from samscope.scores import OUTPUT_COLUMNS
from samscope.seeds import stable_hash
from samscope.stand_ins import departure, merge_stand_ins
from samscope.storage import read_json, read_shards, write_table


def run(
    object_sets: list[Path],
    embedded: list[Path],
    weights: Path,
    trials: list[Path],
    tuned: Path,
    history: Path,
    out: Path,
    *,
    source: str,
    subjects: dict[str, Any],
    finetuning: dict[str, Any],
    code: str,
    device: str,
) -> None:
    scorer, seed = Scorer.load(weights, device), subjects["seed"]
    everyone = {s.key: s for s in read_subjects(object_sets, embedded, **subjects)}
    pictures = (subject.picture for subject in everyone.values())
    splits = split_groups(pictures, finetuning["test_images"], seed)
    rows = read_shards(trials, TRIAL_KEY).query("reported and inclusion == exclusion == @source")
    sides = pd.Series([splits[key] for key in zip(rows["dataset"], rows["group"], strict=True)])
    training, validation, test = (
        rows[(sides == side).to_numpy()] for side in ("train", "validation", "test")
    )
    learnt, held_out = (_examples(part, everyone, scorer) for part in (training, validation))
    if not learnt or not held_out or test.empty:
        raise InputError(f"Fine-tuning on {source} needs a data set with at least three images.")

    # A checkpoint isn't a declared output, which Snakemake would delete when a job fails. Its
    # name covers all that training depends on, so no other run's is ever taken up.
    masks = [[s.picture.digest, *s.picture.object_rles] for s in everyone.values()]
    stores = [read_json(record)["store"] for record in embedded]
    recipe = [code, stores, scorer.weights.tuned_sha256, finetuning, seed, masks]
    fingerprint = stable_hash(str(recipe), rows[[*TRIAL_KEY, *PROMPT_COLUMNS]].to_json())
    checkpoint = tuned.with_name(f".{source}.{fingerprint:x}.checkpoint")

    before = _rescore(test, everyone, scorer).assign(finetuned=False)
    loss, epochs = finetuning["loss"], finetuning["max_epochs"]
    losses = finetune(
        scorer.decoder, learnt, held_out, checkpoint, loss=loss, max_epochs=epochs, seed=seed
    )
    labels = merge_stand_ins([*rows["stand_ins"], departure("epochs at most", epochs, 50)])
    after = _rescore(test, everyone, scorer).assign(finetuned=True, stand_ins=labels)

    save_tuned(tuned, scorer.decoder.prompt_encoder, scorer.weights, labels)
    write_csv(
        history, pd.DataFrame(losses, pd.RangeIndex(1, len(losses) + 1, name="epoch")).reset_index()
    )
    write_table(out, pd.concat([before, after]))
    checkpoint.unlink()


def _subjects_of(
    rows: pd.DataFrame, everyone: dict[Any, Subject]
) -> Sequence[tuple[Subject, Prompt]]:
    keys = rows[OBJECT_KEY].itertuples(index=False, name=None)
    prompts = map(Prompt.from_row, rows.itertuples())
    return [(everyone[key], prompt) for key, prompt in zip(keys, prompts, strict=True)]


def _examples(rows: pd.DataFrame, everyone: dict[Any, Subject], scorer: Scorer) -> list[Example]:
    return [
        Example(prompt, partial(scorer.features, subject.store, subject.picture), subject.truth)
        for subject, prompt in _subjects_of(rows, everyone)
        if not prompt.is_empty
    ]


def _rescore(rows: pd.DataFrame, everyone: dict[Any, Subject], scorer: Scorer) -> pd.DataFrame:
    scores = [
        scorer.score(scorer.features(s.store, s.picture), [prompt], s.truth(), s.picture.void())[0]
        for s, prompt in _subjects_of(rows, everyone)
    ]
    return rows.drop(columns=[*OUTPUT_COLUMNS, "mask"]).join(pd.DataFrame(scores, rows.index))
