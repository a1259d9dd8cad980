"""Running `samscope` in the tests' own process, and scenes to tune on."""

import sys
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import cv2
import numpy as np

from samscope.cli.main import main
from samscope.finetuning import training, unet_trainer, unet_training
from samscope.finetuning.registry import FINETUNING_METHODS
from support.layouts import HEIGHT, WIDTH, grey, noise, save


def run(*arguments):
    """Gives the error's message, if there is one."""
    try:
        with patch.object(sys, "argv", ["samscope", *map(str, arguments)]):
            main()
    except SystemExit as stop:
        return str(stop.code)
    return None


@contextmanager
def few_steps():
    """Shorten tuning to what a small random SAM needs on `write_lines`."""
    steps = {"head": 30, "decoder": 2}
    methods = {name: replace(FINETUNING_METHODS[name], steps=n) for name, n in steps.items()}
    with (
        patch.dict(FINETUNING_METHODS, methods),
        patch.multiple(training, _CROP_SIDE=32, _DECODER_RATE=0.01),
        patch.multiple(unet_trainer, UNET_STEPS=(25, 25), BLOCK_STEPS=(3, 3)),
        patch.object(unet_training, "_CROP_SIDE", 48),
    ):
        yield


def line_scene(seed):
    """A bright line on noise, and its mask."""
    ends = np.random.default_rng(seed).integers(HEIGHT, size=2).tolist()
    mask = cv2.line(np.zeros((HEIGHT, WIDTH), np.uint8), (5, ends[0]), (80, ends[1]), 1, 2) > 0
    return noise(seed) // 3 + 150 * mask[..., None].astype(np.uint8), mask


def write_lines(folder, seeds, shift=0):
    """With a `shift`, each image gets another's mask."""
    for seed, other in zip(seeds, np.roll(seeds, shift), strict=True):
        save(folder / f"images/{seed}.png", line_scene(seed)[0])
        save(folder / f"masks/{seed}.png", grey(line_scene(other)[1]))
    return folder / "images", folder / "masks"
