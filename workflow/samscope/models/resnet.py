"""A ResNet's first layers under torchvision's names, which timm shares and transformers doesn't."""

import re
from typing import Any

from samscope.models.weights import Weights

_FROM_TRANSFORMERS = {
    r"^(resnet\.)?embedder\.embedder\.convolution": "conv1",
    r"^(resnet\.)?embedder\.embedder\.normalization": "bn1",
    **{
        rf"^(resnet\.)?encoder\.stages\.0\.layers\.(\d)\.layer\.{index}\.{theirs}": (
            rf"layer1.\2.{ours}{index + 1}"
        )
        for index in (0, 1)
        for theirs, ours in (("convolution", "conv"), ("normalization", "bn"))
    },
}


def load_renamed(weights: Weights) -> dict[str, Any]:
    state = weights.load()
    for pattern, name in _FROM_TRANSFORMERS.items():
        state = {re.sub(pattern, name, key): value for key, value in state.items()}
    return state
