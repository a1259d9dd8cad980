"""Real weights against the stock predictor. Run with `-s` to see the differences."""

import numpy as np
import pandas as pd
import pytest
import skimage.data
import torch
from segment_anything import SamPredictor, sam_model_registry

import samscope
from samscope.core.masks import bounding_box
from samscope.datasets.image_files import read_photo
from samscope.methods.scores import OUTPUT_COLUMNS, SELECTIONS, count_pixels, select
from samscope.models.predictor import find_sam_weights
from samscope.models.sam1 import load_sam
from support.reference import read_reference_mask, reference_rows

pytestmark = pytest.mark.slow


def box_iou_errors(samples, precision):
    model = samscope.load_model("vit_b", precision=precision)
    reference = pd.DataFrame(reference_rows("box_vit_b.csv"))
    rows = []
    for row in reference.to_dict("records"):
        mask = read_reference_mask(samples / row["mask"])
        assert bounding_box(mask) == (row["x0"], row["y0"], row["x1"], row["y1"])
        features = model.embed(read_photo(samples / row["image"]))
        masks, predicted_iou = model.predict(features, box=bounding_box(mask))
        rows.append([*count_pixels(masks, mask).ravel(), *predicted_iou])
    scores = pd.DataFrame(rows, columns=OUTPUT_COLUMNS)
    errors = {name: select(scores, name)["iou"] - reference[f"iou_{name}"] for name in SELECTIONS}
    print(model.precision, pd.DataFrame(errors).abs().agg(["mean", "max"]), sep="\n")
    return pd.DataFrame(errors).abs()


def test_fp32_gives_the_reference_ious(samples):
    assert box_iou_errors(samples, "fp32").max(axis=None) < 0.0002


def test_bf16_stays_near_the_reference_ious(samples):
    assert box_iou_errors(samples, "bf16").mean().max() < 0.002


def test_vit_h_agrees_with_the_stock_predictor():
    image, box = skimage.data.coffee(), np.array([170, 15, 415, 310])
    model = samscope.load_model("vit_h", device="cpu", precision="fp32")
    ours = model.predict(model.embed(image), box=box)
    del model

    # The stock architecture, so that the sizes that we read from the weights are checked too.
    sam = sam_model_registry["vit_h"]()
    sam.load_state_dict(load_sam(find_sam_weights("vit_h")).state_dict())
    stock = SamPredictor(sam)
    with torch.no_grad():
        stock.set_image(image)
    masks, predicted_iou, _ = stock.predict(box=box)
    print(f"{(ours.masks[1:] != masks).sum()} of {masks.size} pixels differ")
    assert predicted_iou.max() > 0.9
    assert (ours.masks[1:] != masks).mean() < 1e-4
    assert ours.predicted_iou[1:] == pytest.approx(predicted_iou, abs=1e-4)
