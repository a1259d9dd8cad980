"""Running the workflow, in the tests' own process or as a user would, and small configs for it."""

import io
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import yaml

from samscope.core.errors import InputError
from samscope.pipeline.job import run_job
from samscope.pipeline.runner import snakemake_command

CHECKOUT = Path(__file__).parents[2]


def shipped_config(name):
    return yaml.safe_load((CHECKOUT / "config" / name).read_text())


def edit_source(checkout, name, old, new):
    """Replace text in a module of a copy of the checkout, whose code then really runs."""
    path = checkout / "workflow/samscope" / name
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")


def copy_checkout(folder):
    """A copy whose code a test may edit."""
    for name in ("workflow", "config", "envs", "resources/published"):
        shutil.copytree(CHECKOUT / name, folder / name)
    for name in ("Snakefile", "resources/datasets.yaml"):
        shutil.copy(CHECKOUT / name, folder / name)
    return folder


def snakemake(folder, config, *arguments, succeeds=True):
    """Run the workflow on a config as `run_in_process` does."""
    write_config(folder, config)
    return run_in_process(folder, *arguments, "--configfile", "config.yaml", succeeds=succeeds)


def run_in_process(folder, *arguments, succeeds=True):
    """Do what `samscope run` does in `folder`, and return all that was printed.

    Snakemake plans and schedules as ever, but neither it nor any job starts a new Python.
    """
    from snakemake.cli import main
    from snakemake.logging import logger

    output, status = io.StringIO(), None
    shell = SimpleNamespace(Popen=_InProcessJob, CalledProcessError=subprocess.CalledProcessError)

    with ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        for context in (
            chdir(folder),
            redirect_stdout(output),
            redirect_stderr(output),
            patch.object(sys, "__stdout__", output),
            patch.object(sys, "path", list(sys.path)),
            patch.object(logger, "propagate", False),
            patch.object(import_module("snakemake.shell"), "sp", shell),
        ):
            stack.enter_context(context)
        try:
            command = snakemake_command([*map(str, arguments), "--cores=1", "--scheduler=greedy"])
            main(command[command.index("snakemake") + 1 :])
        except InputError as error:
            status = f"samscope: {error}"
        except SystemExit as stop:
            status = stop.code
    printed = output.getvalue() + (f"{status}\n" if isinstance(status, str) else "")
    assert (not status) == succeeds, printed
    return printed


class _InProcessJob:
    """Takes the place of the shell in which Snakemake runs a job."""

    pid = os.getpid()  # A rule's benchmark watches this.

    def __init__(self, script, **_):
        self._words = shlex.split(script.partition("job.py")[2].removeprefix("'"))

    def wait(self):
        if error := run_job(self._words):
            print(error, file=sys.stderr)
        return int(bool(error))


def snakemake_process(folder, config, *arguments, checkout=CHECKOUT, succeeds=True):
    """Run Snakemake in `folder` as a user would, and return all that was printed, in order."""
    write_config(folder, config)
    command = [sys.executable, "-m", "snakemake", *arguments, "--cores", "2"]
    command += ["--snakefile", checkout / "Snakefile", "--configfile", "config.yaml"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, cwd=folder, text=True, **pipes)
    assert (done.returncode == 0) == succeeds, done.stdout
    return done.stdout


def planned_rules(output):
    """The rules in Snakemake's table of the jobs to run."""
    table = output.partition("Job stats:")[2].partition("total")[0]
    return set(re.findall(r"^(\w+) +\d+$", table, re.MULTILINE))


def samscope(*arguments):
    """The `samscope` command, for subprocess."""
    return [str(Path(sys.executable).with_name("samscope")), *map(str, arguments)]


def uv(*arguments):
    """Run from the checkout, so that its pins apply."""
    subprocess.run([os.environ.get("UV", "uv"), *arguments], cwd=CHECKOUT, check=True)


def read_tables(results):
    files = (results / "tables").glob("[!.]*.*")
    return {path.name: path.read_text() for path in files}


def small_config(sam, count=6):
    """Generated scenes and one table's worth of work, for a small random SAM."""
    scenes = {"kind": "demo_scenes", "count": count, "shapes": ["blob", "roads"], "grid": [1, 2]}
    return {
        "results_dir": "out",
        "resamples": 20,
        "precision": "fp32",
        "models": {"sam": {"weights": str(sam)}},
        "datasets": {"scenes": scenes},
        "limits": {"models": ["sam"], "detailed": ["scenes"]},
    }


def write_config(folder, config):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.yaml").write_text(yaml.safe_dump(config))


def both_papers_config(folder, small_sam_path, random_resnet_path):
    """The least that builds tables and claims of both papers, on small random networks."""
    from support.networks import save_exported_saliency  # Many tests need no torch.

    config = small_config(small_sam_path, count=5)
    config["models"] |= {
        "resnet": {"weights": str(random_resnet_path)},
        "red": {"weights": str(save_exported_saliency(folder / "red.pt2"))},
    }
    config["limits"] |= {"texture_network": "resnet", "low_contrast": ["scenes"]}
    config["prompting"] = {
        "model": "sam",
        "saliency_network": "red",
        "datasets": ["scenes"],
        "objects_per_image": 1,
        "feedback_clicks": 2,
        "point_counts": {"inclusion": [], "exclusion": []},
        "finetuning": {"max_epochs": 1},
    }
    return config


OWN_CODE = """
from pathlib import Path

import numpy as np


class Boxes:
    def __init__(self, margin=0, checkpoint=None):
        self.margin = int(Path(checkpoint).read_text()) if checkpoint else margin

    def embed(self, image):
        with open("embedded.txt", "a") as file:
            print(image.shape, image.sum(), file=file)
        return image[..., 0]

    def predict(self, features, points=None, labels=None, box=None):
        x0, y0, x1, y1 = [*points[0] - 9, *points[0] + 9] if box is None else box
        mask = np.zeros(features.shape, bool)
        mask[max(y0, 0) : y1 + 1 + self.margin, max(x0, 0) : x1 + 1] = True
        if box is not None and points is not None:
            mask[: points[0][1]] = False
        return mask
"""


def own_config(folder, **models):
    """Five small photos, and a model of the class `Boxes` for each set of options."""
    from support.layouts import corner, grey, noise, save

    for number in range(5):
        mask = corner(4 + 3 * number)
        save(folder / f"photos/images/{number}.png", noise() // (number + 2))
        save(folder / f"photos/masks/{number}.png", grey(mask))
    (folder / "mine.py").write_text(OWN_CODE)
    return {
        "results_dir": "out",
        "data_dir": ".",
        "resamples": 20,
        "models": {x: {"class": "mine.py:Boxes", "options": each} for x, each in models.items()},
        "datasets": {"photos": {"kind": "folder", "path": "photos"}},
        "limits": {"models": list(models), "detailed": ["photos"]},
    }


def read_csv(folder, target):
    import pandas as pd

    return pd.read_csv(folder / f"tables/{target}.csv")
