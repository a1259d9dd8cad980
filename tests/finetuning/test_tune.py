"""`samscope tune`, on a small random SAM and with few steps."""

import json
import shutil
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
import safetensors
import torch

import samscope
from samscope.core.file_io import write_json
from samscope.core.table_files import read_table
from samscope.datasets.object_set import write_object_set
from samscope.datasets.reading import DatasetSummary
from samscope.datasets.user_data import list_user_data
from samscope.finetuning import training, unet_training
from samscope.finetuning.cross_validation import (
    choose_method,
    cross_validate,
    has_clear_gain,
    make_folds,
)
from samscope.finetuning.registry import FINETUNING_METHODS, FinetuningMethod
from samscope.finetuning.trainer import Trainer
from samscope.models.finetuned import (
    FINETUNED_DECODERS,
    FinetunedDecoder,
    save_finetuned_model,
)
from samscope.models.predictor import find_sam_weights
from samscope.models.registry import TEXTURE_NETWORK
from samscope.models.weights import find_weights
from samscope.papers.limits.experiments import plain_unet
from samscope.papers.limits.experiments.finetuning import evaluate_finetuning
from samscope.papers.limits.results import Results
from samscope.stats.estimates import Bootstrap
from samscope.workspace import Workspace
from support.commands import few_steps, line_scene, run, write_lines
from support.layouts import block, grey, save
from support.networks import save_small_hq_sam
from support.segmenting import accept_all
from support.worlds import cells_of

GROUPS = [f"{number}.png" for number in range(12)]
METHODS = ["single", "decoder", "head"]


@pytest.fixture(scope="module", autouse=True)
def quick():
    with few_steps():
        yield


@pytest.fixture
def trained_on(monkeypatch):
    """The images of each training, which is skipped."""
    seen = []

    def train(examples, *rest):
        seen.append({each.record.image for each in examples})
        return torch.nn.Identity()

    for name, method in FINETUNING_METHODS.items():
        if method.train:
            monkeypatch.setitem(FINETUNING_METHODS, name, replace(method, train=train))
            monkeypatch.setitem(FINETUNED_DECODERS, name, FinetunedDecoder)
    return seen


def tune(data, out, sam, prompt="none"):
    return run("tune", *data, "--prompt", prompt, "--out", out, "--model", sam)


def report_of(path):
    with safetensors.safe_open(path, "np") as file:
        assert file.metadata()["samscope_format"] == "5"
        return json.loads(file.metadata()["report"])


def iou(mask, ground_truth):
    return (mask & ground_truth).sum() / (mask | ground_truth).sum()


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, small_sam_path):
    folder = tmp_path_factory.mktemp("tune")
    data = write_lines(folder, range(6))
    assert tune(data, folder / "lines", small_sam_path) is None
    return data, folder / "lines"


def test_a_model_tuned_with_no_prompt_finds_new_lines(tuned):
    model, (image, ground_truth) = samscope.load_model(tuned[1]), line_scene(99)
    masks, predicted_iou = model.predict(features := model.embed(image))
    assert (
        iou(masks[0], ground_truth) > 0.8
        and predicted_iou[1:].argmax() == 0
        and 0.5 < predicted_iou[0] <= 1
    )
    boxed = model.predict(features, box=(0, 0, 44, 59)).masks[0]
    assert np.array_equal(boxed[:, :45], masks[0][:, :45]) and not boxed[:, 45:].any()
    held_out = report_of(tuned[1])["held_out"]
    assert held_out["tuned"]["n"] == 6 and held_out["gain"]["ci_low"] > 0.3


def test_it_resumes_with_nothing_encoded_or_trained_again(
    tuned, small_sam_path, capsys, monkeypatch
):
    before, content = report_of(tuned[1]), tuned[1].read_bytes()
    for loops in (training, unet_training):
        monkeypatch.delattr(loops, "track")  # Every training loop starts with it.
    monkeypatch.delattr("samscope.models.embedding_cache.load_encoder")
    assert tune(*tuned, small_sam_path) is None
    printed = capsys.readouterr().out
    assert tuned[1].read_bytes() == content
    for name, key in (("Untuned SAM", "untuned"), ("Tuned", "tuned")):
        assert f"{name} {before['held_out'][key]['value']:.2f} (95%" in " ".join(printed.split())


def test_the_score_has_its_interval_and_says_where_it_holds(tuned, small_sam_path, capsys):
    assert tune(*tuned, small_sam_path) is None
    printed, held_out = " ".join(capsys.readouterr().out.split()), report_of(tuned[1])["held_out"]
    score = "{value:.2f} (95% interval {ci_low:.2f} to {ci_high:.2f})".format(**held_out["tuned"])
    assert f"{score} holds only for images like your labelled ones" in printed
    assert "better" not in printed and "single" not in held_out


