"""Compare `tune --prompt none` with a plain U-Net: `python -m measurements.unet DATA WORK PART...`.

`tune:SET:SEED` tunes on ten images of roads, cracks, drive or nuclei, and scores new ones.
`plain:SET:SEED:STEPS` does so with the plain U-Net, whose steps fill the time that `tune` took.
`voc:A,B` learns those classes of VOC in one model.
`unlike:MODEL` needs a model of the roads.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from scipy import ndimage
from scipy.stats import spearmanr

import samscope
from samscope.core.hashing import stable_hash
from samscope.core.masks import label_components
from samscope.datasets.public_datasets import read_crackforest
from samscope.datasets.reading import DatasetSummary
from samscope.datasets.user_data import list_user_data
from samscope.finetuning.labelling import class_masks, insides, read_labelling, smallest_area
from samscope.finetuning.unet_scores import score_masks
from samscope.models.registry import TEXTURE_NETWORK
from samscope.models.unet_decoder import split_touching
from samscope.models.weights import find_weights
from samscope.papers.limits.experiments.plain_unet import train_plain_unet

# The first 20 roads and cracks, and the 16 nuclei of dsb2018, were for designing the method.
FIRST = {"roads": 20, "cracks": 20, "drive": 0, "nuclei": 0}
# Only its people are common in these photos, so the second class is VOC's group of vehicles.
VOC = {"person": [15], "vehicle": [1, 2, 4, 6, 7, 14, 19]}


def labelled(data, name):
    """Give a set's photos and label images in a fixed order."""
    if name == "cracks":
        entries = read_crackforest(data / "crackforest", {})
        entries = sorted(entries, key=lambda entry: stable_hash(0, entry.image, "draw"))
        return [(Image.open(x.photo), x.annotate().annotations[0].mask(None)) for x in entries]
    if name == "nuclei":
        root = data / "dsb2018_more/stage1_train"
        patterns = {"image_names": "{id}/images/*.png", "mask_names": "{id}/masks/*.png"}
        return [
            (x.image, np.max([n * mask for n, mask in enumerate(x.masks.values(), 1)], axis=0))
            for x in samscope.read_dataset(root, root, **patterns)
        ]
    root, photos, masks = {
        "roads": ("aerial_roads/training", "images", "groundtruth"),
        "drive": ("drive/DRIVE/training", "images", "1st_manual"),
    }[name]
    pairs = zip(*(sorted((data / root / each).iterdir()) for each in (photos, masks)), strict=True)
    return [(Image.open(x), np.array(Image.open(y).convert("L")) > 127) for x, y in pairs]


def write(folder, pairs):
    for number, pair in enumerate(pairs):
        for kind, values in zip(("images", "masks"), map(np.asarray, pair), strict=True):
            (folder / kind).mkdir(parents=True, exist_ok=True)
            values = values.astype(np.uint16) if values.dtype == int else values
            Image.fromarray(values).save(folder / kind / f"{number:02d}.png")
    return folder / "images", folder / "masks"


def split(name, run):
    """Write a set's ten training images and its test images, and say how to read them."""
    pairs = labelled(DATA, name)[FIRST[name] :]
    parts = {"train": pairs[:10], "test": pairs[10:]}
    folders = [write(WORK / run / part, each) for part, each in parts.items()]
    return *folders, {"masks_are": "instances"} if name == "nuclei" else {}


def records_of(folders, reading):
    read = DatasetSummary(list_user_data(*folders, reading | {"keeps_empty": True}))
    return read_labelling(sorted(read.records, key=lambda x: x.image), "auto", read.class_numbers)


def report(run, rows, **more):
    means = pd.DataFrame(rows).filter(["iou", "cldice", "f1", "count_error", "true_count"]).mean()
    if "f1" in means:  # By chance, all ten training images are fluorescent, and five others aren't.
        more["f1_fluorescent"] = round(np.mean([x["f1"] for x in rows if x["is_dark"]]), 4)
    print("RESULT", run, json.dumps(means.round(4).to_dict() | {"n": len(rows)} | more), flush=True)


def score(record, labelling, found):
    return score_masks(record, labelling, found) | {"is_dark": record.pixels().mean() < 100}


def segment(model, folders, labelling, records):
    """Score the mask files that `segment` writes, and time it once the model has been loaded."""
    out, start = Path(f"{model}_out"), time.monotonic()
    review = samscope.segment(folders[0], out, model=model)["review"]
    seconds, rows = (time.monotonic() - start) / len(records), []
    for record in records:
        labels = np.array(Image.open(out / "masks" / record.image))
        parts = ((n, x) for n, x in enumerate(ndimage.find_objects(labels), start=1) if x)
        found = [(0 if labelling.finds_objects else n - 1, x, labels[x] == n) for n, x in parts]
        rows.append(score(record, labelling, found))
    return rows, review, round(seconds, 2)


