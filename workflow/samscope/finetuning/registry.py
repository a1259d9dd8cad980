"""How each fine-tuning method trains. `FINETUNED_DECODERS` has the decoder that runs it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torch import nn

from samscope.finetuning.training import train_detail_head, train_heads, train_mask_decoder
from samscope.models.finetuned import UNTUNED

NO_SAM = "no_sam"


@dataclass(frozen=True)
class FinetuningMethod:
    """A way to change SAM.

    `train(examples, steps, rng, label)` returns the network that it trained, unless the method
    needs no training. It takes `steps` in each fold. A baseline is scored beside the other
    methods, but never chosen.
    """

    description: str
    train: Callable[..., nn.Module] | None = None
    steps: int = 0
    is_baseline: bool = False


FINETUNING_METHODS = {
    UNTUNED: FinetuningMethod("untuned SAM"),
    "single": FinetuningMethod("SAM's single mask in place of its most confident"),
    "decoder": FinetuningMethod("SAM with its mask decoder tuned", train_mask_decoder, 50),
    "head": FinetuningMethod("SAM with a detail head", train_heads, 420),
    NO_SAM: FinetuningMethod(
        "a small model without SAM",
        partial(train_detail_head, uses_sam=False),
        420,
        is_baseline=True,
    ),
}


def candidates(prompt: str = "box") -> list[str]:
    """Name the methods that may take untuned SAM's place.

    With no prompt, a method that trains nothing could only guess from a box around the whole frame.
    """
    return [
        name
        for name, method in FINETUNING_METHODS.items()
        if name != UNTUNED and not method.is_baseline and (method.train or prompt != "none")
    ]
