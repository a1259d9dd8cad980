"""Running a script under the code of an earlier commit."""

import os
import subprocess
import sys

import pytest

from support.workflow import CHECKOUT


def run_in_release(commit, script, folder, release):
    """Unpack the commit into the empty folder `release`, and run the script in `folder`."""
    archive = subprocess.run(["git", "archive", commit], cwd=CHECKOUT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history doesn't have {commit}")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=release, check=True)
    check = f"import samscope; assert samscope.__file__.startswith({str(release)!r})\n"
    environment = os.environ | {"PYTHONPATH": str(release / "workflow")}
    subprocess.run([sys.executable, "-c", check + script], cwd=folder, env=environment, check=True)
