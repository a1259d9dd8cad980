import numpy as np
import pytest

from samscope.core.cache import Cache


def test_arrays_come_back_alone_under_numpy_2_0(tmp_path, monkeypatch):
    def savez_compressed(file, **arrays):
        """Before 2.2, NumPy takes every keyword for an array."""
        assert list(arrays) == ["weight"]
        np.savez(file, **arrays)

    monkeypatch.setattr(np, "savez_compressed", savez_compressed)
    Cache(tmp_path).arrays(["key"], lambda: {"weight": np.arange(3)})
    assert Cache(tmp_path).arrays(["key"], pytest.fail)["weight"].tolist() == [0, 1, 2]


def test_arrays_that_could_not_be_loaded_are_never_saved(tmp_path):
    with pytest.raises(TypeError, match="holds Python objects"):
        Cache(tmp_path).arrays(["key"], lambda: {"names": np.array([None])})
    assert not list(tmp_path.iterdir())
