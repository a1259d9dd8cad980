"""A user's own class or strategy, named in the config."""

import json
import shutil
import sys
import zipfile

import pytest
import torch
from safetensors.torch import save_file

import samscope
from samscope.core.errors import InputError
from samscope.core.user_code import code_state, source_files
from samscope.pipeline.plan import Plan
from support.pages import files_in
from support.workflow import (
    CHECKOUT,
    OWN_CODE,
    own_config,
    planned_rules,
    read_csv,
    run_in_process,
    small_config,
    snakemake,
    snakemake_process,
)

TRIPWIRE = "open('imported.txt', 'w').close()\n"


def mean_iou(folder):
    table = read_csv(folder / "out", "limits_kinds")
    return table.query("dataset == 'photos' and statistic == 'miou'").iloc[0]


def test_a_class_gets_rows_and_runs_again_when_its_files_change(tmp_path):
    config = own_config(tmp_path, mine={"checkpoint": "best.txt"})
    (tmp_path / "best.txt").write_text("0")
    snakemake(tmp_path, config, "limits_kinds")
    row = mean_iou(tmp_path)
    areas = [40**2 - (36 - 3 * number) ** 2 for number in range(5)]
    assert row["model"] == "mine" and "mine.py" in row["stand_ins"]
    assert row["value"] == pytest.approx(sum(areas) / 5 / 40**2)
    assert "Nothing to be done" in snakemake(tmp_path, config, "limits_kinds", "-n")

    (tmp_path / "best.txt").write_text("5")
    snakemake(tmp_path, config, "limits_kinds")
    assert mean_iou(tmp_path)["value"] == pytest.approx(row["value"] * 40 / 45)
    (tmp_path / "mine.py").write_text(OWN_CODE.replace("+ self.margin", ""))
    planned = planned_rules(snakemake(tmp_path, config, "limits_kinds"))
    assert "score_boxes_of_class" in planned and "measure_shapes" not in planned
    assert mean_iou(tmp_path)["value"] == row["value"]


def test_a_class_votes_on_synthetic_objects_and_asks_for_a_gpu(tmp_path):
    config = own_config(tmp_path, mine={})
    config["datasets"] |= {
        "textures": {"kind": "demo_textures", "count": 2},
        "shapes": {"kind": "synthetic_trees", "masks": ["photos"], "textures": "textures"},
    }
    config["limits"]["synthetic"] = "shapes"
    plan = snakemake(tmp_path, config, "limits_table1", "-n", "-p")
    assert {"check_class", "score_boxes_of_class", "vote_masks"} <= planned_rules(plan)
    assert plan.count("--device auto") == 2 and "downloads" not in plan.partition("total")[0]


