"""A cache of whatever the `embed` of a user's own model returns, whose weights we can't see.

The model shows what it is by its embedding of the first image. So that embedding is always
computed, and is part of every key. Only arrays are stored, so reading the cache runs no code.
"""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import is_dataclass
from functools import partial
from typing import Any

import numpy as np

from samscope.core.cache import Arrays, Cache
from samscope.core.code_hash import code_hash
from samscope.core.images import RGB, digest_pixels
from samscope.core.messages import warn


class _UncachableError(Exception):
    """A model's features can't be stored, or don't hold all that its `predict` needs."""


class FeatureCache:
    """A stand-in for a model's `embed`, which stores the features. `version` joins every key."""

    def __init__(self, model: Any, name: str, cache: Cache, version: str = "") -> None:
        self._model, self._name, self._cache = model, name, cache
        self._key = [code_hash(FeatureCache), type(model).__qualname__, version]
        with suppress(OSError, TypeError):  # A notebook's class has no file.
            self._key.append(inspect.getsource(type(model)))
        self._first_arrays: Arrays = {}
        self._is_on, self._is_checked = True, False

    def __call__(self, pixels: RGB) -> Any:
        computed = []

        def embed() -> Any:
            computed.append(self._model.embed(pixels))
            return computed[0]

        try:
            if self._is_on and not self._first_arrays:
                self._start(embed(), pixels)
            elif self._is_on:
                key = [*self._key, digest_pixels(pixels)]
                arrays = self._cache.arrays(key, partial(self._checked_arrays, embed))
                return computed[0] if computed else _rebuild(self._first, arrays)
        except _UncachableError as error:
            warn(f"The embeddings of {self._name} aren't cached, since {error}.")
            self._is_on = False
        return computed[0] if computed else embed()

    def _start(self, features: Any, pixels: RGB) -> None:
        arrays = _flatten(features)
        if not any(array.ndim for array in arrays.values()):
            raise _UncachableError("they hold no array")
        self._first, self._first_arrays = features, arrays
        self._box = np.array([[1], [3]]) * pixels.shape[1::-1] // 4
        digest = hashlib.sha256(repr([(name, x.shape) for name, x in arrays.items()]).encode())
        for array in arrays.values():
            digest.update(array.tobytes())
        self._key.append(digest.hexdigest())

    def _checked_arrays(self, embed: Callable[[], Any]) -> Arrays:
        """Encode an image. The first time, check that this leaves the first image's masks alone."""
        before = None if self._is_checked else self._first_masks()
        arrays = _flatten(embed())
        if not self._is_checked and (before is None or before != self._first_masks()):
            raise _UncachableError("its `predict` may depend on the latest call of `embed`")
        if arrays.keys() != self._first_arrays.keys():
            raise _UncachableError("their structure changes from image to image")
        self._is_checked = True
        return arrays

    def _first_masks(self) -> list[bytes] | None:
        features = _rebuild(self._first, self._first_arrays)
        with suppress(Exception):  # A model that mixes two images up may fail in any way.
            answer = self._model.predict(features, points=None, labels=None, box=self._box.ravel())
            parts = answer if isinstance(answer, tuple | list) else [answer]
            # A blank mask is the same for any image, so it would prove nothing.
            if any(np.ptp(np.asarray(part, float)) for part in parts):
                return [np.asarray(part).tobytes() for part in parts]
        return None


def _flatten(features: Any) -> Arrays:
    """Copy each array, tensor and plain value in some features, under its position in them."""
    arrays = {}

    def keep(position: str, leaf: Any) -> None:
        if _is_tensor(leaf):
            leaf = leaf.detach().cpu()
            leaf = (leaf.float() if "bfloat16" in str(leaf.dtype) else leaf).numpy()
        elif not isinstance(leaf, np.ndarray | np.generic | int | float | str | None):
            raise _UncachableError(f"they hold a {type(leaf).__name__}")
        array = np.array(0 if leaf is None else leaf)
        if array.dtype.hasobject:
            raise _UncachableError("they hold an array of objects")
        arrays[f"{position} {type(leaf).__name__}"] = array

    _map_leaves(features, keep, "features")
    return arrays


def _rebuild(example: Any, arrays: Arrays) -> Any:
    """Undo `_flatten`, with the types of another image's features."""
    by_position = {name.rpartition(" ")[0]: array for name, array in arrays.items()}

    def restore(position: str, leaf: Any) -> Any:
        array = by_position[position]
        if _is_tensor(leaf):
            return leaf.new_tensor(array)
        if isinstance(leaf, np.ndarray):
            return array.copy()
        return None if leaf is None else type(leaf)(array.item())

    return _map_leaves(example, restore, "features")


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "new_tensor")  # The user's env may have no torch.


def _map_leaves(value: Any, change: Callable[[str, Any], Any], position: str) -> Any:
    def mapped(items: Any) -> dict[Any, Any]:
        return {key: _map_leaves(each, change, f"{position}.{key}") for key, each in items}

    if type(value) is dict:
        return mapped(value.items())
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))(list(mapped(enumerate(value)).values()))
    if isinstance(value, partial):
        arguments = mapped(enumerate(value.args)).values()
        return partial(value.func, *arguments, **mapped(value.keywords.items()))
    if is_dataclass(value) and hasattr(value, "__dict__") and not isinstance(value, dict):
        vars(changed := copy(value)).update(mapped(vars(value).items()))
        return changed
    return change(position, value)
