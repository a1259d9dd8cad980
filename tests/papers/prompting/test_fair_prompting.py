"""Each method is optimised for the mask that scores it, and budgets and swaps have equal counts."""

import numpy as np
import pandas as pd
import pytest

from samscope.core.masks import encode_rle
from samscope.core.table_files import write_table
from samscope.datasets.object_set import ImageRecord
from samscope.methods.evaluation import Counts, Options, Quirks, evaluate
from samscope.methods.registry import STRATEGIES
from samscope.methods.scores import Outputs, select
from samscope.papers.prompting.analysis.budgets import (
    choose_splits,
    clicks_at_budgets,
    draw_budgets,
)
from samscope.papers.prompting.analysis.comparisons import by_mask
from samscope.papers.prompting.experiments.clicks import simulate_clicks
from samscope.papers.prompting.experiments.finetuning import training_prompts
from samscope.papers.prompting.experiments.point_search import (
    CountSearch,
    score_splits,
    swap_with_clicks,
)
from samscope.papers.prompting.inputs import MASKS, budget_splits
from samscope.papers.prompting.trials import Results, read_trials, reported_for
from samscope.papers.registry import ARTIFACTS
from samscope.stats.estimates import Bootstrap
from support.layouts import noise, save
from support.worlds import as_outputs, cells_of, claims_of, prompting_world

OBJECT = np.pad(np.ones((20, 40), bool), ((20, 20), (25, 25)))
# The number of points at which the single mask and each of the other three is at its best.
BEST_AT = (4, 1, 3, 2)
BEST_FOR = {"single": 4, "first": 1, "confident": 3, "oracle": 2}
SPLITS = budget_splits(
    {"prompting": {"feedback_clicks": 14, "budgets": {"exclusion_shares": [0, 0.25, 0.5]}}}
)


class FourMasks:
    """A model whose masks each peak at another number of points.

    The single mask always spills over the object. The others always miss a part of it, and the
    last of them peaks highest.
    """

    name, stand_in = "m", ""

    def features(self, record):
        return None

    def segment(self, features, prompts, ground_truth_of, void):
        for index, prompt in enumerate(prompts):
            errors = [min(4 * abs(len(prompt.points) - n), 12) for n in BEST_AT]
            masks = np.stack([OBJECT] * 4)
            masks[0, 20:40, 65 : 68 + errors[0]] = True
            for output, missed in ((1, 6), (2, 6), (3, 3)):
                masks[output, :, 65 - missed - errors[output] :] = False
            yield index, Outputs.of(masks, np.array([0, 0, 1, 0]), ground_truth_of(index), void)


class Brightness:
    stand_in = ""

    def __call__(self, image):
        return image[..., 0] / 255


def options(**changes):
    return Options(Counts(1, 0), saliency=Brightness(), **changes)


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    photo = str(save(tmp_path_factory.mktemp("photo") / "a.png", noise()))
    about = {"photo": photo, "objects": ["1"], "object_rles": [encode_rle(OBJECT)]}
    return [ImageRecord("d", name, name, 60, 90, **about) for name in "ab"]


@pytest.fixture(scope="module")
def clicks(records):
    return simulate_clicks(records, FourMasks(), 10, "best").assign(matched=False)


@pytest.fixture(scope="module")
def splits(records):
    return score_splits(records, FourMasks(), options(), SPLITS)


def stored(folder, **tables):
    for name, table in tables.items():
        write_table(folder / name, table)
    return {name: [folder / name] for name in tables}


def test_the_clicker_corrects_the_mask_that_is_scored(clicks):
    second = clicks.query("step == 1").groupby("chosen_for")["labels"].first()
    assert {name: labels[-1] for name, labels in second.items()} == {
        "single": 0,
        "first": 1,
        "confident": 1,
        "oracle": 1,
    }


@pytest.mark.parametrize("selection", MASKS)
def test_the_clicker_keeps_its_best_step_by_the_mask_that_is_scored(clicks, selection):
    rows = reported_for(clicks, selection, "best")
    assert rows["chosen_for"].tolist() == [selection] * 2
    assert set(rows["step"] + 1) == {BEST_FOR[selection]}


def test_counts_are_searched_for_each_mask_and_scored_once(records):
    search = CountSearch(records, FourMasks(), options(), {"inclusion": [2, 3, 4], "exclusion": []})
    for selection in MASKS:
        assert set(search.best_counts(selection).values()) == {Counts(BEST_FOR[selection], 0)}
    assert len(search.scores) == 4 * len(STRATEGIES)


