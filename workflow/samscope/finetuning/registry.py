"""How each method for boxes trains. `FINETUNED_DECODERS` has the decoder that runs it."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import nn

from samscope.finetuning.training import train_detail_head, train_mask_decoder
from samscope.models.finetuned import UNTUNED


@dataclass(frozen=True)
class FinetuningMethod:
    """A way to change SAM.

    `train(examples, steps, rng, label)` returns the network that it trained, unless the method
    needs no training. It takes `steps` in each fold.
    """

    description: str
    train: Callable[..., nn.Module] | None = None
    steps: int = 0


FINETUNING_METHODS = {
    UNTUNED: FinetuningMethod("untuned SAM"),
    "single": FinetuningMethod("SAM's single mask in place of its most confident"),
    "decoder": FinetuningMethod("SAM with its mask decoder tuned", train_mask_decoder, 50),
    "head": FinetuningMethod("SAM with a detail head", train_detail_head, 420),
}


def candidates() -> list[str]:
    """Name the methods that may take untuned SAM's place."""
    return [name for name in FINETUNING_METHODS if name != UNTUNED]
