"""The recipes of docs/development.md, each followed to the letter in a copy of the checkout.

The quick tests call the new entries from Python. The slow ones build both papers with them, in a
run that has no stand-ins, as one on the papers' own data and models would.
"""

import json
import re
import subprocess
import sys

import pandas as pd
import pytest

from samscope.papers.prompting.inputs import PAPER_STRATEGIES
from support.layouts import corner, grey, noise, save
from support.workflow import CHECKOUT, both_papers_config, copy_checkout, snakemake_process

# Each block of the docs starts with a comment that names its file, and any registry in that file.
BLOCKS = re.findall(
    r"```python\n# ([\w/.]+\.(?:py|smk))(?:, in (\w+))?\n(.*?)```",
    (CHECKOUT / "docs/development.md").read_text(),
    re.DOTALL,
)
EXTENTS = [corner(4 + 3 * number).sum() / 40**2 for number in range(5)]
CALLS = """
import json, sys
from pathlib import Path
from types import SimpleNamespace
import numpy as np, samscope
from samscope.auditing.evaluation import OBJECT_COLUMNS
from samscope.cli.main import main
from samscope.datasets.reading import list_images
from samscope.datasets.reading import DatasetSummary
from samscope.datasets.unlabelled import list_unlabelled
from samscope.measures.objects import measure_shapes
from samscope.papers.limits.analysis.extents import mean_extent
from samscope.stats.estimates import Bootstrap

records = DatasetSummary(list_images(Path("../mine"), {"kind": "cases"}, "cases", 0)).records
objects = measure_shapes(records, {"longest_side": "native", "dogd_region": "frame"}, 0)
[cell] = mean_extent(SimpleNamespace(objects=objects), Bootstrap(20))
batch = list_unlabelled(Path("../boxed"), Path("../boxed"), Path("../out"))
data = samscope.read_dataset("../boxed", "../boxed")
points = samscope.sample_points("innermost", np.zeros((5, 5), np.uint8), np.ones((5, 5)), 1)
print(json.dumps({
    "points": points.tolist(),
    "extents": dict(zip(objects["image"], objects["extent"])),
    "reported": list(OBJECT_COLUMNS),
    "cell": [cell["n"], cell["value"]],
    "boxes": [[batch.categories[b.category], b.corners((60, 90))] for b in batch.images[0].boxes],
    "audited": [len(list(data)), *data.skipped["reason"]],
}))
sys.argv[1:] = "audit", "--help"
main()
"""


def follow_recipes(package):
    for name, registry, code in BLOCKS:
        path = package / name
        if registry:
            opening = rf"^{registry}\b.* = [\[{{]\n"
            text, found = re.subn(
                opening, lambda line, code=code: line[0] + code, path.read_text(), flags=re.M
            )
            assert found == 1
            path.write_text(text)
        else:
            path.write_text(f"{path.read_text()}\n\n{code}" if path.suffix == ".smk" else code)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = copy_checkout(tmp_path_factory.mktemp("recipes"))
    follow_recipes(folder / "workflow/samscope")
    for number in range(5):
        save(folder / f"mine/case{number}/photo.png", noise(number))
        save(folder / f"mine/case{number}/mask.png", grey(corner(4 + 3 * number)))
    save(folder / "boxed/a.png", noise())
    (folder / "boxed/a.csv").write_text("cat,10,5,29,19\n")
    return folder


@pytest.fixture(scope="module")
def called(checkout):
    """What each new entry gives. One process serves all, since registries are read on import."""
    output = subprocess.check_output([sys.executable, "-c", CALLS], cwd=checkout / "workflow")
    results, _, usage = output.decode().partition("\n")
    return json.loads(results) | {"usage": usage}


@pytest.fixture(scope="module")
def project(checkout, small_sam_path, random_resnet_path):
    folder = checkout
    with (folder / "workflow/samscope/core/stand_ins.py").open("a") as file:
        file.write("merge_stand_ins = lambda labels: ''")
    config = both_papers_config(folder, small_sam_path, random_resnet_path)
    config["datasets"] = {"scenes": {"kind": "cases", "path": str(folder / "mine")}}
    snakemake_process(folder, config, "all", checkout=folder)
    return folder


def table(project, name):
    return pd.read_csv(project / f"out/tables/{name}.csv")


def test_each_recipe_is_one_entry():
    registries = [registry for _, registry, _ in BLOCKS if registry]
    assert sorted(registries) == ["LABEL_FORMATS", "LIMITS", "MEASURES", "READERS", "_METHODS"]


def test_a_new_strategy_is_a_prompt_of_the_library_and_the_audit(called):
    assert called["points"] == [[2, 2]] and "innermost" in called["usage"]


def test_a_new_measure_is_taken_of_a_new_readers_objects_and_tabulated(called):
    assert [called["extents"][f"case{number}"] for number in range(5)] == pytest.approx(EXTENTS)
    assert "extent" in called["reported"]
    assert called["cell"] == pytest.approx([5, sum(EXTENTS) / 5])


def test_a_new_label_format_is_read_by_segment_and_the_audit(called):
    assert called["boxes"] == [["cat", [10, 5, 29, 19]]]
    count, *reasons = called["audited"]
    assert count == 0 and "a box but no mask" in " ".join(reasons)


@pytest.mark.slow
def test_the_scorecard_needs_no_stand_in(project):
    assert table(project, "prompting_table1")["stand_ins"].isna().all()
    card = table(project, "scorecard")
    assert set(card["paper"]) == {"Limits", "Prompting"}
    assert set(card["stand_ins"]) == {"only part of the paper's cells"}


@pytest.mark.slow
@pytest.mark.parametrize("number", range(1, 5))
def test_a_new_strategy_gets_a_column(project, number):
    assert "innermost" in set(table(project, f"prompting_table{number}")["strategy"])


@pytest.mark.slow
def test_a_new_strategy_stays_out_of_the_papers_average(project):
    rows = table(project, "prompting_table1").query(
        "dataset == 'average' and statistic == 'pct_change_vs_clicks'"
    )
    changes = rows.set_index("strategy")["value"]
    card = table(project, "scorecard").set_index("claim")["value"]
    six = changes[list(PAPER_STRATEGIES)].mean()
    assert card["automated_vs_clicks_automated"] == pytest.approx(six, rel=1e-4)
    assert changes["innermost"] != pytest.approx(six, rel=1e-2)


@pytest.mark.slow
def test_a_new_table_shows_a_new_measure_of_a_new_readers_objects(project):
    [row] = table(project, "limits_extent").itertuples()
    assert (row.n, row.value) == (5, pytest.approx(sum(EXTENTS) / 5))
