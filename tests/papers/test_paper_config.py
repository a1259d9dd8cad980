"""paper.yaml on small folders in the real layouts, with small random networks."""

import re
from collections import defaultdict
from copy import deepcopy
from functools import cache

import pandas as pd
import pytest

from samscope.bench.style_transfer import random_vgg, save_vgg
from samscope.papers.registry import ARTIFACTS
from support.layouts import ISHAPE_SUBSETS, write_paper_data
from support.networks import save_exported_saliency, save_small_inpainter
from support.pointprompt import SUBSETS, key, write_pointprompt
from support.workflow import CHECKOUT, shipped_config, snakemake

SOURCES = {"retina", "deepglobe"}
SYNTHETIC = {"synthetic", "brodatz", *SOURCES}
ISHAPE = {f"ishape_{subset}" for subset in ISHAPE_SUBSETS}
STYLED = {"styled", "voc", "brodatz"}
SAMS = {"vit_h", "vit_b"}
STYLISTS = {"stable_diffusion", "vgg19"}
NEEDS = {
    "table1": (SYNTHETIC, SAMS),
    "table2": ({"dis", *ISHAPE}, SAMS),
    "table3": ({"plittersdorf", *ISHAPE}, {"resnet18", *SAMS}),
    "table4": (SYNTHETIC, SAMS),
    "table5": (SYNTHETIC, SAMS),
    "table6": ({"dis"}, SAMS),
    "table7": (ISHAPE, SAMS),
    "table8": ({"dis"}, SAMS),
    "table9": (ISHAPE, SAMS),
    "table10": ({"plittersdorf", *ISHAPE}, {"resnet18", *SAMS}),
    "table11": ({"dis", *SYNTHETIC, *ISHAPE}, set()),
    "search": ({"dis_train"}, {"vit_h"}),
    "retina_roads": (SYNTHETIC, SAMS),
    "oversegmentation": ({"dis", *SYNTHETIC, *ISHAPE}, SAMS),
    "mask_choice": ({"dis", "plittersdorf", *SYNTHETIC, *ISHAPE}, SAMS),
    "controls": ({"dis", "plittersdorf", *SYNTHETIC, *ISHAPE}, {"resnet18", *SAMS}),
    "kinds": ({"dis", "plittersdorf", *ISHAPE}, {"resnet18", *SAMS}),
    "branching": ({"branching", "brodatz"}, SAMS),
    "figure1": ({"dis", *ISHAPE}, {"vit_h", "resnet18"}),
    "figure2": (SOURCES, set()),
    "figure3": (SYNTHETIC, {"vit_h"}),
    "figure4": (SYNTHETIC, SAMS),
    "figure5": ({"dis", *ISHAPE}, SAMS),
    "figure6": (STYLED, STYLISTS),
    "figure7": (STYLED, STYLISTS),
    "figure8": (STYLED, {"resnet18", *SAMS, *STYLISTS}),
    "figure9": ({"plittersdorf", *ISHAPE}, {"resnet18"}),
    "figure10": ({"plittersdorf", *ISHAPE}, {"resnet18", *SAMS}),
    "figure11": (STYLED, STYLISTS),
    "figure12": (SYNTHETIC, set()),
    "figure13": ({"dis", *SYNTHETIC, *ISHAPE}, set()),
}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    data_dir = write_paper_data(tmp_path_factory.mktemp("paper data"))
    write_pointprompt(data_dir / "pointprompt")
    return shipped_config("paper.yaml") | {"data_dir": str(data_dir)}


@pytest.fixture(scope="module")
def planned(tmp_path_factory, config):
    """The data sets and the models of a target's jobs, from one graph of all the jobs."""
    targets = ARTIFACTS.keys() - {"prompting_people", "prompting_clicks"}
    targets -= {"limits_baselines", "leaderboard", "leaderboard_real"}
    targets -= {"limits_remedies", "limits_held_out"}
    graph = snakemake(tmp_path_factory.mktemp("graph"), config, *targets, "--dag", "dot")
    labels, inputs = dict(re.findall(r'(\d+)\[label = "(.*?)"', graph)), defaultdict(list)
    for earlier, later in re.findall(r"(\d+) -> (\d+)", graph):
        inputs[later].append(earlier)

    @cache
    def upstream(job):
        return frozenset([job]).union(*map(upstream, inputs[job]))

    def planned(target):
        [root] = [job for job, label in labels.items() if label == target]
        text = " ".join(labels[job] for job in upstream(root))
        return tuple(set(re.findall(rf"{key}: (\w+)", text)) for key in ("dataset", "model"))

    return planned


