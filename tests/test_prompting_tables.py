"""The Prompting tables' arithmetic, on hand-written trials."""

import pandas as pd
import pytest

from samscope.analysis.estimates import Bootstrap
from samscope.analysis.prompting_tables import Benchmark
from samscope.prompting.design import STRATEGIES
from samscope.scores import OUTPUT_COLUMNS


def trial(dataset, image, sources, iou, annotator="", reported=True, single=0.0):
    """Only the first mask has this IoU, and only the single mask the other."""
    ious = [single, iou, 1, 1]
    counts = [*ious, *[0] * 4, *(1 - value for value in ious), *[0] * 4]
    return {
        "dataset": dataset,
        "image": image,
        "object": "1",
        "group": image,
        "inclusion": sources[0],
        "exclusion": sources[-1],
        "annotator": annotator,
        "reported": reported,
        "model": "m",
        "stand_ins": "dinov2" if "saliency" in sources else "",
        **dict(zip(OUTPUT_COLUMNS, counts, strict=True)),
    }


@pytest.fixture(scope="module")
def benchmark():
    """People score 0.8 and 0.4 on one image, and 1.0 on the other. Strategies score 0.4 or 0.2."""
    trials = [
        trial("cat", "a", ["human"], 0.8, "st1"),
        trial("cat", "a", ["human"], 0.1, "st1", reported=False),
        trial("cat", "a", ["human"], 0.4, "st2"),
        trial("cat", "b", ["human"], 1.0, "st1"),
    ]
    tuned = []
    for dataset, clicks, iou in (("cat", "human", 0.4), ("mine", "feedback", 0.2)):
        for image in "ab":
            trials.append(trial(dataset, image, ["feedback"], 0.5))
            for name in STRATEGIES:
                trials.append(trial(dataset, image, [name], iou))
                trials.append(trial(dataset, image, [name, clicks], 0.3))
                trials.append(trial(dataset, image, [clicks, name], 0.6))
            for is_tuned, single in ((False, 0.5), (True, 0.6)):
                tuned.append(
                    trial(dataset, image, ["random"], 0, single=single) | {"finetuned": is_tuned}
                )
    return Benchmark(
        pd.DataFrame(trials), pd.DataFrame(tuned), {"cat": "human", "mine": "feedback"}
    )


def values(cells, *keys):
    return pd.DataFrame(cells).set_index(["dataset", "strategy", *keys, "statistic"])


def test_table_1_averages_annotators_and_then_images(benchmark):
    table = values(benchmark.table1(Bootstrap(20)))
    value = table["value"]
    assert value["cat", "human", "miou"] == pytest.approx(0.8)
    assert value["cat", "human", "iou_std"] == pytest.approx(0.08**0.5)
    assert value["mine", "feedback", "miou"] == 0.5
    assert value["average", "automated", "pct_change_vs_clicks"] == pytest.approx((-50 - 60) / 2)
    assert table["stand_ins"]["cat", "saliency", "miou"] == "dinov2"
    assert table["stand_ins"]["cat", "random", "miou"] == ""
    averages = table["stand_ins"].xs("pct_change_vs_clicks", level="statistic")["average"]
    assert (averages["automated"], averages["without_saliency"]) == ("dinov2", "")


def test_simulated_clicks_are_never_called_human(benchmark):
    for name in ("table1", "table2", "table3", "table4"):
        table = pd.DataFrame(getattr(benchmark, name)(Bootstrap(20)))
        sources = table.query("dataset != 'cat'")[["strategy", "inclusion", "exclusion"]]
        assert "feedback" in sources.to_numpy() and "human" not in sources.to_numpy()


def test_tables_2_and_3_give_changes_from_table_1(benchmark):
    keys = "inclusion", "exclusion"
    second, third = (
        values(t(Bootstrap(20)), *keys)["value"] for t in (benchmark.table2, benchmark.table3)
    )
    assert second["cat", "entropy", "entropy", "human", "pct_change_vs_table1"] == pytest.approx(
        -25
    )
    assert third["mine", "random", "feedback", "random", "pct_change_vs_table1"] == pytest.approx(
        200
    )


def test_table_4_has_a_baseline_with_the_same_output(benchmark):
    value = values(benchmark.table4(Bootstrap(20)), "finetuned")["value"].sort_index()[
        "cat", "random"
    ]
    assert value.to_dict() == pytest.approx(
        {
            ("true", "miou"): 0.6,
            ("false", "miou"): 0.5,
            ("true", "pct_change_vs_table1"): 50,
            ("true", "pct_change_vs_untrained"): 20,
        }
    )


def test_a_change_takes_only_the_images_that_have_clicks():
    trials = [
        trial("cat", image, ["random"], iou)
        for image, iou in zip("abc", (0.8, 0.8, 0.2), strict=True)
    ]
    for image in "ab":
        trials += [
            trial("cat", image, ["human"], 0.8),
            trial("cat", image, ["random", "human"], 0.8),
        ]
    table = values(Benchmark(pd.DataFrame(trials), None, {"cat": "human"}).table2(Bootstrap(20)))
    assert table["value"]["cat", "random", "pct_change_vs_table1"] == pytest.approx(0)
