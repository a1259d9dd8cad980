"""Decoding, scoring and fine-tuning from cached embeddings, beside the usual way to do each."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import skimage.data
import torch
from segment_anything import SamPredictor

from samscope.bench.timing import Comparison, Options, best_times
from samscope.core.masks import bounding_box
from samscope.core.messages import counted
from samscope.core.prompts import Prompt, draw_points
from samscope.inference.cached_sam import CachedSam
from samscope.methods.scores import Row, count_pixels, iou_of, selected_iou
from samscope.models.encoder import Features, fitted_shape
from samscope.models.predictor import Model, load_encoder
from samscope.models.sam1 import SamDecoder, load_sam
from samscope.models.upscaling import upscale_whole
from samscope.papers.prompting.experiments.finetuning import Example, PromptEncoderTrainer

_PROMPTS = {"cpu": 16, "cuda": 256}
# The baseline's and ours. A step that encodes takes a CPU a quarter of a minute.
_STEPS = {"cpu": (1, 8), "cuda": (16, 128)}
_IMAGE = skimage.data.coffee()
_CUP = np.hypot(*np.ogrid[-130:270, -290:310]) < 110


def compare_predicting(options: Options) -> Iterator[Comparison]:
    """Time `Model.predict` on one prompt at a time, as a user's loop calls it."""
    stock = SamPredictor(load_sam(options.weights).to(options.device))
    model = Model(options.weights, options.device.type, options.precision)
    stock.set_image(_IMAGE)
    features = Features({"embedding": stock.features[0]}, _CUP.shape)
    box = np.array(bounding_box(_CUP))
    rng = np.random.default_rng(0)
    for count in (0, 1, 7, 20, 50):
        drawn = Prompt.of(
            draw_points(_CUP, count - count // 3, rng), draw_points(~_CUP, count // 3, rng)
        )
        prompt = (drawn.points, drawn.labels, None) if count else (None, None, box)
        calls = partial(stock.predict, *prompt), partial(model.predict, features, *prompt)
        theirs, ours = (iou_of(*count_pixels(call()[0][-3:], _CUP)) for call in calls)
        stage = f"predict, for {counted(count, 'point') if count else 'a box'}"
        times = best_times(*calls, rounds=15)
        yield Comparison(
            stage,
            "SamPredictor.predict",
            times[0],
            times[1],
            f"IoUs differ by {np.abs(ours - theirs).max():.0e} at most",
        )

    small, large = (
        partial(
            model.predict, replace(features, image_shape=(int(400 * n), int(600 * n))), box=n * box
        )
        for n in (2, 6.5)
    )
    prediction = large()
    shape = prediction.masks.shape[1:]
    whole = upscale_whole(
        torch.from_numpy(prediction.logits)[None], shape, fitted_shape(shape, False), False
    )
    times = best_times(small, large, rounds=15)
    differing = np.count_nonzero(whole[0].numpy() != prediction.masks)
    agreement = f"{differing} pixels differ from SAM's upscaling"
    yield Comparison(
        "predict on 10 megapixels", "the same on 1 megapixel", times[0], times[1], agreement
    )


def compare_decoding(options: Options) -> Iterator[Comparison]:
    """Time decoding and scoring in batches, beside the stock predictor and NumPy."""
    stock = SamPredictor(load_sam(options.weights).to(options.device))
    stock.set_image(_IMAGE)
    dtype = torch.float32 if options.precision == "fp32" else torch.float16
    features = Features({"embedding": stock.features[0].to(dtype)}, _CUP.shape)
    model = CachedSam(SamDecoder(stock.model, options.device), options.weights)
    prompts = _prompts(_PROMPTS[options.device.type])
    ious = {}

    def run_stock() -> None:
        outputs = (stock.predict(prompt.points, prompt.labels)[0] for prompt in prompts)
        ious["stock"] = [
            max((mask & _CUP).sum() / (mask | _CUP).sum() for mask in masks) for masks in outputs
        ]

    def score(batch: list[Prompt]) -> list[Row]:
        outputs = model.segment(features, batch, lambda _: _CUP, None)
        return [each.to_row(batch[index], None) for index, each in outputs]

    def run_ours() -> None:
        ious["ours"] = [selected_iou(row, "oracle") for row in score(prompts)]

    baseline, ours = (seconds / len(prompts) for seconds in best_times(run_stock, run_ours))
    gap = np.abs(np.subtract(ious["ours"], ious["stock"])).mean()
    yield Comparison(
        f"decode and score a prompt, of {len(prompts)}",
        "SamPredictor.predict and NumPy",
        baseline,
        ours,
        f"oracle IoU differs by {gap:.0e} (mean)",
    )


def compare_finetuning(options: Options) -> Iterator[Comparison]:
    """Time a step of prompt-encoder tuning, beside a step that encodes its image again."""
    stock = SamPredictor(load_sam(options.weights).to(options.device))
    sam = load_sam(options.weights)
    maps = load_encoder(options.weights, options.device, options.precision)(_IMAGE).maps
    cached = Features({name: maps[name].cpu() for name in maps}, _CUP.shape)
    slow, fast = (
        PromptEncoderTrainer(SamDecoder(each, options.device), "dice_and_cross_entropy")
        for each in (stock.model, sam)
    )
    few, many = (_prompts(count) for count in _STEPS[options.device.type])

    def encode_again(prompt: Prompt) -> Example:
        stock.set_image(_IMAGE)
        features = Features({"embedding": stock.features[0]}, _CUP.shape)
        return Example(prompt, lambda: features, lambda: _CUP)

    examples = [Example(prompt, lambda: cached, lambda: _CUP) for prompt in many]
    gap = abs(slow.validate([encode_again(many[0])]) - fast.validate(examples[:1]))
    baseline, ours = best_times(
        lambda: [slow.train([encode_again(prompt)]) for prompt in few],
        lambda: fast.train(examples),
        rounds=2,
    )
    yield Comparison(
        f"fine-tune on a prompt, {options.weights.name}",
        "a step that runs the encoder again",
        baseline / len(few),
        ours / len(many),
        f"first loss differs by {gap:.0e}",
    )


def _prompts(count: int) -> list[Prompt]:
    rng = np.random.default_rng(0)
    return [Prompt.of(draw_points(_CUP, 5, rng), draw_points(~_CUP, 2, rng)) for _ in range(count)]
