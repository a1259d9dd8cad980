"""The whole CPR and DoGD sweep beside the one convolution that the paper's DoGD starts with."""

from collections.abc import Iterator

import numpy as np
import torch
from torch.nn import functional

from samscope.bench.timing import Comparison, Options, best_times
from samscope.measures.settings import DOGD
from samscope.measures.tree_likeness import sweep_tree_likeness
from samscope.synthesis.shapes import roads


def compare_sweep(options: Options) -> Iterator[Comparison]:
    # Roads cross the whole frame, so cropping to the object saves nothing.
    mask = roads(1024, np.random.default_rng(0))
    pixels = torch.from_numpy(mask).float()[None, None]

    def window_shares(size: int) -> torch.Tensor:
        return functional.conv2d(pixels, torch.ones(1, 1, size, size)) / size**2

    large = []
    times = best_times(lambda: large.append(window_shares(127)), lambda: sweep_tree_likeness(mask))
    coarse, fine = ((2 * share * (1 - share)).std() for share in (large[-1], window_shares(3)))
    error = abs(sweep_tree_likeness(mask)[DOGD.column] - (coarse - fine))
    yield Comparison(
        "CPR and DoGD, 18 settings, 1024 px",
        "one 127 px convolution",
        times[0],
        times[1],
        f"DoGD differs by {error:.0e}",
    )
