"""The audit's answer, in plain words."""

import math

import pandas as pd

from samscope.audit.findings import PREDICTORS, Findings, Ranking
from samscope.core.words import counted
from samscope.datasets.object_set import PAST_LIMIT
from samscope.measures.settings import FAILURE_IOU
from samscope.methods.feedback import MOST_CLICKS
from samscope.methods.registry import CLICKS, FEEDBACK
from samscope.render.labels import label
from samscope.stats.estimates import MIN_N, Estimate

GOOD_IOU, FAIR_IOU = 0.8, 0.6
_PROMPTS = {
    "box": "a box",
    "box_points": "a box and points",
    FEEDBACK: "simulated clicks",
    CLICKS: "simulated clicks that refine its mask",
}
# Which objects do worse, if a predictor's correlation with IoU is positive and if it is negative.
_WORSE = {
    "cpr": ("more compact", "thinner or more branched"),
    "dogd": ("thinner or more branched", "more compact"),
    "separability": ("more like their surroundings", "less like their surroundings"),
    "size": ("smaller", "larger"),
}


def answer(findings: Findings) -> list[str]:
    """A headline, and then paragraphs on how well, why not, and how to prompt."""
    if findings.objects.empty:
        return ["No object could be audited."]
    model = findings.models[0]
    paragraphs = [_headline(findings, model), _how_well(findings, model)]
    if findings.has_intervals:
        paragraphs += [
            _why(findings, model),
            _how_to_prompt(findings, model),
            _best_model(findings),
        ]
    return [paragraph for paragraph in paragraphs if paragraph]


def left_out(skipped: pd.DataFrame) -> list[str]:
    """A paragraph on what the answer doesn't cover, if there is any such thing."""
    rows = skipped[~skipped["reason"].str.startswith(PAST_LIMIT)]
    objects = int((rows["object"] != "").sum())
    parts = [
        counted(n, noun) for n, noun in ((len(rows) - objects, "file"), (objects, "object")) if n
    ]
    return (
        [f"This leaves out {' and '.join(parts)} that had to be skipped. skipped.csv says why."]
        if parts
        else []
    )


def number(value: float, style: str = ".2f") -> str:
    return "n/a" if math.isnan(value) else format(value, style).replace("-", "−")


def leader(ranking: Ranking) -> str:
    """A sentence on the first of a ranking, which claims no more than its interval allows."""
    first, *rest = map(label, ranking.means)
    if not rest:
        return f"Only {first} was tried."
    if ranking.is_clear:
        return f"{first} is best, ahead of {rest[0]} by {_with_interval(ranking.lead)}."
    return f"{first} scores highest, but the data can't tell it from {rest[0]}."


def _headline(findings: Findings, model: str) -> str:
    if not findings.has_intervals:
        return "Too few images to say whether SAM will work on others like them."
    iou = findings.mean(model, findings.prompts[0])
    hedge = "" if _verdict(iou.ci_low) == _verdict(iou.ci_high) else "probably "
    given = _given(findings.prompts[0])
    return f"{given}, {label(model)} {hedge}{_verdict(iou.value)} images like these."


def _given(prompt: str) -> str:
    return f"Given {_PROMPTS.get(prompt, f'{label(prompt)} points')}"


def _verdict(iou: float) -> str:
    if iou >= GOOD_IOU:
        return "works well on"
    return "works only in part on" if iou >= FAIR_IOU else "does poorly on"


def _how_well(findings: Findings, model: str) -> str:
    prompt = findings.prompts[0]
    rows, failures = findings.rows(model, prompt), findings.failures(model, prompt)
    mean = findings.mean(model, prompt)
    iou = _with_interval(mean) if findings.has_intervals else number(rows["iou"].mean())
    images = counted(rows["image"].nunique(), "image")
    subject = "It" if findings.has_intervals else f"{_given(prompt)}, {label(model)}"
    text = f"{subject} reaches a mean IoU of {iou} on {counted(len(rows), 'object')} in {images}."
    if len(failures):
        too_large = int((failures["fp"] > failures["fn"]).sum())
        text += (
            f" It fails on {len(failures):,} of them, with an IoU under {FAILURE_IOU}: "
            f"{too_large:,} by taking in too much, and {len(failures) - too_large:,} by missing "
            "too much."
        )
    else:
        text += f" None falls under {FAILURE_IOU}."
    return text if findings.has_intervals else f"{text} Any wider claim needs {MIN_N} images."


def _why(findings: Findings, model: str) -> str:
    if not findings.can_predict:
        return "There are too few objects to say what makes one hard."
    if not (clear := findings.causes(model)):
        return "Neither shape, contrast nor size clearly explains which objects do worse."
    name = max(clear, key=lambda name: abs(clear[name].value))
    explained = findings.held_out_r_squared(model, list(PREDICTORS))
    reach = (
        f"account for {explained.value:.0%} of the variance in IoU"
        if explained.ci_low > 0
        else "don't clearly predict IoU"
    )
    held = ", at equal size" if name != "size" else ", all else equal" * (len(clear) > 1)
    return (
        f"It does worse on objects that are {_WORSE[name][clear[name].value < 0]}: IoU follows "
        f"{PREDICTORS[name]} with a rank correlation of {_with_interval(clear[name])}{held}. "
        f"On held-out images, shape, contrast and size together {reach}."
    )


def _how_to_prompt(findings: Findings, model: str) -> str:
    sentences = []
    if len(findings.prompts) > 1:
        ranking = findings.rank(findings.ious(model, findings.prompts))
        sentences.append(f"Of the prompts, {leader(ranking)}")
    if findings.clickers:
        goal, (clicks, missed) = next(iter(findings.clicks(model, findings.clickers[0]).items()))
        mean = f"{'at least ' if missed else ''}{number(clicks.value, '.1f')}"
        outcome = (
            "seldom reaches" if 2 * missed > clicks.n else f"needs {mean} clicks on average for"
        )
        sentences.append(f"A simulated user who corrects each error {outcome} an IoU of {goal}.")
        if missed:
            sentences.append(f"For {counted(missed, 'object')}, {MOST_CLICKS} aren't enough.")
    return " ".join(sentences)


def _best_model(findings: Findings) -> str:
    if len(findings.models) < 2:
        return ""
    ious = {model: findings.rows(model, findings.prompts[0])["iou"] for model in findings.models}
    return f"Of the models, {leader(findings.rank(ious))}"


def _with_interval(estimate: Estimate) -> str:
    low, high = number(estimate.ci_low), number(estimate.ci_high)
    return f"{number(estimate.value)} (95% interval {low} to {high})"
