"""The same tables however the workflow is sharded, installed or given its packages."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig

import numpy as np
import pytest
from PIL import Image

from support.commands import line_scene, write_lines
from support.layouts import block, grey, noise, save
from support.workflow import (
    CHECKOUT,
    read_tables,
    shipped_config,
    small_config,
    snakemake,
    snakemake_process,
    uv,
    write_config,
)

pytestmark = pytest.mark.slow


def test_one_shard_or_five_give_the_same_tables(tmp_path, small_sam_path):
    config = shipped_config("config.yaml") | {"precision": "fp32", "results_dir": "out"}
    config["models"]["vit_b"]["weights"] = str(small_sam_path)
    for name in ("vessels", "roads"):
        config["datasets"][name] |= {"count": 3, "shards": 1}
    config["datasets"]["textures"]["shards"] = 1
    tables = []
    for shards in (1, 5):
        snakemake(tmp_path / str(shards), config | {"shards": shards}, "limits_table4")
        tables.append((tmp_path / f"{shards}/out/tables/limits_table4.csv").read_text())
    assert len(list((tmp_path / "5/out/object_sets/synthetic").iterdir())) == 5
    assert tables[0] == tables[1]
    assert ",kendall_tau,," not in tables[0]


@pytest.mark.skipif(not shutil.which("conda"), reason="conda isn't on the PATH")
def test_rules_give_the_same_tables_in_their_conda_envs(tmp_path, small_sam_path, plain_tables):
    envs = ["--sdm", "conda", "--conda-prefix", CHECKOUT / ".snakemake/conda"]
    output = snakemake_process(tmp_path, small_config(small_sam_path), "limits_table2", *envs)
    assert len(set(re.findall("Activating conda environment: (.*)", output))) == 2
    assert read_tables(tmp_path / "out") == plain_tables


@pytest.mark.skipif(not shutil.which("apptainer"), reason="apptainer isn't on the PATH")
def test_jobs_give_the_same_tables_inside_apptainer(
    tmp_path, small_sam_path, plain_tables, monkeypatch
):
    # Building a real image needs a registry, so this one borrows the machine's programs.
    borrowed = {"/usr", "/bin", "/lib", "/lib64", "/etc", sys.prefix, sys.base_prefix}
    for folder in borrowed:
        (tmp_path / f"image{folder}").mkdir(parents=True, exist_ok=True)
    (programs := tmp_path / "image/opt").mkdir(exist_ok=True)
    (programs / "python").write_text(f'#!/bin/sh\necho inside >&2\nexec {sys.executable} "$@"\n')
    (programs / "python").chmod(0o755)
    monkeypatch.setenv("APPTAINER_BIND", ",".join(sorted(borrowed)))
    monkeypatch.setenv("APPTAINERENV_PATH", "/opt:/usr/bin:/bin")
    # Without /tmp, jobs reach the weights and the results only through the workflow's own binds.
    flags = "--sdm", "apptainer", "--apptainer-args=--userns --no-mount tmp"
    config = small_config(small_sam_path) | {"results_dir": str(tmp_path / "elsewhere")}
    refusal = snakemake_process(tmp_path / "run", config, "limits_table2", *flags, succeeds=False)
    assert "needs `container` in the config" in refusal
    config["container"] = str(tmp_path / "image")
    output = snakemake_process(tmp_path / "run", config, "limits_table2", *flags)
    assert output.count("inside\n") == output.count("Finished jobid") > 5
    assert read_tables(tmp_path / "elsewhere") == plain_tables


@pytest.mark.parametrize("origin", [pytest.param("wheel", marks=pytest.mark.in_ci), "git"])
def test_an_installed_copy_runs_in_any_folder(
    tmp_path, small_sam_path, plain_tables, origin, monkeypatch
):
    uv("venv", "--quiet", "--python", sys.executable, venv := tmp_path / "its venv")
    install = ["pip", "install", "--quiet", "--compile-bytecode", "--python", venv]
    if origin == "wheel":  # It borrows this environment's libraries, which saves minutes.
        uv("build", "--quiet", "--wheel", "--out-dir", tmp_path)
        uv(*install, "--no-deps", *tmp_path.glob("*.whl"))
        [packages] = venv.glob("lib/*/site-packages")
        (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    else:
        uv(*install, f"samscope[pinned] @ git+{CHECKOUT.as_uri()}")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    folder = tmp_path / "any folder"
    write_config(folder, small_config(small_sam_path))
    save(folder / "my images/a.png", noise())
    save(folder / "my images/a_mask.png", grey(block()))

    def samscope(*arguments):
        command = [venv / "bin/samscope", *arguments]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr

    profile = ["--profile", "profiles/gpu", "--configfile", "config.yaml"]
    output = samscope("run", "limits_table2", "--printshellcmds", *profile)
    # The borrowed libraries may lie in the checkout's own .venv.
    assert str(CHECKOUT) not in output.replace(sysconfig.get_path("purelib"), "")
    assert read_tables(folder / "out") == plain_tables
    samscope("run", "limits_table2", "--report", "report.html", *profile)
    flags = ["--out", "my audit", "--model", small_sam_path, "--prompts", "box"]
    samscope("audit", "my images", "my images", *flags)
    assert "a.png" in (folder / "my audit/report.html").read_text()
    if origin == "wheel":  # Fine-tuning takes minutes, so only one of the two does it.
        return
    data, tuned = write_lines(folder / "my lines", range(5)), "my audit/tuned.safetensors"
    samscope("audit", *data, *flags)
    tuning = samscope("tune", *data, "--prompt", "none", "--model", small_sam_path, "--out", tuned)
    assert "encode" not in tuning
    save(folder / "new/b.png", line_scene(99)[0])
    samscope("segment", "new", "--out", "my masks", "--model", tuned)
    assert (
        np.array(Image.open(folder / "my masks/masks/b.png")) == line_scene(99)[1]
    ).mean() > 0.99
    samscope("audit", *data, *flags, "--model", tuned)
    assert json.loads((folder / "my audit/answer.json").read_text())["recommended"]["iou"] > 0.9
