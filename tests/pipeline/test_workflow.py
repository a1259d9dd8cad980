"""The workflow from outside: a small run with the real ViT-B, and what later changes re-run."""

import json
import re
import subprocess
from contextlib import contextmanager

import pandas as pd
import pytest

from samscope.core.hashing import digest_file
from support.layouts import block, corner, grey, noise, save
from support.workflow import (
    copy_checkout,
    edit_source,
    planned_rules,
    shipped_config,
    snakemake,
    snakemake_process,
)

TARGETS = ["limits_mask_choice", "limits_figure13"]
CONFIG = {
    "results_dir": "my results",
    "resamples": 20,
    "models": {"vit_b": {"weights": "facebook/sam-vit-base"}},
    "datasets": {"mine": {"kind": "folder", "path": "../../it's $mine"}},
    "limits": {"models": ["vit_b"], "detailed": ["mine"]},
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A finished run on two plain objects, in a checkout of its own whose path has a space."""
    folder = copy_checkout(tmp_path_factory.mktemp("run") / "a checkout")
    (folder / "resources/data").mkdir()
    masks = {"mask_1": corner(20), "mask_2": block(40, 70, 16, 16)}
    image = noise() // 16
    for number, (ending, mask) in enumerate(masks.items()):
        image[mask, number] = 230
        save(folder / f"it's $mine/masks/=1+1_{ending}.png", grey(mask))
    save(folder / "it's $mine/images/=1+1.png", image)
    save(folder / "it's $mine/images/@unpaired.png", image)
    output = snakemake_process(folder, CONFIG, *TARGETS, "--printshellcmds", checkout=folder)
    (folder / "terminal.txt").write_text(output)
    return folder


def run(project, *arguments):
    return snakemake(project, CONFIG, *TARGETS, *arguments)


def test_the_real_model_finds_plain_objects(project):
    table = pd.read_csv(project / "my results/tables/limits_mask_choice.csv")
    oracle = table.set_index("selection").loc["oracle"]
    assert (oracle["n"], oracle["stand_ins"]) == (2, "mine")
    assert oracle["value"] > 0.9
    skipped = pd.read_csv(project / "my results/skipped/mine.csv")
    assert skipped[["image", "reason"]].to_numpy().tolist() == [
        ["'@unpaired.png", "no mask has its name"]
    ]


def test_the_terminal_names_each_job_and_then_what_to_open(project):
    output = (project / "terminal.txt").read_text()
    progress, ending = output.split("samscope: Done. The results are in my results. Open these")
    assert "Encoding mine/0 with vit_b\n" in progress and "wildcards:" not in progress
    assert re.findall(r"^  (my results\S+)", ending, re.MULTILINE) == [
        "my results/tables/limits_mask_choice.md",
        "my results/figures/limits_figure13.png",
    ]
    assert (
        "max_rss" in (project / "my results/benchmarks/embed_images/vit_b/mine/0.tsv").read_text()
    )


def test_a_result_says_what_made_it(project):
    record = json.loads(
        (project / "my results/provenance/tables/limits_mask_choice.csv.json").read_text()
    )
    assert record["weights"]["vit_b"]["sha256"].startswith("892c410e")
    assert record["precisions"] in (["fp32"], ["bf16"])
    assert "samscope.inference.steps:embed_images" in record["steps"]
    listed = project / "my results/inputs/own_mine.sha256"
    assert record["data"] == {"own_mine": digest_file(listed)}
    checked = subprocess.check_output(["sha256sum", "--check", listed], cwd=project, text=True)
    assert checked.count(": OK") == 4


def test_the_run_is_recorded(project):
    record = json.loads(min((project / "my results/runs").iterdir()).read_text())
    assert record["succeeded"]
    assert record["config"]["precision"] == "auto"
    assert record["weights"]["vit_b"]["sha256"].startswith("892c410e")
    assert record["encodings"]["vit_b/mine/0"]["precision"] in ("fp32", "bf16")
    assert record["code"]["version"] and record["packages"]["torch"]


def test_a_second_run_does_nothing(project):
    assert "Nothing to be done" in run(project)


@contextmanager
def edited(project, *edits):
    before = {(path := project / "workflow/samscope" / x[0]): path.read_bytes() for x in edits}
    try:
        for edit in edits:
            edit_source(project, *edit)
        yield
    finally:
        for path, content in before.items():
            path.write_bytes(content)


@pytest.mark.parametrize(
    ("edits", "rules"),
    [
        (
            [
                ("core/masks.py", '"""', '# A comment.\n"""Reworded. '),
                ("core/masks.py", ':\n    """', ':\n    """Reworded. '),
                ("core/masks.py", "def encode_rle", "def unused(): ...\ndef encode_rle"),
                ("core/locks.py", "0o666", "0o644"),
                ("finetuning/muon.py", "\nclass ", "\nprint('An edit.')\nclass "),
            ],
            set(),
        ),
        ([("render/figures.py", "\ndef ", "\nprint('An edit.')\ndef ")], {"limits_figure13"}),
        ([("measures/tree_likeness.py", "<= radius", "< radius")], {"measure_shapes", *TARGETS}),
        ([("models/decoder.py", '"cpu": 4', '"cpu": 2')], {"score_boxes", "limits_mask_choice"}),
    ],
    ids=["comments and a trainer", "a plot", "a measure", "the decoder"],
)
def test_an_edit_re_runs_only_what_uses_it(project, edits, rules):
    with edited(project, *edits):
        plan = snakemake_process(project, CONFIG, *TARGETS, "--dry-run", checkout=project)
    assert planned_rules(plan) == rules


