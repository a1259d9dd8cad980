"""A bundle's models join a run's tables, if they saw the same objects and prompts."""

import shutil
from copy import deepcopy

import pandas as pd
import pytest

from samscope.core.errors import InputError
from samscope.pipeline.plan import Plan
from support.layouts import corner, grey, noise, save
from support.workflow import (
    CHECKOUT,
    own_config,
    planned_rules,
    read_csv,
    run_in_process,
    shipped_config,
    snakemake,
)

TABLES = "limits_table2", "limits_kinds"


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    """Someone's run of two models in two shards, and its bundle of numbers."""
    folder = tmp_path_factory.mktemp("theirs")
    config = own_config(folder, tight={}, loose={"margin": 10}) | {"shards": 2, "keep_in": "b.zip"}
    snakemake(folder, config, *TABLES)
    snakemake(folder, config, "keep")
    return folder


@pytest.fixture
def config(theirs, tmp_path):
    return own_config(tmp_path, mine={"margin": 5}) | {"baselines": str(theirs / "b.zip")}


def test_baselines_join_the_tables_with_nothing_computed_for_them(theirs, tmp_path, config):
    snakemake(tmp_path, config, *TABLES, "limits_baselines")
    assert [path.name for path in (tmp_path / "out/scores").iterdir()] == ["mine"]
    for target in TABLES:
        ours, before = (
            read_csv(x / "out", target).query("statistic != 'miou_change'")
            for x in (tmp_path, theirs)
        )
        assert "mine" in set(ours["model"])
        pd.testing.assert_frame_equal(
            *(x[x["model"].isin(["tight", "loose"])].reset_index(drop=True) for x in (ours, before))
        )
    table = read_csv(tmp_path / "out", "limits_baselines")
    means = table.query("statistic == 'miou'").set_index("model")["value"]
    paired = table.query("statistic == 'miou_difference'").set_index("baseline")
    assert paired["model"].tolist() == ["mine", "mine"]
    assert paired["value"].to_dict() == pytest.approx(
        (means["mine"] - means[1:]).to_dict(), abs=1e-5
    )
    assert paired.at["tight", "ci_high"] < 0 < paired.at["loose", "ci_low"]

    # The run's own bundle holds the baselines too, and so can be the next run's.
    snakemake(tmp_path, config | {"keep_in": "both.zip"}, "keep")
    run_in_process(tmp_path, "limits_baselines", "--config", "bundle=both.zip", "results_dir=again")
    assert read_csv(tmp_path / "again", "limits_baselines").equals(table)
    later = own_config(tmp_path, third={}) | {"baselines": str(tmp_path / "both.zip")}
    assert set(Plan(later).config["borrowed"]["controls"]["photos"]) == {"tight", "loose", "mine"}


def test_keep_leaves_the_baselines_own_bundle_whole(theirs, tmp_path, config):
    config["baselines"] = config["keep_in"] = shutil.copy(theirs / "b.zip", str(tmp_path))
    config |= own_config(tmp_path, tight={}, loose={"margin": 10}, mine={}) | {"shards": 2}
    snakemake(tmp_path, config, "limits_table2")
    assert "other `baselines`" in snakemake(tmp_path, config, "keep", succeeds=False)
    assert (tmp_path / "b.zip").read_bytes() == (theirs / "b.zip").read_bytes()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"box_points": [1, 0]}, r"datasets.photos.box_points: it is \[1, 0\] here, but \[0, 0\]"),
        ({"limit": 3}, "datasets.photos.limit: it is 3 here, but not set there"),
    ],
)
def test_other_prompts_or_objects_are_named_before_any_job(config, changes, message):
    config["datasets"]["photos"] |= changes
    with pytest.raises(InputError, match=message):
        Plan(config)


def test_a_baseline_keeps_its_name_and_needs_a_shared_data_set(config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Plan(config | own_config(tmp_path, tight={}) | {"seed": 7}).config["borrowed"]
    with pytest.raises(InputError, match="models.tight: the baselines have other weights or code"):
        Plan(config | own_config(tmp_path, tight={"margin": 1}))
    renamed = {"datasets": {"new": config["datasets"]["photos"]}, "limits": {"models": ["mine"]}}
    with pytest.raises(InputError, match="needs the name that it has there: photos"):
        Plan(config | renamed)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda at: save(at / "images/3.png", noise()), "images/3.png has other content"),
        (
            lambda at: (at / "masks/3.png").unlink(),
            "masks/3.png has other content here, or is missing",
        ),
        (
            lambda at: [
                save(at / "images/9.png", noise()),
                save(at / "masks/9.png", grey(corner(9))),
            ],
            "has no result for object 1 of 9.png",
        ),
        (
            lambda at: [path.unlink() for path in at.glob("*/3.png")],
            "object 1 of 3.png isn't among this run's",
        ),
    ],
)
def test_other_files_are_named(tmp_path, config, spoil, message):
    spoil(tmp_path / "photos")
    target = "out/baselines/scores/tight/photos.parquet"
    assert message in snakemake(tmp_path, config, target, succeeds=False)


def test_a_checkpoint_joins_the_committed_replication(tmp_path, small_sam_path):
    config = shipped_config("replication.yaml") | {"data_dir": str(tmp_path / "data")}
    config["baselines"] = str(CHECKOUT / "results/replication/bundle.zip")
    config["models"]["mine"] = {"weights": str(small_sam_path)}
    config["limits"]["models"] = ["mine", "vit_b"]
    plan = snakemake(tmp_path, config, "limits_table2", "-n", succeeds=False)  # It has no data.
    assert {"take_baseline", "score_boxes"} <= planned_rules(plan)
    assert "scores/mine/drive" in plan and "baselines/scores/vit_b/drive" in plan
    assert "features/vit_b" not in plan and "sam-vit-base" not in plan
    with pytest.raises(InputError, match="seed: it is 1 here, but 0 there"):
        Plan(deepcopy(config) | {"seed": 1})
