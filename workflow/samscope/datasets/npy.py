"""Reading .npy files that hold pickles, without running what a pickle may name."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from samscope.core.errors import UnusableFileError

_ALLOWED = {
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
}


class _ArrayUnpickler(pickle.Unpickler):
    """Lists, tuples and dicts need no class, so they load too."""

    def find_class(self, module: str, name: str) -> Any:
        current = module.replace("numpy.core.", "numpy._core.")  # NumPy 1's name.
        if (current, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it names {module}.{name}, and only arrays are allowed")
        return super().find_class(current, name)


def read_npy(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            if npy_format.read_magic(file) == (1, 0):
                dtype = npy_format.read_array_header_1_0(file)[2]
            else:
                dtype = npy_format.read_array_header_2_0(file)[2]
            return _ArrayUnpickler(file).load() if dtype.hasobject else np.load(path)
    except (OSError, ValueError, EOFError, pickle.UnpicklingError) as error:
        raise UnusableFileError(f"{path} can't be read: {error}") from error