def test_a_head_on_sams_features_is_kept_only_if_it_is_named_or_earns_it(tuned, small_sam_path):
    assert report_of(tuned[1])["remedy"] == "unet"
    out = tuned[1].with_name("head")
    assert tune([*tuned[0], "--method=head"], out, small_sam_path) is None
    with_head, without = map(samscope.load_model, (out, tuned[1]))
    image, ground_truth = line_scene(99)
    features = with_head.embed(image)
    assert not without.embed(image).maps and features.maps
    assert iou(with_head.predict(features).masks[0], ground_truth) > 0.5


def test_shuffled_labels_make_no_model_and_leave_an_earlier_one(tuned, tmp_path, small_sam_path):
    data, out = write_lines(tmp_path, range(9), shift=1), tmp_path / "model"
    assert "no model was saved" in tune(data, out, small_sam_path) and not out.exists()
    out.write_bytes(earlier := tuned[1].read_bytes())
    for flags in ([], ["--method", "head"]):
        assert "is left as it was" in tune([*data, *flags], out, small_sam_path)
    assert "must be one of unet, head" in tune([*data, "--method=single"], out, small_sam_path)
    assert out.read_bytes() == earlier


def test_with_boxes_no_gain_is_saved_only_where_no_model_is_lost(
    tuned, tmp_path, small_sam_path, capsys, trained_on
):
    data, out = write_lines(tmp_path, range(6), shift=1), tmp_path / "model"
    assert tune(data, out, small_sam_path, "box") is None
    assert report_of(out)["remedy"] == "untuned"
    assert "keeps the untuned model" in " ".join(capsys.readouterr().out.split())
    ours, plain = (
        model.predict(model.embed(line_scene(0)[0]), box=(5, 5, 50, 50)).masks
        for model in map(samscope.load_model, (out, small_sam_path))
    )
    assert np.array_equal(ours, plain)

    for _ in range(2):  # It replaces an untuned model, and then its own result.
        assert tune([*data, "--method=head"], out, small_sam_path, "box") is None
        assert "only because you named it" in " ".join(capsys.readouterr().out.split())
    out.write_bytes(earlier := tuned[1].read_bytes())
    for flags in ([], ["--method=head"]):
        assert "is left as it was" in tune([*data, *flags], out, small_sam_path, "box")
    assert out.read_bytes() == earlier


def test_a_mask_of_everything_or_of_nothing_is_no_gain():
    has_object = np.arange(20) < 4
    ious = pd.DataFrame({"group": range(20), "untuned": 0.0, "true_pieces": has_object * 1})
    ious["full_frame"] = 0.3 * has_object
    assert has_clear_gain(ious.assign(head=0.8), "head")
    assert not has_clear_gain(ious.assign(head=ious["full_frame"]), "head")
    assert not has_clear_gain(ious.assign(head=1.0 * ~has_object), "head")


def test_accepted_masks_of_labelled_photos_and_their_copies_are_never_scored(
    tuned, tmp_path, small_sam_path, trained_on
):
    (images, masks), photos, out = tuned[0], tmp_path / "photos", tmp_path / "out"
    shutil.copytree(images, photos)
    (photos / "0.png").rename(photos / "renamed.png")
    save(photos / "1 again.tif", line_scene(1)[0])
    for name in ("new.png", "new again.png"):
        save(photos / name, line_scene(99)[0])
    samscope.segment(photos, out, model=tuned[1])
    accept_all(out)

    options = {"prompt": "box", "method": "head", "model": small_sam_path}
    data = samscope.read_dataset(images, masks)
    result = samscope.tune(data, tmp_path / "model", reviewed=out, **options)
    reviewed = [{name for name in names if "/" in name} for names in trained_on]
    assert reviewed == [{"out/new.png"}] * 4
    alone = samscope.tune(data, tmp_path / "alone", **options)
    assert result["held_out"]["untuned"] == alone["held_out"]["untuned"]
    assert result["held_out"]["tuned"]["n"] == 6
    own = photos, out / "coco.json", "--reviewed", out
    assert "holds the model's own masks" in tune(own, tmp_path / "own", small_sam_path)


