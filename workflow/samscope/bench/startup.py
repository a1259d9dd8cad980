"""An audit with nothing left to do, beside importing torch."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image

from samscope.bench.timing import Comparison, Options, best_times


def compare_startup(options: Options) -> Iterator[Comparison]:
    def python(*arguments: str) -> bytes:
        return subprocess.run(
            [sys.executable, *arguments], cwd=folder, check=True, capture_output=True
        ).stdout

    with tempfile.TemporaryDirectory() as folder:
        Image.fromarray(skimage.data.coffee()).save(Path(folder, "cup.png"))
        Image.fromarray(np.hypot(*np.ogrid[-130:270, -290:310]) < 110).save(
            Path(folder, "cup_mask.png")
        )
        command = partial(python, "-c", "from samscope.cli.main import main; main()")
        audit = partial(
            command, "audit", ".", ".", "--out", "out", "--model", options.weights.source
        )
        first = audit()
        torch_time, *times = best_times(
            partial(python, "-c", "import torch"), audit, partial(command, "--help")
        )
        agreement = "the same answer" if audit() == first else "DIFFERENT"
    yield Comparison("an audit with nothing to do", "import torch", torch_time, times[0], agreement)
    yield Comparison("samscope --help", "import torch", torch_time, times[1], "")