def test_a_job_that_runs_again_encodes_nothing(project):
    features = "my results/features/vit_b/mine/0.json"
    log = project / "my results/logs/embed_images/vit_b/mine/0.log"
    assert "Encoded 1 of 1" in log.read_text()
    snakemake(project, CONFIG, features, "--force")
    assert "Encoded 0 of 1" in log.read_text()


@pytest.mark.parametrize("step", ["import_dataset", "measure_shapes"])
def test_a_printed_command_can_be_pasted_into_a_shell(project, step):
    [command] = re.findall(f"Shell command: (.*:{step} .*)", (project / "terminal.txt").read_text())
    (log := project / f"my results/logs/{step}/mine/0.log").unlink()
    subprocess.run(["sh", "-c", command], cwd=project, env={}, check=True)
    assert "Peak memory" in log.read_text()


def test_a_misspelt_key_fails_before_any_job(tmp_path):
    output = snakemake(tmp_path, shipped_config("config.yaml") | {"sead": 1}, succeeds=False)
    assert "sead: unknown key (did you mean 'seed'?)" in output
    assert not (tmp_path / "results").exists()


def test_missing_weights_name_their_setting(tmp_path):
    config = shipped_config("config.yaml") | {"results_dir": "out"}
    config["models"]["vit_b"]["weights"] = str(tmp_path / "gone.pth")
    output = snakemake(tmp_path, config, "out/weights/vit_b.json", succeeds=False)
    assert "samscope: models.vit_b.weights:" in output
    assert "Traceback" not in output


def test_an_edited_raw_file_is_noticed_even_after_a_fetch(tmp_path):
    mask = save(tmp_path / "mine/masks/a.png", grey(block()))
    save(tmp_path / "mine/images/a.png", noise())
    config = CONFIG | {"datasets": {"mine": {"kind": "folder", "path": str(tmp_path / "mine")}}}
    objects = "my results/object_sets/mine/0"
    snakemake(tmp_path, config, objects)
    save(mask, grey(corner(5)))
    snakemake(tmp_path, config, "my results/sources/own_mine.json")
    assert planned_rules(snakemake(tmp_path, config, objects, "--dry-run")) == {"import_dataset"}
