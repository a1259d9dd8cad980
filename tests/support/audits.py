"""An audit's findings, from scores whose pattern a test chooses."""

from pathlib import Path

import numpy as np
import pandas as pd

from samscope.auditing.answer import explanation, verdict
from samscope.auditing.causes import Causes
from samscope.auditing.findings import Findings
from samscope.auditing.next_steps import next_steps
from samscope.auditing.report import render_page
from samscope.auditing.request import AuditRequest
from samscope.core.masks import encode_rle
from samscope.datasets.data_files import DataFiles
from samscope.datasets.object_set import ImageRecord
from samscope.methods.scores import CHOICES
from samscope.stats.estimates import Bootstrap
from support.layouts import block

TRUTH = block(10, 10, 40, 40)
FILES = DataFiles(Path("my $images"), Path("it's"), {"void": "255"})
REQUEST = AuditRequest(FILES, Path("out"), ["vit_b"], ["box"], [5, 2], "cpu", "fp32")
NO_SKIPS = pd.DataFrame({"image": [], "object": [], "reason": []}, dtype=str)


def findings(
    images,
    per_image=1,
    iou=lambda objects, setting, rng: 1 - objects["cpr"],
    models=("vit_b",),
    prompts=("box",),
    photo="",
    ground_truth=TRUTH,
    mask=lambda setting: np.roll(TRUTH, 9, axis=1),
    seed=0,
    **measures,
):
    """`iou` gives each object's under a (model, prompt, mask). By default it falls with CPR."""
    rng, count = np.random.default_rng(seed), images * per_image
    numbers = np.arange(count)
    objects = pd.DataFrame({name: rng.random(count) for name in ("cpr", "dogd", "separability")})
    objects = objects.assign(
        dataset="images",
        image=[f"{number}.png" for number in numbers // per_image],
        object=(numbers % per_image).astype(str),
        group=lambda rows: rows["image"],
        area=2000,
        size=rng.uniform(2000, 9000, count),
        category="",
        stand_ins="",
    ).assign(**measures)
    clicks = {"clicks_85": 4 - numbers % 2 * 2, "clicks_90": np.where(numbers % 2, 4, np.nan)}
    parts = []
    for model, prompt in ((model, prompt) for model in models for prompt in prompts):
        rows = objects[["dataset", "image", "object"]].assign(model=model, prompt=prompt, **clicks)
        for choice in CHOICES:
            rows[f"iou_{choice}"] = iou(objects, (model, prompt, choice), rng)
            rows[f"predicted_iou_{choice}"] = objects.get("predicted_iou", 0.95)
            rows[f"mask_{choice}"] = encode_rle(mask((model, prompt, choice)))
        given = {"xs": [], "ys": [], "labels": [], "box": [10, 10, 49, 49]}
        if prompt != "box":
            given = {"xs": [20, 55], "ys": [20, 30], "labels": [1, 0], "box": []}
        rows = rows.assign(**{name: [value] * count for name, value in given.items()})
        parts.append(rows.assign(iou_oracle=rows["iou_confident"], note="", stand_ins=""))
    masks = {
        "objects": list(map(str, range(per_image))),
        "object_rles": [encode_rle(ground_truth)] * per_image,
    }
    records = {
        name: ImageRecord("images", name, name, *ground_truth.shape, photo=str(photo), **masks)
        for name in objects["image"]
    }
    bootstrap = Bootstrap(200 if count < 1000 else 20, seed, student=True)
    return Findings(objects, pd.concat(parts), records, models, prompts, bootstrap)


def words(found):
    return " ".join([*verdict(found), *explanation(found, Causes(found))])


def page_of(found, skipped=NO_SKIPS):
    causes = Causes(found)
    about = {"title": "photos", "points": [5, 2], "run": {"precision": "fp32", "device": "cpu"}}
    about |= {"opening": verdict(found), "details": explanation(found, causes)}
    about["steps"] = next_steps(found, REQUEST, {})
    return render_page(causes, skipped, about)
