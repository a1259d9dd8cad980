import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from samscope.core.masks import decode_rle, encode_rle
from samscope.core.prompts import Prompt
from samscope.core.table_files import read_table, write_table
from samscope.datasets.object_set import ImageRecord, write_object_set
from samscope.methods.prompts import box_with_points
from samscope.methods.scores import OUTPUT_COLUMNS, count_pixels, select
from samscope.papers.limits.experiments.synthetic_trees import vote_masks
from support.layouts import block, corner

masks = arrays(bool, st.tuples(st.integers(1, 9), st.integers(1, 20))).filter(np.any)


@given(masks)
def test_run_lengths_give_the_mask_back(mask):
    assert np.array_equal(decode_rle(encode_rle(mask), mask.shape), mask)


@given(masks, st.integers(0, 6), st.integers(0, 11))
def test_points_are_distinct_on_their_side_and_as_many_as_fit(mask, positive, negative):
    prompt = box_with_points(mask, None, positive, negative, np.random.default_rng(0))
    assert mask[prompt.points[:, 1], prompt.points[:, 0]].tolist() == prompt.labels.tolist()
    assert len(np.unique(prompt.points, axis=0)) == len(prompt.points)
    assert (prompt.labels == 1).sum() == min(positive, mask.sum())
    assert (prompt.labels == 0).sum() == min(negative, (~mask).sum())


def test_negative_points_stay_in_the_box_and_off_void():
    void = block(5, 25, 40, 30) & ~corner(3)
    prompt = box_with_points(corner(3), void, 0, 50, np.random.default_rng(0))
    assert prompt.box.tolist() == [25, 5, 64, 44]
    assert (prompt.points >= [55, 5]).all() and (prompt.points <= [64, 41]).all()


def test_a_box_with_no_background_is_grown():
    prompt = box_with_points(block(), None, 0, 10, np.random.default_rng(0))
    assert len(prompt.points) == 10
    assert (prompt.points >= [12, 2]).all() and (prompt.points <= [57, 37]).all()


def test_prompts_survive_their_table(tmp_path):
    prompts = [box_with_points(corner(3), None, n, n, np.random.default_rng(0)) for n in (0, 2)]
    write_table(tmp_path / "prompts", pd.DataFrame([prompt.to_row() for prompt in prompts]))
    stored = [Prompt.from_row(row) for row in read_table(tmp_path / "prompts").itertuples()]
    assert [prompt.to_row() for prompt in stored] == [prompt.to_row() for prompt in prompts]


def test_void_pixels_count_for_nothing():
    ground_truth, void = np.array([[[1, 1, 0, 0, 0]], [[0, 0, 1, 0, 0]]], bool)
    predictions = np.array([[[1, 0, 1, 1, 0]], [[0, 0, 0, 0, 0]]], bool)
    assert count_pixels(predictions, ground_truth, void).T.tolist() == [[1, 1, 1], [0, 0, 2]]


def test_each_selection_takes_its_own_output():
    tp, fp, fn, predicted_iou = [9, 1, 5, 3], [0] * 4, [1, 9, 5, 7], [0.9, 0.1, 0.2, 0.3]
    scores = pd.DataFrame([[*tp, *fp, *fn, *predicted_iou]], columns=OUTPUT_COLUMNS)
    expected = {"single": 0.9, "first": 0.1, "oracle": 0.5, "confident": 0.3}
    assert {name: select(scores, name)["iou"].item() for name in expected} == expected


def test_a_pixel_needs_four_of_seven_votes(tmp_path):
    ground_truth = np.arange(8)[None] < 5
    with write_object_set(tmp_path / "set", "trees") as writer:
        for variant in range(7):
            writer.add(ImageRecord("trees", f"a#{variant}", "a", 1, 8), None, [("a", ground_truth)])
    # Pixel k has 7 - k votes.
    scores = pd.DataFrame(
        {"image": f"a#{variant}", "mask": encode_rle(np.arange(8)[None] <= variant)}
        for variant in range(7)
    ).assign(dataset="trees", object="a", prompt="box", model="m", stand_ins="")
    write_table(tmp_path / "scores", scores)
    vote_masks(tmp_path / "set", tmp_path / "scores", tmp_path / "votes")
    votes = read_table(tmp_path / "votes")
    assert votes[["image", "tp", "fp", "fn", "iou"]].to_numpy().tolist() == [["a#0", 4, 0, 1, 0.8]]
