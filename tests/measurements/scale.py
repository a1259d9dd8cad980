"""Print the cost of planning paper.yaml, and of analysing 250,000 prompt sets.

Run `python -m measurements.scale`. Empty files and random numbers stand in for the data,
in the real amounts.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from samscope.core.paths import PACKAGE
from samscope.core.table_files import write_table
from samscope.datasets.registry import READERS
from samscope.methods.registry import STRATEGIES
from samscope.methods.scores import OUTPUT_COLUMNS
from samscope.papers.artifacts import published_file
from samscope.papers.prompting.analysis.regressions import FEATURES
from samscope.pipeline.config import check_config
from samscope.pipeline.plan import manifest
from support.pointprompt import SUBSETS, key
from support.workflow import shipped_config, snakemake_process

# About how many files each download unpacks to.
FILES = {
    "retina_blood_vessel": 200,
    "deepglobe_roads": 15_000,
    "colored_brodatz": 112,
    "dis5k": 11_000,
    "ishape": 45_000,
    "plittersdorf": 400,
    "voc2012": 40_000,
    "pointprompt": 120_000,
}
IMAGES, ANNOTATORS, STEPS = 400, 4, 8


def measure_planning(folder):
    for source, count in FILES.items():
        for number in range(count):
            path = folder / source / manifest()[source]["holds"] / f"{number // 2000}/{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
    config = shipped_config("paper.yaml") | {"data_dir": "."}
    for settings in check_config(config)["datasets"].values():
        if (reader := READERS.get(settings["kind"])) and reader.source:
            (folder / reader.source / reader.holds.format(**settings)).mkdir(
                parents=True, exist_ok=True
            )
    start = time.perf_counter()
    plan = snakemake_process(folder, config, "--dry-run")
    jobs = re.search(r"^total +(\d+)", plan, re.MULTILINE)[1]
    print(f"{jobs} jobs over {sum(FILES.values()):,} files, in {time.perf_counter() - start:.1f} s")


def random_trials(dataset, rng):
    people = [f"st{number}" for number in range(ANNOTATORS)]
    sources = [("human", "human", *step) for step in product(people, range(STEPS))]
    sources += [("feedback", "feedback", "", step) for step in range(10)]
    for name in STRATEGIES:
        sources += [(name, name, "", 0)]
        sources += [
            (*pair, who, 0) for pair in ((name, "human"), ("human", name)) for who in people
        ]
    rows = pd.DataFrame(
        [(str(image), *source) for image in range(IMAGES + 12) for source in sources],
        columns=["image", "inclusion", "exclusion", "annotator", "step"],
    )
    numbers = {name: rng.integers(1, 9999, len(rows)) for name in OUTPUT_COLUMNS}
    points = {
        name: list(rng.integers(640, size=(len(rows), 10))) for name in ("xs", "ys", "labels")
    }
    masks = np.where(rows["step"] == 0, "x" * 1000, "")
    fixed = {"dataset": dataset, "object": "1", "model": "vit_h", "stand_ins": ""}
    return rows.assign(
        **numbers, **points, **fixed, mask=masks, group=rows["image"], reported=rows["step"] == 0
    )


def measure_analysis(folder):
    rng, datasets, described = np.random.default_rng(0), list(map(key, SUBSETS)), 0
    for name in datasets:
        write_table(folder / f"{name}.trials", trials := random_trials(name, rng))
        own = trials.query("inclusion == exclusion != 'feedback'")
        features = {feature: rng.random(len(own)) for feature in (*FEATURES, "iou")}
        kept = own[["dataset", "group", "model", "stand_ins"]]
        write_table(folder / f"{name}.features", kept.assign(**features))
        described += len(own)
    print(f"{described:,} prompt sets, among {len(datasets) * len(trials):,} trials")

    def measure(step, target, flags, **functions):
        scope = {"references": dict.fromkeys(datasets, "human")}
        settings = {"target": target, "scope": scope, "bootstrap": {}, "options": {}, "names": {}}
        settings |= functions
        job = [sys.executable, "-P", PACKAGE / "pipeline/job.py", f"samscope.papers.steps:{step}"]
        job += ["--results=.", "--log", "log", "--settings", json.dumps(settings), *flags]
        subprocess.run(job, cwd=folder, check=True)
        print(target, (folder / "log").read_text().splitlines()[-1])

    here = "samscope.papers.prompting.analysis"
    flags = ["--input", "published", published_file("prompting_table2")]
    flags += ["--output", "out", "table.csv", "--input", "trials", *folder.glob("*.trials")]
    query, options = f"{here}.comparisons:swapped_points", {"automated": "inclusion"}
    measure("build_table", "prompting_table2", flags, query=query, options=options)
    flags = ["--output", "out", "figure.png", "--output", "numbers", "figure.csv"]
    flags += ["--input", "features", *folder.glob("*.features")]
    query, draw = f"{here}.regressions:fit_regressions", f"{here}.regressions:draw_fits"
    measure("draw_plot", "prompting_figure4", flags, query=query, draw=draw)


if __name__ == "__main__":
    for measure in (measure_planning, measure_analysis):
        with tempfile.TemporaryDirectory() as temporary:
            measure(Path(temporary))
