import math
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

from measurements.verdicts import correlations, shares_called_different
from samscope.papers.claims import NEGATIVE, POSITIVE, Claim, Control
from samscope.papers.prompting.analysis.comparisons import misprints
from samscope.papers.registry import ARTIFACTS
from samscope.stats.estimates import Bootstrap, Estimate
from support.workflow import CHECKOUT
from support.worlds import claims_of, features_world, limits_world, prompting_world

WITH_CLAIMS = [target for target, artifact in ARTIFACTS.items() if artifact.claims]


def has_control(claim):
    """No model could beat a control on tree-likeness, and none moves while the mask stays put."""
    rivalled = ("real_separability", "style_altered_over_", "held_out")
    return claim.paper != "Limits" or claim.claim.startswith(rivalled)


@pytest.fixture(scope="module")
def claims(tmp_path_factory):
    @cache
    def claims(target, world):
        rng, needs = np.random.default_rng(0), ARTIFACTS[target].needs
        if target.startswith("limits"):
            settings, tables = limits_world(needs.names.split()[0], world, rng)
            if target == "limits_table11" and world == "false":
                tables["shapes"]["dogd_127_3"] *= -1
            if target == "limits_oversegmentation":
                tables["shapes"]["cpr_5"] = 1.0
        elif needs.names == "features":
            settings, tables = features_world(world, rng)
        else:
            settings, tables = prompting_world(world, rng)
        found = claims_of(tmp_path_factory.mktemp("world"), target, settings, tables, Bootstrap(30))
        return {claim.claim: claim for claim in found}

    return claims


@pytest.mark.parametrize("target", WITH_CLAIMS)
def test_every_claim_can_hold_and_can_fail(claims, target):
    true, false = claims(target, "true"), claims(target, "false")
    assert true and true.keys() == false.keys()
    for key in true:
        assert (key, true[key].holds, false[key].holds) == (key, "holds", "fails")
        assert (true[key].replication, false[key].replication) == (
            "replicates",
            "doesn't replicate",
        )
        if has_control(true[key]):
            assert (key, true[key].beyond_control, false[key].beyond_control) == (
                key,
                "holds",
                "fails",
            )


@pytest.mark.parametrize("target", WITH_CLAIMS)
def test_with_the_hull_as_the_model_no_claim_holds_beyond_its_control(claims, target):
    for key, claim in claims(target, "hull").items():
        if not key.startswith("held_out"):  # Their control is the filled box, as is tested below.
            assert (key, claim.beyond_control) == (key, "fails" if has_control(claim) else "")


@pytest.mark.parametrize("cause", ["area", "filled_box"])
def test_a_held_out_correlation_that_size_or_the_box_explains_is_not_beyond_them(tmp_path, cause):
    rng = np.random.default_rng(0)
    settings, tables = limits_world("held_out", "true", rng, count=200)
    shapes, controls = tables["shapes"], tables["controls"]
    ease = 1 - shapes["cpr_5"]
    shapes["cpr_5"] += rng.normal(0, 0.1, len(ease))
    if cause == "area":
        shapes["area"] = np.exp(8 * ease)
    else:
        controls["iou"] = controls["iou"].mask(controls["model"] == cause, ease)
    cpr, *_ = claims_of(tmp_path, "limits_held_out", settings, tables, Bootstrap(40))
    assert cpr.estimate.value < -0.8 and abs(cpr.control.value) < 0.15
    assert (cpr.holds, cpr.beyond_control) == ("holds", "undecided")


def test_a_window_that_reverses_on_one_data_set_gets_a_verdict_of_its_own(tmp_path):
    reversing = real_set()
    for b in (3, 7, 15, 31):
        reversing["shapes"][f"dogd_63_{b}"] *= -1
    world = joined(real_set(), reversing)
    assert len(claims_of(tmp_path, "limits_table9", *world, Bootstrap(5))) == 1  # It reverses too.
    most, weakest = claims_of(tmp_path, "limits_table8", *world, Bootstrap(20))
    assert (most.replication, weakest.replication) == ("replicates", "doesn't replicate")
    assert weakest.description.endswith("set1, with a window of 63 px")