def fake_trial(calls, poisoned=()):
    """The head is best, except on `poisoned` images, where the decoder is far better still."""

    def trial(method, fold):
        tested = [*fold.validation, *fold.test]
        calls.append((set(fold.training), set(tested)))
        level = {"untuned": 0.1, "single": 0.1, "decoder": 0.2, "head": 0.3}[method]
        ious = [9 if method == "decoder" and name in poisoned else level for name in tested]
        return pd.DataFrame({"group": tested, "iou": ious, "cldice": 0, "pieces": 1})

    return trial


def test_no_held_out_image_reaches_training_or_the_choice_of_method():
    folds, calls = list(make_folds(GROUPS, 0)), []
    assert sorted(cross_validate(GROUPS, fake_trial(calls), 0, METHODS)["group"]) == sorted(GROUPS)
    assert calls and all(not training & tested for training, tested in calls)
    for fold in folds:
        table = cross_validate(GROUPS, fake_trial([], fold.test), 0, METHODS).set_index("group")
        assert (table.loc[fold.test, "tuned"] == 0.3).all()
        table = cross_validate(GROUPS, fake_trial([], fold.validation), 0, METHODS).set_index(
            "group"
        )
        assert (table.loc[fold.test, "tuned"] == 0.2).all()


def test_training_gets_only_its_own_images_and_copies_stay_together(
    tmp_path, small_sam_path, trained_on
):
    data = write_lines(tmp_path, range(6))
    for folder in data:
        (folder / "copy.png").write_bytes((folder / "0.png").read_bytes())
    assert tune(data, tmp_path / "model", small_sam_path, "box") is None
    expected = [set(fold.training) for fold in make_folds(GROUPS[:6], 0) for _ in range(2)]
    assert trained_on == [
        names | ({"copy.png"} if "0.png" in names else set()) for names in expected
    ]


def test_a_gain_that_may_be_chance_is_not_taken():
    ious = pd.DataFrame({"group": range(4), "untuned": 0.5, "single": 0.5, "decoder": 0.53})
    assert choose_method(ious.assign(head=[0.9, 0.3, 0.9, 0.3])) == "decoder"
    assert choose_method(ious.assign(head=[0.9, 0.3, 0.9, 0.3], decoder=0.5)) == "untuned"
    assert choose_method(ious.assign(head=0.55, single=0.6)) == "single"
    assert choose_method(ious.assign(head=0.8, decoder=[0.95, 0.7, 0.95, 0.7])) == "head"
    assert choose_method(ious.assign(head=0.8, decoder=0.9)) == "decoder"


def test_the_single_mask_as_a_method_is_rated_highest(tmp_path, small_sam_path):
    base, image = find_sam_weights(str(small_sam_path)), line_scene(0)[0]
    save_finetuned_model(
        path := tmp_path / "single", {"single.is_preferred": torch.ones(())}, base, "box", {}
    )
    ours, plain = (
        model.predict(model.embed(image), box=(5, 5, 50, 50))
        for model in map(samscope.load_model, (path, small_sam_path))
    )
    assert np.array_equal(ours.masks[1 + ours.predicted_iou[1:].argmax()], plain.masks[0])


@pytest.mark.parametrize(
    ("family", "method"), [("sam", "decoder"), ("sam", "head"), ("hq", "decoder")]
)
def test_each_method_for_boxes_learns_and_loads(tmp_path, small_sam_path, family, method):
    if family == "hq":
        save_small_hq_sam(tmp_path / "hq")
    base = find_sam_weights(str(tmp_path / "hq" if family == "hq" else small_sam_path))
    save(tmp_path / "images/a.png", np.dstack([grey(block())] * 3))
    save(tmp_path / "masks/a.png", grey(block()))
    [record] = DatasetSummary(list_user_data(tmp_path / "images", tmp_path / "masks", {})).records
    sam = (workspace := Workspace(tmp_path, "cpu", "fp32")).load_sam(base).sam
    trainer = Trainer([record], sam, workspace.results("tuning"), 0)
    state = trainer.train(method, [record.group], 20 if method == "decoder" else 2)
    save_finetuned_model(path := tmp_path / "model.safetensors", state, base, "box", {})
    data = samscope.read_dataset(tmp_path / "images", tmp_path / "masks")
    before, after = (
        samscope.evaluate(data, name, ["box", "clicks"], (1, 1)) for name in (base.source, path)
    )
    assert after["iou"][0] > before["iou"][0] + 0.05
    with pytest.raises(ValueError, match="needs points, a box or both"):
        samscope.load_model(path).predict(sam.features(record))


class Brightness(FinetunedDecoder):
    """Takes whatever is brighter than the level that `learn_level` found."""

    def __init__(self, base, state, needs_prompt):
        super().__init__(base, state, needs_prompt)
        self.level = state["weight"].item()

    def _answer(self, features, prompt):
        mask = torch.tensor(features.pixels()[..., 0] > self.level)
        return self._base_answer(features, prompt)._replace(masks=mask.expand(1, 4, -1, -1))


