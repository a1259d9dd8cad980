"""The leaderboard: its frozen suite, its ranks, its committed results, and entering it."""

import hashlib
import shlex
import shutil
import subprocess
import sys
import sysconfig

import numpy as np
import pandas as pd
import pytest

from samscope.core.errors import InputError
from samscope.core.table_files import write_table
from samscope.datasets.object_set import OBJECT_KEY
from samscope.methods.scores import OUTPUTS
from samscope.papers.leaderboard import suite
from samscope.papers.leaderboard.analysis.ranking import rank_models
from samscope.papers.leaderboard.analysis.real_images import compare_with_real
from samscope.papers.leaderboard.artifacts import LEADERBOARD
from samscope.papers.leaderboard.results import Results
from samscope.pipeline.bundle import read_manifest, read_parts
from samscope.pipeline.plan import Plan
from samscope.render.tables import write_result_table
from samscope.stats.estimates import Bootstrap, to_table
from support.pages import blocks_in, files_in
from support.workflow import (
    CHECKOUT,
    planned_rules,
    read_csv,
    run_in_process,
    shipped_config,
    snakemake,
    uv,
)

FOLDER = CHECKOUT / "results/benchmark"
SAMS = shipped_config("benchmark.yaml")["limits"]["models"]


def test_version_1_is_frozen():
    """Each image is checked against its digest when it is drawn, so this pins them all."""
    assert hashlib.sha256(suite.DIGESTS[1].encode()).hexdigest()[:16] == "374ca4b40bf4d001"
    for number in (0, 9):
        pixels, masks = suite.draw_image(1, number)
        assert suite.digest_image(pixels, masks) == suite.DIGESTS[1].split()[number]
        assert len(masks) == 15 and np.sum(list(masks.values()), axis=0).max() == 1


def test_an_edited_suite_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(suite, "_MARGIN", 11)
    with pytest.raises(InputError, match="came out differently from version 1"):
        suite.draw_suite(tmp_path / "0", shard={"dataset": "suite"}, dataset={"version": 1})


def results_with(folder, datasets, baselines=()):
    """Ten images of very different difficulty, on which each model gains its own amount."""
    rows = []
    for dataset, gains in datasets.items():
        for image, kind in ((x, kind) for x in range(10) for kind in suite.KINDS):
            base = 300 + 40 * image
            for model, gain in gains.items():
                for prompt, selection, taken in (("box", "confident", 2), ("clicks", "single", 0)):
                    keys = dict(zip(OBJECT_KEY, (dataset, str(image), kind), strict=True))
                    row = keys | {"group": str(image), "category": kind, "model": model}
                    row |= {"prompt": prompt, "selection": selection, "filled_box_iou": 0.2}
                    # Each model's noise cancels over the images. Output 3 is the oracle's.
                    noise = (-1) ** image * (gain % 7)
                    for output in OUTPUTS:
                        found = {taken: base + gain + noise, 3: 900}.get(output, 1)
                        values = found, 0, 1000 - found, float(output == 2)
                        names = (f"{x}_{output}" for x in ("tp", "fp", "fn", "predicted_iou"))
                        row |= dict(zip(names, values, strict=True))
                    rows.append(row | {"stand_ins": ""})
    models = list(datasets["suite"])
    write_table(folder / "entries", pd.DataFrame(rows))
    times = {"model": models, "seconds": 2.0, "hardware": "an abacus", "precision": "bf16"}
    write_table(folder / "times", pd.DataFrame(times))
    real = dict.fromkeys(list(datasets)[1:], "small")
    return Results("suite", models, baselines, real, [folder / "entries"], [folder / "times"])


def test_the_score_is_of_a_users_mask_and_ties_are_marked(tmp_path):
    gains = {"worst": 0, "second": 49, "close": 48, "best": 98}
    results = results_with(tmp_path, {"suite": gains}, baselines=["worst", "second", "best"])
    table = rank_models(results, Bootstrap(200))
    overall = table.query("dataset == 'average'").set_index(["statistic", "model"]).sort_index()
    expected = {name: 0.48 + gain / 1000 for name, gain in gains.items()} | {"filled_box": 0.2}
    assert overall.loc["miou", "value"].to_dict() == pytest.approx(expected)
    assert overall.loc["miou_oracle", "value"].tolist() == pytest.approx([0.9] * 4)
    ranks = overall.loc["rank", ["value", "ci_low", "ci_high"]].T.to_dict("list")
    assert ranks == {"best": [1, 1, 1], "second": [2, 2, 3], "close": [3, 2, 3], "worst": [4, 4, 4]}
    paired = overall.loc["miou_difference"]
    assert set(paired.index) == {"close"} and sorted(paired["baseline"]) == sorted(
        results.baselines
    )
    write_result_table(table, LEADERBOARD["leaderboard"].layout, tmp_path / "board.csv")
    text = (tmp_path / "board.md").read_text()
    assert "| best | 1 |" in text and "| second | 2–3 |" in text and "| close | 2–3 |" in text


