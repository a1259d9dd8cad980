"""How well `risk` finds poor masks, on the stored features of a run of the replication."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from samscope.auditing.findings import POOR_IOU
from samscope.core.masks import bounding_box
from samscope.core.prompts import Prompt
from samscope.datasets.object_set import read_object_set
from samscope.inference.cached_sam import CachedSam
from samscope.methods.scores import count_pixels, iou_of
from samscope.segmenting.risk import EDGE_ERROR, QualityFeatures, quality_features
from support.workflow import shipped_config

EDGE_ERRORS = (0, 0.0025, 0.005, 0.01, 0.02, 0.04)


def signs(results, model, name):
    embedded = sorted(results.glob(f"features/{model}/{name}/*.json"))
    sam = CachedSam.load(results / f"weights/{model}.json", embedded, "cpu")
    for record in read_object_set(*sorted(results.glob(f"object_sets/{name}/[0-9]*"))):
        features = sam.features(record)
        for _, ground_truth in record.masks():
            box = np.array(bounding_box(ground_truth))
            [decoded] = sam.decoder.decode(features, [Prompt(box=box)])
            masks, predicted_iou = decoded.masks[0].numpy(), decoded.predicted_iou[0].numpy()
            output = 1 + predicted_iou[1:].argmax()
            iou = iou_of(*count_pixels(masks, ground_truth, record.void()))[output]
            about = {"dataset": name, "image": record.image, "poor": iou < POOR_IOU}
            yield (
                about
                | quality_features(masks, predicted_iou, output, box)._asdict()
                | {"own": predicted_iou[output]}
            )


def risks(rows, edge_error):
    return QualityFeatures(*(rows[name] for name in QualityFeatures._fields)).risk(edge_error)


def auroc(rows, values):
    return roc_auc_score(rows["poor"], values) if rows["poor"].nunique() == 2 else np.nan


def main(results, model="vit_b"):
    roles = shipped_config("replication.yaml")["limits"]
    names = [*roles["detailed"], *roles["instances"], *roles["low_contrast"]]
    table = pd.DataFrame(row for name in names for row in signs(Path(results), model, name))
    for name in names:  # The one constant is chosen without each set in turn.
        others = table[table["dataset"] != name]
        best = max(EDGE_ERRORS, key=lambda error, rows=others: auroc(rows, risks(rows, error)))
        table.loc[table["dataset"] == name, "risk"] = risks(table, best)
    print("| data | objects | poor | `risk` | predicted IoU |\n|---|---:|---:|---:|---:|")
    for name, rows in [*table.groupby("dataset", sort=False), ("All", table)]:
        figures = f"{auroc(rows, rows['risk']):.3f} | {auroc(rows, -rows['own']):.3f}"
        print(f"| {name} | {len(rows)} | {rows['poor'].sum()} | {figures.replace('nan', '')} |")
    print(f"With the shipped constant: {auroc(table, risks(table, EDGE_ERROR)):.3f}")
    return table


if __name__ == "__main__":
    main(*sys.argv[1:])
