"""A small PointPrompt in the format of its release, with its oddities."""

import numpy as np

from support.layouts import HEIGHT, WIDTH, corner, noise

SUBSETS = (
    *("Baseball bat", "Bird", "Bus", "Cat", "Clock", "Cow", "Dog", "Tie", "Stop sign"),
    *("Dolphin above", "Dolphin below", "Polyp", "Skin", "Breast", "Salt dome", "Chalk group"),
)
RAMP = np.tile(np.linspace(-1, 1, WIDTH), (HEIGHT, 1))
GREEN = [[[26, 10]], [[26, 10], [40, 43]], [[27, 20]]]
RED = [[[70, 10]], [[70, 10]], [[5, 50]]]
IOUS = [0.2, 0.7, 0.4]


def key(subset):
    return subset.lower().replace(" ", "_")


def save_npy(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array, allow_pickle=True)


def ragged(arrays):
    holder = np.empty(len(arrays), object)
    for index, array in enumerate(arrays):
        holder[index] = np.asarray(array)
    return holder


def write_subset(root, subset, count=3):
    samples, labels = (
        ragged([noise(n) for n in range(count)]),
        [corner(5 + n) for n in range(count)],
    )
    if subset.startswith("Dolphin"):
        samples = ragged([sample / 255 for sample in samples])
    elif subset in ("Salt dome", "Chalk group"):
        samples = np.array([RAMP * (1 - n / 10) for n in range(count)])
    elif subset == "Breast":
        labels[1] = np.dstack([labels[1] * 255] * 3).astype(np.uint8)
    save_npy(root / "Image datasets" / subset / "samples.npy", samples)
    save_npy(root / "Image datasets" / subset / "labels.npy", ragged(labels))

    # Green counts vary, so that array is ragged. Red ones don't, so it is (T, 1, 2) Python ints.
    full = ragged(GREEN), np.array(RED, object), np.array(IOUS)
    skipped = np.array([], object), np.array([], object), np.array([])
    all_zero = full[0], full[1], np.zeros(3, int)
    # The second annotator skipped an image, and stopped early.
    for annotator, logs in {"st1": [full] * count, "st2": [all_zero, skipped]}.items():
        folder = root / "Prompting Results" / subset / annotator
        for index, (green, red, ious) in enumerate(logs):
            save_npy(folder / f"points/{index}_green.npy", green)
            save_npy(folder / f"points/{index}_red.npy", red)
            save_npy(folder / f"scores/{index}score.npy", ious)


def write_pointprompt(root):
    for subset in SUBSETS:
        write_subset(root, subset)
    rows = [
        "Sample_Index,Objects Count,Dataset",
        "0,9,Camo",
        "0,2,Breast",
        "1,1,Breast",
        "400,1,Breast",
    ]
    (root / "object_counts.csv").write_text("\n".join(rows))
