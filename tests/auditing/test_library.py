"""The Python functions that work on a data set, with a user's own strategy and model."""

import doctest
import json
import pydoc
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import samscope
from samscope.core.masks import bounding_box, box_slices, encode_rle, fit_longest_side, resize_mask
from samscope.datasets.object_set import ImageRecord
from samscope.methods.evaluation import Counts, Options, evaluate
from samscope.methods.registry import Method
from samscope.methods.scores import select
from samscope.models.encoder import Features
from samscope.models.registry import HUB_NAMES, TEXTURE_NETWORK
from support.commands import few_steps, write_lines
from support.layouts import block, corner, grey, noise, save
from support.workflow import shipped_config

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
    answer = samscope.audit(
        data, folder / "out", model=small_sam_path, prompts=prompts, points=(2, 1)
    )
    assert {"format": 1, **answer} == json.loads((folder / "out/answer.json").read_text())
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
        ({"seed": 0.5}, "must be a whole number"),
        ({"model": 3}, "have `embed` and `predict`"),
    ],
)
def test_a_mistake_is_explained(data, arguments, message):
    with pytest.raises(ValueError, match=message):
        samscope.evaluate(data, **{"model": Brightness()} | arguments)


def test_cache_dir_keeps_embeddings_and_scores_but_not_a_functions(
    data, tmp_path, small_sam_path, monkeypatch
):
    score = partial(samscope.evaluate, data, small_sam_path, cache_dir=tmp_path)
    first = score(["box", first_pixels])
    pd.testing.assert_frame_equal(
        first, samscope.evaluate(data, small_sam_path, ["box", first_pixels])
    )
    monkeypatch.delattr("samscope.models.embedding_cache.load_encoder")

    def edited(image, region, n, rng):
        return first_pixels(image, region, 1, rng)

    edited.__name__ = "first_pixels"
    assert score([edited])["points"].tolist() == [2, 2]
    assert score(["random"], (1, 0))["points"].tolist() == [1, 1]
    assert score(["random"], (2, 1))["points"].tolist() == [3, 3]
    monkeypatch.delattr("samscope.workspace.Workspace.load_sam")
    assert score(["box"])["iou"].tolist() == first.query("prompt == 'box'")["iou"].tolist()


