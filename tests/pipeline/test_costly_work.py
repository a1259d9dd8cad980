"""What is encoded, inpainted, styled and measured again after each kind of change."""

import re
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from samscope.core.cache import Cache
from samscope.core.table_files import read_table
from support.layouts import block, grey, noise, save
from support.workflow import copy_checkout, edit_source, small_config, snakemake, snakemake_process

NOTHING = {"Inpainted": 0, "Styled": 0, "Encoded": 0, "Measured": 0}
# One object has three composites, each at two intensities.
ONE_OBJECT = {"Inpainted": 1, "Styled": 3, "Encoded": 6, "Measured": 6}


def styling_config(folder, small_sam_path, random_resnet_path):
    for name in range(2):
        save(folder / f"mine/images/{name}.png", noise(name))
        save(folder / f"mine/masks/{name}.png", grey(block(15, 30, 28, 30)))
    config = small_config(small_sam_path)
    config["models"]["resnet"] = {"weights": str(random_resnet_path)}
    styled = {"kind": "styled_objects", "objects": ["mine"], "textures": "textures", "side": 128}
    styled |= {
        "inpainting": "biharmonic",
        "style_network": "resnet",
        "intensities": 2,
        "evaluations": 4,
    }
    config["datasets"] = {
        "mine": {"kind": "folder", "path": str(folder / "mine"), "shards": 1},
        "textures": {"kind": "demo_textures", "count": 2, "shards": 1},
        "styled": styled,
    }
    return config | {"limits": {"models": ["sam"], "texture_network": "resnet", "styled": "styled"}}


def test_only_what_changed_is_made_again(tmp_path, small_sam_path, random_resnet_path):
    folder = tmp_path
    config = styling_config(folder, small_sam_path, random_resnet_path) | {"cache_dir": "shared"}

    def made(shards=1):
        """Counted from the logs of the jobs that ran, so a kind of job that didn't has no key."""
        shutil.rmtree(folder / "out/logs", ignore_errors=True)
        patterns = ["out/features/sam/styled/{}.json", "out/objects/styled/{}.textures.parquet"]
        targets = [pattern.format(shard) for pattern in patterns for shard in range(shards)]
        snakemake(folder, config | {"shards": shards}, *targets)
        counts = Counter()
        for log in (folder / "out/logs").rglob("*.log"):
            counts.update(
                {verb: int(n) for verb, n in re.findall(r"(\w+) (\d+) of", log.read_text())}
            )
        return dict(counts)

    assert made() == {verb: 2 * count for verb, count in ONE_OBJECT.items()}

    shutil.rmtree(folder / "out")
    assert made() == NOTHING
    assert made(shards=2) == NOTHING

    save(folder / "mine/images/1.png", noise(7))
    assert made(shards=2) == ONE_OBJECT


@pytest.mark.slow
@pytest.mark.in_ci
def test_an_edit_to_a_cached_stage_changes_its_output(tmp_path, small_sam_path, random_resnet_path):
    folder = copy_checkout(tmp_path)
    config = styling_config(folder, small_sam_path, random_resnet_path)
    config["datasets"]["styled"]["count"] = 1

    def run():
        tables = {
            "textures": "objects/mine/0.textures.parquet",
            "encoder": "scores/sam/mine/0.box.parquet",
        }
        images = {"inpainting": "styling/styled/0/backgrounds", "style": "object_sets/styled/0"}
        targets = [f"out/{name}" for name in (tables | images).values()]
        snakemake_process(folder, config, *targets, checkout=folder)
        tables |= {stage: f"{name}/images.parquet" for stage, name in images.items()}
        return {stage: read_table(folder / "out" / name).to_csv() for stage, name in tables.items()}

    def changed(*edits):
        before = dict(outputs)
        for edit in edits:
            edit_source(folder, *edit)
        outputs.update(run())
        return {stage for stage in outputs if outputs[stage] != before[stage]}

    # No edited stage feeds another of the same round, whose cache it would then bypass.
    outputs = run()
    assert changed(
        ("papers/limits/experiments/style_transfer.py", "_CONTENT_LAYER = 3", "_CONTENT_LAYER = 0"),
        ("measures/separability.py", "_FOLDS = 5", "_FOLDS = 2"),
        ("models/vit.py", "(pixels) + self.pos_embed", "(-pixels) + self.pos_embed"),
    ) == {"style", "textures", "encoder"}
    margin = "papers/limits/experiments/inpainting.py", "PAPER_SIDE = 10", "PAPER_SIDE = 60"
    assert changed(margin) == {"inpainting", "style"}


# Prints what each cache of the users' workspace gives, and how many embeddings it holds.
WORKSPACE = """
import sys
from pathlib import Path
import samscope
from samscope.auditing.evaluation import measure_objects
from samscope.datasets.reading import DatasetSummary, list_images
from samscope.finetuning.trainer import Trainer
from samscope.workspace import Workspace, find_model

sam, workspace = sys.argv[1], Workspace(Path("../kept"))
data = samscope.read_dataset("../mine/images", "../mine/masks")
scores = samscope.evaluate(data, sam, cache_dir="../kept")
folders = {"kind": "folder", "images": "images", "masks": "masks"}
listing = list_images(Path("../mine"), folders, "mine", seed=0)
records, model = DatasetSummary(listing).records, workspace.load_sam(find_model(sam)).sam
trainer = Trainer(records, model, workspace.results("tuning"), seed=0)
state = trainer.train("decoder", [records[0].group], effort=0.04)
print("scores", scores["iou"].sum())
print("objects", measure_objects(records, workspace.results("objects"))["cpr"].sum())
print("tuning", sum(float(each.sum()) for each in state.values()))
print("embeddings", len(list(workspace.folder.glob("embeddings/*/*"))))
"""


@pytest.mark.slow
@pytest.mark.in_ci
def test_an_edit_changes_what_the_users_workspace_gives(
    tmp_path, small_sam_path, random_resnet_path
):
    folder = copy_checkout(tmp_path)
    styling_config(folder, small_sam_path, random_resnet_path)

    def run():
        command = [sys.executable, "-c", WORKSPACE, small_sam_path]
        printed = subprocess.check_output(command, cwd=folder / "workflow", text=True)
        return set(printed.splitlines())

    before = run()
    edit_source(folder, "methods/prompts.py", "bounding_box(target.ground_truth)", "[0, 0, 9, 9]")
    edit_source(folder, "measures/tree_likeness.py", "<= radius", "< radius")
    edit_source(folder, "finetuning/training.py", "_DECODER_RATE, fused", "1.0, fused")
    edit_source(folder, "models/encoder.py", "\nINPUT_SIDE", "\n# A comment.\nINPUT_SIDE")
    assert run() & before == {"embeddings 2"}


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:-9],
        lambda content: content[:300] + b"xx" + content[302:],
    ],
)
def test_a_damaged_entry_is_made_again(tmp_path, damage):
    cache, values = Cache(tmp_path), np.random.default_rng(0).random(99)

    def read():
        return cache.arrays(["a"], lambda: {"x": values})["x"], cache.rows(
            ["b"], lambda: [{"x": list(values)}]
        )[0]["x"]

    read(), read()
    assert cache.made == 2
    for path in tmp_path.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert all(np.array_equal(each, values) for each in read())
    assert cache.made == 4