def test_the_check_on_real_images_can_agree_or_disagree(tmp_path):
    gains = dict(zip("abcde", (0, 21, 42, 63, 84), strict=True))
    opposite = {name: 84 - gain for name, gain in gains.items()}
    results = results_with(tmp_path, {"suite": gains, "alike": gains, "unlike": opposite})
    table = to_table(compare_with_real(results, Bootstrap(50))).query("statistic != 'miou'")
    found = table.groupby("dataset")["value"].agg(list)
    assert found["alike"] == pytest.approx([1, 10, 10])
    assert found["unlike"] == pytest.approx([-1, 10, 0])


def test_the_committed_results_are_of_the_shipped_config_and_say_what_made_them():
    manifest, parts = read_manifest(FOLDER / "bundle.zip"), read_parts(FOLDER / "bundle.zip")
    assert manifest["config"]["models"] == shipped_config("benchmark.yaml")["models"]
    lent = Plan(shipped_config("benchmark.yaml")).config["borrowed"]
    assert lent == {"entries": {"suite": SAMS}, "times": {"suite": SAMS}}
    for name in (x for x in manifest["files"] if x.startswith(("leaderboard/", "times/"))):
        part = parts[name]
        assert list(part["weights"]) == [name.split("/")[1]] and part["precisions"] == ["bf16"]
        assert part["commits"] and all(len(commit) == 40 for commit in part["commits"])


def test_the_leaderboard_rebuilds_from_its_bundle(tmp_path):
    settings = ["--config", f"bundle={FOLDER}/bundle.zip", "results_dir=out"]
    run_in_process(tmp_path, *settings)
    ours, committed = (read_csv(each, "leaderboard") for each in (tmp_path / "out", FOLDER))
    pd.testing.assert_frame_equal(ours, committed, atol=2e-6)
    assert 'id="leaderboard"' in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_two_bundles_build_together_unless_they_clash(tmp_path):
    bundles = [str(FOLDER.with_name(name) / "bundle.zip") for name in ("replication", "benchmark")]
    plan = run_in_process(tmp_path, "-n", "--config", f"bundle={bundles}")
    assert {"leaderboard", "limits_table2", "report"} <= planned_rules(plan)
    shutil.copy(bundles[1], copy := tmp_path / "copy.zip")
    with pytest.raises(InputError, match="copy.zip and an earlier bundle both have"):
        Plan({"bundle": [bundles[1], str(copy)]})


def test_the_shipped_config_alone_runs_no_model(tmp_path):
    plan = snakemake(tmp_path, shipped_config("benchmark.yaml"), "leaderboard", "-n")
    taken = {"draw_suite", "list_skipped", "take_baseline", "leaderboard", "default"}
    assert planned_rules(plan) | {"default"} == taken


@pytest.mark.slow
@pytest.mark.in_ci
def test_the_manuals_model_enters_from_an_installed_wheel(tmp_path, monkeypatch):
    uv("venv", "--quiet", "--python", sys.executable, venv := tmp_path / "venv")
    uv("build", "--quiet", "--wheel", "--out-dir", tmp_path)
    install = ["pip", "install", "--quiet", "--compile-bytecode", "--no-deps", "--python", venv]
    uv(*install, *tmp_path.glob("*.whl"))
    [packages] = venv.glob("lib/*/site-packages")  # It borrows this environment's libraries.
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    (folder := tmp_path / "any folder").mkdir()
    files = files_in("leaderboard.md")
    for name in ("mine.py", "mine.yaml"):
        (folder / name).write_text(files[name])
    assert len(files["mine.yaml"].splitlines()) == 3

    program, *words = shlex.split(blocks_in("leaderboard.md", "sh")[0])
    command = [venv / "bin" / program, *words]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not planned_rules(done.stderr) & {"fetch_weights", "embed_images", "score_entrant"}
    assert "score_entrant_class" in planned_rules(done.stderr) and not (tmp_path / "hub").exists()
    assert (folder / "results/benchmark_run/tables/leaderboard.html").exists()
    table = read_csv(folder / "results/benchmark_run", "leaderboard")
    ours, committed = (
        each.query("statistic == 'miou' and model != 'mine'").reset_index(drop=True)
        for each in (table, read_csv(FOLDER, "leaderboard"))
    )
    pd.testing.assert_frame_equal(ours, committed, atol=2e-6)
    paired = table.query("statistic == 'miou_difference' and dataset == 'average'")
    assert set(paired["model"]) == {"mine"} and set(paired["baseline"]) == set(SAMS)
    assert (paired["ci_high"] < 0).all()


VIT_B = """
import samscope

class VitB:
    def __init__(self):
        model = samscope.load_model("vit_b")
        self.embed, self.predict = model.embed, model.predict
"""


@pytest.mark.slow
def test_vit_b_as_a_class_gets_its_own_baselines_scores(tmp_path):
    (tmp_path / "mine.py").write_text(VIT_B)
    config = shipped_config("benchmark.yaml") | {"results_dir": "out"}
    config["models"]["mine"], config["limits"] = {"class": "mine.py:VitB"}, {"models": ["mine"]}
    snakemake(tmp_path, config, "leaderboard")
    paired = read_csv(tmp_path / "out", "leaderboard").query("baseline == 'vit_b'")
    print(paired[["dataset", "value"]])
    # On another CPU, or in fp32, a pixel may flip and move the next click.
    assert len(paired) == 6 and paired["value"].abs().max() < 0.02
