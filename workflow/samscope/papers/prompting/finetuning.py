"""Fine-tuning on one source of prompts, with the test images scored before and after."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from samscope.core.errors import InputError
from samscope.core.parquet import read_shards, write_table
from samscope.core.points import PROMPT_COLUMNS, Prompt
from samscope.core.seeds import stable_hash
from samscope.core.spreadsheet import write_csv
from samscope.core.stand_ins import departure, merge_stand_ins
from samscope.datasets.object_set import Picture
from samscope.methods.evaluation import evaluate
from samscope.methods.options import Counts, Options
from samscope.methods.replay import replay
from samscope.methods.stored_sam import StoredSam
from samscope.models.tuned_files import save_tuned
from samscope.papers.prompting.splits import split_groups
from samscope.papers.prompting.training import Example, finetune
from samscope.papers.prompting.trials import TRIAL_KEY, key_of, read_subjects


def finetune_prompt_encoder(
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
    model, seed = StoredSam.load(weights, embedded, device), subjects["seed"]
    pictures = {key_of(each): each for each in read_subjects(object_sets, **subjects)}
    splits = split_groups(pictures.values(), finetuning["test_images"], seed)
    rows = read_shards(trials, TRIAL_KEY).query("reported and inclusion == exclusion == @source")
    sides = np.array([splits[key] for key in zip(rows["dataset"], rows["group"], strict=True)])
    training, validation = (
        list(_examples(rows[sides == side], pictures, model)) for side in ("train", "validation")
    )
    if not training or not validation or "test" not in sides:
        raise InputError(f"Fine-tuning on {source} needs a data set with at least three images.")
    test = partial(
        evaluate,
        pictures.values(),
        replay(source, rows[sides == "test"]),
        model,
        Options(Counts(0, 0)),
    )

    # Snakemake deletes a failed job's outputs, so the checkpoint isn't declared as one. Its name
    # covers all that training depends on, so that only the same training resumes from it.
    contents = [picture.content for picture in pictures.values()]
    stores = [store.folder.name for store in model.stores]
    recipe = [code, stores, model.weights.tuned_sha256, finetuning, seed, contents]
    digest = stable_hash(str(recipe), rows[[*TRIAL_KEY, *PROMPT_COLUMNS]].to_json())
    checkpoint = tuned.with_name(f".{source}.{digest:x}.checkpoint")

    before = test().assign(finetuned=False)
    loss, epochs = finetuning["loss"], finetuning["max_epochs"]
    losses = finetune(
        model.decoder, training, validation, checkpoint, loss=loss, max_epochs=epochs, seed=seed
    )
    labels = merge_stand_ins([*rows["stand_ins"], departure("epochs at most", epochs, 50)])
    after = test().assign(finetuned=True, stand_ins=labels)
    save_tuned(tuned, model.decoder.prompt_encoder, model.weights, labels)
    by_epoch = pd.DataFrame(losses, pd.RangeIndex(1, len(losses) + 1, name="epoch"))
    write_csv(history, by_epoch.reset_index())
    write_table(out, pd.concat([before, after]))
    checkpoint.unlink()


def _examples(
    rows: pd.DataFrame, pictures: Mapping[Any, Picture], model: StoredSam
) -> Iterator[Example]:
    for row in rows.itertuples():
        picture = pictures[row.dataset, row.image, row.object]
        if not (prompt := Prompt.from_row(row)).is_empty:
            yield Example(
                prompt, partial(model.features, picture), partial(picture.mask, row.object)
            )
