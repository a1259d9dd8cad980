"""`read_dataset`, `measure` and `evaluate`, with a user's own strategy and model."""

import pydoc
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import samscope
from samscope.core.masks import bounding_box, box_slices, encode_rle
from samscope.datasets.object_set import ImageRecord
from samscope.methods.evaluation import Counts, Options, evaluate
from samscope.methods.registry import Method
from samscope.methods.scores import select
from support.layouts import block, corner, grey, noise, save
from support.workflow import samscope as command

MASKS = {"a.png": corner(6), "b.png": corner(14)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for name, mask in {**MASKS, "empty.png": block() & False}.items():
        save(folder / "images" / name, noise() // 4 + 180 * mask[..., None].astype(np.uint8))
        save(folder / "masks" / name, grey(mask))
    save(folder / "images/lonely.png", noise())
    return folder


@pytest.fixture
def data(folder):
    return samscope.read_dataset(folder / "images", folder / "masks")


class Brightness:
    """Fills a box, and otherwise takes all that is as bright or dark as the first point."""

    embedded = 0

    def embed(self, image):
        self.embedded += 1
        return image[..., 0] > 127

    def predict(self, features, points=None, labels=None, box=None):
        if box is not None:
            return block(box[1], box[0], box[3] - box[1] + 1, box[2] - box[0] + 1)[None], [1.0]
        return [features == features[points[0][1], points[0][0]]], [1.0]


def first_pixels(image, region, n, rng):
    return np.argwhere(region)[:n, ::-1]


def test_the_data_can_be_read_twice_and_lists_what_it_skips(data):
    for _ in range(2):
        assert {item.name: item.masks["1"].sum() for item in data} == {
            name: mask.sum() for name, mask in MASKS.items()
        }
    assert data.skipped["image"].tolist() == ["empty.png", "lonely.png"]


def test_evaluate_takes_a_users_function_and_model(data):
    scores = samscope.evaluate(data, model := Brightness(), ["box", first_pixels], points=(3, 1))
    assert model.embedded == 2
    assert set(scores["model"]) == {"Brightness"}
    by_prompt = scores.groupby("prompt").agg(list)
    assert by_prompt["iou"].to_dict() == {
        "box": [mask.sum() / 40**2 for mask in MASKS.values()],
        "first_pixels": [1, 1],
    }
    assert by_prompt["points"].to_dict() == {"box": [0, 0], "first_pixels": [4, 4]}


def test_the_library_gives_an_audits_tables(folder, data, small_sam_path):
    prompts = ["box_points", "kmedoids", "feedback"]
    flags = [
        "--out",
        "out",
        "--model",
        small_sam_path,
        "--prompts",
        ",".join(prompts),
        "--points",
        "2,1",
    ]
    subprocess.run(command("audit", "images", "masks", *flags), cwd=folder, check=True)
    tables = {
        "objects": samscope.measure(data),
        "scores": samscope.evaluate(data, small_sam_path, prompts, (2, 1)),
    }
    for name, ours in tables.items():
        audited = pd.read_csv(folder / f"out/{name}.csv", dtype={"object": str})
        pd.testing.assert_frame_equal(
            ours.replace("", np.nan), audited, check_dtype=False, rtol=1e-4
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prompts": ["lasso"]}, "neither a function nor one of box"),
        ({"prompts": [lambda *_: [[0, 70]]]}, "outside the 90x60 image"),
        ({"prompts": [lambda *_: [3, 4]]}, r"points of shape \(2,\)"),
        ({"prompts": [lambda *_: [], lambda *_: []]}, "two named '<lambda>'"),
        ({"points": (0, 2)}, "1 to 50 inside"),
        ({"model": 3}, "have `embed` and `predict`"),
    ],
)
def test_a_mistake_is_explained(data, arguments, message):
    with pytest.raises(ValueError, match=message):
        samscope.evaluate(data, **{"model": Brightness()} | arguments)


def test_a_control_needs_no_model():
    def filled_box(target, options):
        filled = np.zeros_like(target.ground_truth)
        filled[box_slices(bounding_box(target.ground_truth))] = True
        yield target.answer(filled)

    record = ImageRecord(
        "set", "a", "a", 60, 90, objects=["1"], object_rles=[encode_rle(corner(20))]
    )
    scores = evaluate([record], Method("filled", filled_box), None, Options(Counts(0, 0)))
    assert select(scores, "oracle")["iou"].tolist() == [0.75]


def test_dir_and_help_show_the_public_names():
    assert dir(samscope) == sorted(samscope.__all__)
    text = pydoc.plain(pydoc.render_doc(samscope))
    assert all(f"    {name}(" in text for name in samscope.__all__)


@pytest.mark.parametrize("module", ["samscope", "samscope.cli.main", "samscope.cli.inspection"])
def test_torch_waits_until_a_model_is_needed(module):
    subprocess.run(
        [sys.executable, "-c", f"import sys, {module}; assert 'torch' not in sys.modules"],
        check=True,
    )
