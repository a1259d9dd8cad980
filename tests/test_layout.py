"""What keeps the source easy to find one's way in."""

import re
import runpy
import subprocess
import sys

import pytest

from support.workflow import CHECKOUT, shipped_config, snakemake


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


@pytest.mark.parametrize(
    ("env", "absent"),
    [
        ("data", ["torch", "safetensors", "huggingface_hub"]),
        ("models", ["matplotlib", "pooch", "albumentations"]),
    ],
)
def test_each_step_imports_only_what_its_conda_env_has(env, absent):
    rules = "".join(path.read_text() for path in (CHECKOUT / "workflow/rules").iterdir())
    modules = set(re.findall(rf'conda_env\("{env}"\).*?call\(\s*"([\w.]+):', rules, re.DOTALL))
    assert len(modules) > 5
    script = f"""
import sys
class Absent:
    def find_spec(self, name, *_):
        if name in {["snakemake", *absent]}:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
import {", ".join(f"samscope.{name}" for name in modules)}
"""
    subprocess.run([sys.executable, "-c", script], check=True)