@pytest.mark.parametrize("name", NEEDS)
def test_a_target_plans_exactly_its_data_sets_and_models(planned, name):
    assert planned(f"limits_{name}") == NEEDS[name]


@pytest.mark.parametrize(
    ("name", "datasets"),
    [("table4", set(map(key, SUBSETS))), ("figure2", {"baseball_bat"}), ("figure5", {"salt_dome"})],
)
def test_a_prompting_target_plans_only_its_own(planned, name, datasets):
    assert planned(f"prompting_{name}") == (datasets, {"vit_h", "dinov2"})


def test_no_demo_value_is_inherited(tmp_path, config):
    plan = snakemake(tmp_path, config, "--dry-run", "--printshellcmds")
    assert '"resamples": 1000' in plan
    for demo_value in ("results/demo", '"resamples": 100,', "generate_demo", "clutter"):
        assert demo_value not in plan


def test_a_data_set_behind_a_login_stops_the_run_with_directions(tmp_path):
    output = snakemake(tmp_path, shipped_config("paper.yaml"), "limits_table6", succeeds=False)
    assert "Get it from https://github.com/xuebinqin/DIS" in output
    assert f"{tmp_path}/resources/data/dis5k/DIS5K/DIS-VD exists" in output
    assert not (tmp_path / "results").exists()


def assert_has_every_cell(table, published, ignored=()):
    paper, ours = pd.read_csv(CHECKOUT / "resources/published" / published), pd.read_csv(table)
    keys = list(paper.columns.drop(["value", *ignored]))
    joined = paper.merge(ours, on=keys, how="left", validate="one_to_one")
    assert joined["published"].tolist() == paper["value"].tolist()
    if "model" not in ignored:
        assert ours["stand_ins"].str.contains("weights from small_sam.pth").all()


@pytest.mark.slow
def test_the_prompting_tables_have_every_published_cell(tmp_path, config, small_sam_path):
    config = deepcopy(config) | {"resamples": 20, "results_dir": "out"}
    config["models"]["vit_h"]["weights"] = str(small_sam_path)
    config["models"]["dinov2"]["weights"] = str(save_exported_saliency(tmp_path / "vst.pt2"))
    config["prompting"] |= {
        "feedback_clicks": 1,
        "tries": 2,
        "point_counts": {"inclusion": [], "exclusion": []},
        "finetuning": config["prompting"]["finetuning"] | {"max_epochs": 1},
    }
    beside = ["prompting_agreement", "prompting_gap", "prompting_gain"]
    output = snakemake(tmp_path, config, *(f"prompting_table{n}" for n in range(1, 5)), *beside)
    for name in (f"prompting_table{number}.csv" for number in range(1, 5)):
        assert_has_every_cell(tmp_path / "out/tables" / name, name)
    # A random model doesn't give the logged scores.
    assert "Replayed prompts of salt_dome miss their logged IoU" in output


@pytest.mark.slow
def test_the_limits_tables_have_every_published_cell(
    tmp_path, config, small_sam_path, random_resnet_path
):
    config = deepcopy(config) | {"shards": 1, "resamples": 20, "results_dir": "out"}
    weights = {
        "vit_h": small_sam_path,
        "vit_b": small_sam_path,
        "resnet18": random_resnet_path,
        "vgg19": save_vgg(random_vgg(), tmp_path / "vgg19.pth"),
        "stable_diffusion": save_small_inpainter(tmp_path / "sd"),
    }
    for name, path in weights.items():
        config["models"][name]["weights"] = str(path)
    config["datasets"]["dis_train"]["shards"] = 1
    config["datasets"]["branching"]["draws"] = 1
    config["datasets"]["styled"] |= {"shards": 1, "side": 64, "evaluations": 3, "intensities": 2}
    snakemake(tmp_path, config, "limits")

    for number in range(1, 12):
        table = tmp_path / f"out/tables/limits_table{number}.csv"
        ignored = ["model"] if number == 11 else []
        assert_has_every_cell(table, f"limits_table{number:02d}.csv", ignored)
    figures = {path.name for path in (tmp_path / "out/figures").iterdir()}
    names = ["branching", *(f"figure{number}" for number in range(1, 14))]
    kinds = "png", "pdf", "tex", "txt"
    assert figures == {f"limits_{name}.{kind}" for name in names for kind in kinds}
    stand_ins = pd.read_csv(tmp_path / "out/tables/limits_figure8.csv")["stand_ins"]
    assert stand_ins.str.contains("stable_diffusion .*vgg19").all()
