"""Print each step's peak memory on 20 images, on 200, and on one of 24 or of 196 megapixels.

Run `python -m measurements.memory`. A small random SAM takes the real one's place, so
that the weights don't hide any growth.
"""

import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from support.layouts import noise, save
from support.networks import save_random_resnet, save_small_sam
from support.workflow import snakemake_process

# The number of images, their (H, W), and the rows and columns of objects in each.
CASES = {
    "few": (20, (480, 640), (1, 1)),
    "many": (200, (480, 640), (1, 1)),
    "huge": (1, (4000, 6000), (5, 10)),
    "vast": (1, (14000, 14000), (1, 1)),
}


def write_case(folder, count, shape, grid):
    cell = np.floor_divide(shape, grid)
    square = np.pad(np.ones(cell // 2, np.uint8), [(side // 4,) * 2 for side in cell])
    ids = np.kron(np.arange(1, np.prod(grid) + 1, dtype=np.uint8).reshape(grid), square)
    for number in range(count):
        photo = Image.fromarray(noise(number)).resize(shape[::-1])
        save(folder / f"images/{number}.jpg", photo)
        save(folder / f"masks/{number}.png", ids)


def main(folder):
    for name, case in CASES.items():
        write_case(folder / name, *case)
    config = {
        "results_dir": "out",
        "data_dir": ".",
        "resamples": 20,
        "models": {
            "sam": {"weights": str(save_small_sam(folder / "sam.pth"))},
            "resnet": {"weights": str(save_random_resnet(folder / "resnet.pth"))},
        },
        "datasets": {
            name: {"kind": "folder", "path": name, "box_points": [5, 5]} for name in CASES
        },
        "limits": {"models": ["sam"], "texture_network": "resnet", "low_contrast": list(CASES)},
    }
    snakemake_process(folder, config, "limits_table3")
    peaks = {name: {} for name in CASES}
    for log in (folder / "out/logs").rglob("0.log"):
        step = log.relative_to(folder / "out/logs").parts[0]
        peaks[log.parent.name][step] = int(re.search(r"Peak memory: (\d+)", log.read_text())[1])
    print(pd.DataFrame(peaks).rename_axis("MB"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