def tune(name, seed, method=None):
    run = "_".join(filter(None, [name, seed, method]))
    train, test, reading = split(name, f"{run}_data")
    data, start = samscope.read_dataset(*train, **reading), time.monotonic()
    result = samscope.tune(data, WORK / run, prompt="none", method=method, seed=int(seed))
    seconds = round(time.monotonic() - start)
    print(result["summary"])
    rows, _, per_image = segment(WORK / run, test, *records_of(test, reading))
    said = round(result["held_out"]["tuned"]["value"], 3)
    report(f"tune {run}", rows, method=result["method"], said=said, s=seconds, per_image=per_image)


def plain(name, seed, steps):
    """For nuclei, the U-Net has a second output for their insides, and the same watershed."""
    train, test, reading = split(name, run := f"plain_{name}_{seed}")
    (labelling, records), examples = records_of(train, reading), []
    for record in records:
        targets, whole = class_masks(record, labelling.classes), np.s_[0 : record.height, 0:]
        if labelling.finds_objects:
            targets = np.concatenate([targets, insides(record, labelling, whole, 1)])
        examples.append((record.pixels(), targets.astype(np.int8), 1))
    resnet, start = find_weights(*TEXTURE_NETWORK), time.monotonic()
    network = train_plain_unet(examples, resnet, int(seed), torch.device("cpu"), int(steps))
    seconds, smallest, rows = round(time.monotonic() - start), smallest_area(records), []
    for record in records_of(test, reading)[1]:
        logits, whole = network.predict(record.pixels()), np.s_[0 : record.height, 0 : record.width]
        found = [(0, whole, logits[0] > 0)]
        if labelling.finds_objects:
            pieces, found = label_components(logits[0] > 0)[0], []
            for piece, part in enumerate(ndimage.find_objects(pieces), start=1):
                labels = split_touching(pieces[part] == piece, logits[1][part], 4)
                masks = (labels == n for n in range(1, labels.max() + 1))
                found += [(0, part, mask) for mask in masks if mask.sum() >= smallest]
        rows.append(score(record, labelling, found))
    report(run, rows, steps=int(steps), s=seconds)


def voc(names):
    """The photos are dealt in turn to each half, those with a vehicle last."""
    root, classes, pairs = DATA / "whats_the_point/VOC2012", names.split(","), []
    for path in sorted((root / "SegmentationClass").iterdir()):
        values, photo = np.array(Image.open(path)), Image.open(root / f"JPEGImages/{path.stem}.jpg")
        labels = np.select([np.isin(values, VOC[x]) for x in classes], range(1, len(classes) + 1))
        labels = np.where(values == 255, 255, labels).astype(np.uint8)
        pairs.append((np.isin(values, VOC["vehicle"]).any(), photo, labels))
    pairs = [each[1:] for each in sorted(pairs, key=lambda each: each[0])]
    train, test = (write(WORK / f"voc_{names}_{n}", pairs[n::2]) for n in (0, 1))
    for _, masks in (train, test):
        (masks / "classes.txt").write_text("\n".join(["background", *classes]))
    model, data = WORK / f"voc_{names}", samscope.read_dataset(*train, void=255, background=0)
    print(samscope.tune(data, model, prompt="none", method="unet")["summary"])
    rows = segment(model, test, *records_of(test, {"void": 255, "background": 0}))[0]
    shared, unions = (np.sum([x[key] for x in rows], axis=0) for key in ("intersections", "unions"))
    report(f"voc {names}", rows, **dict(zip(classes, (shared / unions).round(4), strict=True)))


def unlike(tuned):
    """Show the model of the roads the 30 other roads, and ten photos of each other set."""
    roads = labelled(DATA, "roads")
    sets = {"roads": [*roads[:20], *roads[30:]]} | {
        name: labelled(DATA, name)[:10] for name in ("cracks", "drive")
    }
    decoder = (model := samscope.load_model(WORK / tuned))._decoder
    for name, pairs in sets.items():
        novelty = np.array([decoder.draw_unet(model.embed(np.array(x))).novelty for x, _ in pairs])
        print(f"RESULT unlike {name}: {(novelty > 1).sum()} of {len(pairs)} are noticed")
        if name == "roads":
            folders = write(WORK / "unlike", pairs)
            (copy := WORK / "unlike/model").write_bytes((WORK / tuned).read_bytes())
            rows, review, _ = segment(copy, folders, *records_of(folders, {}))
            ious, risk = np.array([x["iou"] for x in rows]), review.sort_values("image")["risk"]
            doubt = 1 - (1 - risk) * np.maximum(novelty, 1) ** 2
            rhos = (f"{spearmanr(each, ious)[0]:.2f}" for each in (novelty, doubt, risk))
            print(
                "RESULT ρ with IoU of novelty {}, of the risk without it {}, and with {}".format(
                    *rhos
                )
            )
            print(
                "RESULT novelty and IoU:",
                sorted(zip(novelty.round(2).tolist(), ious.round(2).tolist(), strict=True)),
            )


if __name__ == "__main__":
    DATA, WORK = map(Path, sys.argv[1:3])
    for part, *arguments in (each.split(":") for each in sys.argv[3:]):
        {"tune": tune, "plain": plain, "voc": voc, "unlike": unlike}[part](*arguments)
