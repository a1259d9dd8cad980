"""Training SAM's prompt encoder on stored features, with all else frozen."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from samscope.core.atomic import atomic
from samscope.core.masks import Mask, resize_mask
from samscope.core.points import Prompt
from samscope.core.progress import track
from samscope.core.seeds import stable_hash
from samscope.models.batching import prefetch
from samscope.models.decoder import Decoder
from samscope.models.features import Features, fitted_shape

# Point prompts reach no other parameter, under segment-anything's names or transformers'.
_TRAINED = ("point_embed", "not_a_point_embed", "no_mask_embed")
_LEARNING_RATE = 1e-3
_PATIENCE = 5
_LOADED_AHEAD = 2


@dataclass(frozen=True)
class Example:
    """Loaded for each step, since the paper's features don't all fit in memory."""

    prompt: Prompt
    features: Callable[[], Features]
    truth: Callable[[], Mask]


def mask_loss(logits: Tensor, truth: Mask, kind: str, stretches: bool = False) -> Tensor:
    """On SAM's 256 px logits, padding included, as in the authors' code."""
    small = resize_mask(truth, fitted_shape(truth.shape, stretches, len(logits)))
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


class Trainer:
    """Adam on the prompt encoder, one prompt a step."""

    def __init__(self, decoder: Decoder, loss: str) -> None:
        self._decoder, self._loss = decoder, loss
        named = decoder.prompt_encoder.named_parameters()
        parameters = [each.requires_grad_() for name, each in named if name.startswith(_TRAINED)]
        self.optimiser = torch.optim.Adam(parameters, lr=_LEARNING_RATE, fused=True)

    def train(self, examples: Iterable[Example]) -> float:
        """Take a step for each example, and give the mean loss."""
        losses = []
        for loss in self._losses(examples):
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()
            losses.append(loss.detach())
        return torch.stack(losses).mean().item()

    def validate(self, examples: Iterable[Example]) -> float:
        with torch.no_grad():
            return torch.stack(list(self._losses(examples))).mean().item()

    def _losses(self, examples: Iterable[Example]) -> Iterator[Tensor]:
        loaded = prefetch(lambda e: (e.prompt, e.features(), e.truth()), examples, _LOADED_AHEAD)
        for prompt, features, truth in loaded:
            single_mask = self._decoder.logits(features, [prompt])[0][0, 0]
            yield mask_loss(single_mask, truth, self._loss, self._decoder.stretches)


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
    """Leave the decoder with the epoch of lowest validation loss, and give each epoch's losses.

    Every epoch is saved to `checkpoint`, from which a later call goes on.
    """
    encoder, trainer = decoder.prompt_encoder, Trainer(decoder, loss)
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
