"""Both papers on small random networks: the scorecard, the report, and the bundle."""

import json
import re
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from samscope.papers.registry import ARTIFACTS
from support.workflow import (
    both_papers_config,
    planned_rules,
    read_tables,
    run_in_process,
    snakemake,
)

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(scope="module")
def run(tmp_path_factory, small_sam_path, random_resnet_path):
    """A run of both papers, with its bundle."""
    folder = tmp_path_factory.mktemp("whole")
    config = both_papers_config(folder, small_sam_path, random_resnet_path)
    snakemake(folder, config, "all", "bundle")
    return folder, config


def from_bundle(folder, bundle, *targets, results="rebuilt", succeeds=True):
    settings = ["--config", f"bundle={bundle}", f"results_dir={results}"]
    return run_in_process(folder, *targets, *settings, succeeds=succeeds)


def refusal(*arguments, **options):
    return from_bundle(*arguments, **options, succeeds=False)


def test_a_run_on_stand_ins_never_says_reproduced(run):
    tables = run[0] / "out/tables"
    card = pd.read_csv(tables / "scorecard.csv")
    assert set(card["paper"]) == {"Limits", "Prompting"}
    assert card["stand_ins"].notna().all() and set(card["verdict"]) == {"not comparable"}
    assert all("reproduced" not in path.read_text() for path in tables.glob("scorecard.*"))


def test_snakemakes_report_has_captions_and_tables_that_it_can_show(run):
    folder, config = run
    snakemake(folder, config, "--report", "report.html")
    page = (folder / "report.html").read_text()
    for text in ("Scorecard", "Table 02", "prompting_table4.html", "How far CPR and DoGD agree"):
        assert text in page


def test_the_report_is_part_of_all_and_says_what_made_it(run):
    page = (run[0] / "out/report.html").read_text()
    assert "This run uses generated images." in page and 'id="limits_figure9"' in page
    assert "samscope run limits_table2 --cores all --configfile config.yaml<" in page
    weights = json.loads((run[0] / "out/weights/sam.json").read_text())
    assert weights["sha256"] in page and str(run[0].parent) not in page
    assert "Table 1, Figure 4" in page and "needs limits.synthetic in the config" in page


def test_the_report_shows_what_a_run_has_and_starts_no_other_table(run, tmp_path):
    bundle = run[0] / "out/bundle.zip"
    assert "run the target `report`" in from_bundle(tmp_path, bundle, "limits_table2")
    (stray := tmp_path / "rebuilt/tables/limits_figure13").mkdir()
    (stray / "panels.json").write_text("No job made this.")
    output = from_bundle(tmp_path, bundle, "limits_figure13", "report")
    assert planned_rules(output) == {"limits_figure13", "report"}
    assert output.partition("Open these first:")[2].split()[0] == "rebuilt/report.html"
    page = (tmp_path / "rebuilt/report.html").read_text()
    assert re.findall(r'<article id="(\w+)"', page) == ["limits_table2", "limits_figure13"]
    assert "This run has no verdicts" in page


def test_a_bundle_rebuilds_every_table_and_plot_with_no_data_or_model(run, tmp_path):
    original = run[0] / "out"
    output = from_bundle(tmp_path, original / "bundle.zip")
    others = planned_rules(output) - set(ARTIFACTS)
    assert others == {"unpack_bundle", "scorecard", "report", "default"}
    assert read_tables(tmp_path / "rebuilt") == read_tables(original)
    plots = list((tmp_path / "rebuilt/figures").glob("*.png"))
    assert len(plots) == 5
    assert all(p.read_bytes() == (original / "figures" / p.name).read_bytes() for p in plots)


def test_a_table_from_a_bundle_says_what_made_its_numbers(run, tmp_path):
    from_bundle(tmp_path, run[0] / "out/bundle.zip", "limits_table2")
    ours, theirs = (
        json.loads((results / "provenance/tables/limits_table2.csv.json").read_text())
        for results in (tmp_path / "rebuilt", run[0] / "out")
    )
    assert ours == theirs and ours["precisions"] == ["fp32"] and list(ours["weights"]) == ["sam"]


def test_a_bundle_draws_no_gallery_and_overwrites_no_run(run, tmp_path):
    bundle = run[0] / "out/bundle.zip"
    assert "a bundle holds none" in refusal(tmp_path, bundle, "limits_figure9")
    assert "holds a run of its own" in refusal(tmp_path, bundle, results=bundle.parent)


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ({"format": 2}, "from a later samscope"),
        ({"format": 1, "files": ["../outside.csv"]}, "lists the file '../outside.csv'"),
    ],
)
def test_a_bad_bundle_is_refused(tmp_path, manifest, message):
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        archive.writestr("bundle.json", json.dumps(manifest))
    assert message in refusal(tmp_path, "bad.zip")


@pytest.mark.parametrize("stored", sorted(STORED.iterdir()), ids=lambda folder: folder.name)
def test_a_bundle_of_each_format_still_gives_its_tables(tmp_path, stored):
    tables = {path.stem: pd.read_csv(path) for path in stored.glob("*.csv")}
    output = from_bundle(
        tmp_path, stored / "bundle.zip", *tables, "prompting_mask_choice", "scorecard"
    )
    assert "limits_controls needs controls, which the bundle doesn't hold" in output
    for name, expected in tables.items():
        ours = pd.read_csv(tmp_path / f"rebuilt/tables/{name}.csv")
        matched = expected.drop(columns="value").merge(ours, how="left")
        assert matched["value"].tolist() == pytest.approx(expected["value"].tolist())