def test_an_objects_held_out_counts_are_the_best_on_the_other_images():
    def attempt(*ious):
        return pd.DataFrame({"group": list("abc"), **as_outputs(np.array(ious))})

    scores = {("s", Counts(1, 0)): attempt(1, 0.4, 0.4), ("s", Counts(2, 0)): attempt(0, 0.5, 0.5)}
    search = CountSearch([], None, options(), {}, scores)
    assert search.held_out_ious("s").tolist() == pytest.approx([0, 0.4, 0.4])


def test_a_table_scores_each_method_only_under_the_mask_that_it_was_chosen_for(clicks, tmp_path):
    own = clicks.query("reported").assign(inclusion="random", exclusion="random")
    results = Results({"d": "feedback"}, **stored(tmp_path, trials=pd.concat([clicks, own])))
    table = pd.DataFrame(by_mask(results, Bootstrap(5)))
    cells = table.query("statistic == 'miou' and strategy in ('feedback', 'random')")
    for selection in MASKS:
        best = select(clicks, selection)["iou"].max()
        assert cells.query("selection == @selection")["value"].tolist() == pytest.approx([best] * 4)
    assert not table["note"].str.contains("first mask").any()


def test_an_earlier_bundle_gets_the_best_step_of_the_scored_mask_and_a_note(clicks, tmp_path):
    earlier = clicks.query("chosen_for == 'first'").drop(columns=["chosen_for", "matched"])
    files = stored(tmp_path, trials=earlier)
    trials = read_trials(files["trials"])
    assert set(reported_for(trials, "single", "best")["step"] + 1) == {BEST_FOR["single"]}
    assert set(reported_for(trials, "single", "last")["step"]) == {9}

    own = earlier.query("reported").assign(inclusion="random", exclusion="random")
    results = Results({"d": "feedback"}, **stored(tmp_path, trials=pd.concat([earlier, own])))
    table = pd.DataFrame(cells_of("prompting_mask_choice", results, Bootstrap(5)))
    noted = table[table["note"].str.contains("placed for the first mask")]
    assert set(noted["selection"]) == set(MASKS) - {"first"}
    swaps = pd.DataFrame(cells_of("prompting_table2", results, Bootstrap(5)))
    matched = swaps[swaps["statistic"].str.endswith("matched")]
    assert matched["value"].isna().all()
    assert set(matched["note"]) == {"these results hold no matched counts"}


@pytest.mark.parametrize("selection", ["single", "first"])
def test_finetuning_takes_the_prompts_that_were_chosen_for_its_mask(clicks, selection):
    rows = training_prompts(clicks, "feedback", selection, "best")
    assert rows["xs"].map(len).tolist() == [BEST_FOR[selection]] * 2
    assert rows["stand_ins"].str.contains("single mask").all() == (selection == "single")


def test_a_matched_swap_changes_the_source_of_points_and_not_their_number(records, clicks):
    theirs = clicks.query("chosen_for == 'single' and reported")
    method = swap_with_clicks(dict.fromkeys(STRATEGIES, Counts(6, 1)), theirs)
    rows = evaluate(records, method, FourMasks(), options(quirks=Quirks(extra_point=True)))
    [clicked, *_] = theirs.itertuples()
    assert list(clicked.labels) == [1, 0, 0, 0]
    matched = rows[rows["matched"]]
    assert len(matched) == 2 * 3 * len(STRATEGIES)
    assert set(matched["labels"].map(tuple)) == {(1, 0, 0, 0)}
    for row in matched.itertuples():
        assert (row.xs[1:] == clicked.xs[1:]) == (row.exclusion == "feedback")
    as_in_the_paper = rows.query("not matched and inclusion == 'random'")
    assert set(as_in_the_paper["labels"].map(len)) == {6 + 3}


@pytest.mark.parametrize("selection", MASKS)
def test_every_method_has_as_many_points_as_its_budget(clicks, splits, selection):
    steps = select(clicks.query("chosen_for == @selection"), selection)
    rows = pd.concat(
        [clicks_at_budgets(steps, range(1, 11)), choose_splits(select(splits, selection))]
    )
    assert (rows["xs"].map(len) == rows["points"]).all()
    objects = rows.groupby(["prompt", "points"]).size()
    assert objects.to_dict() == {
        (name, points): 2 for name in ("feedback", *STRATEGIES) for points in range(1, 11)
    }


