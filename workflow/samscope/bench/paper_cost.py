"""The time and disk that paper.yaml would take, from the rates that a benchmark measured."""

from collections.abc import Iterator, Mapping

from samscope.models.registry import ENCODER_WORK

_STYLED = 484 * 3 * 8
# Synthetic, branching, DIS, iShape, Plittersdorf and styled images, which both models encode.
_LIMITS_IMAGES = 160 * 7 + 160 + 470 + 6 * 500 + 187 + _STYLED
# ViT-H also takes DIS's training split, and PointPrompt with its seismic images twice.
_IMAGES = {"vit_h": _LIMITS_IMAGES + 3000 + 6000 + 400, "vit_b": _LIMITS_IMAGES}
# Guesses: 20 objects in an iShape image, and 30 pairs of counts in a strategy's search.
_LIMITS_PROMPTS = sum(_IMAGES.values()) + 2 * 6 * 500 * 20
_LOGGED_PROMPTS, _SEARCHED_PROMPTS = 198_590, 6000 * 6 * 30
# All 50 epochs over the training images, for six strategies and four annotators.
_TRAINING_STEPS = 50 * 4050 * (6 + 4)
_FEATURE_MIB = {"bf16": 2, "fp32": 4}
_STYLED_MIB = 1.5  # At most: 512 x 512 x 3 bytes, in the store and in its object set.


def project_paper(rates: Mapping[str, float], precision: str) -> Iterator[str]:
    """Lines of Markdown. `rates` are seconds for one of each, and any may be missing."""
    work = {}
    for measured in (name for name in ENCODER_WORK if f"encode {name}" in rates):
        for model, count in _IMAGES.items():
            scaled = "" if model == measured else f", scaled from {measured}"
            rate = rates[f"encode {measured}"] * ENCODER_WORK[model] / ENCODER_WORK[measured]
            work[f"encode with {model}{scaled}"] = count, rate
    counts = {
        "style": ("style transfer, scaled to 512 px and 320 evaluations", _STYLED),
        "decode": ("decode, about", _LIMITS_PROMPTS + _LOGGED_PROMPTS + _SEARCHED_PROMPTS),
        "finetune": ("fine-tuning steps, at most", _TRAINING_STEPS),
    }
    work |= {name: (count, rates[key]) for key, (name, count) in counts.items() if key in rates}
    if not work:
        return
    yield "A projection for paper.yaml from these rates, not a measurement:\n"
    yield "| work | count | hours on one such device |"
    yield "|---|---:|---:|"
    for name, (count, rate) in work.items():
        yield f"| {name} | {count:,} | {count * rate / 3600:,.1f} |"
    disk = sum(_IMAGES.values()) * _FEATURE_MIB[precision] + _STYLED * _STYLED_MIB
    yield (
        f"\nResults would take about {disk / 1024:.0f} GiB, beside the data sets and weights. "
        "The hours leave out inpainting, reading, measuring and placing points."
    )
