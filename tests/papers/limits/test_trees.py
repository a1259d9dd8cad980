import numpy as np
import pytest

from samscope.core.errors import InputError
from samscope.core.masks import crop_to_object
from samscope.datasets.object_set import (
    ImageRecord,
    Shard,
    read_object_set,
    read_skipped,
    write_object_set,
)
from samscope.papers.limits.experiments.synthetic_trees import (
    draw_component,
    paint_trees,
    place_component,
)
from support.layouts import HEIGHT, WIDTH, block, corner

SPECK = block(55, 80, 2, 2)


def compose(folder, colours, texture_pairs, **other):
    with write_object_set(folder / "masks", "masks") as writer:
        for name, mask in {"corner": corner(10), "speck": SPECK}.items():
            writer.add(ImageRecord("masks", name, "eye", HEIGHT, WIDTH), None, [("1", mask)])
    with write_object_set(folder / "textures", "textures") as writer:
        for colour in colours:
            record = ImageRecord("textures", str(colour), "", 4, 4, stand_ins="flat colours")
            writer.add(record, np.full((4, 4, 3), colour, np.uint8), None)
    with write_object_set(folder / "trees", "trees") as writer:
        sources = read_object_set(folder / "masks"), read_object_set(folder / "textures")
        settings = {
            "seed": 0,
            "texture_pairs": texture_pairs,
            "min_component": 50,
            "draw": "by_area",
        }
        paint_trees(*sources, Shard("trees"), writer, **settings | other)
    return read_object_set(folder / "trees")


def test_one_component_is_stretched_to_512_on_a_1024_canvas():
    shares = set()
    for seed in range(12):
        rng = np.random.default_rng(seed)
        canvas = place_component(draw_component(corner(10) | SPECK, 0, False, rng), rng)
        assert (canvas.shape, crop_to_object(canvas).shape) == ((1024, 1024), (512, 512))
        shares.add(canvas.sum() / 512**2)
    assert shares == {1, 1 - 0.75**2}


def test_a_draw_by_area_seldom_takes_a_speck():
    mask = corner(10) | SPECK
    blocks = [draw_component(mask, 0, True, np.random.default_rng(n)).all() for n in range(40)]
    assert sum(blocks) <= 3


def test_each_variant_paints_one_mask_with_a_new_pair_of_textures(tmp_path):
    records = compose(tmp_path, colours=[10, 20, 30], texture_pairs=5)
    pairs = set()
    for record in records:
        [(_, mask)], red = record.masks(), record.pixels()[..., 0]
        [inside], [outside] = np.unique(red[mask]), np.unique(red[~mask])
        assert inside != outside
        pairs.add((inside, outside))
    assert len(pairs) == len(records) == 5
    assert {(p.group, p.object_rles[0]) for p in records} == {
        ("masks/eye", records[0].object_rles[0])
    }
    assert records[0].stand_ins == "5 texture pairs for the paper's 7; flat colours"
    assert read_skipped(tmp_path / "trees")["reason"].tolist() == ["no component has 50 pixels"]


def test_a_subset_has_the_whole_sets_images_and_specks_are_marked(tmp_path):
    whole = compose(tmp_path / "whole", [10, 20, 30], 3, min_component=0)
    subset = compose(tmp_path / "subset", [10, 20, 30], 1, min_component=0, images_per_source=1)
    assert len(subset) == 1 and "shapes from 1 of 2 masks" in subset[0].stand_ins
    assert (subset[0].image, subset[0].digest) in [(each.image, each.digest) for each in whole]
    assert [each.categories[0] for each in whole] == ["component"] * 3 + ["speck"] * 3


def test_too_few_textures_are_an_error_that_leaves_no_output(tmp_path):
    with pytest.raises(InputError, match="2 textures don't make"):
        compose(tmp_path, colours=[10, 20], texture_pairs=3)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["masks", "textures"]
