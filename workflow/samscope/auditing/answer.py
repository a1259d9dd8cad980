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

# How a sentence names each prompt, and what it is.
_PROMPTS = {
    "box": ("a box", "The tightest box around the object."),
    "box_points": ("a box and points", "That box, with random points on and off the object."),
    FEEDBACK: (
        "simulated clicks on its errors",
        "A simulated user clicks the middle of the largest error, again and again.",
    ),
    CLICKS: (
        "simulated clicks that refine its mask",
        "A simulated user clicks the largest error, and SAM gets its last mask back each time.",
    ),
    "random": ("random points", "Points drawn at random, on and off the object."),
    "saliency": ("points that catch the eye", "Points where a network finds the photo striking."),
    "kmedoids": ("evenly spread points", "Points spread evenly, on and off the object."),
    "entropy": ("points of varied texture", "Points whose textures differ most from the first's."),
    "max_distance": ("points far apart", "Points as far as can be from the first."),
    "shi_tomasi": ("points at corners", "Points at the photo's strongest corners."),
}
MASKS = {
    "confident": "the mask that it rates highest",
    "first": "the first of its three masks",
    "single": "its single-answer mask",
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


def answer(found: Findings, causes: Causes) -> list[str]:
    """Write a headline, and then paragraphs on what to use, how it fails, and why."""
    if found.objects.empty:
        return ["No object could be audited."]
    paragraphs = [_headline(found), _what_to_use(found), _how_it_fails(found)]
    if found.has_intervals:
        paragraphs += [_why(found, causes), _predicted_iou(found), _clicks(found)]
    return list(filter(None, paragraphs))


def trained_on(found: Findings, digests: Mapping[str, str]) -> list[str]:
    """Write a warning for each tuned model that was trained on some of these images."""
    return [
        f"Mind that {label(model)} was tuned on {seen:,} of these images, which flatters it in "
        "every figure here. Audit it on others."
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
    (model, prompt, _), iou = found.recommended.setting, found.recommended.iou
    hedge = "" if _verdict(iou.ci_low) == _verdict(iou.ci_high) else "probably "
    verdict = f"{hedge}{_verdict(iou.value)} images like these"
    return f"Given {prompt_in_words(prompt)}, {label(model)} {verdict}."


def _verdict(iou: float) -> str:
    if iou >= GOOD_IOU:
        return "works well on"
    return "works only in part on" if iou >= FAIR_IOU else "does poorly on"


def _what_to_use(found: Findings) -> str:
    choice, objects = found.recommended, found.objects
    iou = with_interval(choice.iou) if found.has_intervals else number(found.outcomes["iou"].mean())
    text = (
        f"Use {in_words(choice.setting)}. Its mean IoU, the overlap with your masks from 0 for "
        f"none to 1 for exact, is {iou} on {counted(len(objects), 'object')} in "
        f"{counted(objects['image'].nunique(), 'image')}."
    )
    if not found.has_intervals:
        return f"{text} That is only the cheapest setting: comparing them needs {MIN_N} images."
    if choice.is_winner:
        text += f" It is the clear winner, ahead of the next by {with_interval(choice.lead)}."
    elif choice.ties:
        rival = choice.ties[0]
        text += (
            f" It ties with {counted(len(choice.ties), 'other setting')}, none of them cheaper, "
            f"such as {in_words(rival)}, at {number(found.ious(rival).mean())}."
        )
    elif choice.lead.value:
        text += " It scores highest, but images that didn't pick it don't confirm its lead."
    if choice.setting != choice.plain and not math.isnan(choice.gain.value):
        same_prompt = choice.plain[:2] == choice.setting[:2]
        plain = MASKS[choice.plain.mask] if same_prompt else in_words(choice.plain)
        text += (
            f" On images that took no part in the choice, choosing this way gives "
            f"{number(choice.held_out.value)}: a change of {with_interval(choice.gain, '+z.2f')} "
            f"from {plain}."
        )
    return text


def _how_it_fails(found: Findings) -> str:
    rows = found.outcomes
    failures, poor = rows[rows["iou"] < FAILURE_IOU], rows[rows["iou"] < POOR_IOU]
    too_large = int((failures["fp"] > failures["fn"]).sum())
    sentences = [
        f"It fails on {counted(len(failures), 'object')}, with an IoU under {FAILURE_IOU}: "
        f"{too_large:,} by taking in too much, and {len(failures) - too_large:,} by missing "
        "too much."
        if len(failures)
        else f"No object falls under an IoU of {FAILURE_IOU}."
    ]
    if near := int(found.near_misses.sum()):
        verb = "matches" if near == 1 else "match"
        sentences.append(
            f"Of the {len(poor):,} under {POOR_IOU}, {near:,} {verb} once 3 px are allowed for "
            "(with the image at most 1024 px across). "
            "There SAM found the right object, and its edges or your labels lie a few pixels off."
        )
    means = {name: found.mean(rows["iou"], among) for name, among in found.classes.items()}
    if len(judged := [name for name in means if not math.isnan(means[name].ci_low)]) > 1:
        lowest, highest = (
            f"{number(means[name].value)} for {name or 'those with none'}"
            for name in (judged[0], judged[-1])
        )
        sentences.append(
            f"Among the classes that are in {MIN_N} images, IoU runs from {lowest} to {highest}."
        )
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
                f"Even the best of SAM's masks reaches only {number(causes.shared[kind].value)} on "
                f"them. On our reference photos, ViT-B's reaches {number(reference()[kind].value)} "
                f"on such objects, and {number(reference()['ordinary'].value)} on ordinary ones."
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
    overrated = int(
        ((rows["iou"] < POOR_IOU) & (rows["predicted_iou"] >= _HIGH_PREDICTED_IOU)).sum()
    )
    warning = (
        f" It rates {counted(overrated, 'mask')} under {POOR_IOU} at {_HIGH_PREDICTED_IOU} or more."
    )
    if math.isnan(auroc.value):
        means = [number(rows[name].mean()) for name in ("predicted_iou", "iou")]
        text = (
            "SAM also predicts each mask's IoU: on average {}, where it is really {}. Too few "
            "masks are good, or too few poor, to say whether that rating tells them apart."
        ).format(*means)
    else:
        verdict = "can help you" if auroc.ci_low > _TRUSTED_AUROC else "can't be relied on to"
        text = (
            f"SAM's own rating of a mask {verdict} find the poor ones here. It puts a mask under "
            f"{POOR_IOU} below a better one {with_interval(auroc, '.0%')} of the time, where "
            "guessing would half of the time."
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
    return text + f" For {counted(missed, 'object')}, {MOST_CLICKS} aren't enough." * bool(missed)


def prompt_in_words(prompt: str) -> str:
    return _PROMPTS.get(prompt, (f"{prompt} points",))[0]


def prompt_explained(prompt: str) -> str:
    return _PROMPTS.get(prompt, ("", "Points placed by a strategy of that name."))[1]


def in_words(setting: Setting) -> str:
    model, prompt, mask = setting
    return f"{label(model)} with {prompt_in_words(prompt)}, taking {MASKS[mask]}"
