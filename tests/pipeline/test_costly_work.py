"""What is encoded, inpainted, styled and measured again after each kind of change."""

import re
import shutil
from collections import Counter

import numpy as np
import pytest

from samscope.core.cache import Cache
from support.layouts import block, grey, noise, save
from support.workflow import small_config, snakemake

NOTHING = {"Inpainted": 0, "Styled": 0, "Encoded": 0, "Measured": 0}
# One object has three composites, each at two intensities.
ONE_OBJECT = {"Inpainted": 1, "Styled": 3, "Encoded": 6, "Measured": 6}


def test_only_what_changed_is_made_again(tmp_path, small_sam_path, random_resnet_path, edit_code):
    folder = tmp_path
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

    config["limits"] = {"models": ["sam"], "texture_network": "resnet", "styled": "styled"}
    assert made() == {verb: 2 * count for verb, count in ONE_OBJECT.items()}

    edit_code("core/file_io.py", "hex[:12]", "hex[:13]")
    assert made() == NOTHING
    assert made(shards=2) == NOTHING

    save(folder / "mine/images/1.png", noise(7))
    assert made(shards=2) == ONE_OBJECT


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
