"""The recipes of docs/development.md, each followed to the letter in a copy of the checkout.

The same run has no stand-ins, as one on the papers' own data and models would.
"""

import re
import subprocess
import sys

import pandas as pd
import pytest

from samscope.papers.prompting.inputs import PAPER_STRATEGIES
from support.layouts import corner, grey, noise, save
from support.workflow import CHECKOUT, both_papers_config, copy_checkout, snakemake

# Each block of the docs starts with a comment that names its file, and any registry in that file.
BLOCKS = re.findall(
    r"```python\n# ([\w/]+\.py)(?:, in (\w+))?\n(.*?)```",
    (CHECKOUT / "docs/development.md").read_text(),
    re.DOTALL,
)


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
            path.write_text(code)


@pytest.fixture(scope="module")
def project(tmp_path_factory, small_sam_path, random_resnet_path):
    folder = copy_checkout(tmp_path_factory.mktemp("recipes"))
    follow_recipes(folder / "workflow/samscope")
    with (folder / "workflow/samscope/core/stand_ins.py").open("a") as file:
        file.write("merge_stand_ins = lambda labels: ''")
    for number in range(5):
        save(folder / f"mine/case{number}/photo.png", noise(number))
        save(folder / f"mine/case{number}/mask.png", grey(corner(4 + 3 * number)))
    config = both_papers_config(folder, small_sam_path, random_resnet_path)
    config["datasets"] = {"scenes": {"kind": "cases", "path": str(folder / "mine")}}
    snakemake(folder, config, "all", checkout=folder)
    return folder


def table(project, name):
    return pd.read_csv(project / f"out/tables/{name}.csv")


def test_each_recipe_is_one_entry():
    registries = [registry for _, registry, _ in BLOCKS if registry]
    assert sorted(registries) == ["LIMITS", "MEASURES", "READERS", "_METHODS"]


def test_the_scorecard_needs_no_stand_in(project):
    assert table(project, "prompting_table1")["stand_ins"].isna().all()
    card = table(project, "scorecard")
    assert set(card["paper"]) == {"Limits", "Prompting"}
    assert set(card["stand_ins"]) == {"only part of the paper's cells"}


@pytest.mark.parametrize("number", range(1, 5))
def test_a_new_strategy_gets_a_column(project, number):
    assert "innermost" in set(table(project, f"prompting_table{number}")["strategy"])


def test_a_new_strategy_stays_out_of_the_papers_average(project):
    rows = table(project, "prompting_table1").query(
        "dataset == 'average' and statistic == 'pct_change_vs_clicks'"
    )
    changes = rows.set_index("strategy")["value"]
    card = table(project, "scorecard").set_index("claim")["value"]
    six = changes[list(PAPER_STRATEGIES)].mean()
    assert card["automated_vs_clicks_automated"] == pytest.approx(six, rel=1e-4)
    assert changes["innermost"] != pytest.approx(six, rel=1e-2)


def test_a_new_table_shows_a_new_measure_of_a_new_readers_objects(project):
    [row] = table(project, "limits_extent").itertuples()
    extents = [corner(4 + 3 * number).sum() / 40**2 for number in range(5)]
    assert (row.n, row.value) == (5, pytest.approx(sum(extents) / 5))


def test_the_library_and_the_command_have_the_new_entries(project):
    script = """
import numpy as np, samscope, sys
from samscope.auditing.evaluation import OBJECT_COLUMNS
from samscope.cli.main import main
print(samscope.sample_points("innermost", np.zeros((5, 5), np.uint8), np.ones((5, 5)), 1))
print(OBJECT_COLUMNS)
sys.argv[1:] = "audit", "--help"
main()
"""
    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=project / "workflow", text=True
    )
    assert output.startswith("[[2 2]]") and "'extent'" in output and "innermost" in output
