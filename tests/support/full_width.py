"""A bundle of made-up scores for paper.yaml: all of its data sets, with both of its models."""

from itertools import product

import numpy as np
import pandas as pd

from samscope.core.table_files import write_table
from samscope.measures.registry import CPR_SWEEP, DOGD_SWEEP
from samscope.papers.limits.experiments.dense_shapes import CONTRASTS, PATTERNS
from samscope.papers.prompting.inputs import MASKS, PAPER_STRATEGIES
from samscope.pipeline.bundle import pack_bundle
from samscope.pipeline.plan import Plan
from support.workflow import shipped_config
from support.worlds import as_outputs, features_world, limits_world, prompting_world

_CONDITIONS = "grid probe_embedding tuned_decoder prompt_tokens many_points box painted filled_box"


def write_full_width_bundle(folder):
    config, rng = shipped_config("paper.yaml") | {"resamples": 20}, np.random.default_rng(0)
    for settings in config["datasets"].values():
        settings["shards"] = 1
    plan = Plan(config)
    tables = dict([*_limits(plan.config["limits"], rng), *_prompting(config["prompting"], rng)])
    for name, table in tables.items():
        write_table(folder / name, table)
    files = [folder / name for name in tables]
    for path in map(folder.joinpath, (f"skipped/{name}.csv" for name in plan.datasets)):
        path.parent.mkdir(exist_ok=True)
        path.write_text("image,object,reason\n")
        files.append(path)
    pack_bundle(files, folder / "bundle.zip", config=plan.portable_config)
    return folder / "bundle.zip"


def _grid(**levels):
    rows = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    return rows.assign(image=rows["group"].astype(str), object="1", stand_ins="")


def _limits(limits, rng):
    roles = {name: name for name in ("synthetic", "branching", "styled")}
    for role in ("detailed", "instances", "low_contrast"):
        roles |= dict.fromkeys(limits[role], role)
    for dataset, role in roles.items():
        _, world = limits_world(role, "true", rng, count=6 if role == "branching" else 60)
        world = {name: table.assign(dataset=dataset) for name, table in world.items()}
        shapes, scores = world["shapes"], world["scores"]
        for setting in CPR_SWEEP:
            shapes[setting.column] = shapes["cpr_5"] + rng.normal(0, 0.3, len(shapes))
        for setting in DOGD_SWEEP:
            shapes[setting.column] = 0.2 - 0.2 * shapes["cpr_5"] + rng.normal(0, 0.05, len(shapes))
        shapes["origin"] = (
            rng.choice(["retina", "deepglobe"], len(shapes)) if role == "synthetic" else ""
        )
        yield f"objects/{dataset}/0.shapes.parquet", shapes
        yield f"objects/{dataset}/0.textures.parquet", world["textures"]
        for model in limits["models"]:
            iou = (scores["tp_0"] + rng.normal(0, 0.1, len(scores))).clip(0.01, 1)
            votes = scores.assign(model=model, iou=iou, tp=iou, fp=1 - iou, fn=0)
            yield f"scores/{model}/{dataset}/0.vote.parquet", votes
            yield (
                f"scores/{model}/{dataset}/0.box.parquet",
                scores.assign(model=model, **as_outputs(iou)),
            )
        if role == "styled":
            yield f"styling/{dataset}/0/transfers.parquet", world["transfers"]
        if role == "branching":
            larger = world["controls"].query("model == 'vit_b'").assign(model="vit_h")
            yield f"controls/{dataset}/0.parquet", pd.concat([world["controls"], larger])
    for model, dataset in product(limits["models"], limits["stages"]):
        rows = _grid(group=range(6), condition=_CONDITIONS.split())
        counts = {"tp": rng.uniform(1, 9, len(rows)), "fp": 1, "fn": 1}
        yield (
            f"stages/{model}/{dataset}.parquet",
            rows.assign(dataset=dataset, model=model, **counts),
        )
    for model in limits["models"]:
        sizes = {"width": [4, 8, 16], "gap": [4, 8, 16, 32, 64]}
        rows = _grid(group=range(6), selection=["oracle"], kind=PATTERNS, level=CONTRASTS, **sizes)
        filled = 1 / (1 + (rows["gap"] / rows["width"] * rng.uniform(0.3, 1, len(rows))) ** 2)
        rows["object"] = [f"{x.kind}/{x.level}/{x.width}/{x.gap}" for x in rows.itertuples()]
        rows = rows.assign(dataset="lattices", model=model, origin="", filled_share=filled)
        yield f"gaps/{model}/lattices/0.parquet", rows.assign(iou=1 - filled / 2)


def _prompting(prompting, rng):
    datasets = prompting["datasets"]
    _, world = prompting_world("true", rng, datasets, count=8, noise=0.1)
    trials = world["trials"].assign(model="vit_h", chosen_for="first")
    for source, rows in world["tuned"].assign(model="vit_h").groupby("inclusion"):
        yield f"finetuned/{source}.parquet", rows
    for dataset in datasets:
        about = {"dataset": dataset, "model": "vit_h", "exclusion_points": 1, "inclusion_points": 1}
        yield f"prompting/{dataset}/strategies.parquet", trials[trials["dataset"] == dataset]
        steps = _grid(group=list("01234567"), chosen_for=MASKS, step=range(10))
        steps = steps.assign(**about, **as_outputs(0.5 + 0.04 * steps["step"]), annotator="")
        sources = dict.fromkeys(["prompt", "inclusion", "exclusion"], "feedback")
        yield (
            f"prompting/{dataset}/clicks.parquet",
            steps.assign(**sources, reported=steps["step"] == 9),
        )
        rows = _grid(group=list("01234567"), prompt=PAPER_STRATEGIES, points=[1, 2, 5, 10])
        outputs = as_outputs(rng.uniform(0.3, 0.7, len(rows)))
        yield f"prompting/{dataset}/budgets.parquet", rows.assign(**about, **outputs, split=0)
        rows = _grid(group=list("01234567"), strategy=PAPER_STRATEGIES)
        yield f"prompting/{dataset}/search.parquet", rows.assign(dataset=dataset, start_miou=0.5)
        features = features_world("true", rng, images=12)[1]["features"]
        yield (
            f"prompting/{dataset}/features.parquet",
            features.assign(dataset=dataset, model="vit_h"),
        )
