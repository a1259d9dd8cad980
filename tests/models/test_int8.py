"""The encoder in int8: its accuracy, its cache, its refusals and its label."""

import numpy as np
import pandas as pd
import pytest
import skimage.data
import torch

import samscope
from samscope.core.errors import InputError
from samscope.core.stand_ins import INT8
from samscope.models import devices, int8, openvino_encoder
from samscope.models.predictor import find_sam_weights, load_encoder
from support.layouts import block, noise, save
from support.networks import small_sam

CPU = torch.device("cpu")
needs_int8 = pytest.mark.skipif(not devices.has_native_int8(), reason="needs VNNI or AMX")


def test_a_few_wide_channels_cost_the_others_little():
    rng = np.random.default_rng(0)
    widths = np.where(np.arange(256) % 64, 1, 100).astype(np.float32)
    tokens, fresh = (rng.standard_normal((2, 2000, 256), np.float32) + 5) * widths
    weights = rng.standard_normal((300, 256), np.float32) / widths
    layer = int8.fit_layer(weights, int8.Inputs(tokens, tokens.min(axis=0), tokens.max(axis=0)))
    step, exact = np.ptp(tokens) / 255, fresh @ weights.T
    error, with_one_scale = (
        (found - exact).std() / exact.std(axis=0).mean()
        for found in (layer(fresh), np.rint(fresh / step) * step @ weights.T)
    )
    assert layer.weights.dtype == np.int8 and error < 0.04 < 0.5 < with_one_scale


@needs_int8
def test_it_multiplies_bytes_stays_close_and_is_converted_once(tmp_path, monkeypatch):
    monkeypatch.setattr(openvino_encoder, "_CALIBRATION", ("coffee", "camera"))
    torch.save(small_sam(width=256).state_dict(), tmp_path / "wide.pth")
    weights, photo = find_sam_weights(str(tmp_path / "wide.pth")), skimage.data.chelsea()
    encode = load_encoder(weights, CPU, "int8")
    kernels = encode._compiled.get_runtime_model().get_ops()
    assert sum("I8" in each.get_rt_info()["primitiveType"].astype(str) for each in kernels) >= 8
    ours = encode(photo).maps["embedding"]
    exact = load_encoder(weights, CPU, "fp32")(photo).maps["embedding"]
    assert (ours - exact).norm() / exact.norm() < 0.05
    monkeypatch.setattr(openvino_encoder, "quantise", pytest.fail)
    assert torch.equal(load_encoder(weights, CPU, "int8")(photo).maps["embedding"], ours)


def test_it_is_refused_where_it_would_gain_nothing(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})
    with pytest.raises(InputError, match="would gain nothing on this CPU"):
        devices.resolve_precision("int8", CPU)
    with pytest.raises(InputError, match="only for a CPU"):
        devices.resolve_precision("int8", torch.device("cuda"))


@needs_int8
def test_the_outputs_say_so(tmp_path, small_sam_path):
    images, masks = tmp_path / "images", tmp_path / "masks"
    save(images / "a.png", noise())
    save(masks / "a.png", block())
    settings = {"model": str(small_sam_path), "precision": "int8"}
    data = samscope.read_dataset(images, masks)
    samscope.audit(data, tmp_path / "audit", prompts=["box"], **settings)
    assert pd.read_csv(tmp_path / "audit/scores.csv")["stand_ins"].str.contains(INT8).all()
    found = samscope.segment(images, boxes=masks, out=tmp_path / "out", **settings)
    assert INT8 in found["summary"]
    for name in ("audit/report.html", "out/coco.json", "out/review.html"):
        assert INT8 in (tmp_path / name).read_text(encoding="utf-8"), name
