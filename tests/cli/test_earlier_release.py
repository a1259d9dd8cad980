"""What earlier releases wrote goes on working. Each release's own code writes it here."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import samscope
from support.commands import line_scene, write_lines
from support.layouts import block, grey, save
from support.releases import run_in_release

pytestmark = [pytest.mark.slow, pytest.mark.in_ci]

RELEASE = "16bd2d1"
MODELS = ["untuned-none", "single-box", "decoder-box", "head-box", "head-none"]
# It runs under that release, so it has that release's names.
WRITE_EVERYTHING = f"""
import sys, numpy as np, samscope
from pathlib import Path
from PIL import Image
from samscope.cli.main import main
from samscope.tuning import remedies, workshop

def run(command):
    sys.argv[1:] = command.split()
    main()

remedies._HEAD_STEPS, remedies._CROP_SIDE = 10, 32
remedies._DECODER_STEPS, remedies._DECODER_RATE = 1, 0.01
common = "--precision fp32 --model"
run(f"audit images masks --out audit --prompts box,kmedoids {{common}} sam.pth")
for name in {MODELS}:
    method, prompt = name.split("-")
    workshop.choose = lambda ious: method
    run(f"tune images masks --out audit/{{name}} --prompt {{prompt}} {{common}} sam.pth")
    model = samscope.load_model(f"audit/{{name}}", precision="fp32")
    features = model.embed(np.array(Image.open("images/0.png")))
    np.savez(name, *model.predict(features, box=(3, 2, 85, 57)))
run(f"segment images --out boxed --boxes boxes {{common}} sam.pth")
run(f"segment images --out whole {{common}} audit/head-none")
"""
WRITE_FORMAT_3 = """
from dataclasses import replace
import samscope
from samscope.finetuning import registry, training

training._CROP_SIDE, training._DECODER_RATE, training._BLOCK_STEPS_PER_STEP = 32, 0.01, 0.1
methods, data = registry.FINETUNING_METHODS, samscope.read_dataset("images", "masks")
for name, steps in (("head", 15), ("decoder", 2)):
    methods[name], model = replace(methods[name], steps=steps), f"{name}.model"
    samscope.tune(data, model, prompt="none", method=name, model="sam.pth", precision="fp32")
    samscope.segment("new", f"{name}_then", model=model, precision="fp32")
"""


@pytest.fixture(scope="module")
def written(tmp_path_factory, small_sam_path):
    folder = tmp_path_factory.mktemp("written")
    write_lines(folder, range(6))
    (folder / "sam.pth").write_bytes(small_sam_path.read_bytes())
    (folder / "boxes").mkdir()
    for number in range(6):
        (folder / f"boxes/{number}.txt").write_text("0 0.5 0.5 0.6 0.6")
    run_in_release(RELEASE, WRITE_EVERYTHING, folder, tmp_path_factory.mktemp("release"))
    return folder


@pytest.fixture(autouse=True)
def in_the_folder(written, monkeypatch):
    monkeypatch.chdir(written)


@pytest.mark.parametrize("name", MODELS)
def test_a_tuned_model_predicts_as_it_did(name):
    model = samscope.load_model(f"audit/{name}", precision="fp32")
    masks, predicted_iou = model.predict(model.embed(line_scene(0)[0]), box=(3, 2, 85, 57))
    earlier_masks, earlier_iou = np.load(f"{name}.npz").values()
    assert earlier_masks.any() and (masks != earlier_masks).mean() < 1e-3
    assert predicted_iou == pytest.approx(earlier_iou, abs=1e-3)


def test_models_of_format_3_give_the_masks_that_they_gave(tmp_path, small_sam_path):
    write_lines(folder := tmp_path / "work", range(6))
    (folder / "sam.pth").write_bytes(small_sam_path.read_bytes())
    save(folder / "new/wide.png", np.hstack([line_scene(seed)[0] for seed in range(10, 22)]))
    (release := tmp_path / "release").mkdir()
    run_in_release("f5e9210", WRITE_FORMAT_3, folder, release)
    for method in ("head", "decoder"):
        samscope.segment(
            folder / "new", folder / method, model=folder / f"{method}.model", precision="fp32"
        )
        now, earlier = (
            np.array(Image.open(folder / x / "masks/wide.png")) for x in (method, f"{method}_then")
        )
        assert 0 < earlier.mean() < 1 and np.array_equal(now, earlier)


def test_an_audit_gives_the_same_outputs(written):
    tables = {path: pd.read_csv(path) for path in written.glob("audit/*.csv")}
    answer = json.loads((written / "audit/answer.json").read_text())
    data = samscope.read_dataset("images", "masks")
    now = samscope.audit(
        data, "audit", model="sam.pth", prompts=["box", "kmedoids"], precision="fp32"
    )
    assert len(tables) == 3 and answer.keys() <= {"format", *now}
    assert all(now[key] == answer[key] for key in ("recommended", "ties", "causes", "objects"))
    for path, earlier in tables.items():
        # That release measured texture with other weights, and labelled them as a stand-in.
        changed = ("separability", "stand_ins") if path.name == "objects.csv" else ()
        same = [name for name in earlier if not name.startswith(changed)]
        pd.testing.assert_frame_equal(pd.read_csv(path)[same], earlier[same], atol=1e-5)


@pytest.mark.parametrize(
    ("out", "options"),
    [("boxed", {"model": "sam.pth", "boxes": "boxes"}), ("whole", {"model": "audit/head-none"})],
)
def test_a_segment_folder_goes_on_and_keeps_an_edited_mask(written, out, options):
    edited = save(written / out / "masks/0.png", grey(block())).read_bytes()
    other = (deleted := written / out / "masks/1.png").read_bytes()
    deleted.unlink()
    review = pd.read_csv(written / out / "review.csv")
    samscope.segment("images", out, precision="fp32", **options)
    assert (written / out / "masks/0.png").read_bytes() == edited and deleted.read_bytes() == other
    now = pd.read_csv(written / out / "review.csv")
    is_edited = now.pop("status") == "edited"
    assert now[is_edited][["image", "area"]].to_numpy().tolist() == [["0.png", block().sum()]]
    review.loc[is_edited, "area"] = block().sum()
    pd.testing.assert_frame_equal(now, review, atol=1e-3)