def test_the_budget_table_scores_each_mask_with_its_own_clicks(clicks, splits, tmp_path):
    results = Results({"d": "feedback"}, **stored(tmp_path, clicks=clicks, budgets=splits))
    table = cells_of("prompting_budgets", results, Bootstrap(5))
    keys = ["statistic", "selection", "strategy", "points"]
    value = table.query("dataset == 'average'").set_index(keys)["value"].sort_index()
    placed = value["points_placed"].reset_index()
    assert (placed["value"] == placed["points"].astype(int)).all()
    assert value["exclusion_points", "single", "feedback", "4"] == 3
    assert value["exclusion_points", "first", "feedback", "4"] == 0
    # This model heeds only the number of points, so equal budgets give equal IoUs.
    assert value["miou_change"].abs().max() == pytest.approx(0)
    assert value["miou_best_step", "first", "feedback", "10"] == pytest.approx(34 / 40)
    assert value["miou_change_vs_best_step", "first", "automated", "10"] == pytest.approx(-12 / 40)
    assert len(draw_budgets(table).figure.axes) == len(MASKS)


def two_splits(ious, groups):
    """Rows for one strategy and budget, from each object's IoU with 0 and 1 exclusion points."""
    return pd.DataFrame(
        {"image": image, "group": group, "split": split, "iou": iou}
        for image, (pair, group) in enumerate(zip(ious, groups, strict=True))
        for split, iou in enumerate(pair)
    ).assign(dataset="d", object="1", prompt="random", points=2)


def test_a_split_is_chosen_on_the_other_images():
    chosen = choose_splits(two_splits([(0, 1), (0.6, 0.5), (0.6, 0.5)], "abc"))
    assert chosen["split"].tolist() == [0, 1, 1]
    assert chosen["iou"].tolist() == [0, 0.5, 0.5]
    assert choose_splits(two_splits([(0, 1), (0, 1)], "aa"))["iou"].isna().all()


def test_no_iou_of_an_image_or_its_group_changes_its_split():
    rng = np.random.default_rng(0)
    for _ in range(20):
        ious = rng.integers(3, size=(6, 2)) / 10  # Coarse, so that there are ties.
        before = choose_splits(two_splits(ious, "aabcde"))["split"][:2].tolist()
        ious[:2] = rng.random((2, 2))
        assert choose_splits(two_splits(ious, "aabcde"))["split"][:2].tolist() == before


def test_budgets_beyond_the_clickers_reach_name_the_setting():
    def config(**budgets):
        budgets |= {"exclusion_shares": [0, 0.5]}
        return {"prompting": {"feedback_clicks": 2, "budgets": budgets}}

    needs = ARTIFACTS["prompting_budgets"].needs
    assert budget_splits(config()) == [(1, 0), (2, 0), (1, 1)] and not needs.missing(config())
    assert needs.missing(config(points=[5])) == ["prompting.feedback_clicks of at least 5"]


@pytest.mark.parametrize("world", ["true", "false"])
def test_a_simulator_earns_no_verdict_on_a_claim_about_people(tmp_path, world):
    _, tables = prompting_world(world, np.random.default_rng(0), ["a"], count=8)
    tables = {name: table.replace("human", "feedback") for name, table in tables.items()}
    settings = {"references": {"a": "feedback"}}
    for number in range(1, 5):
        target = f"prompting_table{number}"
        for claim in claims_of(tmp_path, target, settings, tables, Bootstrap(10)):
            is_about_people = not claim.claim.startswith("finetuning_")
            assert (claim.replication == "not tested") == is_about_people, claim.claim


def test_a_gain_that_only_more_points_gave_is_judged_at_matched_counts(tmp_path):
    settings, tables = prompting_world("true", np.random.default_rng(0), ["a"], count=8)
    trials = tables["trials"].assign(matched=False)
    unswapped = trials.query("inclusion == exclusion != 'human'").assign(matched=True)
    swapped = [unswapped.assign(**{side: "human"}) for side in ("inclusion", "exclusion")]
    tables["trials"] = pd.concat([trials, unswapped, *swapped])
    claim, _ = claims_of(tmp_path, "prompting_table3", settings, tables, Bootstrap(10))
    assert claim.estimate.ci_low > 20 and claim.fair.value == 0
    assert claim.replication == "doesn't replicate"
