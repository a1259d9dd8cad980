"""Several seeds in one run, and the settings of tree-likeness."""

import re

import pandas as pd
import pytest

import samscope
from support.layouts import corner
from support.workflow import own_config, read_csv, run_in_process, snakemake

TARGET = "limits_mask_choice"


@pytest.fixture
def config(tmp_path):
    config = own_config(tmp_path, mine={}) | {"seeds": [4, 5, 6]}
    config["datasets"]["photos"]["box_points"] = [2, 1]
    return config


def test_a_table_has_the_mean_and_the_spread_of_separate_runs(tmp_path, config):
    snakemake(tmp_path, config | {"keep_in": "b.zip"}, TARGET)
    # Each job of a class encodes its first image, to recognise the model.
    photos = re.findall(r"\(60, 90, 3\) \d+", (tmp_path / "embedded.txt").read_text())
    assert sorted(map(photos.count, set(photos))) == [1, 1, 1, 1, 3]
    table, alone = read_csv(tmp_path / "out", TARGET), {}
    for seed in config["seeds"]:
        snakemake(tmp_path, config | {"seeds": [seed], "results_dir": f"s{seed}"}, TARGET)
        alone[seed] = read_csv(tmp_path / f"s{seed}", TARGET)["value"]
    separate = pd.DataFrame(alone)
    assert table["seed_sd"].max() > 0.01
    for column, expected in {
        "value": separate.mean(axis=1),
        "seed_sd": separate.std(axis=1),
    }.items():
        assert table[column].tolist() == pytest.approx(expected.tolist(), abs=1e-5, nan_ok=True)
    assert "±" in (tmp_path / f"out/tables/{TARGET}.md").read_text()

    snakemake(tmp_path, config | {"keep_in": "b.zip"}, "keep")
    run_in_process(tmp_path, TARGET, "--config", "bundle=b.zip", "results_dir=again")
    assert read_csv(tmp_path / "again", TARGET).equals(table)


def test_three_seeds_encode_a_photo_once(tmp_path, config, small_sam_path):
    config["models"]["mine"] = {"weights": str(small_sam_path)}
    snakemake(tmp_path, config | {"precision": "fp32"}, TARGET)
    logs = sorted((tmp_path / "out").rglob("logs/embed_images/mine/photos/0.log"))
    assert [re.search(r"Encoded (\d) of 5", x.read_text())[1] for x in logs] == ["5", "0", "0"]
    assert len(list((tmp_path / "out").rglob("embeddings/*/*.safetensors"))) == 5


def test_the_radius_and_the_windows_can_be_set(tmp_path):
    settings = {"radius": 4, "windows": [21, 5], "longest_side": "native"}
    config = own_config(tmp_path, mine={}) | {"tree_likeness": settings}
    snakemake(tmp_path, config, "limits_table2", "limits_table6")
    objects = pd.read_parquet(tmp_path / "out/objects/photos/0.shapes.parquet")
    assert objects["cpr_4"][0] == samscope.cpr(corner(4), 4)
    assert objects["dogd_21_5"][0] == pytest.approx(samscope.dogd(corner(4), 21, 5))
    table = read_csv(tmp_path / "out", "limits_table2")
    assert table[["R", "a", "b"]].max().tolist() == [4, 21, 5]
    assert table["stand_ins"].str.contains("radius of 4").all()
    assert read_csv(tmp_path / "out", "limits_table6")["R"].unique().tolist() == [1, 3, 5, 7, 9, 11]
