"""Each of the 26 features against a case worked out by hand, and the regressions on them."""

import math

import numpy as np
import pandas as pd
import pytest

from samscope.core.prompts import Prompt
from samscope.measures.prompting_features import PromptFeatures, data_features
from samscope.papers.prompting.analysis.regressions import FEATURES, fit_features, held_out
from samscope.stats.estimates import Bootstrap

# 31 rows by 41 columns in a 60 by 80 image: its diameter is 50, and the diagonal 100.
RECTANGLE = np.pad(np.ones((31, 41), bool), ((10, 19), (20, 19)))


def test_the_data_features():
    # The object is 2 by 2, with a column of 0 and a column of 2. The background is 9 throughout.
    levels = np.array([[0, 2, 9, 9, 9], [0, 2, 9, 9, 9]], np.uint8)
    assert data_features(np.dstack([levels] * 3), levels < 9, object_count=2) == pytest.approx(
        {
            "mask_size": 40,
            "component_count": 1,
            "object_count": 2,
            "merged": 1,
            "split": 0,
            "compact": 0,
            # The pairs (0, 0), (2, 2), (0, 2) and (2, 0) are a quarter each.
            "object_contrast": 2,
            "object_dissimilarity": 1,
            "object_homogeneity": 0.5 + 0.5 / 5,
            "object_energy": 0.5,
            "object_correlation": 0,
            "object_asm": 0.25,
            "background_contrast": 0,
            "background_dissimilarity": 0,
            "background_homogeneity": 1,
            "background_energy": 1,
            "background_correlation": 1,
            "background_asm": 1,
        }
    )


@pytest.mark.parametrize(("objects", "flags"), [(1, [0, 1, 0]), (None, [0, 0, 1])])
def test_two_lone_pixels_are_split_or_compact_and_have_no_texture(objects, flags):
    features = data_features(np.zeros((1, 4, 3), np.uint8), np.array([[1, 0, 0, 1]], bool), objects)
    assert [features[name] for name in ("merged", "split", "compact")] == flags
    assert math.isnan(features["object_contrast"])


def test_the_prompt_features():
    inclusion = np.array([[30, 20], [38, 20], [38, 26], [30, 26]])
    exclusion = np.array([[30, 0], [30, 56]])
    to_exclusion = [20, math.hypot(8, 20), math.hypot(8, 26), 26]
    assert PromptFeatures(RECTANGLE)(Prompt.of(inclusion, exclusion)) == pytest.approx(
        {
            "coverage": 9 * 7 / (31 * 41),
            "coverage_efficiency": 9 * 7 / (31 * 41) / 4,
            "inclusion_spread": 10 / 50,
            "exclusion_spread": 56 / 100,
            "minimum_distance": 6,
            "chamfer_distance": (np.mean(to_exclusion) + (20 + 30) / 2) / 2,
            "inclusion_margin": (10 + 10 + 14 + 10) / 4 / 50,
            "exclusion_margin": (10 + 16) / 2 / 100,
        }
    )


def test_one_point_leaves_some_features_undefined():
    features = PromptFeatures(RECTANGLE)(Prompt(np.array([[30, 20]]), np.array([1])))
    undefined = {name for name, value in features.items() if math.isnan(value)}
    assert undefined == {
        "exclusion_spread",
        "minimum_distance",
        "chamfer_distance",
        "exclusion_margin",
    }


def test_a_split_by_image_exposes_what_a_split_by_row_memorises():
    rng = np.random.default_rng(0)
    image = np.repeat(np.arange(40), 15)
    rows = pd.DataFrame(rng.normal(size=(40, 26))[image], columns=FEATURES)
    rows["coverage"] = rng.normal(size=len(rows))
    rows["iou"] = rng.normal(size=40)[image] + 0.3 * rows["coverage"]
    rows = rows.assign(dataset="d", group=image.astype(str), model="m", stand_ins="")
    is_test = held_out(rows, "image", seed=0)
    assert not set(image[is_test]) & set(image[~is_test])
    assert is_test.mean() == held_out(rows, "row", seed=0).mean() == 0.2

    cells = pd.DataFrame(fit_features(rows, Bootstrap(20))).set_index(["statistic", "features"])
    quadratic = cells.loc[[("r_squared", "both")]].query("degree == 2").set_index("split")["value"]
    assert quadratic["row"] > 0.95 and quadratic["image"] < 0.3
    slope = 0.3 * rows["coverage"].std() / rows["iou"].std()
    assert cells.loc[[("coefficient", "coverage")], "value"].item() == pytest.approx(
        slope, abs=0.06
    )