def test_the_fingerprint_covers_the_files_that_a_file_imports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lab/nets").mkdir(parents=True)
    texts = {
        "mine.py": "import numpy, helper",
        "helper.py": "from nets.unet import x",
        "other.py": "",
    }
    for name, text in (texts | {"nets/unet.py": "x = 1"}).items():
        (tmp_path / "lab" / name).write_text(text)
    assert [x.name for x in source_files("lab/mine.py:A")] == ["helper.py", "mine.py", "unet.py"]
    before = code_state("lab/mine.py:A"), code_state("lab.nets.unet:A")
    (tmp_path / "lab/nets/unet.py").write_text("x = 2")
    assert not {code_state("lab/mine.py:A"), code_state("lab.nets.unet:A")} & set(before)
    assert "decoder.py" in [x.name for x in source_files("json.decoder:JSONDecoder")]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"weights": "mine.py"}, 'is code. Write `class: "mine.py:MyModel"`'),
        ({"class": "mine.py"}, "must be like"),
        ({"class": "mine.py:Boxes", "weights": "a.pth"}, "either `weights` or `class`"),
        ({"weights": "a.pth", "options": {}}, "options: it doesn't go with `weights`"),
        ({"class": "mien.py:Boxes"}, "mien.py doesn't exist"),
        ({"class": "mine.py:Boxs"}, "defines no Boxs. Did you mean Boxes?"),
        ({"class": "mine.py:Boxes", "conda": "env.yaml"}, "env.yaml doesn't exist"),
        ({"class": "mine.py:Boxes", "conda": "my_env"}, "add `--sdm conda`"),
    ],
)
def test_a_dry_run_finds_a_mistake_and_imports_nothing(tmp_path, entry, message):
    config = own_config(tmp_path, mine={}) | {"models": {"mine": entry}}
    (tmp_path / "mine.py").write_text(TRIPWIRE + OWN_CODE)
    assert message in snakemake(tmp_path, config, "limits_table2", "-n", succeeds=False)
    assert not (tmp_path / "imported.txt").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("return mask", "return mask.T", "gave masks of shape (1, 256, 192)"),
        ("return mask", "return mask * 0.7", "gave scores, not masks"),
        ("def predict", "def answer", "has no method predict"),
        ("margin=0", "size=0", "options don't fit its class"),
        ("import numpy", "import no_such_library, numpy", "No module named 'no_such_library'"),
    ],
)
def test_a_mistake_in_a_class_stops_the_first_job(tmp_path, old, new, message):
    config = own_config(tmp_path, mine={"margin": 1})
    (tmp_path / "mine.py").write_text(OWN_CODE.replace(old, new))
    assert message in snakemake(tmp_path, config, "limits_table2", succeeds=False)
    assert not (tmp_path / "out/object_sets").exists()


def test_a_class_is_refused_where_a_network_is_needed(tmp_path):
    config = own_config(tmp_path, mine={}) | {
        "prompting": {"model": "mine", "datasets": ["photos"]}
    }
    with pytest.raises(InputError, match="prompting.model: 'mine' is a class"):
        Plan(config)


def test_a_bundle_rebuilds_its_tables_but_never_runs_the_code_that_it_names(tmp_path):
    config = own_config(tmp_path, mine={}) | {"keep_in": "sent.zip"}
    snakemake(tmp_path, config, "limits_table2")
    snakemake(tmp_path, config, "keep")
    with zipfile.ZipFile(tmp_path / "sent.zip") as archive:
        assert json.loads(archive.read("bundle.json"))["config"]["models"] == config["models"]
    (tmp_path / "mine.py").write_text(TRIPWIRE + OWN_CODE)
    sent = ["--config", "bundle=sent.zip", "results_dir=rebuilt", "data_dir=."]
    run_in_process(tmp_path, "limits_table2", *sent)
    assert read_csv(tmp_path / "rebuilt", "limits_table2").equals(
        read_csv(tmp_path / "out", "limits_table2")
    )
    printed = run_in_process(tmp_path, "rebuilt/weights/mine.json", *sent, succeeds=False)
    assert "No rule to produce" in printed
    assert not (tmp_path / "imported.txt").exists()


@pytest.fixture
def with_strategy(tmp_path, small_sam_path):
    """The manual's strategy, with no saliency network."""
    config = small_config(small_sam_path, count=3)
    del config["limits"]
    files = files_in("leaderboard.md")
    (tmp_path / "innermost.py").write_text(files["innermost.py"])
    (tmp_path / "strategy.yaml").write_text(files["strategy.yaml"])
    return config | {
        "prompting": {
            "model": "sam",
            "datasets": ["scenes"],
            "objects_per_image": 1,
            "feedback_clicks": 2,
            "optimise_for": ["first"],
            "point_counts": {"inclusion": [], "exclusion": []},
            "budgets": {"points": [2], "exclusion_shares": [0]},
            "finetuning": {"max_epochs": 1},
        }
    }


def run_with_strategy(folder, config, *arguments, **options):
    (folder / "config.yaml").write_text(json.dumps(config))
    files = ["--configfile", "config.yaml", "strategy.yaml"]
    return run_in_process(folder, *arguments, *files, **options)


