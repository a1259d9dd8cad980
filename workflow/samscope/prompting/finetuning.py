"""Training SAM's prompt encoder on stored features, with all else frozen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from samscope.masks import Mask, fit_longest_side, resize_mask
from samscope.models.decoder import Decoder, Features
from samscope.progress import track
from samscope.prompts.prompt import Prompt
from samscope.seeds import stable_hash
from samscope.storage import atomic

# Point prompts reach no other parameter.
TRAINED = (
    "point_embeddings.0.weight",
    "point_embeddings.1.weight",
    "not_a_point_embed.weight",
    "no_mask_embed.weight",
)
_LEARNING_RATE = 1e-3
_PATIENCE = 5


@dataclass(frozen=True)
class Example:
    """Loaded for each step, since the paper's features don't all fit in memory."""

    prompt: Prompt
    features: Callable[[], Features]
    truth: Callable[[], Mask]


def mask_loss(logits: Tensor, truth: Mask, kind: str) -> Tensor:
    """On SAM's 256 px logits, padding included, as in the authors' code."""
    small = resize_mask(truth, fit_longest_side(truth.shape, len(logits)))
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
    encoder = decoder.prompt_encoder
    parameters = [encoder.get_parameter(name).requires_grad_() for name in TRAINED]
    optimiser = torch.optim.Adam(parameters, lr=_LEARNING_RATE)
    state: dict[str, Any] = {"history": [], "best_epoch": 0}
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=decoder.device, weights_only=True)
        encoder.load_state_dict(state["latest"])
        optimiser.load_state_dict(state["optimiser"])
    history = state["history"]

    def loss_of(example: Example) -> Tensor:
        single_mask = decoder.logits(example.features(), [example.prompt])[0][0, 0]
        return mask_loss(single_mask, example.truth(), loss)

    def step(example: Example) -> float:
        optimiser.zero_grad()
        (value := loss_of(example)).backward()
        optimiser.step()
        return value.item()

    while (epoch := len(history) + 1) <= min(max_epochs, state["best_epoch"] + _PATIENCE):
        order = np.random.default_rng(stable_hash(seed, epoch, "order")).permutation(len(training))
        training_loss = np.mean([step(training[index]) for index in track(order, f"epoch {epoch}")])
        with torch.no_grad():
            held_out = np.mean([loss_of(example).item() for example in validation])
        latest = {name: tensor.clone() for name, tensor in encoder.state_dict().items()}
        if all(held_out < earlier["validation_loss"] for earlier in history):
            state |= {"best_epoch": epoch, "best": latest}
        history.append({"training_loss": float(training_loss), "validation_loss": float(held_out)})
        with atomic(checkpoint) as draft, draft.open("wb") as file:
            torch.save(state | {"latest": latest, "optimiser": optimiser.state_dict()}, file)
    encoder.requires_grad_(False).load_state_dict(state["best"])
    return list(history)
