"""What is said about a config before any job starts."""

import re
import shlex

import pytest

from samscope.pipeline import estimate
from samscope.pipeline.estimate import PlannedJob
from samscope.pipeline.plan import Plan, manifest
from samscope.pipeline.preflight import report_dry_run
from support.workflow import run_in_process, shipped_config, snakemake, snakemake_process

GOOD = """results_dir: out
models:
  vit_b: {weights: facebook/sam-vit-base}
datasets:
  scenes: {kind: demo_scenes, count: 2, shapes: [blob]}
limits:
  models: [vit_b]
"""


def test_a_dry_run_names_all_that_is_missing_and_the_cost(tmp_path):
    config = shipped_config("paper.yaml")
    config["models"]["vgg19"]["weights"] = "~/gone/vgg19.pth"
    (tmp_path / "resources/data/mine").mkdir(parents=True)
    config["datasets"] |= {
        "mine": {"kind": "folder", "path": "mine"},
        "gone": {"kind": "folder", "path": "gone"},
    }
    config["limits"]["detailed"] += ["mine", "gone"]
    output = snakemake_process(tmp_path, config, "--dry-run", "--quiet", succeeds=False)
    assert "Traceback" not in output
    for name, listing in manifest().items():
        is_used = name not in ("massachusetts_roads", "coco", "kvasir_seg", "busi")
        assert (listing["page" if "manual" in listing else "title"] in output) == is_used
    for text in (
        "vgg19.pth doesn't exist",
        "mine should hold masks",
        "gone is not a folder",
        "vit_h, from facebook",
    ):
        assert text in output
    rows = re.findall(r"(?m)^ +([\d,.]+) +([\d.]+) +([\d,.]+) +([\d.]+)  (.+)", output)
    cost = {row[-1]: [float(x.replace(",", "")) for x in row[:-1]] for row in rows}
    hours, gpu_hours, disk, download = cost["in all"]
    # Some 42,000 embeddings take 2 or 4 MB each, and styling alone takes 370 hours in bf16.
    assert 88 < disk < 220 and 370 < hours < 2500 and 1 < gpu_hours < 50 and 9 < download < 11
    [synthetic] = (figures for names, figures in cost.items() if "limits_table1," in names)
    assert synthetic[0] < hours / 20 and synthetic[3] == 2.9  # The two SAMs.


def ishape_plan(tmp_path, images):
    folder = tmp_path / "resources/data/ishape/ishape_dataset/wire/val/image"
    folder.mkdir(parents=True)
    for number in range(images):
        (folder / f"{number}.jpg").touch()
    config = shipped_config("paper.yaml")
    config["limits"] = {key: config["limits"][key] for key in ("models", "instances")}
    return config


def test_missing_subsets_stop_the_run_and_the_advice_builds_from_the_rest(tmp_path):
    config = ishape_plan(tmp_path, images=35)
    refusal = snakemake(tmp_path, config, "limits_table7", succeeds=False)
    assert refusal.count("val/image, but doesn't") == 5
    assert not (tmp_path / "results/paper/logs").exists()
    advice = shlex.split(re.search("add: (.*)", refusal)[1])
    plan = snakemake(tmp_path, config, "limits_table7", "-n", *advice)
    assert "these data sets: ishape_wire." in plan
    # 35 images, where the paper has 500, take 14 to 51 s each for the two models.
    assert 0.1 < float(re.search(r"([\d.]+) .* in all", plan)[1]) < 0.6


def test_the_hours_are_those_of_a_cpu_like_this_one(tmp_path, monkeypatch):
    plan = Plan(shipped_config("config.yaml") | {"results_dir": str(tmp_path)})
    jobs, hours = [PlannedJob("embed_images", {"dataset": "clutter", "model": "vit_b"})] * 100, {}
    for has_bf16 in (True, False):
        monkeypatch.setattr(estimate, "_has_bf16", lambda answer=has_bf16: answer)
        text = estimate.describe_cost(plan, jobs)
        hours[re.search(r"Zen \d", text)[0]] = float(re.search(r"([\d.]+) .* in all", text)[1])
    # 500 images at the rates in docs/reproduce.md.
    assert hours == pytest.approx({"Zen 5": 500 * 2 / 3600, "Zen 3": 500 * 7.3 / 3600}, rel=0.1)


@pytest.mark.parametrize("name", ["dis", "dis_train"])
def test_missing_data_is_named_as_the_data_set_that_the_jobs_use(tmp_path, capsys, name):
    plan = Plan(shipped_config("paper.yaml") | {"data_dir": str(tmp_path)})
    jobs = [
        PlannedJob("fetch_source", {"folder": "dis5k"}),
        PlannedJob("import_dataset", {"dataset": name}),
    ]
    assert not report_dry_run(plan, jobs)
    summary = capsys.readouterr().out
    assert f"these data sets: {name}." in summary and f"datasets.{name} needs DIS5K" in summary


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            f"{GOOD}  detailed: [scenes]\n  models: [vit_h]\n",
            r"my.yaml, line 9: `models` is given twice.* line 7",
        ),
        (f"{GOOD}\tdetailed: [scenes]\n", "my.yaml, line 8: YAML takes no tab"),
        (GOOD, r"no data set has a role.*my.yaml, line 6\)"),
        (GOOD.replace("count", "cuont"), r"cuont: unknown key.*my.yaml, line 5\)"),
    ],
)
def test_a_mistake_is_given_its_file_and_line(tmp_path, text, message):
    (tmp_path / "my.yaml").write_text(text)
    output = run_in_process(tmp_path, "-n", "--configfile", "my.yaml", succeeds=False)
    assert re.search(message, output) and "Traceback" not in output


def test_a_mistake_in_config_flags_is_not_blamed_on_the_file(tmp_path):
    (tmp_path / "my.yaml").write_text(f"{GOOD}  detailed: [scenes]\n")
    flags = "-n", "--configfile", "my.yaml", "--config"
    assert "Job stats" in run_in_process(tmp_path, *flags, "datasets={scenes: {count: 3}}")
    output = run_in_process(tmp_path, *flags, "datasets={scenes: {count: x}}", succeeds=False)
    assert "count: 'x' is not of type 'integer' (given with --config)" in output


def test_a_dry_run_sees_the_folder_of_the_real_run(tmp_path):
    (tmp_path / "work/mine/images").mkdir(parents=True)
    (tmp_path / "work/mine/masks").mkdir()
    text = GOOD.replace("demo_scenes, count: 2, shapes: [blob]", "folder, path: mine")
    (tmp_path / "work/my.yaml").write_text(f"{text}  detailed: [scenes]\ndata_dir: .\n")
    flags = "--configfile", "work/my.yaml", "--directory", "work", "--profile", "profiles/gpu"
    output = run_in_process(tmp_path, "-n", *flags)
    assert "these data sets: scenes" in output and "These are missing" not in output
