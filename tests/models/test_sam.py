import doctest

import numpy as np
import pytest
import torch
from segment_anything import SamPredictor
from torch.nn import functional

import samscope
from samscope.core.errors import InputError
from samscope.core.masks import encode_rle
from samscope.core.prompts import Prompt
from samscope.datasets.object_set import ImageRecord
from samscope.inference.cached_sam import CachedSam
from samscope.inference.custom_model import CustomModel
from samscope.methods.evaluation import Counts, Options, evaluate
from samscope.methods.registry import METHODS
from samscope.methods.scores import select
from samscope.methods.simulated_clicks import add_click
from samscope.models import mask_decoder
from samscope.models.embedding_cache import EmbeddingCache
from samscope.models.encoder import fitted_shape
from samscope.models.predictor import Model, load_model
from samscope.models.registry import HUB_NAMES
from samscope.models.sam1 import SamDecoder
from samscope.models.upscaling import upscale_edges, upscale_whole
from samscope.models.vit import attend_biased, attend_folded
from samscope.models.weights import find_weights
from support.layouts import noise
from support.networks import small_sam

IMAGE = noise(shape=(100, 300))
PROMPTS = [
    {"box": [20, 10, 250, 80]},
    {"points": [[280, 5]], "labels": [1]},
    {"points": [[10, 90], [150, 50], [299, 0]], "labels": [1, 0, 1]},
    {"points": [[40, 40]], "labels": [0], "box": [0, 0, 60, 99]},
    {"points": [[30, 70]], "labels": [1]},
    {"points": [[14 * n, 5 * n] for n in range(20)], "labels": [1, 0] * 10},
]


@pytest.fixture(scope="module")
def model(small_sam_path):
    return samscope.load_model(small_sam_path, device="cpu", precision="fp32")


@pytest.fixture(scope="module")
def features(model):
    return model.embed(IMAGE)


@pytest.fixture(scope="module")
def stock():
    predictor = SamPredictor(small_sam())
    predictor.set_image(IMAGE)
    return predictor


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-5), (torch.bfloat16, 0.03)])
@pytest.mark.parametrize("attend", [attend_biased, attend_folded])
def test_every_attention_equals_the_dense_one(attend, dtype, error):
    side = 5
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 2, 2, side * side, 4)
    by_row, by_column = torch.randn(2, 2, 2, side * side, side)
    bias = by_row.repeat_interleave(side, dim=-1) + by_column.repeat(1, 1, 1, side)
    expected = (query @ key.mT + bias).softmax(dim=-1) @ value
    attended = attend(*(each.to(dtype) for each in (query, key, value, by_row, by_column)))
    assert (attended - expected).norm() / expected.norm() < error


def test_fp32_features_are_the_stock_predictors(features, stock):
    torch.testing.assert_close(features.maps["embedding"], stock.features[0], atol=1e-4, rtol=0)


def test_bf16_features_are_close_and_half_the_size(small_sam_path, features):
    rounded = samscope.load_model(small_sam_path, "cpu", "bf16").embed(IMAGE).maps["embedding"]
    exact = features.maps["embedding"]
    assert rounded.element_size() == 2
    assert 0 < (rounded - exact).norm() / exact.norm() < 0.03


@pytest.mark.parametrize("prompt", PROMPTS)
def test_masks_are_the_stock_predictors(model, features, stock, prompt):
    arrays = [
        np.array(prompt[key]) if key in prompt else None for key in ("points", "labels", "box")
    ]
    single, triple = (stock.predict(*arrays, multimask_output=many) for many in (False, True))
    masks, predicted_iou = model.predict(features, **prompt)
    assert masks.shape == (4, 100, 300)
    assert 0 < masks.mean() < 1
    assert (masks != np.concatenate([single[0], triple[0]])).mean() < 1e-4
    assert predicted_iou == pytest.approx([*single[1], *triple[1]], abs=1e-5)


@pytest.mark.parametrize("stretches", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (3, 2000), (100, 37), (480, 640), (2100, 1300)])
def test_upscaling_only_the_edges_gives_the_whole_mask(shape, stretches):
    coarse = torch.randn(1, 2, 9, 9, generator=torch.Generator().manual_seed(0))
    logits = functional.interpolate(coarse, 256, mode="bicubic")
    arguments = logits, shape, fitted_shape(shape, stretches), stretches
    assert (upscale_edges(*arguments) != upscale_whole(*arguments)).float().mean() < 1e-5


def test_both_kernels_decode_alike_and_a_missing_one_is_avoided(model, features, monkeypatch):
    is_faster, logits = mask_decoder._is_onednn_faster.__wrapped__, []
    for on_onednn in (False, hasattr(torch.ops.mkldnn, "_linear_pointwise")):
        monkeypatch.setattr(mask_decoder, "_is_onednn_faster", lambda chosen=on_onednn: chosen)
        logits.append(model.predict(features, **PROMPTS[2]).logits)
    assert logits[0] == pytest.approx(logits[1], abs=1e-4)

    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)  # A CPU of which nothing is known.
    assert not is_faster()
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"sse4a": True, "avx2": True})
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    assert not is_faster()


def test_one_images_tokens_never_serve_for_another(model, features):
    first = model.predict(features, **PROMPTS[0]).predicted_iou
    other = model.predict(model.embed(IMAGE[::-1]), **PROMPTS[0]).predicted_iou
    assert (other != first).all()
    assert (model.predict(features, **PROMPTS[0]).predicted_iou == first).all()


