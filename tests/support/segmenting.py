"""A stand-in for the model of `samscope segment`, and reading back what that command exports."""

import json
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import tifffile
from pycocotools import mask as coco_mask

from samscope.core.masks import box_slices, encode_rle_part
from samscope.reviewing.review_queue import ReviewQueue
from samscope.reviewing.server import BackgroundExporter, create_app
from samscope.segmenting.migration import open_folder
from samscope.workspace import Workspace
from support.layouts import HEIGHT, WIDTH, block

# A corner with a ragged edge, across which a simplified outline would cut.
NODATA = np.add.outer(3 * np.arange(HEIGHT), 2 * np.arange(WIDTH)) < 130


def save_with_nodata(path, pixels):
    """Save a TIFF which declares that its `NODATA` pixels are no data."""
    path.parent.mkdir(exist_ok=True)
    values = pixels.clip(1) * ~NODATA[..., None]
    tifffile.imwrite(path, values, extratags=[(42113, "s", 0, "0")])
    return path


def filled(x, y, width, height):
    return block(y, x, height, width)


def fill_boxes(predictor, record, prompts):
    """Take the place of `MaskPredictor._predict`. A threshold leaves a box's top row empty."""
    for index, prompt in enumerate(prompts):
        x0, y0, x1, y1 = (round(each) for each in prompt.box)
        y0 += predictor.settings.threshold is not None
        part = box_slices((x0, y0, x1, y1))
        mask = encode_rle_part(np.ones((y1 - y0 + 1, x1 - x0 + 1), bool), record.shape, part)
        yield index, {"mask": mask, "predicted_iou": 0.9, "risk": 0.25}


def write_boxes(boxes, path="boxes.json", classes=("cell",), first_id=1):
    """Write each image's (x, y, width, height) boxes, which may be followed by a class, as COCO."""
    ids = {name: number for number, name in enumerate(classes, first_id)}
    notes = [
        {"image_id": n, "bbox": box[:4], "category_id": ids[(*box, classes[0])[4]]}
        for n, name in enumerate(boxes)
        for box in boxes[name]
    ]
    content = {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(boxes)],
        "annotations": notes,
        "categories": [{"id": number, "name": name} for name, number in ids.items()],
    }
    Path(path).write_text(json.dumps(content))


def exported(out):
    """Give the class, status and mask in coco.json of each image and object number."""
    coco = json.loads(Path(out, "coco.json").read_text())
    names = {each["id"]: each["file_name"] for each in coco["images"]}
    classes = {each["id"]: each["name"] for each in coco["categories"]}
    return {
        (names[x["image_id"]], x["object"]): (
            classes[x["category_id"]],
            x["status"],
            coco_mask.decode(x["segmentation"]) > 0,
        )
        for x in coco["annotations"]
    }


class Reviewer:
    """Sends what the page would send, to an application in the tests' own process."""

    def __init__(self, out):
        self.folder = open_folder(Path(out))
        self.queue = ReviewQueue(self.folder, Workspace(Path(out)), nullcontext)
        app = create_app(self.queue, BackgroundExporter(self.folder), "secret")
        self.client = app.test_client()

    def post(self, address, body):
        origin = {"Origin": "http://localhost"}
        return self.client.post(f"{address}?token=secret", json=body, headers=origin)

    def change(self, position, action, **details):
        version = self.queue._load(position)[2].version
        return self.post(
            f"/masks/{position}", {"version": version, "action": action, **details}
        ).json

    def position(self, image, number):
        return [(x["image"], x["object"]) for x in self.queue.listed()].index((image, number))


def accept_all(out):
    reviewer = Reviewer(out)
    for position in range(len(reviewer.queue.listed())):
        reviewer.change(position, "accept")
