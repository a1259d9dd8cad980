"""The profiles: local GPUs, and a real one-node Slurm."""

import os
import re
import shlex
import shutil
import subprocess
from unittest.mock import Mock

import pytest

from samscope.core.errors import InputError
from samscope.pipeline.plan import Plan
from support.workflow import (
    CHECKOUT,
    read_tables,
    run_in_process,
    samscope,
    shipped_config,
    small_config,
    snakemake,
    uv,
    write_config,
)


@pytest.mark.slow
@pytest.mark.in_ci
@pytest.mark.skipif(
    not shutil.which("slurmctld") or os.geteuid() != 0, reason="needs Slurm's daemons, and root"
)
def test_slurm_gives_the_same_tables_offline(tmp_path, small_sam_path, plain_tables):
    # Kept out of the environment, where it would call Slurm at every start of Snakemake.
    uv(
        "pip",
        "install",
        "--quiet",
        "--target",
        tmp_path / "plugin",
        "snakemake-executor-plugin-slurm",
    )
    folder = tmp_path / "run"
    write_config(folder, small_config(small_sam_path) | {"gpu_partition": "cards"})
    impatient = ["--slurm-no-account", "--slurm-init-seconds-before-status-checks", "1"]
    impatient += ["--seconds-between-status-checks", "1"]
    # Each job asks for what its last retry would, which is more than the partitions allow.
    limited = ["--attempt", "3", "--resources", "runtime=100"]
    run = samscope("run", "limits_table2", "--profile", "profiles/slurm", *limited, *impatient)
    script = f"""
        while sleep 3; do scontrol --oneliner show job; done &  # Slurm soon forgets them.
        {shlex.join(run)} --configfile config.yaml; status=$?
        kill $!; scontrol --oneliner show job; [ $status = 0 ] || exit 9
        # What a run that is killed with a job in the queue leaves behind.
        mkdir -p .snakemake/locks .snakemake/slurm_logs && touch .snakemake/locks/0.output.lock
        sbatch --hold --comment rule_left_over --wrap true
        ! {shlex.join(run)} --configfile config.yaml
    """
    done = subprocess.run(
        [CHECKOUT / "tests/support/with-slurm.sh", "bash", "-c", script],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "plugin")},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stderr
    assert read_tables(folder / "out") == plain_tables
    assert re.search(r"Slurm still has jobs for .* Run: scancel \d+", done.stderr)
    lines = re.finditer(r"(?m)^.*Comment=rule_(\w+?)(?:_wildcards| ).*", done.stdout)
    jobs = {line[1]: line[0] for line in lines}
    assert "limits_table2" in jobs and "fetch_weights" not in jobs
    assert {rule for rule in jobs if "gpu" in jobs[rule]} == {"embed_images", "score_boxes"}
    assert all(("Partition=cards" in job) == ("gpu" in job) for job in jobs.values())
    assert "TimeLimit=01:40:00" in jobs["embed_images"]


@pytest.mark.parametrize(("error", "tries"), [(InputError, 1), (MemoryError, 3)])
def test_only_a_job_that_a_retry_may_mend_is_retried(tmp_path, monkeypatch, error, tries):
    step = Mock(side_effect=error("It failed."))
    monkeypatch.setattr("samscope.datasets.steps.generate_demo_set", step)
    arguments = "out/object_sets/scenes/0", "--retries", "2"
    snakemake(tmp_path, small_config("sam.pth"), *arguments, succeeds=False)
    assert step.call_count == tries


def test_memory_and_time_double_on_a_retry():
    asked = Plan(small_config("sam.pth")).asks(mem_mb=2000, minutes=120)
    assert [[each(None, attempt) for each in asked.values()] for attempt in (1, 2)] == [
        [2000, 120],
        [4000, 240],
    ]


@pytest.mark.parametrize(("changes", "asked"), [({"device": "cpu"}, 1), ({"gpus_per_job": 0}, 0)])
def test_the_gpu_resource_is_apart_from_the_device(tmp_path, small_sam_path, changes, asked):
    config = small_config(small_sam_path) | changes
    assert Plan(config).asks(1, 1, gpu=True)["gpu"] == asked
    plan = snakemake(tmp_path, config, "limits_table2", "--dry-run", "--printshellcmds")
    assert re.findall(r":(\w+) --settings.* --device", plan) == ["embed_images", "score_boxes"]


def test_another_device_re_runs_nothing(tmp_path, small_sam_path):
    config, target = small_config(small_sam_path, count=1), "out/features/sam/scenes/0.json"
    snakemake(tmp_path, config | {"device": "cpu"}, target)
    assert "Nothing to be done" in snakemake(tmp_path, config | {"device": "cuda"}, target, "-n")


def test_a_job_takes_a_gpu_under_the_gpu_profile_and_cuda_must_exist(tmp_path, small_sam_path):
    write_config(tmp_path, small_config(small_sam_path, count=1) | {"device": "cuda"})
    target = "out/features/sam/scenes/0.json"
    run = samscope("run", target, "--profile", "profiles/gpu", "--resources", "gpu=2")
    done = subprocess.run(
        [*run, "--configfile", "config.yaml"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path), "CUDA_VISIBLE_DEVICES": "97,98,99"},
        capture_output=True,
        text=True,
    )
    assert "samscope: device is cuda, but PyTorch finds no CUDA device" in done.stderr
    assert {lock.stem for lock in tmp_path.glob("samscope-*/*.lock")} == {"gpu97", "gpu98"}


def test_a_shipped_config_is_found_from_a_folder_that_lacks_its_own(tmp_path):
    def plan(*config, succeeds=True):
        return run_in_process(tmp_path, "limits_table1", "-n", *config, succeeds=succeeds)

    assert "data in retina_blood_vessel" in plan(
        "--configfile", "config/paper.yaml", succeeds=False
    )
    assert "results/demo/" in plan("--configfile=config/config.yaml")
    refusal = plan("--configfile", "my.yaml", succeeds=False)
    assert refusal == "samscope: The config file my.yaml doesn't exist.\n"
    write_config(tmp_path / "config", shipped_config("config.yaml") | {"results_dir": "mine"})
    assert "mine/tables/" in plan("--configfile", "config/config.yaml")