def test_forests_that_keep_the_sign_but_little_of_the_size_are_not_similar(tmp_path):
    rng = np.random.default_rng(0)
    settings, tables = limits_world("instances", "true", rng, count=1000)
    for trees in 8, 16:
        tables["textures"][f"separability_random_forest_{trees}"] += rng.normal(0, 1.5, 1000)
    few, many = claims_of(tmp_path, "limits_table10", settings, tables, Bootstrap(20))
    assert many.estimate.ci_low > 0
    assert (few.replication, many.replication) == ("replicates", "doesn't replicate")


@pytest.mark.parametrize(("world", "verdict"), [("true", "holds"), ("false", "fails")])
def test_generated_data_replicates_nothing_and_is_not_called_real(tmp_path, world, verdict):
    settings, tables = limits_world("instances", world, np.random.default_rng(0))
    tables["shapes"]["stand_ins"] = "d (generated)"
    found = claims_of(tmp_path, "limits_table2", settings, tables, Bootstrap(20))
    assert {claim.replication for claim in found} == {f"{verdict} on generated data"}
    assert all("generated objects" in claim.description for claim in found)


def test_the_hull_passes_table_3_and_is_named_as_its_control(claims):
    hull = claims("limits_table3", "hull").values()
    assert {(claim.holds, claim.control.name) for claim in hull} == {("holds", "convex_hull")}


def joined(*worlds):
    """One world from the tables of several, each as a data set of its own."""
    named = {f"set{number}": tables for number, tables in enumerate(worlds)}
    tables = {
        name: pd.concat(each[name].assign(dataset=dataset) for dataset, each in named.items())
        for name in worlds[0]
    }
    return {"roles": {"instances": list(named)}, "models": ["vit_b"]}, tables


def real_set(world="true", count=40):
    return limits_world("instances", world, np.random.default_rng(0), count)[1]


def test_a_control_that_is_constant_on_one_data_set_still_counts_on_the_others(tmp_path):
    convex = real_set("hull")
    convex["controls"]["iou"] = 1.0
    world = joined(real_set("hull"), convex)
    claim, *_ = claims_of(tmp_path, "limits_table3", *world, Bootstrap(20))
    assert claim.control.value == pytest.approx(claim.estimate.value / 2)


@pytest.mark.parametrize("world", ["true", "false"])
def test_a_measure_that_barely_varies_makes_its_test_inconclusive(tmp_path, world):
    settings, tables = limits_world("synthetic", world, np.random.default_rng(0))
    tables["shapes"]["cpr_5"] = 0.98 + 0.02 * tables["shapes"]["cpr_5"]
    _, cpr, _, dogd = claims_of(tmp_path, "limits_table1", settings, tables, Bootstrap(20))
    assert abs(cpr.estimate.value) > 0.8  # The ranks are untouched, so only the rule can tell.
    assert (cpr.replication, cpr.reason) == ("inconclusive", "CPR barely varies")
    assert (cpr.holds, cpr.verdict) == ("undecided", "not comparable")
    assert dogd.replication == ("replicates" if world == "true" else "doesn't replicate")


@pytest.mark.parametrize(("role", "target"), [("styled", "figure8"), ("synthetic", "table1")])
def test_fewer_than_20_objects_give_no_verdict(tmp_path, role, target):
    for count, verdict in {19: "inconclusive", 20: "replicates"}.items():
        world = limits_world(role, "true", np.random.default_rng(0), count)
        found = claims_of(tmp_path, f"limits_{target}", *world, Bootstrap(20))
        assert {claim.replication for claim in found} == {verdict}


def test_a_mean_leaves_out_a_flat_or_tiny_data_set_but_not_one_of_20_objects(tmp_path):
    flat = real_set("false")
    flat["shapes"] = flat["shapes"].assign(cpr_5=lambda it: it["cpr_5"] / 20, stand_ins="ours")
    world = joined(real_set(), flat, real_set("false", 19), real_set(count=20))
    claim, *_ = claims_of(tmp_path, "limits_table2", *world, Bootstrap(20))
    assert (claim.estimate.n, claim.replication) == (60, "replicates")
    assert claim.estimate.note.endswith("set1 (too little range), set2 (too few objects)")


