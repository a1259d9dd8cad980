"""What is said about a config before any job starts."""

import re
import subprocess

import pytest

from samscope.pipeline.plan import manifest
from support.workflow import samscope, shipped_config, snakemake

GOOD = """results_dir: out
models:
  vit_b: {weights: facebook/sam-vit-base}
datasets:
  scenes: {kind: demo_scenes, count: 2, shapes: [blob]}
limits:
  models: [vit_b]
"""


def test_a_dry_run_names_all_that_is_missing_and_the_cost(tmp_path):
    config = shipped_config("paper.yaml")
    config["models"]["vgg19"]["weights"] = "~/gone/vgg19.pth"
    (tmp_path / "resources/data/mine").mkdir(parents=True)
    config["datasets"] |= {
        "mine": {"kind": "folder", "path": "mine"},
        "gone": {"kind": "folder", "path": "gone"},
    }
    config["limits"]["detailed"] += ["mine", "gone"]
    output = snakemake(tmp_path, config, "--dry-run", "--quiet", succeeds=False)
    assert "Traceback" not in output
    for name, listing in manifest().items():
        is_used = name not in ("massachusetts_roads", "coco", "kvasir_seg", "busi")
        assert (listing["page" if "manual" in listing else "title"] in output) == is_used
    for text in (
        "vgg19.pth doesn't exist",
        "mine should hold masks",
        "gone is not a folder",
        "vit_h, from facebook",
    ):
        assert text in output
    disk, hours = (
        int(text.replace(",", ""))
        for text in re.search(r"([\d,]+) GiB .* ([\d,]+) hours", output).groups()
    )
    # Features alone are 4 MiB for each of some 42,000 encodings, and styling alone 1,090 hours.
    assert 165 < disk < 330 and 1090 < hours < 2200


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            f"{GOOD}  detailed: [scenes]\n  models: [vit_h]\n",
            r"my.yaml, line 9: `models` is given twice.* line 7",
        ),
        (f"{GOOD}\tdetailed: [scenes]\n", "my.yaml, line 8: YAML takes no tab"),
        (GOOD, r"no data set has a role.*my.yaml, line 6\)"),
        (GOOD.replace("count", "cuont"), r"cuont: unknown key.*my.yaml, line 5\)"),
    ],
)
def test_a_mistake_is_given_its_file_and_line(tmp_path, text, message):
    (tmp_path / "my.yaml").write_text(text)
    done = subprocess.run(
        samscope("run", "-n", "--configfile", "my.yaml"),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert re.search(message, done.stderr)
