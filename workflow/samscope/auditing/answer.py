"""The audit's answer in plain words, with its names for prompts, masks and measures."""

import math
from collections.abc import Mapping

import pandas as pd

from samscope.auditing.causes import PREDICTORS, Causes, reference
from samscope.auditing.findings import FAIR_IOU, GOOD_IOU, POOR_IOU, Findings
from samscope.auditing.recommendation import Setting
from samscope.core.messages import counted
from samscope.datasets.object_set import PAST_LIMIT
from samscope.measures.registry import FAILURE_IOU
from samscope.methods.registry import CLICKS, FEEDBACK
from samscope.methods.simulated_clicks import MOST_CLICKS
from samscope.render.labels import label, number, with_interval
from samscope.stats.estimates import MIN_N

# The predicted IoU is trusted if it clearly puts a poor mask below a good one this often.
_TRUSTED_AUROC = 0.7
_HIGH_PREDICTED_IOU = 0.9
_TRENDS = {
    "tree_like": "get thinner or more branched, at equal size",
    "low_contrast": "look more like their surroundings, at equal size",
    "small": "get smaller",
}

# What each prompt is. Every text calls a prompt by its key, which is what the user types.
PROMPTS = {
    "box": "the tightest box around the object",
    "box_points": "the object's box, with random points on and off the object",
    FEEDBACK: "a simulated user who clicks the middle of the largest error, again and again",
    CLICKS: "a simulated user who clicks the largest error, while SAM refines its last mask",
    "random": "points that are drawn at random, on and off the object",
    "saliency": "points where a saliency network finds the photo striking",
    "kmedoids": "points that are spread evenly, on and off the object",
    "entropy": "points whose textures differ most from that at a first point",
    "max_distance": "points that lie as far as they can from a first point",
    "shi_tomasi": "points at the photo's strongest corners",
}
KINDS = {
    "tree_like": "tree-like (thin or branched)",
    "low_contrast": "low in contrast (textured like their surroundings)",
    "small": "small (under 32 px squared, with the image 1024 px across)",
}
MEASURES = {
    "cpr": "CPR",
    "dogd": "DoGD",
    "separability": "Separability",
    "size": "Size",
}


def verdict(found: Findings) -> list[str]:
    """Write the headline, and a paragraph with the score that it rests on."""
    if found.objects.empty:
        return ["No object could be audited."]
    return [_headline(found), _score(found)]


def explanation(found: Findings, causes: Causes) -> list[str]:
    """Write paragraphs on how the setting was chosen, how it fails, and why."""
    if found.objects.empty:
        return []
    paragraphs = [_choice(found), _how_it_fails(found)]
    if found.has_intervals:
        paragraphs += [_why(found, causes), _predicted_iou(found), _clicks(found)]
    return list(filter(None, paragraphs))


def trained_on(found: Findings, digests: Mapping[str, str]) -> list[str]:
    """Write a warning for each tuned model that was trained on some of these images."""
    return [
        f"{label(model)} was tuned on {seen:,} of these images, so every score here is too high. "
        "Audit it on other images."
        for model, known in digests.items()
        if (seen := sum(each.digest in known.split() for each in found.records.values()))
    ]


def left_out(skipped: pd.DataFrame) -> list[str]:
    """Write a paragraph on the files and objects that were skipped, if there are any."""
    rows = skipped[~skipped["reason"].str.startswith(PAST_LIMIT)]
    objects = int((rows["object"] != "").sum())
    amounts = (len(rows) - objects, "file"), (objects, "object")
    what = " and ".join(counted(n, noun) for n, noun in amounts if n)
    return [f"This leaves out {what} that had to be skipped. skipped.csv says why."] * bool(what)


def _headline(found: Findings) -> str:
    if not found.has_intervals:
        return "Too few images to say whether SAM will work on others like them."
    model, iou = found.recommended.setting.model, found.recommended.iou
    hedge = "" if _verdict(iou.ci_low) == _verdict(iou.ci_high) else "probably "
    name = f"SAM {label(model)}" if model.startswith("vit_") else label(model)
    return f"{name} {hedge}{_verdict(iou.value)} images like these."


def _verdict(iou: float) -> str:
    if iou >= GOOD_IOU:
        return "works well on"
    return "works only in part on" if iou >= FAIR_IOU else "does poorly on"


def _score(found: Findings) -> str:
    choice, objects = found.recommended, found.objects
    iou = with_interval(choice.iou) if found.has_intervals else number(found.outcomes["iou"].mean())
    others = len(found.prompts) - 1
    is_compared = others > 0 and found.has_intervals
    return (
        f"Its mean IoU is {iou}, over {counted(len(objects), 'object')} in "
        f"{counted(objects['image'].nunique(), 'image')}. IoU is the overlap with your masks, from "
        f'0 for none to 1 for exact. This score is for the prompt "{choice.setting.prompt}", which '
        f"is {PROMPTS[choice.setting.prompt]}."
        + f" The audit also tried {counted(others, 'other prompt')}, with no clear gain."
        * is_compared
    )