def test_unequal_prompts_decode_together_as_they_do_alone(model, features):
    prompts = [Prompt.checked(p.get("points"), p.get("labels"), p.get("box")) for p in PROMPTS]
    batches = SamDecoder(small_sam(), torch.device("cpu")).decode(features, prompts)
    decoded = [each for batch in batches for each in zip(*batch, strict=True)]
    assert sorted(index for index, *_ in decoded) == [0, 1, 2, 3, 4, 5]
    for index, masks, predicted_iou, _ in decoded:
        alone = model.predict(features, **PROMPTS[index])
        assert (masks.numpy() != alone.masks).mean() < 1e-4
        assert predicted_iou.numpy() == pytest.approx(alone.predicted_iou, abs=1e-5)


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ({}, "needs points, a box or both"),
        ({"points": [[1, 2]]}, "labels must hold"),
        ({"points": [1, 2], "labels": [1]}, r"must be \(n, 2\)"),
        ({"box": [9, 0, 3, 5]}, "x0 <= x1"),
    ],
)
def test_bad_prompts_are_explained(model, features, prompt, message):
    with pytest.raises(InputError, match=message):
        model.predict(features, **prompt)


def test_grey_and_rgba_images_embed_as_their_rgb_copies(model, features):
    rgba = np.dstack([IMAGE, IMAGE[..., 0]])
    torch.testing.assert_close(model.embed(rgba).maps, features.maps)
    torch.testing.assert_close(
        model.embed(IMAGE[..., 0]).maps, model.embed(IMAGE[..., [0, 0, 0]]).maps
    )


def test_earlier_logits_are_refined_as_the_stock_predictor_does(model, features, stock):
    first = model.predict(features, **PROMPTS[1])
    again = model.predict(features, **PROMPTS[1], previous=first.logits[2])
    expected, *_ = stock.predict(np.array([[280, 5]]), np.ones(1), mask_input=first.logits[2:3])
    assert (again.masks[1:] != expected).mean() < 1e-4 < (again.masks != first.masks).mean()
    with pytest.raises(InputError, match="previous is"):
        model.predict(features, **PROMPTS[1], previous=first.masks[0].T)


def test_the_clicks_protocol_is_the_stock_predictors_loop(model, features, stock, small_sam_path):
    ground_truth, prompt, logits, expected = np.zeros(IMAGE.shape[:2], bool), Prompt(), None, []
    ground_truth[20:70, 100:220], mask = True, np.zeros_like(ground_truth)
    for _ in range(3):
        prompt = add_click(prompt, mask, ground_truth, None)
        masks, ratings, small = stock.predict(prompt.points, prompt.labels, mask_input=logits)
        mask, logits = masks[ratings.argmax()], small[ratings.argmax()][None]
        expected.append((mask & ground_truth).sum() / (mask | ground_truth).sum())

    record = ImageRecord(
        "", "", "", *ground_truth.shape, objects=["1"], object_rles=[encode_rle(ground_truth)]
    )
    stored = CachedSam(
        SamDecoder(small_sam(), torch.device("cpu")), find_weights("m", str(small_sam_path))
    )
    for segmenter in (stored, CustomModel(model, "m")):
        segmenter.features = lambda _: features
        ious = {
            name: select(
                evaluate([record], METHODS[name], segmenter, Options(Counts(3, 0)), "confident"),
                "confident",
            )["iou"].tolist()
            for name in ("clicks", "feedback")
        }
        assert ious["clicks"] == pytest.approx(expected, abs=1e-3)
        assert ious["feedback"] != pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("function", [load_model, Model.embed, Model.predict])
def test_the_example_runs(function, small_sam_path, monkeypatch):
    monkeypatch.setitem(HUB_NAMES, "vit_b", str(small_sam_path))
    [example] = doctest.DocTestFinder().find(function, globs={})
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_a_float_image_is_refused(model):
    with pytest.raises(InputError, match="uint8"):
        model.embed(IMAGE / 255)


def test_wrong_weights_are_explained(tmp_path, random_resnet_path):
    with pytest.raises(InputError, match="doesn't hold the weights of a SAM"):
        samscope.load_model(random_resnet_path)
    (tmp_path / "cut.pth").write_bytes(random_resnet_path.read_bytes()[:999])
    with pytest.raises(InputError, match="cut.pth is not a readable file"):
        samscope.load_model(tmp_path / "cut.pth")
    with pytest.raises(InputError, match="neither local weights nor"):
        samscope.load_model(tmp_path / "absent.pth")


def test_cuda_is_never_swapped_for_the_cpu(small_sam_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="no CUDA device"):
        samscope.load_model(small_sam_path, device="cuda")


def test_other_weights_under_a_papers_name_are_a_stand_in(small_sam_path):
    label = find_weights("vit_h", str(small_sam_path)).stand_in
    assert label == "vit_h (weights from small_sam.pth)"


def test_the_store_checks_for_room_first(tmp_path, small_sam_path):
    with pytest.raises(InputError, match="MiB are free"):
        EmbeddingCache(
            tmp_path, find_weights("sam", str(small_sam_path)), None, "fp32"
        ).require_room(10**12, {"embedding": torch.zeros(1000)})