def test_a_strategy_gets_a_column_and_saliency_needs_no_network(tmp_path, with_strategy):
    targets = ["prompting_table1", "prompting_table2", "prompting_budgets"]
    run_with_strategy(tmp_path, with_strategy, *targets, "prompting_figure2")
    for target in targets:
        table = read_csv(tmp_path / "out", target).dropna(subset="value")
        assert {"innermost", "kmedoids", "without_saliency"} <= set(table["strategy"])
        assert not {"saliency", "automated"} & set(table["strategy"])
    table = read_csv(tmp_path / "out", "prompting_table1")
    changes = table.query("dataset == 'average' and statistic == 'pct_change_vs_clicks'")
    changes = changes.set_index("strategy")["value"]
    five = changes.drop(["innermost", "without_saliency"])
    assert len(five) == 5 and changes["without_saliency"] == pytest.approx(five.mean(), abs=1e-2)

    (path := tmp_path / "innermost.py").write_text(path.read_text() + "\nEDITED = True\n")
    planned = planned_rules(run_with_strategy(tmp_path, with_strategy, targets[0], "-n"))
    assert planned == {"check_strategies", "search_points", targets[0]}


@pytest.mark.slow
def test_every_prompting_artifact_builds_with_a_strategy_and_no_saliency(tmp_path, with_strategy):
    with_strategy["models"]["vit_h"] = with_strategy["models"].pop("sam")
    with_strategy["prompting"]["model"] = "vit_h"
    own = own_config(tmp_path)
    own["datasets"]["photos"]["stands_for"] = "bus"
    with_strategy["prompting"] |= {"datasets": ["photos"], "tries": 2}
    run_with_strategy(tmp_path, with_strategy | {x: own[x] for x in ("datasets", "data_dir")})
    assert "innermost" in set(read_csv(tmp_path / "out", "prompting_table4")["strategy"])
    assert "saliency" not in set(read_csv(tmp_path / "out", "prompting_agreement")["strategy"])
    assert len(read_csv(tmp_path / "out", "scorecard")) > 4


def test_a_strategy_that_gives_rows_and_columns_stops_before_any_encoding(tmp_path, with_strategy):
    (path := tmp_path / "innermost.py").write_text(path.read_text().replace(", ::-1]", "]"))
    printed = run_with_strategy(tmp_path, with_strategy, "prompting_table1", succeeds=False)
    assert "prompting.strategies.innermost: innermost gave a point outside" in printed
    assert not (tmp_path / "out/features").exists()


@pytest.mark.slow
def test_a_class_can_import_all_of_segment_anything(tmp_path):
    config = own_config(tmp_path, mine={})
    (tmp_path / "mine.py").write_text("from segment_anything import SamPredictor\n" + OWN_CODE)
    snakemake_process(tmp_path, config, "out/weights/mine.json")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("conda"), reason="conda isn't on the PATH")
def test_a_class_runs_in_its_own_conda_env(tmp_path):
    config = own_config(tmp_path, mine={})
    config["models"]["mine"]["conda"] = "mine.yaml"
    shutil.copy(CHECKOUT / "envs/data.yaml", tmp_path / "mine.yaml")
    (tmp_path / "mine.py").write_text(
        f"import sys\nassert sys.prefix != {sys.prefix!r}\n{OWN_CODE}"
    )
    envs = ["--sdm", "conda", "--conda-prefix", CHECKOUT / ".snakemake/conda"]
    snakemake_process(tmp_path, config, "limits_table2", *envs)
    assert set(read_csv(tmp_path / "out", "limits_table2")["model"]) == {"mine"}


def test_an_unknown_family_of_weights_is_refused(tmp_path, small_sam_path):
    (tmp_path / "later").mkdir()
    save_file(torch.load(small_sam_path), tmp_path / "later/model.safetensors")
    (tmp_path / "later/config.json").write_text('{"model_type": "sam3"}')
    with pytest.raises(InputError, match="is a model of type 'sam3'"):
        samscope.load_model(tmp_path / "later")
    config = small_config("later", count=1)
    assert "of type 'sam3'" in snakemake(tmp_path, config, "limits_table2", succeeds=False)
