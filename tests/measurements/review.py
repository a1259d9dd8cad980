"""Time `samscope review` against baselines in the same run: `python -m measurements.review WORK`.

A click is compared with a bare `predict`, and opening 10,000 masks with opening 100.
"""

import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
import skimage.data
from PIL import Image

import samscope
from samscope.core.masks import encode_rle
from samscope.segmenting.inference import MaskPredictor
from support.browser import chromium
from support.segmenting import Reviewer

BOXES_PER_IMAGE = 10


def segmented(folder, image, count, boxes):
    """Segment copies of one image, each with the same YOLO boxes."""
    (images := folder / "images").mkdir(parents=True, exist_ok=True)
    for number in range(count):
        Image.fromarray(image).save(images / f"{number}.jpg")
        (images / f"{number}.txt").write_text("\n".join(boxes))
    samscope.segment(images, folder / "out", boxes=images)
    return folder / "out"


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def time_clicks(work):
    """Time a request that clicks, changes the mask and saves it. Undoing it is not timed."""
    image = np.array(Image.fromarray(skimage.data.astronaut()).resize((1000, 1000)))
    reviewer = Reviewer(segmented(work / "click", image, 1, ["0 0.4 0.5 0.7 0.9"]))
    model = samscope.load_model("vit_b")
    embedding, mask = model.embed(image), reviewer.queue.show(0)

    def change(**body):
        mask.update(reviewer.post("/masks/0", body | {"version": mask["version"]}).json)

    clicks, predictions = [], []
    for x, y in np.random.default_rng(0).integers(150, 700, (60, 2)).tolist():
        before = mask["version"]
        taken = seconds(change, action="click", x=x, y=y, includes=False)
        if mask["version"] != before:
            clicks.append(taken)
            change(action="undo")
            prompt = {"box": mask["box"], "points": [(x, y)], "labels": [0]}
            predictions.append(seconds(model.predict, embedding, **prompt))
    click, bare = median(clicks), median(predictions)
    print(f"{len(clicks)} clicks: {click:.3f} s, predict {bare:.3f} s, ratio {click / bare:.2f}")


def draw_boxes(_, record, prompts):
    """Stand in for SAM, whose masks make no difference to the time that a folder takes to open."""
    for index in range(len(prompts)):
        mask = np.zeros((record.height, record.width), bool)
        mask[20:100, 12 * index : 12 * index + 10] = True
        yield index, {"mask": encode_rle(mask), "predicted_iou": 0.9, "risk": 0.1}


def open_page(out, browser):
    """Time the command until it prints its address, and then the page until it shows a mask."""
    command = [sys.executable, "-c", "from samscope.cli.main import main; main()", "review", out]
    page, start = browser.new_page(), time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        address, served = re.search(r"http://\S+", server.stdout.readline())[0], time.perf_counter()
        page.goto(address)
        page.locator("#title", has_text="object").wait_for()
        shown = time.perf_counter()
        server.kill()
    page.close()
    return served - start, shown - served


def time_opening(work):
    image, boxes = skimage.data.astronaut()[::4, ::4], ["0 0.5 0.5 0.5 0.5"] * BOXES_PER_IMAGE
    with patch.object(MaskPredictor, "_predict", draw_boxes):
        outs = {
            n: segmented(work / str(n), image, n // BOXES_PER_IMAGE, boxes) for n in (100, 10_000)
        }
    with chromium() as browser:
        times = np.median([[open_page(x, browser) for x in outs.values()] for _ in range(3)], 0)
    for count, (command, page) in zip(outs, times, strict=True):
        print(f"{count} masks: the command takes {command:.2f} s, and the page {page:.2f} s")
    print(f"ratio {times[1].sum() / times[0].sum():.2f}")


if __name__ == "__main__":
    time_clicks(Path(sys.argv[1]))
    time_opening(Path(sys.argv[1]))
