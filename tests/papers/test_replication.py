"""What is committed of the replication is what its bundle gives."""

import io
import re
import runpy
import zipfile

import pandas as pd
import pytest

from samscope.pipeline.bundle import read_manifest, read_parts
from samscope.pipeline.plan import Plan
from support.latex import assert_fits_a_paper
from support.workflow import CHECKOUT, shipped_config

FOLDER = CHECKOUT / "results/replication"
PUBLISH = runpy.run_path(str(CHECKOUT / "docs/publish.py"))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return PUBLISH["rebuild"](tmp_path_factory.mktemp("r"))


@pytest.mark.slow
@pytest.mark.in_ci
def test_the_tables_and_the_findings_are_the_bundles(results):
    rebuilt = PUBLISH["files_from"](results)
    files = *FOLDER.rglob("*.*"), *FOLDER.with_name("benchmark").rglob("*.*")
    committed = {path.relative_to(CHECKOUT) for path in files if path.suffix != ".zip"}
    assert committed == {name for name in rebuilt if name.parts[0] == "results"}
    for name, content in rebuilt.items():
        if name.suffix == ".csv":  # Another CPU may round the last digit the other way.
            ours, theirs = pd.read_csv(io.BytesIO(content)), pd.read_csv(CHECKOUT / name)
            pd.testing.assert_frame_equal(ours, theirs, atol=2e-6, obj=str(name))
        elif name.suffix in (".md", ".sha256"):
            assert content.decode() == (CHECKOUT / name).read_text(encoding="utf-8"), name
        elif name.suffix == ".html":
            committed_page = (CHECKOUT / name).read_text(encoding="utf-8")
            assert _text_of(content.decode()) == _text_of(committed_page)


def _text_of(report):
    """Return a report's lines, without its pictures, its downloads and its commits."""
    return re.sub(r"<dt>Commits.*|<[^>]*>", " ", report).splitlines()


@pytest.mark.slow
@pytest.mark.in_ci
def test_every_table_and_plot_fits_a_two_column_paper(results):
    text = assert_fits_a_paper(results)
    assert "Published, on other data" in text and "Massachusetts Roads" in text


def test_the_bundle_is_of_the_shipped_config_and_of_real_data():
    kept = Plan({"bundle": str(FOLDER / "bundle.zip")}).config
    shipped = Plan(shipped_config("replication.yaml")).config
    for key in "seed", "datasets", "limits", "prompting":
        assert kept[key] == shipped[key]
    assert not [name for name, each in kept["datasets"].items() if each["kind"].startswith("demo")]


def test_each_part_says_what_made_it():
    manifest, parts = read_manifest(FOLDER / "bundle.zip"), read_parts(FOLDER / "bundle.zip")
    assert sorted(parts) == manifest["files"] and manifest["config"]["precision"] != "auto"
    for name, part in parts.items():
        assert part["data"] and all(re.fullmatch("[0-9a-f]{40}", x) for x in part["commits"]), name
        assert part["commits"] or name.startswith("inputs/")
        assert {f"inputs/{x}.sha256" for x in part["data"]} <= parts.keys()
        if name.startswith(("scores/", "prompting/")):
            assert part["weights"] and part["precisions"], name


def test_it_is_small_and_holds_numbers_alone():
    assert sum(path.stat().st_size for path in FOLDER.rglob("*.*")) < 14e6
    assert (FOLDER / "bundle.zip").stat().st_size < 4e6
    with zipfile.ZipFile(FOLDER / "bundle.zip") as archive:
        for name in archive.namelist():
            content = archive.read(name)
            if name.endswith(".parquet"):
                table = pd.read_parquet(io.BytesIO(content))
                assert not {"mask", "xs", "ys", "box"} & set(table), name
                content = table.to_csv().encode()
            assert not re.search(rb"""(^|[\s,"'])[/~]\w*/""", content), name
