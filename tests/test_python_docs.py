"""The public docstrings, and docs/python.md, whose reference is generated from them."""

import doctest
import inspect
import re
import runpy
import shutil

import pytest

from samscope.models.registry import HUB_NAMES
from support.commands import few_steps, write_lines
from support.workflow import CHECKOUT

PAGE = (CHECKOUT / "docs/python.md").read_text(encoding="utf-8")
NEED_WEIGHTS = ("separability", "load_model", "Model.embed", "Model.predict")


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(CHECKOUT / "docs/python_reference.py"))


def test_the_reference_is_up_to_date(script):
    assert script["with_reference"](PAGE) == PAGE, "Run `python docs/python_reference.py`."


def test_each_public_function_documents_its_parameters_its_result_and_an_example(script):
    for name, function in script["PUBLIC"].items():
        sections = script["sections"](function)
        assert {"Parameters", "Returns", "Examples"} <= sections.keys(), name
        assert sections["Returns"] and ">>> " in sections["Examples"], name
        documented = ", ".join(field for field, _, _ in script["fields"](sections["Parameters"]))
        taken = set(inspect.signature(function).parameters) - {"self"}
        assert set(documented.split(", ")) == taken, name


@pytest.mark.parametrize(
    "name",
    [
        "cpr",
        "dogd",
        "sample_points",
        *(pytest.param(x, marks=pytest.mark.slow) for x in NEED_WEIGHTS),
    ],
)
def test_the_example_runs(script, name):
    """test_library.py runs the examples that need a data set."""
    [example] = doctest.DocTestFinder().find(script["PUBLIC"][name], globs={})
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


@pytest.mark.slow
def test_the_guide_runs_from_top_to_bottom(tmp_path, small_sam_path, monkeypatch):
    images, _ = write_lines(tmp_path, range(6))
    shutil.copytree(images, tmp_path / "new")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(HUB_NAMES, "vit_b", str(small_sam_path))
    guide, names = PAGE.partition("## Reference")[0], {}
    with few_steps():
        exec("\n".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)), names)
    assert len(list((tmp_path / "segmented/masks").iterdir())) == 6
    assert len(names["objects"]) == 12 and names["masks"].shape == (4, *names["mask"].shape)
