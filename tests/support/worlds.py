"""Made-up scores in which every claim is true, or false, or the model is the convex hull."""

import ast
import re
from functools import cache

import numpy as np
import pandas as pd

from samscope.core.lazy import Lazy
from samscope.core.table_files import write_csv, write_table
from samscope.measures.registry import DOGD_SWEEP, SEPARABILITY_SWEEP
from samscope.methods.scores import OUTPUT_COLUMNS
from samscope.papers.artifacts import Table
from samscope.papers.limits.experiments.branching_shapes import LENGTHS, WIDTHS
from samscope.papers.prompting.analysis.regressions import FEATURES
from samscope.papers.prompting.inputs import PAPER_STRATEGIES
from samscope.papers.registry import ARTIFACTS
from samscope.stats.estimates import read_cells, to_table
from support.workflow import CHECKOUT

SIGNS = {"true": 1, "false": -1, "hull": 1}


@cache
def _queries():
    """Read each target's query, with its options, from the target's rule."""
    text = "".join(path.read_text() for path in (CHECKOUT / "workflow/rules").glob("*.smk"))
    found = {}
    for source in re.findall(r"\*\*(computes\([^()]*\))", text):
        call = ast.parse(source, mode="eval").body
        target, *query = map(ast.literal_eval, call.args)
        options = {x.arg: ast.literal_eval(x.value) for x in call.keywords if x.arg != "draw"}
        for name in query:
            package = f"samscope.papers.{target.partition('_')[0]}.analysis"
            found[target] = Lazy(f"{package}.{name}", **options)
    return found


def cells_of(target, results, bootstrap):
    return _queries()[target](results, bootstrap)


def claims_of(folder, target, settings, tables, bootstrap):
    """As the scorecard gets them: from tidy files, and the target's own table."""
    for name, table in tables.items():
        write_table(folder / name, table)
    artifact = ARTIFACTS[target]
    results = artifact.needs.results(**settings, **{name: [folder / name] for name in tables})
    cells = cells_of(target, results, bootstrap)
    write_csv(folder / "table.csv", to_table(cells) if isinstance(artifact, Table) else cells)
    return list(artifact.claims(results, read_cells(folder / "table.csv"), bootstrap))


def as_outputs(iou, error="fn"):
    """The same IoU for all four masks."""
    counts = {"tp": iou, "fp": 0, "fn": 0, "pr": 0} | {error: 1 - iou}
    return {name: counts[name[:2]] for name in OUTPUT_COLUMNS}


def limits_world(role, world, rng, count=40):
    sign = SIGNS[world]
    if role == "styled":
        levels = {"composite": ["controlled", "mixed", "altered"], "intensity": [1, 2]}
    elif role == "branching":
        levels = {"shape": ["tree", "winding", "bar"], "width": WIDTHS, "length": LENGTHS}
    else:
        levels = {}
    rows = pd.MultiIndex.from_product(
        [range(count), *levels.values()], names=["group", *levels]
    ).to_frame(index=False)
    rows = rows.assign(dataset="d", image=rows.index.astype(str), stand_ins="")
    rows["object"] = rows["group"].astype(str)
    ease = rng.random(len(rows))
    if role == "styled":
        ease = 0.5 + 0.2 * (rows.index // 2 % 3 - 1) - 0.4 * (rows["intensity"] - 1.5)
    if role == "branching":
        rows["object"] = [f"{row.shape}/{row.width}/{row.length}" for row in rows.itertuples()]
        ease = np.where(rows["shape"] == "tree", 0.2, 0.8)

    def following(values, sign=1):
        return 0.5 + 0.6 * sign * (values - 0.5) + rng.uniform(-0.1, 0.1, len(rows))

    keys, iou = rows[["dataset", "image", "object", "stand_ins"]], following(ease, sign)
    ious = {name: rng.uniform(0.4, 0.6, len(rows)) for name in ("filled_box", "grown_truth")}
    ious |= {"vit_b": iou, "convex_hull": iou if world == "hull" else ious["filled_box"][::-1]}
    separability = following(ease, sign if role == "styled" else 1)
    tables = {
        "shapes": keys.assign(
            group=rows["group"],
            origin=np.where(ease < 0.5, "eyes", "roads"),
            category="",
            area=9,
            height=9,
            width=9,
            cpr_5=1 - ease,
            **{setting.column: ease for setting in DOGD_SWEEP},
        ),
        "textures": keys.assign(
            **{setting.column: separability for setting in SEPARABILITY_SWEEP},
            separability_cv=separability,
            separability_samples=50,
        ),
        "scores": keys.assign(model="vit_b", **as_outputs(iou, "fp" if sign > 0 else "fn")),
        "controls": pd.concat(keys.assign(model=n, iou=v, contour_f=v) for n, v in ious.items()),
    }
    if role == "styled":
        outcomes = dict.fromkeys(["alpha", "iterations", "pixel_change", "balancing_alpha"], 1)
        tables["transfers"] = rows[["dataset", "image", "object", *levels]].assign(**outcomes)
    return {"roles": {role: ["d"]}, "models": ["vit_b"], "retinas": ["eyes"]}, tables


def prompting_world(world, rng, datasets=("a", "b", "c"), count=40, noise=0.02):
    objects = pd.MultiIndex.from_product(
        [datasets, np.arange(count).astype(str)], names=["dataset", "image"]
    ).to_frame(index=False)
    objects = objects.assign(
        object="1", group=objects["image"], model="m", annotator="", step=0, reported=True
    )
    hull = rng.uniform(0.35, 0.65, len(objects))

    def scored(inclusion, exclusion, gain):
        iou = hull + (world != "hull") * (SIGNS[world] * gain + rng.normal(0, noise, len(hull)))
        label = "dinov2" if "saliency" in (inclusion, exclusion) else ""
        sources = {"inclusion": inclusion, "exclusion": exclusion, "stand_ins": label}
        return objects.assign(**sources, **as_outputs(iou.clip(0.01, 1)))

    trials, tuned = [scored("human", "human", 0.2)], []
    for name in PAPER_STRATEGIES:
        trials += [scored(name, name, 0), scored("human", name, 0.15)]
        trials.append(scored(name, "human", 0.2 * (world == "false")))
    for name in ("human", *PAPER_STRATEGIES):
        # Untrained, people lead.
        tuned.append(scored(name, name, 0.05 * (name == "human")).assign(finetuned=False))
        tuned.append(scored(name, name, 0.2 if name == "kmedoids" else 0.1).assign(finetuned=True))
    tables = {"trials": pd.concat(trials), "tuned": pd.concat(tuned).assign(chosen_for="single")}
    return {"references": dict.fromkeys(datasets, "human")}, tables


def features_world(world, rng, images=120):
    """Where the claim is false, IoU is an image's own noise, which a split by rows memorises."""
    image = np.repeat(np.arange(images), 5)
    rows = pd.DataFrame(rng.normal(size=(images, len(FEATURES)))[image], columns=FEATURES)
    rows["coverage"] = rng.normal(size=len(rows))
    hull = rows["mask_size"] if world == "hull" else rng.normal(size=images)[image]
    ious = {"true": rows["coverage"], "false": rng.normal(size=images)[image], "hull": hull}
    sources = np.where(rows.index % 5, "random", "saliency")
    labels = np.where(
        sources == "saliency",
        "components counted as objects; dinov2",
        "components counted as objects",
    )
    about = {"dataset": "a", "model": "m", "group": image.astype(str), "inclusion": sources}
    rows = rows.assign(**about, iou=ious[world], hull_iou=hull, stand_ins=labels)
    return {"references": {"a": "human"}}, {"features": rows}
