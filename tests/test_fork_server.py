"""The server that imports the libraries once, and runs each job of a long run in a fork."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from samscope.pipeline import launch

STEPS = """
import os, sys, time
from samscope.core.errors import InputError

def describe():
    print("pandas" in sys.modules, os.environ["JOB"])

def refuse():
    raise InputError("No good.")

def wait():
    print(os.getpid(), os.getppid(), file=sys.__stdout__, flush=True)
    time.sleep(600)
"""
RUN = """
import os
from samscope.pipeline.launch import start_fork_server
start_fork_server(with_torch=False)
input(os.environ["SAMSCOPE_FORK_SERVER"] + "\\n")
"""


def wait_until_ended(pid):
    """A process that nobody has waited for stays behind with an empty command line."""
    for _ in range(3000):
        try:
            if not Path(f"/proc/{pid}/cmdline").read_bytes():
                return
        except (FileNotFoundError, ProcessLookupError):
            return
        time.sleep(0.01)
    pytest.fail(f"Process {pid} is still running.")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the server")
def test_a_forked_job_behaves_as_a_process_of_its_own(tmp_path, monkeypatch):
    (tmp_path / "steps.py").write_text(STEPS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)

    def start(step):
        call = json.dumps({"address": f"steps:{step}", "code": "", "settings": {}})
        command = [sys.executable, "-P", launch.__file__, "--log", "log", "--call", call]
        return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)

    def finish(job):
        return job.communicate()[1], job.returncode

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", RUN], text=True, **pipes) as run:
        monkeypatch.setenv("SAMSCOPE_FORK_SERVER", run.stdout.readline().strip())
        monkeypatch.setenv("JOB", "mine")
        assert finish(start("describe")) == ("", 0)
        assert Path("log").read_text().startswith("True mine\nPeak memory")
        assert finish(start("refuse")) == ("samscope: No good.\n", 1)

        job = start("wait")
        os.kill(int(run.stdout.readline().split()[0]), signal.SIGKILL)
        message, status = finish(job)
        assert "process was killed" in message and status == 1

        job = start("wait")
        fork, server = run.stdout.readline().split()
        job.kill()
        finish(job)
        wait_until_ended(fork)
        run.kill()
        wait_until_ended(server)
    # With the server gone, a job does its own imports.
    assert finish(start("describe")) == ("", 0)
    assert Path("log").read_text().startswith("False mine")