def learn_level(examples, effort, rng, label):
    darkest = [each.record.pixels()[each.record.union()].min() for each in examples]
    return torch.nn.PReLU(init=float(min(darkest)) - 1)


def test_a_new_method_is_a_trainer_and_a_decoder(
    tuned, tmp_path, small_sam_path, monkeypatch, trained_on
):
    monkeypatch.setitem(FINETUNING_METHODS, "level", FinetuningMethod("a level", learn_level))
    monkeypatch.setitem(FINETUNED_DECODERS, "level", Brightness)
    data, out = samscope.read_dataset(*tuned[0]), tmp_path / "level"
    result = samscope.tune(data, out, prompt="box", model=small_sam_path)
    assert result["method"] == "level" and "is a level" in " ".join(result["summary"].split())
    # What tuning validated is what an audit of the saved model scores.
    assert result["held_out"]["level"]["value"] == samscope.evaluate(data, out)["iou"].mean() == 1
    monkeypatch.delitem(FINETUNED_DECODERS, "level")
    with pytest.raises(ValueError, match="tuned by the method 'level'. Upgrade"):
        samscope.load_model(out)


def test_bad_input_is_named_and_loses_nothing(tuned, tmp_path, small_sam_path):
    data, model = tuned
    (notes := tmp_path / "notes.txt").write_text("mine")
    assert "didn't write it" in tune(data, notes, small_sam_path) and notes.read_text() == "mine"
    assert "is a folder" in tune(data, tmp_path, small_sam_path)
    assert "is tuned already" in tune(data, tmp_path / "again", model)
    before = model.read_bytes()
    assert "needs 5 labelled images" in tune(write_lines(tmp_path, range(4)), model, small_sam_path)
    assert model.read_bytes() == before


@pytest.mark.parametrize("prompt", ["none", "box"])
def test_the_finetuning_table_tests_on_a_half_that_is_never_tuned_on(
    tmp_path, small_sam_path, trained_on, monkeypatch, prompt
):
    def train_unet(network, tiles, *rest):
        trained_on.append({tile.image.image for tile in tiles})

    monkeypatch.setattr("samscope.finetuning.unet_trainer.train_unet", train_unet)
    monkeypatch.setattr(plain_unet, "STEPS", 40)
    monkeypatch.setattr(plain_unet, "_CROP_SIDE", 48)
    write_json(resnet := tmp_path / "resnet.json", asdict(find_weights(*TEXTURE_NETWORK)))
    data = write_lines(tmp_path, range(10))
    listing = list_user_data(*data, {})
    with write_object_set(objects := tmp_path / "d/0", "images") as writer:
        for entry in listing.entries:
            listing.read(entry, writer)
    write_json(weights := tmp_path / "sam.json", asdict(find_sam_weights(str(small_sam_path))))
    where = {"features_dir": tmp_path, "device": "cpu", "precision": "fp32"}
    for labelled in (5, 10):
        settings = {"prompt": prompt, "labelled": labelled, "cache_dir": tmp_path, "seed": 0}
        evaluate_finetuning(
            [objects], weights, resnet, tmp_path / f"{labelled}", **settings, **where
        )
    seen = set().union(*trained_on)
    tested = set(read_table(tmp_path / "5")["image"])
    assert len(tested) == len(seen) == 5 and not tested & seen
    results = Results({"remedies": ["images"]}, finetuning=[tmp_path / "5", tmp_path / "10"])
    table = pd.DataFrame(cells_of("limits_remedies", results, Bootstrap(20)))
    ious = table.set_index("statistic")["value"]
    assert set(table["labelled"]) == {5} and ious["plain_unet"] > 0.3
    assert ious["tuned_less_plain_unet"] == pytest.approx(ious["tuned"] - ious["plain_unet"])
    assert ious["ridge_filter"] > 0.6 if prompt == "none" else "ridge_filter" not in ious


def test_an_audit_takes_a_tuned_model_and_says_what_it_was_tuned_on(tuned, tmp_path, capfd):
    data = write_lines(tmp_path, range(4, 9))
    assert (
        run("audit", *data, "--model", tuned[1], "--prompts", "box", "--out", tmp_path / "out")
        is None
    )
    assert "was tuned on 2 of these images" in " ".join(capfd.readouterr().out.split())
    assert pd.read_csv(tmp_path / "out/scores.csv")["iou"].min() > 0.7
