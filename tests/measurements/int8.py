"""How far int8 moves the audit's IoU from that of the default precision, on the samples."""

import sys
from pathlib import Path

import pandas as pd

import samscope

SETS = {
    "COCO": [
        (f"coco/{split}2017", f"coco/annotations/instances_{split}2017.json")
        for split in ("train", "val")
    ],
    "Polyps": [("kvasir_seg/Kvasir-SEG/images", "kvasir_seg/Kvasir-SEG/masks")],
    "Camouflage": [("cod10k/Image", "cod10k/GT_Object")],
}


def audited(data, work, model, precision):
    out = work / precision
    samscope.audit(data, out, model=model, prompts=["box", "kmedoids"], precision=precision)
    return pd.read_csv(out / "scores.csv").assign(model=precision)


def main(samples, work, model="vit_b"):
    for name, parts in SETS.items():
        scores = []
        for number, (images, masks) in enumerate(parts):
            data = samscope.read_dataset(Path(samples, images), Path(samples, masks))
            folder = Path(work, model, f"{name}{number}")
            scores += [audited(data, folder, model, each) for each in ("auto", "int8")]
        table = samscope.compare(pd.concat(scores), "auto")
        print(name, table.round(4).to_string(index=False), sep="\n", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
