import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import binary_erosion
from skimage.morphology import diamond

import samscope
from samscope.measures.tree_likeness import sweep_tree_likeness
from support.reference import read_reference_mask, reference_rows

patches = arrays(bool, st.tuples(st.integers(1, 12), st.integers(1, 12))).filter(np.any)
margins = st.tuples(*[st.tuples(st.integers(0, 15), st.integers(0, 15))] * 2)
masks = st.builds(np.pad, patches, margins)


def direct_gini_deviation(mask, size):
    share = sliding_window_view(mask, (size, size)).mean(axis=(2, 3))
    return (1 - share**2 - (1 - share) ** 2).std(ddof=1)


@given(masks, st.integers(1, 5))
def test_cpr_is_what_erosion_by_a_diamond_removes(mask, radius):
    interior = binary_erosion(mask, diamond(radius))
    assert samscope.cpr(mask, radius) == pytest.approx(1 - interior.sum() / mask.sum())


@given(masks.filter(lambda mask: min(mask.shape) > 7), st.integers(3, 7), st.integers(1, 3))
def test_dogd_follows_its_definition(mask, a, b):
    expected = direct_gini_deviation(mask, a) - direct_gini_deviation(mask, b)
    assert samscope.dogd(mask, a, b) == pytest.approx(expected, abs=1e-12)


def test_any_non_zero_value_is_the_object():
    mask = np.pad(np.ones((40, 40), np.uint8), 60)
    assert samscope.cpr(mask * 255) == samscope.cpr(mask) == 0.4375
    assert samscope.dogd(mask * 255) == samscope.dogd(mask)


@pytest.mark.parametrize("measure", [samscope.cpr, samscope.dogd])
def test_a_probability_map_gets_a_warning_at_the_callers_line(measure, recwarn):
    mask = np.pad(np.ones((40, 40)), 60)
    measure(mask)
    assert not recwarn
    with pytest.warns(UserWarning, match="probability map.*threshold") as caught:
        measure(0.01 + 0.9 * mask)
    assert caught[0].filename == __file__


def test_undefined_values_are_nan():
    assert math.isnan(samscope.cpr(np.zeros((200, 200))))
    assert math.isnan(samscope.dogd(np.zeros((200, 200))))
    assert math.isnan(samscope.dogd(np.eye(126)))


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match=r"shape \(H, W\)"):
        samscope.cpr(np.ones((4, 4, 3)))
    with pytest.raises(ValueError, match="b is 0"):
        samscope.dogd(np.ones((4, 4)), b=0)


def test_sweep_agrees_with_single_calls_and_can_crop():
    crop = np.tri(140, 150, dtype=bool)[:, :140]
    mask = np.pad(crop, ((10, 200), (170, 30)))
    sweep = sweep_tree_likeness(mask)
    assert len(sweep) == 18
    assert sweep["cpr_9"] == samscope.cpr(mask, 9)
    assert sweep["dogd_63_15"] == pytest.approx(samscope.dogd(mask, 63, 15))
    cropped = sweep_tree_likeness(mask, "box")
    assert cropped["dogd_127_3"] == pytest.approx(samscope.dogd(crop))
    assert math.isnan(cropped["dogd_255_3"])


@pytest.mark.parametrize("row", reference_rows("tree_likeness.csv"), ids=lambda row: row["mask"])
def test_the_authors_values(samples, row):
    sweep = sweep_tree_likeness(read_reference_mask(samples / row["mask"]))
    expected = {name.replace("_r", "_"): value for name, value in row.items() if name != "mask"}
    assert {name: sweep[name] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_the_metrics_import_neither_torch_nor_snakemake():
    check = "import sys, samscope; samscope.cpr; assert not {'torch', 'snakemake'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", check], check=True)
