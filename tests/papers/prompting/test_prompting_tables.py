"""The Prompting tables' arithmetic, on hand-written trials."""

import pandas as pd
import pytest

from samscope.core.table_files import write_table
from samscope.methods.registry import STRATEGIES
from samscope.methods.scores import OUTPUT_COLUMNS
from samscope.papers.prompting.trials import Results
from samscope.stats.estimates import Bootstrap
from support.worlds import cells_of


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
        "step": 0,
        "reported": reported,
        "model": "m",
        "stand_ins": "dinov2" if "saliency" in sources else "",
        **dict(zip(OUTPUT_COLUMNS, counts, strict=True)),
    }


def tables_of(folder, references, **rows):
    for name, table in rows.items():
        write_table(folder / name, pd.DataFrame(table))
    results = Results(references, **{name: [folder / name] for name in rows})
    return lambda name: cells_of(f"prompting_{name}", results, Bootstrap(20))


@pytest.fixture(scope="module")
def benchmark(tmp_path_factory):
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
            trials.append(trial(dataset, image, ["a_later_strategy"], 0.9))
            for name in STRATEGIES:
                trials.append(trial(dataset, image, [name], iou))
                trials.append(trial(dataset, image, [name, clicks], 0.3))
                trials.append(trial(dataset, image, [clicks, name], 0.6))
            for is_tuned, single in ((False, 0.5), (True, 0.6)):
                tuned.append(
                    trial(dataset, image, ["random"], 0, single=single) | {"finetuned": is_tuned}
                )
    return tables_of(
        tmp_path_factory.mktemp("trials"),
        {"cat": "human", "mine": "feedback"},
        trials=trials,
        tuned=tuned,
    )


def values(cells, *keys):
    return pd.DataFrame(cells).set_index(["dataset", "strategy", *keys, "statistic"])


def test_table_1_averages_annotators_and_then_images(benchmark):
    table = values(benchmark("table1"))
    value = table["value"]
    assert value["cat", "human", "miou"] == pytest.approx(0.8)
    assert value["cat", "human", "iou_std"] == pytest.approx(0.08**0.5)
    assert value["mine", "feedback", "miou"] == 0.5
    assert value["average", "automated", "pct_change_vs_clicks"] == pytest.approx((-50 - 60) / 2)
    assert value["cat", "a_later_strategy", "miou"] == 0.9
    assert table["stand_ins"]["cat", "saliency", "miou"] == "dinov2"
    assert table["stand_ins"]["cat", "random", "miou"] == ""
    averages = table["stand_ins"].xs("pct_change_vs_clicks", level="statistic")["average"]
    assert (averages["automated"], averages["without_saliency"]) == ("dinov2", "")


def test_the_choice_of_mask_changes_the_means_and_the_gap(benchmark):
    value = values(benchmark("mask_choice"), "selection")["value"]
    means = {name: value["cat", "random", name, "miou"] for name in ("first", "single", "oracle")}
    assert means == {"first": 0.4, "single": 0, "oracle": 1}
    gaps = [value["cat", "random", name, "pct_change_vs_clicks"] for name in ("first", "oracle")]
    assert gaps == pytest.approx([-50, 0])


def test_simulated_clicks_are_never_called_human(benchmark):
    for name in ("table1", "table2", "table3", "table4", "mask_choice"):
        table = pd.DataFrame(benchmark(name))
        sources = table.query("dataset != 'cat'")[["strategy", "inclusion", "exclusion"]]
        assert "feedback" in sources.to_numpy() and "human" not in sources.to_numpy()


def test_tables_2_and_3_give_changes_from_table_1(benchmark):
    keys = "inclusion", "exclusion"
    second, third = (values(benchmark(name), *keys)["value"] for name in ("table2", "table3"))
    assert second["cat", "entropy", "entropy", "human", "pct_change_vs_table1"] == pytest.approx(
        -25
    )
    assert third["mine", "random", "feedback", "random", "pct_change_vs_table1"] == pytest.approx(
        200
    )


def test_table_4_has_a_baseline_with_the_same_output(benchmark):
    value = values(benchmark("table4"), "finetuned")["value"].sort_index()["cat", "random"]
    assert value.to_dict() == pytest.approx(
        {
            ("true", "miou"): 0.6,
            ("false", "miou"): 0.5,
            ("true", "pct_change_vs_table1"): 50,
            ("true", "pct_change_vs_untrained"): 20,
        }
    )


def test_a_change_takes_only_the_images_that_have_clicks(tmp_path):
    trials = [
        trial("cat", image, ["random"], iou)
        for image, iou in zip("abc", (0.8, 0.8, 0.2), strict=True)
    ]
    for image in "ab":
        trials += [
            trial("cat", image, ["human"], 0.8),
            trial("cat", image, ["random", "human"], 0.8),
        ]
    table = values(tables_of(tmp_path, {"cat": "human"}, trials=trials)("table2"))
    assert table["value"]["cat", "random", "pct_change_vs_table1"] == pytest.approx(0)
