"""Fine-tuning of SAM's prompt encoder on cached embeddings, with all else frozen."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from samscope.core.code_hash import code_hash
from samscope.core.errors import InputError
from samscope.core.file_io import atomic
from samscope.core.hashing import stable_hash
from samscope.core.masks import Mask, resize_mask
from samscope.core.messages import track
from samscope.core.prompts import PROMPT_COLUMNS, Prompt
from samscope.core.stand_ins import departure, merge_stand_ins
from samscope.core.table_files import write_csv, write_table
from samscope.datasets.object_set import ImageRecord
from samscope.inference.cached_sam import CachedSam
from samscope.methods.evaluation import Counts, Options, evaluate, replay
from samscope.methods.scores import COUNTS
from samscope.models.decoder import Decoder
from samscope.models.devices import prefetch
from samscope.models.encoder import Features, fitted_shape
from samscope.models.finetuned import save_prompt_encoder
from samscope.papers.prompting.trials import (
    TRIAL_KEY,
    key_of,
    read_objects,
    read_trials,
    reported_for,
    split_groups,
)

# Point prompts reach no other parameter, under segment-anything's names or transformers'.
_TRAINED = ("point_embed", "not_a_point_embed", "no_mask_embed")
_LEARNING_RATE = 1e-3
_PATIENCE = 5
_LOADED_AHEAD = 2


@dataclass(frozen=True)
class Example:
    """One training prompt. The rest is loaded at each step, since it doesn't all fit in memory."""

    prompt: Prompt
    features: Callable[[], Features]
    ground_truth: Callable[[], Mask]


def mask_loss(logits: Tensor, ground_truth: Mask, kind: str, stretches: bool = False) -> Tensor:
    """Compute the loss on SAM's 256 px logits, padding included, as the authors' code does."""
    small = resize_mask(ground_truth, fitted_shape(ground_truth.shape, stretches, len(logits)))
    target = torch.zeros_like(logits)
    target[: small.shape[0], : small.shape[1]] = torch.from_numpy(small)
    probability = logits.sigmoid()
    overlap, total = (probability * target).sum(), (probability**2 + target).sum()
    dice = 1 - (2 * overlap + 1e-5) / (total + 1e-5)
    return (
        dice
        if kind == "dice"
        else dice + functional.binary_cross_entropy_with_logits(logits, target)
    )


class PromptEncoderTrainer:
    """An Adam optimiser of the prompt encoder, which takes one prompt a step."""

    def __init__(self, decoder: Decoder, loss: str) -> None:
        self._decoder, self._loss = decoder, loss
        named = decoder.prompt_encoder.named_parameters()
        parameters = [each.requires_grad_() for name, each in named if name.startswith(_TRAINED)]
        self.optimiser = torch.optim.Adam(parameters, lr=_LEARNING_RATE, fused=True)

    def train(self, examples: Iterable[Example]) -> float:
        """Take a step for each example, and return the mean loss."""
        losses = []
        for loss in self._losses(examples):
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()
            losses.append(loss.detach())
        return torch.stack(losses).mean().item()

    def validate(self, examples: Iterable[Example]) -> float:
        """Return the mean loss, with no training."""
        with torch.no_grad():
            return torch.stack(list(self._losses(examples))).mean().item()

    def _losses(self, examples: Iterable[Example]) -> Iterator[Tensor]:
        loaded = prefetch(
            lambda e: (e.prompt, e.features(), e.ground_truth()), examples, _LOADED_AHEAD
        )
        for prompt, features, ground_truth in loaded:
            single_mask = self._decoder.logits(features, [prompt])[0][0, 0]
            yield mask_loss(single_mask, ground_truth, self._loss, self._decoder.stretches)