def test_a_data_set_counts_once_however_many_models_it_has():
    outcomes = _Outcomes([("a", "vit_b"), ("a", "vit_h"), ("b_wire", "vit_b")])
    claim, *_ = ARTIFACTS["limits_table2"].claims(outcomes, None, Bootstrap(20))
    assert claim.estimate.value == pytest.approx(0)  # Two cells of -1, and one of 1.


@pytest.mark.parametrize(
    ("estimate", "about", "verdict"),
    [
        (Estimate(0.2, 0.1, 0.3), {"published": 0.9}, "replicates"),
        (Estimate(-0.2, -0.3, -0.1), {}, "doesn't replicate"),
        (Estimate(0.1, -0.1, 0.3), {"published": 0.9}, "doesn't replicate"),
        (Estimate(0.1, -0.1, 0.3), {"published": 0.35}, "inconclusive"),
        (Estimate(0.1, -0.1, 0.3), {}, "inconclusive"),
        (Estimate(0.1), {"published": 0.9}, "inconclusive"),
        (Estimate(0.9, 0.8, 1), {"published": 0.2, "fair": Estimate(0, -1, 1)}, "inconclusive"),
    ],
)
def test_the_one_verdict(estimate, about, verdict):
    assert Claim("", "", "", "", estimate, "ours", POSITIVE, **about).replication == verdict


@pytest.mark.parametrize("estimate", [Estimate(0.2, 0.1, 0.3), Estimate(-0.2, -0.3, -0.1)])
def test_a_claim_that_is_not_tested_gets_no_verdict_either_way(estimate):
    control = Control("other", 0, estimate)
    claim = Claim("", "", "", "", estimate, "", POSITIVE, control=control, not_tested="no people")
    assert (claim.replication, claim.reason) == ("not tested", "no people")
    assert (claim.verdict, claim.holds, claim.beyond_control) == ("undecided", "not tested", "")


def test_a_memorised_r_squared_fails(claims):
    claim = claims("prompting_figure4", "false")["best_r_squared"]
    assert claim.estimate.ci_low > 0.9 and claim.holds == "fails"


def test_a_gain_that_the_untrained_model_has_too_fails(tmp_path):
    settings, tables = prompting_world("true", np.random.default_rng(0))
    tuned = tables["tuned"].query("finetuned")
    tables["tuned"] = pd.concat([tuned, tuned.assign(finetuned=False)])
    claim, *_ = claims_of(tmp_path, "prompting_table4", settings, tables, Bootstrap(30))
    assert claim.estimate.ci_low > 15 and claim.holds == "fails"
    assert claim.control.value == pytest.approx(claim.estimate.value, abs=1e-3)


def test_a_stand_in_taints_only_the_claims_that_it_touches(claims):
    found = {}
    for target in (name for name in WITH_CLAIMS if name.startswith("prompting")):
        found |= claims(target, "true")
    clean = {key for key, claim in found.items() if claim.stand_ins.startswith("only part")}
    assert clean == {key for key in found if "without" in key} | {"finetuning_kmedoids"}
    assert len(clean) == 7


@pytest.mark.parametrize(
    ("estimate", "about", "verdict"),
    [
        (Estimate(0.5, 0.4, 0.6), {"published": 0.63}, "reproduced"),
        (Estimate(0.5, 0.4, 0.6), {"published": 0.55, "stand_ins": "demo"}, "not comparable"),
        (Estimate(0.5, 0.4, 0.6), {"published": 0.65}, "differs"),
        (Estimate(0.2, -0.3, 0.7), {"published": 0.55}, "undecided"),
        (Estimate(0.7), {"bounds": (0.5, math.inf)}, "undecided"),
        (Estimate(), {"published": 0.5}, "undecided"),
        (Estimate(0.7, 0.6, 0.8), {"bounds": (0.5, math.inf)}, "reproduced"),
        (Estimate(0.55, 0.4, 0.7), {"bounds": (0.5, math.inf)}, "undecided"),
        (Estimate(0.1, 0.05, 0.2), {"bounds": NEGATIVE}, "differs"),
    ],
)
def test_verdicts(estimate, about, verdict):
    fields = {"stand_ins": "", "bounds": POSITIVE} | about
    assert Claim("", "", "", "", estimate, **fields).verdict == verdict


