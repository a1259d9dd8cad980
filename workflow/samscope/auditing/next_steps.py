"""The code that uses the recommended setting, and the commands to run next."""

import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from samscope.auditing.findings import GOOD_IOU, POOR_IOU, Findings
from samscope.auditing.recommendation import Setting
from samscope.auditing.request import AuditRequest
from samscope.methods.registry import CLICKS, STRATEGIES
from samscope.stats.estimates import MIN_N

_OUTPUTS = {"single": "0", "first": "1", "confident": "1 + ratings[1:].argmax()"}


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
    lines.append(f"masks, ratings = model.predict(model.embed(image), {given or 'points, labels'})")
    return "\n".join([*lines, f"mask = masks[{_OUTPUTS[setting.mask]}]"])


def next_steps(found: Findings, request: AuditRequest, bases: Mapping[str, str]) -> list[Step]:
    """Suggest what to do next. `bases` has the untuned model of each tuned one."""
    data = request.files.arguments()
    if found.objects.empty:
        return [Step("See how your files were read.", _command("inspect", *data))]
    setting, rows = found.recommended.setting, found.outcomes
    steps = [Step("To use this setting in Python:", python_for(setting, request.points))]
    if not found.has_intervals:
        return [*steps, Step(f"Label at least {MIN_N} images, better 20, and audit again.")]
    if 2 * found.near_misses.sum() > max((rows["iou"] < POOR_IOU).sum(), len(rows) / 5):
        steps.append(Step("Look at the near misses first. Your labels may be what is off."))
    if "box" not in found.prompts:
        return [
            *steps,
            Step("Audit again with `box` in --prompts: tuning and segmenting use boxes."),
        ]
    by_box = max(
        (each for each in found.settings if each[:2] == (setting.model, "box")),
        key=lambda each: (each == setting, found.ious(each).mean()),
    )
    bands = [word for word in data if word.startswith("--bands=")]
    tile = [f"--tile={request.tile}"] * (request.tile != "auto")
    segment = ["segment", "NEW_IMAGES", "--out", "segmented", *bands, *tile]
    boxes = ["--boxes", "BOXES.json"]
    if found.ious(by_box).mean() >= GOOD_IOU:
        command = _command(*segment, "--model", setting.model, *boxes, "--mask", by_box.mask)
        return [*steps, Step("To segment new images from their boxes:", command)]
    # Where an image's one object is a whole network of thin parts, a box says nothing.
    is_network = found.kinds["tree_like"].mean() >= 0.5 and rows["image"].is_unique
    tuned, base = request.out.resolve() / "tuned.safetensors", bases.get(setting.model)
    flags = ["--model", base or setting.model, "--prompt", "none" if is_network else "box"]
    return [
        *steps,
        Step(
            f"To do better, tune on {'more' if base else 'these'} labels. Tuning says "
            "whether it helped:",
            _command("tune", *data, *flags, *tile, "--out", tuned),
        ),
        Step(
            f"Then segment new images, {'with no prompt' if is_network else 'from their boxes'}:",
            _command(*segment, "--model", tuned, *([] if is_network else boxes)),
        ),
    ]


def _command(*words: object) -> str:
    return shlex.join(["samscope", *map(str, words)])
