"""Print how the costs of `segment` and `review` grow with a photo's objects and pixels.

Run `python -m measurements.object_costs`. A disc in each box stands in for the network's masks,
and all else is the commands' own work. The times are the processor's, so that other programs
don't add to them.
"""

import math
import subprocess
import sys
import tempfile
import time
from itertools import pairwise, product
from pathlib import Path
from statistics import median
from unittest.mock import patch

import cv2
import numpy as np
import skimage.data
import torch
from PIL import Image

import samscope
from samscope.core.masks import encode_rle
from samscope.inference.cached_sam import CachedSam
from samscope.models.decoder import Decoded
from samscope.reviewing.review_queue import ReviewQueue
from samscope.reviewing.server import BackgroundExporter
from samscope.segmenting.mask_files import MaskFiles
from samscope.segmenting.migration import open_folder
from samscope.workspace import Workspace
from support.layouts import save
from support.networks import save_small_sam
from support.segmenting import write_boxes

# In pixels.
BOX_SIDE, ROAD_SPACING = 20, 250
REPEATS, STROKES = 3, 21
READ_IN_NEW_PROCESS = """
import pathlib, sys, time
from samscope.segmenting.mask_files import MaskFiles
start = time.process_time()
MaskFiles(pathlib.Path(sys.argv[1])).read("a.jpg")
print(time.process_time() - start)
"""


def seconds(function, *arguments, **options):
    start = time.process_time()
    function(*arguments, **options)
    return time.process_time() - start


def draw_discs(_, pixels, prompts):
    for index, prompt in enumerate(prompts):
        masks = np.zeros((4, *pixels.shape[1::-1]), np.uint8)  # By column, as the decoder's are.
        x, y = prompt.box.reshape(2, 2).mean(axis=0).astype(int).tolist()
        for mask in masks:
            cv2.circle(mask, (y, x), BOX_SIDE // 2 - 1, 1, cv2.FILLED)
        yield Decoded([index], torch.from_numpy(masks.view(bool)).mT[None], torch.ones(1, 4), None)


def write_case(folder, megapixels, objects):
    """Write one square photo, with boxes that are spread evenly over it."""
    side, across = round(math.sqrt(megapixels * 10**6)), math.ceil(math.sqrt(objects))
    tiled = np.tile(skimage.data.astronaut(), (side // 512 + 1, side // 512 + 1, 1))
    save(folder / "images/a.jpg", tiled[:side, :side])
    starts = np.linspace(BOX_SIDE, side - 2 * BOX_SIDE, across).astype(int).tolist()
    boxes = [(x, y, BOX_SIDE, BOX_SIDE) for y, x in product(starts, repeat=2)]
    write_boxes({"a.jpg": boxes[:objects]}, folder / "boxes.json")
    return folder


def segment(folder, sam, out="out"):
    with (
        patch.object(CachedSam, "embed", lambda _, pixels: pixels),
        patch.object(CachedSam, "predict", draw_discs),
    ):
        samscope.segment(folder / "images", folder / out, model=sam, boxes=folder / "boxes.json")


def time_read_after_edit(out):
    """Time the read in a new process, and in this one, whose freed memory small photos reuse."""
    labels = np.array(Image.open(out / "masks/a.png"))
    labels[BOX_SIDE : BOX_SIDE + 5, BOX_SIDE : BOX_SIDE + 5] = 1
    save(out / "masks/a.png", labels)
    taken = seconds((files := MaskFiles(out)).read, "a.jpg")
    assert [each.number for each in files.read("a.jpg").objects if each.status == "edited"] == [1]
    command = [sys.executable, "-c", READ_IN_NEW_PROCESS, out]
    return float(subprocess.check_output(command)), taken


def time_strokes(out, has_roads):
    """Time saving a stroke on one object, which may first become roads all over the photo."""
    folder = open_folder(out)
    if has_roads:
        rows, columns = (np.arange(n) % ROAD_SPACING < 10 for n in folder.read("a.jpg").shape)
        folder.files.save("a.jpg", 1, encode_rle((rows | columns[:, None]).T), "edited")
    exporter = BackgroundExporter(folder)
    queue = ReviewQueue(folder, Workspace(out), exporter.saving)
    time.sleep(
        2
    )  # A file is hashed at each read until it is this old, and no reviewer is as quick.
    times, stroke = [], {"points": [(20, 20), (60, 40)], "radius": 4}
    for number in range(STROKES):
        version = queue.change(0, queue._load(0)[2].version, "accept")["version"]
        times.append(seconds(queue.change, 0, version, "brush", erases=number % 2, **stroke))
        assert queue._load(0)[2].version != version
    exporter._timer.cancel()
    return median(times)


def report(work, *times):
    ratios = " and ".join(f"{large / small:.1f}" for small, large in pairwise(times))
    print(f"{work}: {', '.join(f'{each:.4f} s' for each in times)}, ratio {ratios}", flush=True)


def measure(work):
    sam = save_small_sam(work / "sam.pth")
    segment(write_case(work / "warm-up", 1, 1), sam)
    cases = [write_case(work / f"many {n}", n, round(100 * n)) for n in (0.4, 4, 40)]
    runs = [[seconds(segment, x, sam, f"out {n}") for x in cases] for n in range(REPEATS)]
    reads = [[time_read_after_edit(x / f"out {n}") for x in cases] for n in range(REPEATS)]
    sizes = "40, 400 and 4,000 objects in 0.4, 4 and 40 megapixels"
    report(f"segment, {sizes}", *np.median(runs, axis=0))
    for process, times in zip(("new", "running"), np.median(reads, axis=0).T, strict=True):
        report(f"a read after an edit in a {process} process, {sizes}", *times)
    for folder in (cases := [write_case(work / f"large {n}", n, 100) for n in (1, 100)]):
        segment(folder, sam)
    for kind, has_roads in (("one of 100 small objects", False), ("roads that span it", True)):
        times = (time_strokes(folder / "out", has_roads) for folder in cases)
        report(f"a stroke in 1 and 100 megapixels, on {kind}", *times)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        measure(Path(temporary))
