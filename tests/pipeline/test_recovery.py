"""Runs that are killed, run out of disk, or run side by side."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time

import pytest

from samscope.core.errors import InputError
from samscope.core.file_io import atomic
from samscope.pipeline.runner import snakemake_command, unlock_if_dead
from support.workflow import planned_rules, read_tables, samscope, small_config, write_config

RUN = samscope("run", "limits_table2", "--cores", "2", "--configfile", "config.yaml")


def start(folder, command=RUN, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, cwd=folder, start_new_session=True, **quiet, **options)


def wait_for(folder, pattern, process):
    while not any(folder.glob(pattern)):
        assert process.poll() is None, f"The run ended before it wrote {pattern}."
        time.sleep(0.005)


def finish(folder):
    return subprocess.run(RUN, cwd=folder, capture_output=True, text=True)


def test_only_a_dead_runs_folder_is_unlocked(tmp_path):
    (lock := tmp_path / ".snakemake/locks/0.output.lock").parent.mkdir(parents=True)
    lock.touch()
    script = "from samscope.pipeline.job import *; hold_shared_lock(RUN_LOCK); input('\\n')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **pipes) as alive:
        alive.stdout.readline()
        with pytest.raises(InputError, match="is still working in"):
            snakemake_command(["--directory", str(tmp_path)])
        assert snakemake_command(["--directory", str(tmp_path), "--help"])[-1] == "--help"
        alive.kill()
    (signature := tmp_path / ".snakemake/samscope.lock").write_text("another-node")
    with pytest.raises(InputError, match="A run on another-node locked"):
        unlock_if_dead(tmp_path)
    assert lock.exists()
    signature.write_text(socket.gethostname())
    unlock_if_dead(tmp_path)
    assert not lock.exists()


def test_a_killed_jobs_draft_goes_when_the_job_runs_again(tmp_path):
    killed = atomic(tmp_path / "a[1].csv")
    killed.__enter__().write_text("half")
    with atomic(tmp_path / "a[1].csv") as draft:
        draft.write_text("whole")
    assert [path.name for path in tmp_path.iterdir()] == ["a[1].csv"]


@pytest.mark.slow
@pytest.mark.in_ci
def test_a_run_killed_again_and_again_gives_the_same_tables(tmp_path, small_sam_path, plain_tables):
    write_config(tmp_path, small_config(small_sam_path) | {"shards": 2})
    moments = [
        "object_sets/scenes/.*draft*",
        "cache/embeddings/*/[!.]*",
        "scores/sam/scenes/[!.]*",
        "logs/limits_table2.log",
    ]
    for moment in moments:
        run = start(tmp_path)
        wait_for(tmp_path / "out", moment, run)
        if moment == moments[0]:
            os.killpg(run.pid, signal.SIGSTOP)
            assert "is still working in" in finish(tmp_path).stderr
        os.killpg(run.pid, signal.SIGKILL)
        run.wait()
        time.sleep(0.5)  # For its jobs to go too.
        assert any((tmp_path / ".snakemake/locks").iterdir())
    done = finish(tmp_path)
    assert done.returncode == 0, done.stderr
    assert read_tables(tmp_path / "out") == plain_tables
    assert planned_rules(done.stderr) - {"list_skipped"} == {"limits_table2"}
    assert not list((tmp_path / "out/object_sets").rglob(".*draft*"))


@pytest.mark.slow
@pytest.mark.parametrize("room", ["1m", "3m"], ids=["while writing images", "while encoding"])
def test_a_run_that_fills_its_disk_finishes_once_there_is_room(
    tmp_path, small_sam_path, plain_tables, room
):
    write_config(tmp_path, small_config(small_sam_path))
    (tmp_path / "disk").mkdir()
    script = f"""
        mount -t tmpfs -o size={room} none disk && cp config.yaml disk && cd disk || exit 9
        {shlex.join(RUN)} 2> ../first.log && exit 8
        mount -o remount,size=100m . && {shlex.join(RUN)} && cp -r out ..
    """
    private = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    done = subprocess.run([*private, "bash", "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    first = (tmp_path / "first.log").read_text()
    print(*re.findall("samscope: .*", first))
    assert re.search("samscope: (The disk filled up|Features for .* are free)", first)
    assert read_tables(tmp_path / "out") == plain_tables


@pytest.mark.slow
def test_two_runs_download_into_one_cache_at_once(tmp_path):
    config = small_config("timm/resnet18.a1_in1k")
    fetch = samscope("run", "fetch", "--cores", "1", "--configfile", "config.yaml")
    cache = os.environ | {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_CACHE": str(tmp_path / "hub")}
    for name in "abc":
        write_config(tmp_path / name, config)
    runs = [start(tmp_path / name, fetch, env=cache) for name in "ab"]
    assert [run.wait() for run in runs] == [0, 0]
    assert start(tmp_path / "c", fetch).wait() == 0
    a, b, alone = (json.loads((tmp_path / f"{n}/out/weights/sam.json").read_text()) for n in "abc")
    assert a == b and a["path"].startswith(str(tmp_path / "hub"))
    assert a["sha256"] == alone["sha256"]
