"""What keeps the source easy to find one's way in."""

import re
import runpy
import subprocess
import sys
from itertools import combinations

from samscope.core.project import PACKAGE
from support.workflow import CHECKOUT, shipped_config, snakemake


def test_no_two_names_differ_only_by_an_ending():
    paths = list(PACKAGE.rglob("[!_]*.py"))
    names = sorted({path.stem for path in paths} | {path.parent.name for path in paths})
    stems = {name: re.sub("(ings?|ers?|ions?|ies|es|ed|s|e|y)$", "", name) for name in names}
    assert [(a, b) for a, b in combinations(names, 2) if stems[a] == stems[b]] == []


def test_every_rule_says_what_it_does(tmp_path):
    listed = snakemake(tmp_path, shipped_config("config.yaml"), "--list-rules")
    assert "embed_images (Encode" in listed and "limits_table1 (Rank" in listed
    assert not re.findall(r"^\w+$", listed, re.MULTILINE)
    for path in (CHECKOUT / "workflow/rules").iterdir():
        assert not re.findall(r"rule \w+:\n +\w", path.read_text())


def test_the_docs_list_every_target():
    page = (CHECKOUT / "docs/reproduce.md").read_text()
    assert runpy.run_path(str(CHECKOUT / "docs/list_targets.py"))["listed"](page) == page


def test_the_snakefile_needs_only_snakemake():
    modules = re.findall(
        r"from (samscope\S+)", (CHECKOUT / "workflow/rules/common.smk").read_text()
    )
    script = f"import sys, {', '.join(modules)}; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
