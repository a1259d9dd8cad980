"""Where the Segment Anything Model fails, and how to prompt it.

`read_dataset` reads your images and masks, `measure` says what makes each object hard, and
`evaluate` scores a model on them. The other functions work on one image or mask.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from samscope.auditing.library import evaluate, measure
    from samscope.datasets.user_data import read_dataset
    from samscope.measures.separability import separability
    from samscope.measures.tree_likeness import cpr, dogd
    from samscope.methods.point_prompts import sample_points
    from samscope.models.predictor import load_model

__all__ = [
    "cpr",
    "dogd",
    "evaluate",
    "load_model",
    "measure",
    "read_dataset",
    "sample_points",
    "separability",
]

# Imported on first use, so that `import samscope` doesn't import torch.
_HOMES = {
    "cpr": "samscope.measures.tree_likeness",
    "dogd": "samscope.measures.tree_likeness",
    "evaluate": "samscope.auditing.library",
    "load_model": "samscope.models.predictor",
    "measure": "samscope.auditing.library",
    "read_dataset": "samscope.datasets.user_data",
    "sample_points": "samscope.methods.point_prompts",
    "separability": "samscope.measures.separability",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'samscope' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return list(__all__)
