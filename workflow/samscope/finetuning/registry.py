"""The fine-tuning methods. A new one is one entry here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torch import nn

from samscope.core.errors import InputError
from samscope.finetuning.training import train_detail_head, train_heads, train_mask_decoder
from samscope.models.decoder import Decoder
from samscope.models.finetuned import (
    DetailHeadDecoder,
    FinetunedDecoder,
    SingleMaskDecoder,
    State,
    TrainedMaskDecoder,
)

UNTUNED, NO_SAM = "untuned", "no_sam"


@dataclass(frozen=True)
class FinetuningMethod:
    """A way to change SAM. Its name is stored in tuned models, so it can never change.

    `train(examples, steps, rng, label)` returns the network that it trained, unless the method
    needs no training. It takes `steps` in each fold. `decoder` runs SAM with that network's
    weights. A baseline is scored beside the other methods, but never chosen.
    """

    description: str
    decoder: type[FinetunedDecoder]
    train: Callable[..., nn.Module] | None = None
    steps: int = 0
    is_baseline: bool = False


FINETUNING_METHODS = {
    UNTUNED: FinetuningMethod("untuned SAM", FinetunedDecoder),
    "single": FinetuningMethod(
        "SAM's single mask in place of its most confident", SingleMaskDecoder
    ),
    "decoder": FinetuningMethod(
        "SAM with its mask decoder tuned", TrainedMaskDecoder, train_mask_decoder, 50
    ),
    "head": FinetuningMethod("SAM with a detail head", DetailHeadDecoder, train_heads, 420),
    NO_SAM: FinetuningMethod(
        "a small model without SAM",
        DetailHeadDecoder,
        partial(train_detail_head, uses_sam=False),
        420,
        is_baseline=True,
    ),
}


def candidates() -> list[str]:
    """Name the methods that may take untuned SAM's place."""
    methods = FINETUNING_METHODS.items()
    return [name for name, method in methods if name != UNTUNED and not method.is_baseline]


def apply_finetuning(base: Decoder, state: State, prompt: str) -> Decoder:
    """Build the decoder for fine-tuned weights, whose names start with their method's."""
    name = next(iter(state), UNTUNED).partition(".")[0]
    if name not in FINETUNING_METHODS:
        raise InputError(f"This model was tuned by the method {name!r}. Upgrade to run it.")
    if name == UNTUNED and prompt != "none":
        return base
    own = {key.removeprefix(f"{name}."): tensor for key, tensor in state.items()}
    return FINETUNING_METHODS[name].decoder(base, own, needs_prompt=prompt != "none")
