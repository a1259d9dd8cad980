"""The model and the device that flags name, with errors that name the flag."""

from pathlib import Path
from typing import TYPE_CHECKING

from samscope.core.errors import InputError
from samscope.models.registry import HUB_NAMES
from samscope.models.weights import Weights, find_weights

if TYPE_CHECKING:
    import torch


def model_source(name: str) -> str:
    path = Path(name).expanduser()
    source = HUB_NAMES.get(name, str(path.absolute()) if path.exists() else name)
    if "/" not in source:
        raise InputError(f"--model: {name!r} is neither a file nor one of {', '.join(HUB_NAMES)}.")
    return source


def find_model(name: str) -> Weights:
    source = model_source(name)
    try:
        return find_weights(name, source)
    except InputError as error:
        raise InputError(f"--model: {error}") from error


def checked_device(device: str) -> "torch.device":
    from samscope.models.devices import resolve_device  # Only this needs torch.

    try:
        return resolve_device(device)
    except InputError as error:
        raise InputError(f"--{error}") from error