def test_evaluate_writes_nothing_without_cache_dir(data, tmp_path, small_sam_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(samscope.evaluate(list(data), small_sam_path)) == 2
    assert not list(tmp_path.iterdir())


class Dimmed:
    """Its features are of every kind that the cache stores, and it gives a lone mask."""

    def __init__(self, weight=1.0):
        self.weight, self.embedded = weight, 0

    def embed(self, image):
        self.embedded += 1
        red = torch.from_numpy(image[..., 0] * self.weight).bfloat16()
        return Features({"red": red}, image.shape[:2], partial(np.asarray, image)), None

    def predict(self, features, points=None, labels=None, box=None):
        assert features[0].pixels().shape[:2] == features[0].image_shape
        return (features[0].maps["red"] > 127).numpy()


class Stateful(Brightness):
    """Like SamPredictor, it answers for the latest image."""

    def embed(self, image):
        self.latest = super().embed(image)
        return self.latest

    def predict(self, features, **prompt):
        return self.latest


def test_cache_dir_keeps_a_classs_embeddings_until_its_weights_change(data, tmp_path):
    score = partial(samscope.evaluate, data, cache_dir=tmp_path)
    first, again, retrained = Dimmed(), Dimmed(), Dimmed(0.5)
    assert score(first)["iou"].tolist() == score(again)["iou"].tolist() == [1, 1]
    assert score(retrained)["iou"].tolist() == [0, 0]
    assert [each.embedded for each in (first, again, retrained)] == [2, 1, 2]


def test_a_model_that_remembers_its_latest_image_is_not_cached(data, tmp_path, capfd):
    for _ in range(2):
        assert samscope.evaluate(data, Stateful(), cache_dir=tmp_path)["iou"].tolist() == [1, 1]
        assert "may depend on the latest call of `embed`" in capfd.readouterr().err


def test_an_audit_takes_a_class_and_never_reuses_its_answer(tmp_path):
    data = samscope.read_dataset(*write_lines(tmp_path, range(6)))
    audit = partial(samscope.audit, data, tmp_path / "out", prompts=["box"])
    before, after = audit(model=Dimmed()), audit(model=[Dimmed(0.1)])
    assert before["recommended"]["model"] == "Dimmed"
    assert after["recommended"]["iou"] == 0 < before["recommended"]["iou"]
    assert "load_model" not in json.dumps(after) and "" not in after["answer"]
    with pytest.raises(ValueError, match="two named 'Dimmed'"):
        audit(model=[Dimmed(), Dimmed()])


def test_the_seed_moves_the_random_points_and_is_in_the_caches_key(data, tmp_path, small_sam_path):
    score = partial(samscope.evaluate, data, small_sam_path, ["random"], cache_dir=tmp_path)
    default, zero, one = (
        score(**x)["predicted_iou"].tolist() for x in ({}, {"seed": 0}, {"seed": 1})
    )
    assert default == zero != one


def test_measure_takes_settings_and_needs_no_network(data, monkeypatch):
    monkeypatch.delattr("samscope.auditing.evaluation.load_stem")
    objects = samscope.measure(data, radius=40, windows=(31, 5), texture_network=None)
    mask = resize_mask(MASKS["a.png"], fit_longest_side(MASKS["a.png"].shape, 1024))
    assert "separability" not in objects and objects["cpr"][0] == samscope.cpr(mask, 40)
    assert objects["dogd"][0] == pytest.approx(samscope.dogd(mask, 31, 5))


def test_the_library_and_the_workflow_name_one_texture_network():
    network = shipped_config("config.yaml")["models"]["resnet18"]["weights"]
    assert TEXTURE_NETWORK[1] == network == samscope.measure.__kwdefaults__["texture_network"]
    assert samscope.separability.__kwdefaults__["weights"] == network


def test_correlate_averages_in_fives_as_the_paper_does():
    rng = np.random.default_rng(0)
    cpr = np.sort(rng.uniform(size=60))
    iou = rng.normal(1 - cpr, 0.3)
    table = pd.DataFrame({"image": np.arange(60), "object": "1", "cpr": cpr, "iou": iou})
    found = samscope.correlate(table.sample(frac=1, random_state=0)).set_index("statistic")
    fives = [each.reshape(12, 5).mean(axis=1) for each in (cpr, iou)]
    expected = [f(*x)[0] for x in (fives, (cpr, iou)) for f in (stats.kendalltau, stats.spearmanr)]
    assert found["value"].tolist() == pytest.approx(expected) and (found["high"] < 0).all()
    with pytest.raises(ValueError, match="an object twice"):
        samscope.correlate(pd.concat([table, table]))


def paired_scores(images=30, objects=1):
    """Objects differ much, `better` gains a little on each, and `noisy` gains nothing."""
    rng = np.random.default_rng(0)
    base = pd.DataFrame(
        {"image": np.arange(images).astype(str), "iou": rng.uniform(0, 0.8, images)}
    )
    gains = {
        "base": 0,
        "better": rng.normal(0.02, 0.01, images),
        "noisy": np.resize([0.1, -0.1], images),
    }
    return pd.concat(
        base.assign(prompt=name, object=number, iou=base["iou"] + gain).sample(
            frac=1, random_state=rng
        )
        for name, gain in gains.items()
        for number in range(objects)
    )


def test_compare_pairs_objects_and_resamples_images():
    table = samscope.compare(scores := paired_scores(), baseline="base").set_index("prompt")
    assert table["iou"].to_dict() == pytest.approx(scores.groupby("prompt")["iou"].mean().to_dict())
    assert table.loc["base", ["difference", "low", "high"]].tolist() == [0, 0, 0]
    assert 0.01 < table.loc["better", "low"] < table.loc["better", "high"] < 0.03
    assert table.loc["noisy", "low"] < -0.02 and table.loc["noisy", "high"] > 0.02
    copies = samscope.compare(paired_scores(objects=9), "base").set_index("prompt")
    pd.testing.assert_frame_equal(copies, table)
    assert samscope.compare(paired_scores(images=4), "base")["low"].isna().all()


def test_compare_takes_two_models():
    old = paired_scores().assign(model="old")
    scores = pd.concat([old, old.assign(model="new", iou=old["iou"] + 0.1)])

    def gain(baseline):
        table = samscope.compare(scores, baseline).set_index(["model", "prompt"])
        return table.loc[("new", "better"), "difference"]

    assert gain("old") == pytest.approx(0.1) and 0.01 < gain("base") < 0.03
    assert gain(("old", "base")) == pytest.approx(0.1 + gain("base"))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda scores: scores.query("prompt != 'base'"), "has only better, noisy"),
        (lambda scores: pd.concat([scores, scores]), "an object twice"),
        (lambda scores: scores[:-1], "'noisy' wasn't scored on every object"),
        (lambda scores: scores.drop(columns="iou"), "no column 'iou'"),
    ],
)
def test_compare_refuses_what_it_cannot_pair(spoil, message):
    with pytest.raises(ValueError, match=message):
        samscope.compare(spoil(paired_scores()), "base")


def test_the_commands_functions_explain_a_mistake(data, folder, tmp_path):
    calls = {
        "must come from samscope.read_dataset": partial(samscope.audit, list(data)),
        "use samscope.evaluate": partial(samscope.audit, data, prompts=[first_pixels]),
        "a name or a list of names": partial(samscope.audit, data, model=3),
        "1 to 50 inside": partial(samscope.audit, data, points=5),
        "must be box or none": partial(samscope.tune, data, prompt="points"),
        "must be one of confident": partial(samscope.segment, folder / "images", mask="oracle"),
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call(out=tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name",
    ["read_dataset", "measure", "evaluate", "compare", "correlate", "audit", "tune", "segment"],
)
def test_the_example_runs(name, tmp_path, small_sam_path, monkeypatch):
    write_lines(tmp_path, range(6))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(HUB_NAMES, "vit_b", str(small_sam_path))
    [example] = doctest.DocTestFinder().find(getattr(samscope, name), globs={})
    with few_steps():
        failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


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
