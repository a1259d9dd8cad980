"""The point strategies beside the encode that they must not outweigh, and the features' reuse."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import skimage.data
import torch
from PIL import Image
from torch.nn import functional

from samscope.bench.timing import Comparison, Options, best_times
from samscope.core.prompts import Prompt, draw_points
from samscope.datasets.demo_scenes import blob, roads
from samscope.measures.prompting_features import PromptFeatures, data_features
from samscope.measures.registry import DOGD
from samscope.measures.tree_likeness import sweep_tree_likeness
from samscope.methods.registry import STRATEGIES
from samscope.models.devices import resolve_precision
from samscope.models.predictor import load_encoder

_PROMPTS_PER_IMAGE = 39  # The paper's 234,590 over its 6,000.


def compare_prompting(options: Options) -> Iterator[Comparison]:
    image = np.asarray(Image.fromarray(skimage.data.coffee()).resize((640, 480)))
    rng = np.random.default_rng(0)
    mask = np.pad(blob(400, rng), ((40, 40), (120, 120)))
    cpu = torch.device("cpu")
    encode = load_encoder(options.find_weights("vit_b"), cpu, resolve_precision("auto", cpu))
    samplers = {name: each.sample for name, each in STRATEGIES.items() if each.sample}
    prompts = {}

    def sample(name: str) -> None:
        strategy = samplers[name]
        prompts[name] = Prompt.of(strategy(image, mask, 16, rng), strategy(image, ~mask, 5, rng))

    calls = [partial(sample, name) for name in samplers]
    encoding, *times = best_times(partial(encode, image), *calls, rounds=2)
    for (name, prompt), seconds in zip(prompts.items(), times, strict=True):
        right = (mask[prompt.points[:, 1], prompt.points[:, 0]] == prompt.labels).sum()
        stage = f"{name}, 16 and 5 points, 640x480"
        yield Comparison(
            stage, "our ViT-B encode, CPU", encoding, seconds, f"{right} on their side"
        )

    sets = [
        Prompt.of(draw_points(mask, 8, rng), draw_points(~mask, 2, rng))
        for _ in range(_PROMPTS_PER_IMAGE)
    ]
    results = {}

    def for_each_prompt() -> None:
        results["each"] = [data_features(image, mask) | PromptFeatures(mask)(p) for p in sets]

    def once() -> None:
        of_object, describe = data_features(image, mask), PromptFeatures(mask)
        results["once"] = [of_object | describe(prompt) for prompt in sets]

    each, shared = best_times(for_each_prompt, once, rounds=1)
    agreement = "equal" if results["each"] == results["once"] else "DIFFERENT"
    stage = f"26 features of an image's {_PROMPTS_PER_IMAGE} prompts"
    yield Comparison(stage, "measuring the object for each prompt", each, shared, agreement)


def compare_sweep(options: Options) -> Iterator[Comparison]:
    # Roads cross the whole frame, so cropping to the object saves nothing.
    mask = roads(1024, np.random.default_rng(0))
    pixels = torch.from_numpy(mask).float()[None, None]

    def window_shares(size: int) -> torch.Tensor:
        return functional.conv2d(pixels, torch.ones(1, 1, size, size)) / size**2

    large = []
    times = best_times(lambda: large.append(window_shares(127)), lambda: sweep_tree_likeness(mask))
    coarse, fine = ((2 * share * (1 - share)).std() for share in (large[-1], window_shares(3)))
    error = abs(sweep_tree_likeness(mask)[DOGD.column] - (coarse - fine))
    yield Comparison(
        "CPR and DoGD, 18 settings, 1024 px",
        "one 127 px convolution",
        times[0],
        times[1],
        f"DoGD differs by {error:.0e}",
    )