class _Outcomes:
    """IoU falls with CPR and rises with DoGD, but for the two sets that the paper leaves out."""

    def __init__(self, cells, count=30):
        x = np.linspace(0, 1, count)
        columns = {"image": range(count), "group": range(count), "object": "1", "stand_ins": ""}
        self.outcomes = pd.concat(
            pd.DataFrame(columns).assign(
                dataset=dataset,
                model=model,
                cpr_5=x,
                dogd_127_3=-x,
                iou=x if dataset.endswith(("antenna", "wire")) else 1 - x,
            )
            for dataset, model in cells
        )

    def with_controls(self, rows):
        return rows

    def chosen(self, setting):
        return setting


def test_table_2_is_averaged_as_the_paper_does_on_both_sides():
    paper = pd.read_csv(CHECKOUT / "resources/published/limits_table02.csv")
    claims_of = ARTIFACTS["limits_table2"].claims
    cells = sorted(set(zip(paper["dataset"], paper["model"], strict=True)))
    claims = list(claims_of(_Outcomes(cells), None, Bootstrap(20)))
    assert [claim.estimate.value for claim in claims] == pytest.approx([-1] * 3 + [1] * 3)
    in_fives = [claim for claim in claims if claim.stated]
    assert [round(claim.published, 2) for claim in in_fives] == [-0.56, -0.74, 0.44, 0.62]
    assert {claim.verdict for claim in in_fives} == {"differs"}
    more = _Outcomes([*cells, (cells[0][0], "sam2_tiny")])
    assert [claim for claim in claims_of(more, None, Bootstrap(20)) if claim.stated] == in_fives

    fewer = _Outcomes(cells[2:])
    fewer.outcomes = pd.concat([fewer.outcomes, _Outcomes(cells[:2], count=19).outcomes])
    for claim in claims_of(fewer, None, Bootstrap(20)):
        assert (claim.verdict, claim.holds) == ("not comparable", "holds")
        assert "leaves out DIS" in claim.estimate.note


def test_the_prompting_papers_own_averages(claims):
    found = {}
    for number in range(1, 5):
        found |= claims(f"prompting_table{number}", "true")
    expected = {
        "automated_vs_clicks_automated": -27.6,
        "clicks_exclusion_automated": -2.43,
        "clicks_inclusion_automated": 36.3,
        "finetuning_kmedoids": 22.4,
        "finetuning_saliency": 68.2,
        "finetuned_kmedoids_wins": 11,
    }
    assert {key: found[key].published for key in expected} == pytest.approx(expected, abs=0.05)
    every, five = (found[f"finetuning_{name}"] for name in ("automated", "without_saliency"))
    assert 6 * every.published - 5 * five.published == pytest.approx(68.2, abs=0.05)


def test_table_4s_two_misprints_are_marked(tmp_path):
    right = {("skin", "entropy"): 75.22, ("skin", "max_distance"): 102.28}
    assert misprints() == pytest.approx(right, abs=0.01)
    world = prompting_world("true", np.random.default_rng(0), ["skin", "cat"], count=6)
    claims_of(tmp_path, "prompting_table4", *world, Bootstrap(20))
    marked = pd.read_csv(tmp_path / "table.csv").dropna(subset="note")
    assert set(zip(marked["dataset"], marked["strategy"], strict=True)) == set(right)
    assert marked["note"].str.contains("misprints").all() and len(marked) == 2


def test_a_count_of_data_sets_can_differ(claims):
    wins = replace(claims("prompting_table4", "true")["finetuned_kmedoids_wins"], stand_ins="")
    assert (wins.estimate.value, wins.verdict) == (3, "differs")
    assert replace(wins, published=3).verdict == "reproduced"


def test_a_true_replicate_is_seldom_called_different():
    shares = shares_called_different(partial(correlations, table="table1", resamples=60), runs=40)
    assert shares.max() <= 0.1
