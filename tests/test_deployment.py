"""The same tables however the workflow is sharded, installed or given its packages."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from support.workflow import CHECKOUT, shipped_config, snakemake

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


def mask_only_config():
    config = shipped_config("config.yaml") | {"results_dir": "out"}
    return config | {"limits": {"models": ["vit_b"], "detailed": ["vessels"]}}


@pytest.fixture(scope="module")
def table11(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    snakemake(folder, mask_only_config(), "limits_table11")
    return (folder / "out/tables/limits_table11.csv").read_text()


@pytest.mark.skipif(not shutil.which("conda"), reason="conda isn't on the PATH")
def test_rules_run_in_their_conda_env(tmp_path, table11):
    output = snakemake(tmp_path, mask_only_config(), "limits_table11", "--sdm", "conda")
    assert "Activating conda environment" in output
    assert (tmp_path / "out/tables/limits_table11.csv").read_text() == table11


def test_a_wheel_carries_the_workflow(tmp_path, table11):
    subprocess.run(["uv", "build", "--wheel", "--out-dir", tmp_path, CHECKOUT], check=True)
    [wheel] = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site packages")
    (folder := tmp_path / "any folder").mkdir()
    snakemake(folder, mask_only_config(), "limits_table11", "--dry-run")  # Writes config.yaml.

    script = "import samscope.cli as cli; assert 'site packages' in cli.__file__; cli.main()"
    arguments = ["run", "limits_table11", "--cores", "2", "--configfile", "config.yaml"]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments],
        cwd=folder,
        env={"PYTHONPATH": str(site), "PATH": "/usr/bin:/bin", "HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert f"{site}/samscope/project/resources/published" in done.stderr
    assert (folder / "out/tables/limits_table11.csv").read_text() == table11
