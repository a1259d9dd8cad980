"""The code that uses the recommended setting, and the commands to run next."""

import shlex
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from samscope.auditing.findings import GOOD_IOU, POOR_IOU, Findings
from samscope.auditing.recommendation import Setting
from samscope.auditing.request import AuditRequest
from samscope.core.masks import crop_to_object
from samscope.methods.registry import CLICKS, STRATEGIES
from samscope.stats.estimates import MIN_N

_OUTPUTS = {"single": "0", "first": "1", "confident": "1 + predicted_iou[1:].argmax()"}
# An object spans the frame if it reaches this far across it, but covers no more of it than this.
_LEAST_REACH, _MOST_COVER = 0.95, 0.4
_IMAGES_LOOKED_AT = 50


class Step(NamedTuple):
    text: str
    code: str = ""


def python_for(setting: Setting, points: Sequence[int]) -> str:
    """Write Python that uses a setting on an `image`, with the `box` or points that it needs."""
    lines = ["import samscope", f"model = samscope.load_model({setting.model!r})"]
    given = {"box": "box=box", "box_points": "points, labels, box"}.get(setting.prompt)
    if setting.prompt in STRATEGIES:
        model = ", model=model" * STRATEGIES[setting.prompt].needs_saliency
        sample = f"samscope.sample_points({setting.prompt!r}, image, {{}}, {{}}{model})"
        lines += [
            "# `rough` is a rough boolean mask of the object.",
            f"inside = {sample.format('rough', points[0])}",
            f"outside = {sample.format('~rough', points[1])}",
            "points, labels = [*inside, *outside], [1] * len(inside) + [0] * len(outside)",
        ]
    elif setting.prompt == CLICKS:
        lines.append("# `last_mask` is the result of the click before, or None.")
        given = "points, labels, previous=last_mask"
    lines.append(
        f"masks, predicted_iou = model.predict(model.embed(image), {given or 'points, labels'})"
    )
    return "\n".join([*lines, f"mask = masks[{_OUTPUTS[setting.mask]}]"])


def next_steps(found: Findings, request: AuditRequest, bases: Mapping[str, str]) -> list[Step]:
    """Suggest what to do next. `bases` has the untuned model of each tuned one."""
    data = request.files.arguments()
    if found.objects.empty:
        return [Step("See how your files were read.", _command("inspect", *data))]
    setting, rows = found.recommended.setting, found.outcomes
    if setting.model in request.own:
        how = f"with the prompt `{setting.prompt}`, and take its {setting.mask} mask"
        return [Step(f"Call your own model {how}. Only a SAM can be tuned or segment a folder.")]
    in_python = Step("To get this score's masks in Python:", python_for(setting, request.points))
    if not found.has_intervals:
        return [Step(f"Label at least {MIN_N} images, better 20, and audit again."), in_python]
    steps = []
    if 2 * found.near_misses.sum() > max((rows["iou"] < POOR_IOU).sum(), len(rows) / 5):
        steps.append(Step("Look at the near misses in the report. Your own masks may be off."))
    photos = [word for word in data if word.startswith(("--bands=", "--range="))]
    given = {word.partition("=")[0] for word in photos}
    found_out = [word for word in _photo_flags(found) if word.partition("=")[0] not in given]
    data, photos = [*data, *found_out], [*photos, *found_out]
    tile = [f"--tile={request.tile}"] * (request.tile != "auto")
    segment = ["segment", "NEW_IMAGES", "--out", "segmented", *photos, *tile]
    tuned, base = request.out.resolve() / "tuned.safetensors", bases.get(setting.model)
    labels = "more labelled images" if base else "your masks"

    def tune(prompt: str) -> str:
        flags = ["--model", base or setting.model, "--prompt", prompt, *tile]
        return _command("tune", *data, *flags, "--out", tuned)

    by_box = max(
        (each for each in found.settings if each[:2] == (setting.model, "box")),
        key=lambda each: (each == setting, found.ious(each).mean()),
        default=None,
    )
    with_boxes = [*segment, "--boxes", "BOXES.json", "--model"]
    if by_box and found.ious(by_box).mean() >= GOOD_IOU:
        command = _command(*with_boxes, setting.model, "--mask", by_box.mask)
        return [*steps, Step("Segment new images from their objects' boxes:", command), in_python]
    if _spans_the_frame(found):
        text = (
            "Your objects are thin and spread out, so their boxes are mostly background. "
            f"Tune a model on {labels} that needs no box"
        )
        return [
            *steps,
            Step(f"{text}:", tune("none")),
            Step("Then segment new images:", _command(*segment, "--model", tuned)),
        ]
    if by_box is None:
        again = "Audit again with `box` in --prompts, since tuning and segmenting use boxes."
        return [*steps, Step(again), in_python]
    return [
        *steps,
        Step(f"Fine-tune SAM on {labels}. The command says whether that helped:", tune("box")),
        Step("Then segment new images from their objects' boxes:", _command(*with_boxes, tuned)),
        in_python,
    ]


def _photo_flags(found: Findings) -> list[str]:
    """Return the flags that make another command see photos as this audit saw them."""
    flags = []
    for flag, name in (("bands", "bands"), ("range", "value_range")):
        used, *others = {tuple(getattr(record, name)) for record in found.records.values()}
        if used and not others:
            flags.append(f"--{flag}={','.join(map(str, used))}")
    return flags


def _spans_the_frame(found: Findings) -> bool:
    """Tell whether most images hold one network, such as vessels or roads, which nobody boxes."""
    if found.kinds["tree_like"].mean() >= 0.5 and found.objects["image"].is_unique:
        return True
    spans = []
    for record in islice(found.records.values(), _IMAGES_LOOKED_AT):
        largest = max((mask for _, mask in record.masks()), key=np.count_nonzero)
        reach = np.divide(crop_to_object(largest).shape, record.shape).max()
        spans.append(reach >= _LEAST_REACH and largest.mean() <= _MOST_COVER)
    return bool(np.mean(spans) > 0.5)


def _command(*words: object) -> str:
    return shlex.join(["samscope", *map(str, words)])
