"""Our cells beside the paper's, on made-up scores whose answers are known."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from samscope.core.table_files import write_table
from samscope.methods.scores import OUTPUT_COLUMNS
from samscope.papers.artifacts import published_file
from samscope.papers.prompting.analysis.comparisons import published_table
from samscope.papers.prompting.analysis.published import (
    agreement,
    draw_agreement,
    expected_best,
    gap_to_people,
    split_gain,
)
from samscope.papers.prompting.inputs import PAPER_STRATEGIES
from samscope.papers.prompting.trials import Results
from samscope.papers.registry import ARTIFACTS
from samscope.papers.steps import build_table
from samscope.stats.estimates import Bootstrap

ROWS = {"coaches": "bus", "kittens": "cat"}
PAPER = published_table("table1").loc[list(ROWS.values())].set_axis(list(ROWS))
EASIER, FAR_OFF, SINGLE, TRAINING = 0.02, 0.3, 0.1, 0.03


def scored(dataset, first, single=0.0, **columns):
    """Sixteen objects, whose first masks have this mean IoU."""
    spread = np.linspace(-0.01, 0.01, 16)
    ious = [single + spread, first + spread, 1, 1]
    counts = [*ious, *[0] * 4, *(1 - np.asarray(each) for each in ious), *[0] * 4]
    names = np.arange(16).astype(str)
    about = {"dataset": dataset, "image": names, "object": "1", "group": names, "model": "vit_h"}
    about |= {"annotator": "", "step": 0, "reported": True, "stand_ins": ""}
    return pd.DataFrame(about | dict(zip(OUTPUT_COLUMNS, counts, strict=True)) | columns)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Our images are a little easier than the paper's, and entropy is far off on one set."""
    tables = {name: [] for name in ("trials", "searches", "quirks", "tries", "tuned")}
    for dataset in [*ROWS, "mine"]:
        for name in PAPER_STRATEGIES:
            iou = PAPER[name].get(dataset, 0.1) + EASIER
            iou += FAR_OFF * ((dataset, name) == ("coaches", "entropy"))
            source = {"inclusion": name, "exclusion": name}
            tables["trials"].append(trials := scored(dataset, iou, iou + SINGLE, **source))
            keys = trials[["dataset", "image", "object"]].assign(strategy=name)
            tables["searches"].append(
                keys.assign(
                    start_miou=0.4, one_point_miou=0.5 * (name == "entropy"), held_out_miou=0
                )
            )
            for is_tuned in False, True:
                single = 0.5 + TRAINING * is_tuned
                tables["tuned"].append(scored(dataset, 0, single, **source, finetuned=is_tuned))
        quirks = keys.assign(group=keys["image"], strategy="entropy")
        tables["quirks"] += [
            quirks.assign(quirk="all", iou=0.4),
            quirks.assign(quirk="none", iou=0.9),
        ]
        clicker = {"inclusion": "feedback", "exclusion": "feedback"}
        for step, iou in enumerate([0.2, 0.9, 0.7]):
            tables["trials"].append(scored(dataset, iou, **clicker, step=step, reported=step == 1))
            tables["tries"].append(scored(dataset, iou, attempt=step))
    folder = tmp_path_factory.mktemp("published")
    for name, parts in tables.items():
        write_table(folder / name, pd.concat(parts))
    return {name: [folder / name] for name in tables}


@pytest.fixture(scope="module")
def results(files):
    return Results(dict.fromkeys([*ROWS, "mine"], "feedback"), published_rows=ROWS, **files)


def test_one_far_off_cell_of_ten_disagrees(results):
    table = agreement(results, Bootstrap(20))
    value = table.set_index(["counts", "dataset", "strategy", "statistic"])["value"].sort_index()
    five = value["searched", "average", "without_saliency"]
    assert five["agreeing_share"] == 0.9 > five["constant_share"]
    assert five["mean_difference"] == pytest.approx(EASIER + FAR_OFF / 10)
    assert value["searched", "coaches", "random", "margin"] == pytest.approx(
        1.96 * 0.196 * (1 / 16 + 1 / 400) ** 0.5
    )
    better = value["better_of_two", "kittens"].xs("miou", level="statistic")
    assert (better["entropy"], better["random"]) == pytest.approx((0.5, 0.4))
    assert "mine" not in set(table["dataset"])
    titles = [axes.get_title() for axes in draw_agreement(table).figure.axes]
    assert "Entropy\n1 of 2 agree" in titles and "Random\n2 of 2 agree" in titles


def test_the_gap_to_people_allows_for_our_easier_images(results):
    table = pd.DataFrame(gap_to_people(results, Bootstrap(20))).query("dataset == 'average'")
    value = table.set_index(["statistic", "method"])["value"]
    assert value["offset", "plain_strategies"] == pytest.approx(EASIER)
    assert value["gap_to_people", "feedback_best_step"] == pytest.approx(
        0.9 - EASIER - PAPER["human"].mean()
    )
    expected = {
        "feedback_last_step": 0.7,
        "random_best_of_1": 0.6,
        "random_best_of_3": 0.9,
        "five_with_quirks": 0.4,
        "five_without_quirks": 0.5,
        "kmedoids_on_single_mask": PAPER["kmedoids"].mean() + EASIER + SINGLE,
    }
    assert value["miou"][list(expected)].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("count", [1, 2, 5, 6])
def test_the_expected_best_is_the_mean_over_every_choice_of_tries(count):
    draws = np.random.default_rng(0).random(6)
    expected = np.mean([max(chosen) for chosen in combinations(draws, count)])
    assert expected_best(pd.DataFrame([draws]), count).item() == pytest.approx(expected)


def test_the_gain_is_split_into_the_mask_and_the_training(results):
    table = pd.DataFrame(split_gain(results, Bootstrap(20))).set_index(["strategy", "statistic"])
    gain = (0.889 - 0.636 + 0.904 - 0.825) / 2
    value = table["value"]["kmedoids"]
    assert value[["mask_gain", "training_gain", "mask_share"]].tolist() == pytest.approx(
        [SINGLE, TRAINING, SINGLE / gain]
    )
    assert table["published"]["kmedoids", "total_gain"] == pytest.approx(gain)


def test_a_set_that_stands_for_a_row_gets_its_values_and_keeps_its_own_names(files, tmp_path):
    build_table(
        tmp_path / "table.csv",
        target="prompting_table1",
        query="samscope.papers.prompting.analysis.comparisons:same_strategy",
        stands_for=ROWS,
        published=[published_file("prompting_table1")],
        options={},
        scope={"references": dict.fromkeys([*ROWS, "mine"], "feedback")},
        bootstrap={"resamples": 2},
        trials=files["trials"],
    )
    table = pd.read_csv(tmp_path / "table.csv").query("statistic == 'miou'")
    published = table.set_index(["dataset", "strategy"])["published"]
    assert published["coaches"][["feedback", "random"]].tolist() == [0.803, 0.593]
    assert published["mine"].isna().all() and "human" not in set(table["strategy"])


def test_the_comparison_needs_the_papers_model_and_one_of_its_rows():
    def missing(model, **dataset):
        section = {"model": model, "datasets": ["d"]}
        config = {"datasets": {"d": {"kind": "folder", **dataset}}, "prompting": section}
        return ARTIFACTS["prompting_agreement"].needs.missing(config)

    assert not missing("vit_h", stands_for="bus")
    assert missing("vit_b", stands_for="bus") == ["prompting.model: vit_h"]
    assert missing("vit_h") == missing("vit_h", stands_for="dis") != []
