"""Decoding, scoring and fine-tuning from stored features, beside the usual way to do each."""

from collections.abc import Iterator

import numpy as np
import skimage.data
import torch
from segment_anything import SamPredictor

from samscope.bench.timing import Comparison, Options, best_times
from samscope.core.points import Prompt, draw_points
from samscope.methods.scores import Row, selected_iou
from samscope.methods.stored_sam import StoredSam
from samscope.models.checkpoint import load_sam
from samscope.models.features import Features
from samscope.models.first_sam import SamDecoder, SamEncoder
from samscope.papers.prompting.training import Example, Trainer

_PROMPTS = {"cpu": 16, "cuda": 256}
# The baseline's and ours. A step that encodes takes a CPU a quarter of a minute.
_STEPS = {"cpu": (1, 8), "cuda": (16, 128)}
_IMAGE = skimage.data.coffee()
_CUP = np.hypot(*np.ogrid[-130:270, -290:310]) < 110


def compare_decoding(options: Options) -> Iterator[Comparison]:
    stock = SamPredictor(load_sam(options.weights).to(options.device))
    stock.set_image(_IMAGE)
    dtype = torch.float16 if options.precision == "bf16" else torch.float32
    features = Features({"embedding": stock.features[0].to(dtype)}, _CUP.shape)
    model = StoredSam(SamDecoder(stock.model, options.device), options.weights)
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
    # Most of the Prompting benchmark has one prompt at a time for an image.
    [alone] = best_times(lambda: score(prompts[:1]))
    yield Comparison(
        f"decode and score a prompt, of {len(prompts)}",
        "SamPredictor.predict and NumPy",
        baseline,
        ours,
        f"oracle IoU differs by {gap:.0e} (mean)",
        {"decode": alone},
    )


def compare_finetuning(options: Options) -> Iterator[Comparison]:
    stock = SamPredictor(load_sam(options.weights).to(options.device))
    sam = load_sam(options.weights)
    maps = SamEncoder(sam, options.device, options.precision)(_IMAGE).maps
    stored = Features({name: maps[name].cpu() for name in maps}, _CUP.shape)
    slow, fast = (
        Trainer(SamDecoder(each, options.device), "dice_and_cross_entropy")
        for each in (stock.model, sam)
    )
    few, many = (_prompts(count) for count in _STEPS[options.device.type])

    def encode_again(prompt: Prompt) -> Example:
        stock.set_image(_IMAGE)
        features = Features({"embedding": stock.features[0]}, _CUP.shape)
        return Example(prompt, lambda: features, lambda: _CUP)

    examples = [Example(prompt, lambda: stored, lambda: _CUP) for prompt in many]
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
        {"finetune": ours / len(many)},
    )


def _prompts(count: int) -> list[Prompt]:
    rng = np.random.default_rng(0)
    return [Prompt.of(draw_points(_CUP, 5, rng), draw_points(~_CUP, 2, rng)) for _ in range(count)]