def _choice(found: Findings) -> str:
    choice = found.recommended
    text = (
        f"The recommended setting is {in_words(choice.setting)}. In scores.csv, its IoUs are in "
        f"the column iou_{choice.setting.mask}."
    )
    if not found.has_intervals:
        return f"{text} It is only the cheapest setting, since comparing them needs {MIN_N} images."
    if choice.is_winner:
        text += f" It is the clear winner, and leads the next by {with_interval(choice.lead)}."
    elif choice.ties:
        text += (
            f" It ties with {counted(len(choice.ties), 'other setting')}, and none of those is "
            "cheaper."
        )
    elif choice.lead.value:
        text += " It scores highest, but its lead isn't confirmed on held-out images."
    if choice.setting != choice.plain and not math.isnan(choice.gain.value):
        text += (
            f" On images that took no part in the choice, choosing this way gives an IoU of "
            f"{number(choice.held_out.value)}. That is a change of "
            f"{with_interval(choice.gain, '+z.2f')} from {in_words(choice.plain)}."
        )
    return text


def _how_it_fails(found: Findings) -> str:
    rows = found.outcomes
    failures, poor = rows[rows["iou"] < FAILURE_IOU], rows[rows["iou"] < POOR_IOU]
    too_large = int((failures["fp"] > failures["fn"]).sum())
    sentences = [f"No object falls under an IoU of {FAILURE_IOU}."]
    if len(failures):
        sentences = [
            f"SAM fails on {counted(len(failures), 'object')}, with an IoU under {FAILURE_IOU}.",
            f"Its mask is too large for {too_large:,} of them, and too small for "
            f"{len(failures) - too_large:,}.",
        ]
    if near := int(found.near_misses.sum()):
        sentences.append(
            f"Of the {counted(len(poor), 'mask')} under {POOR_IOU} IoU, {near:,} "
            f"{'is' if near == 1 else 'are'} only off by a few pixels at the edge. There SAM found "
            "the right object, and either its outline or yours is a little off."
        )
    means = {name: found.mean(rows["iou"], among) for name, among in found.classes.items()}
    if len(judged := [name for name in means if not math.isnan(means[name].ci_low)]) > 1:
        lowest, highest = (
            f"{number(means[name].value)} for {name or 'those with none'}"
            for name in (judged[0], judged[-1])
        )
        sentences.append(f"Among the classes, IoU runs from {lowest} to {highest}.")
    return " ".join(sentences)


def _why(found: Findings, causes: Causes) -> str:
    sentences, trends = [], {}
    for name, rho in sorted(causes.trends.items(), key=lambda item: abs(item[1].value)):
        trends[PREDICTORS[name][0]] = number(abs(rho.value))
    for kind in causes.named:
        count = f"{int(found.kinds[kind].sum()):,} of {len(found.objects):,}"
        sentences.append(f"A likely cause: {count} objects are {KINDS[kind]}.")
        if kind in causes.shared:
            sentences.append(
                f"Even the best of SAM's masks has an IoU of only "
                f"{number(causes.shared[kind].value)} on them. On our reference photos, ViT-B has "
                f"{number(reference()[kind].value)} on such objects, and "
                f"{number(reference()['ordinary'].value)} on ordinary ones."
            )
        if kind in trends:
            sentences.append(f"{_trend(kind, trends.pop(kind))}.")
    sentences += [
        f"{_trend(kind, rho)}, but too few are {KINDS[kind]} to call that a cause."
        for kind, rho in trends.items()
    ]
    if sentences:
        return " ".join(sentences)
    if not causes.can_predict:
        return "There are too few images or objects to say what makes one hard."
    return "Neither shape, contrast nor size clearly explains which objects do worse."


def _trend(kind: str, strength: str) -> str:
    return f"IoU falls as objects {_TRENDS[kind]} (a rank correlation of {strength})"


def _predicted_iou(found: Findings) -> str:
    rows, auroc = found.outcomes, found.predicted_iou_auroc
    if rows["predicted_iou"].isna().any():  # A user's own model need not predict one.
        return ""
    overrated = int(
        ((rows["iou"] < POOR_IOU) & (rows["predicted_iou"] >= _HIGH_PREDICTED_IOU)).sum()
    )
    warning = f" For {counted(overrated, 'poor mask')}, it predicts {_HIGH_PREDICTED_IOU} or more."
    if math.isnan(auroc.value):
        means = [number(rows[name].mean()) for name in ("predicted_iou", "iou")]
        text = (
            "SAM also predicts each mask's IoU. Its mean prediction is {}, and the true mean is "
            "{}. Too few masks are good, or too few poor, to say whether it tells them apart."
        ).format(*means)
    else:
        trust = "can help you" if auroc.ci_low > _TRUSTED_AUROC else "can't be relied on to"
        text = (
            f"SAM's predicted IoU {trust} find the poor masks, which are those under {POOR_IOU} "
            f"IoU. It puts a poor mask below a good one {with_interval(auroc, '.0%')} of the time. "
            "Guessing would do so half of the time."
        )
    return text + warning * bool(overrated)


def _clicks(found: Findings) -> str:
    if not found.clickers:
        return ""
    model, prompt, _ = found.recommended.setting
    goals = found.clicks(model, prompt if prompt in found.clickers else found.clickers[0])
    goal, (clicks, missed) = next(iter(goals.items()))
    mean = f"{'at least ' if missed else ''}{number(clicks.value, '.1f')}"
    outcome = "seldom reaches" if 2 * missed > clicks.n else f"needs {mean} clicks on average for"
    text = f"A simulated user who corrects each error {outcome} an IoU of {goal}."
    left = (
        f" After {MOST_CLICKS} clicks, {missed:,} of the {clicks.n:,} objects are still below it."
    )
    return text + left * bool(missed)


def in_words(setting: Setting) -> str:
    model, prompt, mask = setting
    return f'{label(model)} with the prompt "{prompt}" and the mask "{mask}"'
