"""Decoding, scoring and fine-tuning from stored features, beside the usual way to do each."""

from collections.abc import Iterator

import numpy as np
import skimage.data
import torch
from segment_anything import SamPredictor

from samscope.benchmarks.timing import Comparison, Options, best_times
from samscope.models.checkpoint import load_sam
from samscope.models.decoders import SamDecoder
from samscope.models.encoder import SamEncoder
from samscope.models.features import Features
from samscope.models.scoring import Scorer
from samscope.prompting.finetuning import Example, Trainer
from samscope.prompts.prompt import Prompt
from samscope.prompts.strategies import draw_points
from samscope.scores import selected_iou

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
    scorer = Scorer(SamDecoder(stock.model, options.device), options.weights)
    prompts = _prompts(_PROMPTS[options.device.type])
    ious = {}

    def run_stock() -> None:
        outputs = (stock.predict(prompt.points, prompt.labels)[0] for prompt in prompts)
        ious["stock"] = [
            max((mask & _CUP).sum() / (mask | _CUP).sum() for mask in masks) for masks in outputs
        ]

    def run_ours() -> None:
        rows = scorer.score(features, prompts, _CUP)
        ious["ours"] = [selected_iou(row, "oracle") for row in rows]

    baseline, ours = (seconds / len(prompts) for seconds in best_times(run_stock, run_ours))
    gap = np.abs(np.subtract(ious["ours"], ious["stock"])).mean()
    # Most of the Prompting benchmark has one prompt at a time for an image.
    [alone] = best_times(lambda: scorer.score(features, prompts[:1], _CUP))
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
