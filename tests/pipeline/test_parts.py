"""A long run in parts, each of which `keep` adds to a bundle of numbers alone."""

import io
import json
import shutil
import zipfile
from copy import deepcopy
from functools import partial

import pandas as pd
import pytest

from samscope.core.code_hash import code_hash
from samscope.core.errors import InputError
from samscope.pipeline.bundle import read_manifest, read_parts, update_bundle
from samscope.pipeline.provenance import commit
from support.workflow import read_tables, run_in_process, small_config, snakemake


@pytest.fixture(scope="module")
def kept(tmp_path_factory, small_sam_path):
    """The second part runs as on a new machine, and gives one of its sets a second model."""
    folder, config = tmp_path_factory.mktemp("parts"), small_config(small_sam_path, count=3)
    config["models"]["costly"] = config["models"]["sam"]
    scenes = config["datasets"]["scenes"]
    config["datasets"] |= {"more": scenes, "most": scenes}
    config["limits"] = {
        "models": ["sam", "costly"],
        "only_on": {"costly": ["most"]},
        "search": "scenes",
        "detailed": ["more", "most"],
    }
    config["keep_in"], tables = "kept/bundle.zip", {}
    for targets in (["limits_search"], ["limits_table2", "limits_controls", "limits_kinds"]):
        shutil.rmtree(folder / "out", ignore_errors=True)
        snakemake(folder, config, *targets)
        snakemake(folder, config, "keep")
        tables |= read_tables(folder / "out")
    return folder, config, tables


def test_the_bundle_rebuilds_the_tables_of_every_part(kept, tmp_path):
    folder, _, tables = kept
    targets = {name.partition(".")[0] for name in tables}
    settings = ["--config", f"bundle={folder}/kept/bundle.zip", "results_dir=rebuilt"]
    run_in_process(tmp_path, *targets, *settings)
    assert read_tables(tmp_path / "rebuilt") == tables


def test_a_costly_model_is_scored_only_on_its_own_sets(kept):
    for name in ("limits_table2", "limits_controls", "limits_kinds"):
        table = pd.read_csv(io.StringIO(kept[2][f"{name}.csv"]))
        datasets = table.groupby("model")["dataset"].agg(set)
        assert datasets["costly"] == {"most"} and datasets["sam"] >= {"more", "most"}
    assert not (kept[0] / "out/features/costly/more").exists()


def test_it_holds_no_mask_point_or_path(kept, small_sam_path):
    with zipfile.ZipFile(kept[0] / "kept/bundle.zip") as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    tables = [pd.read_parquet(io.BytesIO(x)) for name, x in contents.items() if "parquet" in name]
    columns = {column for table in tables for column in table}
    assert "tp_0" in columns and not columns & {"mask", "xs", "ys", "box"}
    everything = b"".join(contents.values())
    assert small_sam_path.name.encode() in everything
    assert str(small_sam_path.parent).encode() not in everything


def test_each_part_says_what_made_it(kept):
    parts = read_parts(kept[0] / "kept/bundle.zip")
    for name, model in {"sam/scenes": "sam", "costly/most": "costly"}.items():
        part = parts[f"scores/{name}/0.box.parquet"]
        assert part["commits"] == [commit()] * bool(commit()) and part["precisions"] == ["fp32"]
        assert list(part["weights"]) == [model]
        step = "samscope.inference.steps:embed_images"
        assert part["steps"][step] == code_hash(step)


def test_a_table_is_kept_even_if_its_claims_controls_were_not_asked_for(kept):
    folder, config, _ = kept
    shutil.rmtree(folder / "out/controls")
    snakemake(folder, config | {"keep_in": "other.zip"}, "keep")
    with zipfile.ZipFile(folder / "other.zip") as archive:
        assert "controls/more/0.parquet" in archive.namelist()


def test_a_part_with_other_settings_is_refused(kept):
    folder, config, _ = kept
    before = (folder / "kept/bundle.zip").read_bytes()
    changed = config | {"separability": {"recipe": "paper"}}
    assert "other `separability.recipe`" in snakemake(folder, changed, "keep", succeeds=False)
    assert (folder / "kept/bundle.zip").read_bytes() == before


def test_a_part_that_adds_a_setting_to_an_earlier_data_set_is_refused(kept, tmp_path):
    bundle = shutil.copy(kept[0] / "kept/bundle.zip", tmp_path)
    config = read_manifest(bundle)["config"]
    keep = partial(update_bundle, [], bundle=bundle, drop=[], results=str(kept[0] / "out"))
    with pytest.raises(InputError, match="other `datasets.most.limit`"):
        keep(config=config, given={"most": ["count", "limit"], "new": ["limit"]})
    with pytest.raises(InputError, match="other `seeds`"):
        keep(config=config | {"seeds": [0, 1]})


@pytest.mark.parametrize("name", ["x/net.pt2", "tables/limits_table2/panels.json", "tables/a.csv"])
def test_a_bundle_may_hold_only_data(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "bundle.zip", "w") as archive:
        archive.writestr("bundle.json", json.dumps({"format": 1, "config": {}, "files": [name]}))
    with pytest.raises(InputError, match="it lists the file"):
        read_manifest(tmp_path / "bundle.zip")


def test_a_bundles_weights_are_never_fetched(kept, tmp_path):
    settings = ["-n", "--config", f"bundle={kept[0]}/kept/bundle.zip", "results_dir=out"]
    assert "fetch_weights" not in run_in_process(tmp_path, "all", "bundle", *settings)
    refusal = run_in_process(tmp_path, "out/weights/sam.json", *settings, succeeds=False)
    assert "No rule to produce" in refusal


def test_a_changed_data_set_is_kept_only_once_all_of_its_files_are_dropped(kept, tmp_path):
    bundle = shutil.copy(kept[0] / "kept/bundle.zip", tmp_path)
    before = read_manifest(bundle)
    config = deepcopy(before["config"])
    config["datasets"]["most"]["count"] += 1

    def keep(*drop, **changes):
        results = str(kept[0] / "out")
        update_bundle([], bundle=bundle, drop=drop, results=results, config=config | changes)

    every = "*/most/*", "skipped/most.csv"
    for drop, changes, message in [
        ((), {}, "other `datasets.most.count`. Name another file, or `drop`"),
        (("scores/*/most/*",), {}, "other `datasets.most.count`"),
        (every, {"seed": 1}, "other `seed`. Name another file.$"),
        ((*every, "typo/*"), {}, "typo/. matches no file"),
    ]:
        with pytest.raises(InputError, match=message):
            keep(*drop, **changes)
        assert read_manifest(bundle) == before
    keep(*every)
    left = [name for name in before["files"] if "most" not in name]
    assert read_manifest(bundle)["files"] == sorted(read_parts(bundle)) == left
    with zipfile.ZipFile(bundle) as archive:
        assert not [name for name in archive.namelist() if "most" in name]
