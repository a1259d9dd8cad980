"""Where the Segment Anything Model fails, and how to prompt it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from samscope.metrics.separability import separability
    from samscope.metrics.tree_likeness import cpr, dogd
    from samscope.models.model import load_model
    from samscope.prompts.sampling import sample_points

__all__ = ["cpr", "dogd", "load_model", "sample_points", "separability"]

# Imported on first use, so that `import samscope` doesn't import torch.
_HOMES = {
    "cpr": "samscope.metrics.tree_likeness",
    "dogd": "samscope.metrics.tree_likeness",
    "load_model": "samscope.models.model",
    "sample_points": "samscope.prompts.sampling",
    "separability": "samscope.metrics.separability",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'samscope' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