def finetune(
    decoder: Decoder,
    training: Sequence[Example],
    validation: Sequence[Example],
    checkpoint: Path,
    *,
    loss: str,
    max_epochs: int,
    seed: int,
) -> list[dict[str, float]]:
    """Train, leave the decoder at the epoch of lowest validation loss, and return the losses.

    Every epoch is saved to `checkpoint`, from which a later call goes on.
    """
    encoder, trainer = decoder.prompt_encoder, PromptEncoderTrainer(decoder, loss)
    state: dict[str, Any] = {"history": [], "best_epoch": 0}
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=decoder.device, weights_only=True)
        encoder.load_state_dict(state["latest"])
        trainer.optimiser.load_state_dict(state["optimiser"])
    history = state["history"]

    while (epoch := len(history) + 1) <= min(max_epochs, state["best_epoch"] + _PATIENCE):
        order = np.random.default_rng(stable_hash(seed, epoch, "order")).permutation(len(training))
        training_loss = trainer.train(training[index] for index in track(order, f"epoch {epoch}"))
        held_out = trainer.validate(validation)
        latest = {name: tensor.clone() for name, tensor in encoder.state_dict().items()}
        if all(held_out < earlier["validation_loss"] for earlier in history):
            state |= {"best_epoch": epoch, "best": latest}
        history.append({"training_loss": training_loss, "validation_loss": held_out})
        with atomic(checkpoint) as draft, draft.open("wb") as file:
            optimiser = trainer.optimiser.state_dict()
            torch.save(state | {"latest": latest, "optimiser": optimiser}, file)
    encoder.requires_grad_(False).load_state_dict(state["best"])
    return list(history)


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
    sampling: dict[str, Any],
    finetuning: dict[str, Any],
    reported_step: str,
    device: str,
) -> None:
    """Fine-tune on one source of prompts, and score the test images before and after."""
    model, seed = CachedSam.load(weights, embedded, device), sampling["seed"]
    records = {key_of(each): each for each in read_objects(object_sets, **sampling)}
    splits = split_groups(records.values(), finetuning["test_images"], seed)
    rows = training_prompts(read_trials(trials), source, finetuning["prompts_for"], reported_step)
    sides = np.array([splits[key] for key in zip(rows["dataset"], rows["group"], strict=True)])
    training, validation = (
        list(_examples(rows[sides == side], records, model)) for side in ("train", "validation")
    )
    if not training or not validation or "test" not in sides:
        raise InputError(f"Fine-tuning on {source} needs a data set with at least three images.")
    test = partial(
        evaluate,
        records.values(),
        replay(source, rows[sides == "test"]),
        model,
        Options(Counts(0, 0)),
    )

    # Snakemake deletes a failed job's outputs, so the checkpoint isn't declared as one. Its name
    # covers all that training depends on, so that only the same training resumes from it.
    contents = [record.content for record in records.values()]
    stores = [store.folder.name for store in model.caches]
    code = code_hash(finetune_prompt_encoder)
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
    save_prompt_encoder(tuned, model.decoder.prompt_encoder, model.weights, labels)
    by_epoch = pd.DataFrame(losses, pd.RangeIndex(1, len(losses) + 1, name="epoch"))
    write_csv(history, by_epoch.reset_index())
    write_table(out, pd.concat([before, after]))
    checkpoint.unlink()


def training_prompts(
    trials: pd.DataFrame, source: str, selection: str, reported_step: str
) -> pd.DataFrame:
    """Return one source's prompts as chosen for a mask. The paper's were chosen for the first."""
    rows = reported_for(trials, selection, reported_step)
    rows = rows.query("inclusion == exclusion == @source and not matched")
    labels = [
        merge_stand_ins([each, "" if mask == "first" else f"prompts chosen for the {mask} mask"])
        for each, mask in zip(rows["stand_ins"], rows["chosen_for"], strict=True)
    ]
    return rows.drop(columns=[*COUNTS, "iou"]).assign(stand_ins=labels)


def _examples(
    rows: pd.DataFrame, records: Mapping[Any, ImageRecord], model: CachedSam
) -> Iterator[Example]:
    for row in rows.itertuples():
        record = records[row.dataset, row.image, row.object]
        if not (prompt := Prompt.from_row(row)).is_empty:
            yield Example(prompt, partial(model.features, record), partial(record.mask, row.object))
