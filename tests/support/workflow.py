"""Running the workflow as a user would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

CHECKOUT = Path(__file__).parents[2]


def shipped_config(name):
    return yaml.safe_load((CHECKOUT / "config" / name).read_text())


def copy_checkout(folder):
    """A copy whose code a test may edit."""
    for name in ("workflow", "config", "envs", "resources/published"):
        shutil.copytree(CHECKOUT / name, folder / name)
    for name in ("Snakefile", "resources/datasets.yaml"):
        shutil.copy(CHECKOUT / name, folder / name)
    return folder


def snakemake(folder, config, *arguments, checkout=CHECKOUT, succeeds=True):
    """Run in `folder`, and give all that was printed."""
    write_config(folder, config)
    command = [sys.executable, "-m", "snakemake", *arguments, "--cores", "2"]
    command += ["--snakefile", checkout / "Snakefile", "--configfile", "config.yaml"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert (done.returncode == 0) == succeeds, output
    return output


def planned_rules(output):
    return set(re.findall(r"^(?:local)?rule (\w+):", output, re.MULTILINE))


def planned_values(output, wildcard):
    return set(re.findall(rf"wildcards: .*\b{wildcard}=(\w+)", output))


def samscope(*arguments):
    """The `samscope` command, for subprocess."""
    return [str(Path(sys.executable).with_name("samscope")), *map(str, arguments)]


def uv(*arguments):
    """Run from the checkout, so that its pins apply."""
    subprocess.run([os.environ.get("UV", "uv"), *arguments], cwd=CHECKOUT, check=True)


def read_tables(results):
    return {path.name: path.read_text() for path in (results / "tables").glob("[!.]*")}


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
