"""A few objects of each committed part, made again from the samples, get the committed numbers.

Results don't depend on shards, so a data set in very many of them has one with a single image.
`limits_remedies` is left out, as are the count search and the fine-tuning of Prompting, since they
depend on every image of their data sets.
"""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest

from samscope.core.hashing import stable_hash
from samscope.core.table_files import read_table
from support.workflow import CHECKOUT, shipped_config, snakemake

SHARDS = 997
KEYS = ["image", "object", "model", "method", "condition", "selection", "step"]
KEYS += ["strategy", "quirk", "attempt"]
TRAINED = ["tuned_decoder", "prompt_tokens"]
# Each part's file in the results folder, and the data set that is tried.
PARTS = [
    ("objects/{dataset}/{shard}.shapes.parquet", "drive"),
    ("objects/{dataset}/{shard}.textures.parquet", "cod10k"),
    ("scores/vit_b/{dataset}/{shard}.box.parquet", "cod10k"),
    ("scores/sam2_tiny/{dataset}/{shard}.box.parquet", "cod10k"),
    ("scores/vit_h/{dataset}/{shard}.box.parquet", "cod10k"),
    ("controls/{dataset}/{shard}.parquet", "cod10k"),
    ("controls/{dataset}/{shard}.parquet", "branching"),
    ("scores/vit_b/{dataset}/{shard}.vote.parquet", "synthetic"),
    ("gaps/sam2_tiny/{dataset}/{shard}.parquet", "lattices"),
    ("gaps/sam2_tiny/{dataset}/{shard}.parquet", "magnified"),
    ("prompting/{dataset}/quirks.parquet", "cow"),
    ("prompting/{dataset}/tries.parquet", "cow"),
    ("prompting/{dataset}/clicks.parquet", "cow"),
    ("controls/{dataset}/0.parquet", "cow"),
    ("people/{dataset}/{shard}.parquet", "pointed"),
    ("refined/{dataset}/{shard}.parquet", "davis345"),
    ("stages/sam2_tiny/{dataset}.parquet", "cracks"),
    ("scores/vit_b/{dataset}/{shard}.box.parquet", "styled"),
]


def committed(pattern, dataset):
    with zipfile.ZipFile(CHECKOUT / "results/replication/bundle.zip") as bundle:
        names = {pattern.format(dataset=dataset, shard=shard) for shard in range(2)}
        names = sorted(names.intersection(bundle.namelist()))
        return pd.concat(pd.read_parquet(io.BytesIO(bundle.read(name))) for name in names)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("remade")


def remake(folder, samples, pattern, dataset, group):
    config = shipped_config("replication.yaml") | {"results_dir": dataset, "cache_dir": "cache"}
    config["data_dir"] = str(samples)
    config["models"]["vgg19"] = {"weights": str(samples / "weights/vgg19_first_five.safetensors")}
    # The conditions that train, and the later intensities, would take a quarter of an hour.
    config["limits"]["stage_fitting"]["steps"] = 1
    config["datasets"]["styled"]["intensities"] = 2
    if "{shard}" in pattern:
        config["datasets"][dataset]["shards"] = SHARDS
    elif "stands_for" in config["datasets"][dataset]:
        config["datasets"][dataset]["limit"] = 1  # A lower limit keeps some of the same images.
    target = f"{dataset}/{pattern.format(dataset=dataset, shard=stable_hash(group) % SHARDS)}"
    snakemake(folder, config, target)
    return read_table(folder / target)


@pytest.mark.slow
@pytest.mark.parametrize(("pattern", "dataset"), PARTS)
def test_a_part_made_again_has_the_committed_numbers(folder, samples, pattern, dataset):
    kept = committed(pattern, dataset)
    groups = kept if "group" in kept else committed(PARTS[0][0], dataset)
    smallest = groups.groupby("group")["image"].nunique().idxmin()
    ours = remake(folder, samples, pattern, dataset, smallest)
    if "condition" in kept:
        ours, kept = (x[~x["condition"].isin(TRAINED)] for x in (ours, kept))
    if dataset == "styled":  # Only the first of two intensities is also the first of eight.
        ours = ours[~ours["image"].str.endswith("/2")]
    keys = [key for key in KEYS if key in kept]
    kept = kept[kept["image"].isin(ours["image"])]
    ours, kept = (rows.sort_values(keys, kind="stable") for rows in (ours, kept))
    assert len(ours) and ours[keys].to_numpy().tolist() == kept[keys].to_numpy().tolist()
    # Another CPU rounds differently, which moves a few pixels at a mask's edge.
    worst = {}
    for column in kept.select_dtypes("number"):
        is_count = column.startswith(("tp", "fp", "fn"))
        scale = max(kept[column].abs().max(), 300 if is_count else 1)
        error = np.nanmax([0, *abs(ours[column].to_numpy(float) - kept[column].to_numpy(float))])
        assert ours[column].isna().tolist() == kept[column].isna().tolist()
        worst[column] = error / scale
    print(pattern, dataset, f"{len(ours)} rows, off by at most {max(worst.values()):.1e}")
    assert max(worst.values()) < 0.01, worst
