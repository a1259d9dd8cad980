"""What keeps the source easy to find one's way in."""

import re
import runpy
import subprocess
import sys
import tomllib

import pytest

from samscope.core.paths import PACKAGE
from samscope.papers.registry import ARTIFACTS
from support.workflow import CHECKOUT, shipped_config, snakemake


def test_every_rule_says_what_it_does(tmp_path):
    listed = snakemake(tmp_path, shipped_config("config.yaml"), "--list-rules")
    assert "embed_images (Encode" in listed and "limits_table1 (Rank" in listed
    assert not re.findall(r"^\w+$", listed, re.MULTILINE)


def test_each_artifact_has_a_rule_in_its_papers_file():
    for target in ARTIFACTS:
        rules = (CHECKOUT / f"workflow/rules/{target.partition('_')[0]}.smk").read_text()
        [rule] = re.findall(rf"^(?:rule|use rule \w+ as) {target}\b.*\n((?: .*\n)+)", rules, re.M)
        assert re.findall(r'"((?:limits|prompting|leaderboard)\w*)"', rule) == [target] * 3


def test_no_address_hides_an_import_from_a_higher_layer():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    layers = project["tool"]["importlinter"]["contracts"][0]["layers"]
    depth = {name: row for row, names in enumerate(layers) for name in names.split(" | ")}
    for path in PACKAGE.glob("*/**/*.py"):
        own, text = path.relative_to(PACKAGE).parts[0], path.read_text()
        assert not re.search(r"^ *import samscope\.", text, re.M), "code_hash follows `from` only."
        for other in re.findall(r"samscope\.(\w+)[\w.]*:", text):
            assert other == own or depth[other] > depth[own], path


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
        ("models", ["matplotlib", "albumentations"]),
    ],
)
def test_each_step_imports_only_what_its_conda_env_has(env, absent):
    rules = "".join(path.read_text() for path in (CHECKOUT / "workflow/rules").iterdir())
    modules = set(
        re.findall(
            rf'conda_env\("{env}"\).*?(?:step|with_strategies)\(\s*"([\w.]+):', rules, re.DOTALL
        )
    )
    assert len(modules) > 4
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


def test_the_steps_of_a_users_class_need_only_the_light_env():
    rules = "".join(path.read_text() for path in (CHECKOUT / "workflow/rules").iterdir())
    modules = set(re.findall(r'\*\*of_class\(\s*"([\w.]+):', rules))
    script = f"import sys, {', '.join(f'samscope.{name}' for name in modules)}\n"
    script += "assert not {'torch', 'huggingface_hub', 'snakemake'} & set(sys.modules)"
    assert len(modules) == 3
    subprocess.run([sys.executable, "-c", script], check=True)
