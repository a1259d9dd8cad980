import os
import pickle

import numpy as np
import pandas as pd
import pytest

import samscope
from samscope.core.errors import UnusableFileError
from samscope.core.file_io import write_json
from samscope.core.prompts import Prompt
from samscope.core.table_files import read_table, write_table
from samscope.datasets.object_set import Shard, read_object_set, write_object_set
from samscope.datasets.pointprompt import read_npy, read_object_counts
from samscope.datasets.reading import import_shard
from samscope.inference.steps import embed_images
from samscope.models.weights import fetch_weights
from samscope.papers.prompting.experiments.click_logs import import_clicks
from samscope.papers.prompting.experiments.clicks import score_clicks
from support.layouts import corner, noise
from support.pointprompt import GREEN, IOUS, RAMP, RED, ragged, save_npy, write_pointprompt


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    write_pointprompt(folder := tmp_path_factory.mktemp("pointprompt"))
    return folder


def pictures_of(root, subset, folder):
    with write_object_set(folder / "set", subset) as writer:
        import_shard(root, {"kind": "pointprompt", "subset": subset}, Shard(subset), 0, writer)
    return {record.image: record for record in read_object_set(folder / "set")}


@pytest.mark.parametrize("subset", ["stop_sign", "dolphin_above", "breast"])
def test_bytes_floats_and_the_rgb_label_read_alike(root, tmp_path, subset):
    record = pictures_of(root, subset, tmp_path)["1"]
    assert np.array_equal(record.pixels(), noise(1))
    assert np.array_equal(record.mask("1"), corner(6))


def test_a_seismic_image_is_converted_once_and_kept_scrambled_too(root, tmp_path):
    records = pictures_of(root, "salt_dome", tmp_path)
    once, twice = (records[name].pixels()[..., 0] for name in ("0", "0#converted_twice"))
    assert np.array_equal(once, ((RAMP + 1) / 2 * 255).astype(np.uint8))
    assert abs(np.corrcoef(twice.ravel(), RAMP.ravel())[0, 1]) < 0.4
    assert not len(records["0#converted_twice"].objects)


def test_logs_of_every_shape_become_one_table(root, tmp_path):
    write_json(tmp_path / "source", {"folder": str(root)})
    paths = tmp_path / "source", tmp_path / "logs", tmp_path / "skipped"
    import_clicks(*paths, dataset="cats", subset="cat")
    logs = read_table(tmp_path / "logs")
    assert logs.groupby("annotator")["image"].nunique().to_dict() == {"st1": 3, "st2": 1}
    steps = logs.query("annotator == 'st1' and image == '2'")
    prompts = [Prompt.from_row(row) for row in steps.itertuples()]
    assert [prompt.inclusion.tolist() for prompt in prompts] == GREEN
    assert [prompt.exclusion.tolist() for prompt in prompts] == RED
    assert steps["logged_iou"].tolist() == IOUS
    reasons = pd.read_csv(tmp_path / "skipped")["reason"].tolist()
    assert reasons == ["st2: the annotator skipped this image"]


def test_only_annotators_whose_logs_do_not_replay_get_a_warning(
    root, tmp_path, small_sam_path, capsys
):
    record = pictures_of(root, "cat", tmp_path)["0"]
    fetch_weights(tmp_path / "weights", model="m", entry={"weights": str(small_sam_path)})
    inputs = tmp_path / "set", tmp_path / "weights", tmp_path / "embedded"
    embed_images(*inputs, cache_dir=str(tmp_path), device="cpu", precision="fp32")
    model = samscope.load_model(small_sam_path, "cpu", "fp32")
    prompt, ground_truth = Prompt.of(np.array(GREEN[0]), np.array(RED[0])), record.mask("1")
    mask = model.predict(model.embed(record.pixels()), prompt.points, prompt.labels).masks[1]
    iou = (mask & ground_truth).sum() / (mask | ground_truth).sum()
    logs = [
        {"image": "0", "annotator": name, "step": 0, "logged_iou": logged, **prompt.to_row()}
        for name, logged in {"st1": iou, "st2": iou + 0.1, "st3": iou}.items()
    ]
    write_table(tmp_path / "logs", pd.DataFrame(logs))
    paths = [inputs[0]], [inputs[2]], inputs[1], [tmp_path / "logs"], tmp_path / "clicks"
    settings = {"feedback_clicks": 1, "reported_step": "best", "masks": ["first"], "device": "cpu"}
    score_clicks(*paths, sampling={"per_image": None, "seed": 0}, **settings)
    assert "in the median: st2 by 0.10. " in capsys.readouterr().err
    clicks = read_table(tmp_path / "clicks")
    is_labelled = clicks["stand_ins"].str.contains("simulated clicks")
    assert is_labelled.tolist() == (clicks["inclusion"] == "feedback").tolist()


def test_object_counts_join_by_id(root):
    assert read_object_counts(root / "object_counts.csv", "breast") == {"0": 2, "1": 1, "400": 1}


def test_a_pickle_from_numpy_1_loads(tmp_path):
    save_npy(path := tmp_path / "old.npy", array := ragged(GREEN))
    header = path.read_bytes().partition(b"\n")[0] + b"\n"
    body = pickle.dumps(array, protocol=3).replace(b"numpy._core", b"numpy.core")
    path.write_bytes(header + body)
    assert [points.tolist() for points in read_npy(path)] == GREEN


def test_a_pickle_that_names_another_callable_is_refused_unrun(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    save_npy(tmp_path / "a.npy", np.array([MakesAFolder()]))
    with pytest.raises(UnusableFileError, match="a.npy.*names posix.mkdir"):
        read_npy(tmp_path / "a.npy")
    assert not (tmp_path / "ran").exists()
