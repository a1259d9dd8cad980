"""Where the Segment Anything Model fails, and how to prompt it.

`read_dataset` reads your images and masks. `audit`, `tune` and `segment` do what the commands of
those names do. `measure`, `evaluate`, `compare` and `correlate` return tables, and the other
functions work on one image or mask.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from samscope.auditing.audit import audit
    from samscope.auditing.evaluation import compare, correlate, evaluate, measure
    from samscope.datasets.user_data import read_dataset
    from samscope.finetuning.tune import tune
    from samscope.measures.separability import separability
    from samscope.measures.tree_likeness import cpr, dogd
    from samscope.methods.boundary_metrics import cldice
    from samscope.methods.prompts import sample_points
    from samscope.models.predictor import load_model
    from samscope.segmenting.segment import segment

__all__ = [
    "audit",
    "cldice",
    "compare",
    "correlate",
    "cpr",
    "dogd",
    "evaluate",
    "load_model",
    "measure",
    "read_dataset",
    "sample_points",
    "segment",
    "separability",
    "tune",
]

# Each is imported on first use, so that `import samscope` doesn't import torch.
_MODULES = {
    "audit": "samscope.auditing.audit",
    "cldice": "samscope.methods.boundary_metrics",
    "compare": "samscope.auditing.evaluation",
    "correlate": "samscope.auditing.evaluation",
    "cpr": "samscope.measures.tree_likeness",
    "dogd": "samscope.measures.tree_likeness",
    "evaluate": "samscope.auditing.evaluation",
    "load_model": "samscope.models.predictor",
    "measure": "samscope.auditing.evaluation",
    "read_dataset": "samscope.datasets.user_data",
    "sample_points": "samscope.methods.prompts",
    "segment": "samscope.segmenting.segment",
    "separability": "samscope.measures.separability",
    "tune": "samscope.finetuning.tune",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'samscope' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return list(__all__)
