"""Measure `segment` on large images: `python -m measurements.tuning DATA WORK PART...`.

A part is `nuclei`, `large`, `scene` or `round`. The last three need the model that
`measurements.unet` makes of the roads with seed 0, in the same WORK.
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy.stats import spearmanr

import samscope
from measurements.unet import FIRST, labelled, write
from samscope.core.masks import encode_rle, label_components
from samscope.segmenting.migration import open_folder

# A child's peak memory starts at its parent's, so a small process stands between the two.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def iou(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


def segment(name, pairs, model, **options):
    out = WORK / name / f"by_{Path(model).stem}"
    review = samscope.segment(write(WORK / name, pairs)[0], out, model=model, **options)["review"]
    masks = [np.array(Image.open(path)) > 0 for path in sorted((out / "masks").iterdir())]
    scores = pd.DataFrame(
        [iou(x, y), samscope.cldice(x, y), *(len(label_components(each)[1]) for each in (x, y))]
        for x, (_, y) in zip(masks, pairs, strict=True)
    )
    rho = spearmanr(review.sort_values("image")["risk"], scores[0])[0] if len(pairs) > 2 else 0
    print(
        f"RESULT {name}, {Path(model).stem}: n {len(pairs)}, IoU {scores[0].mean():.3f}, clDice "
        f"{scores[1].mean():.3f}, pieces {scores[2].median()} ({scores[3].median()}), ρ {rho:.2f}"
    )
    return out, masks


def tune(name, file, **options):
    """Tune on the ten images that `measurements.unet` tunes on."""
    pairs, start = labelled(DATA, name)[FIRST[name] :][:10], time.monotonic()
    data = samscope.read_dataset(*write(WORK / f"{name}_train", pairs))
    print(samscope.tune(data, WORK / file, prompt="none", **options)["summary"])
    print(f"RESULT tuning {file} took {time.monotonic() - start:.0f} s")
    return WORK / file


def scene():
    pairs = labelled(DATA, "roads")[30:]
    joined = [
        np.block([[[np.atleast_3d(x[side])] for x in pairs[n::2]] for n in (0, 1)])
        for side in (0, 1)
    ]
    segment("roads_last", pairs, WORK / "roads_0")
    _, [mask] = segment("scene", [(joined[0], joined[1][..., 0])], WORK / "roads_0")
    parts = [part for row in np.vsplit(mask, 2) for part in np.hsplit(row, 5)]
    truths = [truth for n in (0, 1) for _, truth in pairs[n::2]]
    print(f"RESULT scene, photo by photo: IoU {np.mean(list(map(iou, parts, truths))):.3f}")


def nuclei():
    root = DATA / "dsb2018/stage1_train"
    patterns = {"image_names": "{id}/images/*.png", "mask_names": "{id}/masks/*.png"}
    for item in samscope.read_dataset(root, root, limit=3, **patterns):
        pad = [(0, 3000 - item.image.shape[0]), (0, 4000 - item.image.shape[1])]
        masks = dict(list(item.masks.items())[:20])
        framed = {name: np.pad(mask, pad) for name, mask in masks.items()}
        alone = type(item)(item.name, item.image, masks, {}, None)
        large = type(item)(item.name, np.pad(item.image, [*pad, (0, 0)]), framed, {}, None)
        cases = (alone, "auto"), (large, "auto"), (large, "off")
        ious = [samscope.evaluate([x], tile=tile)["iou"].mean() for x, tile in cases]
        print("RESULT nuclei alone {:.3f}, framed {:.3f}, with no crop {:.3f}".format(*ious))


def large():
    for side in (2500, 5000):
        segment_large(side, WORK / "roads_0", "auto")


def segment_large(side, model, tile):
    (folder := WORK / f"large_{side}_{tile}").mkdir()
    labelled(DATA, "roads")[0][0].resize((side, side)).save(folder / "image.jpg")
    flags = [folder, "--model", model, "--tile", str(tile), "--out", f"{folder}_out"]
    start = time.monotonic()
    output = subprocess.check_output([sys.executable, "-c", PEAK, "samscope", "segment", *flags])
    peak = int(output.split()[-1]) * 1024 / 1e9
    print(f"RESULT {side**2 / 1e6} MP: {time.monotonic() - start:.0f} s, peak {peak:.1f} GB")


def one_round():
    """Correct five of 20 roads with their ground truth, tune again, and score the last ten."""
    roads = labelled(DATA, "roads")
    pool, _ = segment("pool", roads[:20], WORK / "roads_0")
    for name in ("riskiest", "random"):
        out = shutil.copytree(pool, pool.with_name(name))
        folder = open_folder(out)
        review = folder.export().review
        chosen = review.head(5) if name == "riskiest" else review.sample(5, random_state=0)
        for number, image in enumerate(folder.images):
            if image in set(chosen["image"]):
                folder.files.save(image, 1, encode_rle(roads[number][1]), "edited")
        segment("roads_last", roads[30:], tune("roads", f"roads_{name}", reviewed=out))


if __name__ == "__main__":
    DATA, WORK = map(Path, sys.argv[1:3])
    others = {"scene": scene, "nuclei": nuclei, "large": large, "round": one_round}
    for part in sys.argv[3:]:
        others[part]()
