"""People's unaided clicks, from their files to the table."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest

from samscope.core.errors import InputError
from samscope.core.masks import encode_rle
from samscope.core.table_files import write_table
from samscope.datasets.object_set import ImageRecord
from samscope.datasets.public_datasets import read_clicks
from samscope.inference.custom_model import CustomModel
from samscope.methods.evaluation import Counts, Options, evaluate
from samscope.methods.registry import Method
from samscope.papers.prompting.experiments.clicks import Placement, crowd_and_strategies
from samscope.papers.prompting.trials import Results
from samscope.stats.estimates import Bootstrap
from support.layouts import noise, save
from support.worlds import as_outputs, cells_of

SQUARE = np.pad(np.ones((21, 21), bool), ((10, 29), (20, 49)))
CENTRE, EDGE, OFF_THE_IMAGE = (30.9, 20.2), (20, 20), (-3, 70)


def write_clicks(folder, main, supp):
    for name, points in {"main": main, "supp": supp}.items():
        clicks = [{"x": x, "y": y, "cls": 7, "rank": 1} for x, y in points]
        (folder / f"pascal2012_trainval_{name}.json").write_text(
            json.dumps({"a": clicks, "b": clicks})
        )
    return read_clicks(folder)


class FindsItFromInside:
    """It gives the square if every point is on it, and else nothing."""

    def embed(self, image):
        return None

    def predict(self, features, points, labels, box):
        assert labels.all()
        return SQUARE & all(0 <= x < 90 and 0 <= y < 60 and SQUARE[y, x] for x, y in points), [0]


def test_where_points_lie():
    where = Placement(SQUARE)
    assert where(np.array([[30, 20]])) == {"on_object_share": 1, "depth": 1, "off_centre": 0}
    assert where(np.array([EDGE])) == pytest.approx(
        {"on_object_share": 1, "depth": 1 / 11, "off_centre": 10 / 800**0.5}
    )
    assert where(np.array([OFF_THE_IMAGE]))["on_object_share"] == 0


def test_a_miss_is_kept_and_each_strategy_gets_as_many_points(tmp_path):
    clicks = write_clicks(tmp_path, main=[CENTRE, EDGE, EDGE], supp=[CENTRE, OFF_THE_IMAGE])
    about = {
        "photo": str(save(tmp_path / "a.png", noise())),
        "objects": ["7", "8"],
        "object_rles": [encode_rle(SQUARE)] * 2,
    }
    records = [ImageRecord("d", f"{name}.jpg", name, 60, 90, **about) for name in "ab"]
    method, model = (
        Method("human", partial(crowd_and_strategies, clicks)),
        CustomModel(FindsItFromInside(), "m"),
    )
    rows = evaluate(records, method, model, Options(Counts(1, 0)))
    counts = set(zip(rows["annotator"], rows["xs"].map(len), strict=True))
    assert counts == {("every_instance", 3), ("once_1", 1), ("once_2", 1)}

    write_table(tmp_path / "people", rows)
    results = Results({"d": "human"}, people=[tmp_path / "people"])
    table = pd.DataFrame(cells_of("prompting_people", results, Bootstrap(20)))
    value = table.set_index(["strategy", "selection", "statistic"])["value"]
    assert set(table["n"]) == {2}
    assert value["human", "first", "miou"] == pytest.approx(2 / 3)
    assert value["kmedoids", "single", "miou_change"] == pytest.approx(1 / 3)
    assert value["human", "first", "miou_on_hits"] == 1
    assert value["kmedoids", "single", "miou_change_on_hits"] == 0
    assert value["human", "smallest", "miou_one_click"] == 0.5
    once = value.xs(("smallest", "miou_change_one_click"), level=("selection", "statistic"))
    assert once.to_dict() == {"random_point": 0.5, "kmedoids": 0.5, "shi_tomasi": 0.5}
    assert value["human", "oracle", "ious_apart"] == 1
    assert value["human", "", "clicks_apart"] == pytest.approx(np.hypot(33, 50) / 800**0.5)


def test_a_damaged_file_of_clicks_is_named(tmp_path):
    write_clicks(tmp_path, [CENTRE], [CENTRE])
    (tmp_path / "pascal2012_trainval_supp.json").write_text('{"a": [{"x": 1}]}')
    with pytest.raises(InputError, match="supp.json doesn't list clicks"):
        read_clicks(tmp_path)


def test_clicks_are_counted_as_the_benchmark_counts_them(tmp_path):
    courses = {"quick": [0.5, 0.92, 1.0], "slow": [0.5, 0.6, 0.7, 0.86, 0.8, 0.91] + [0.9] * 14}
    steps = pd.DataFrame(
        [(name, step, iou) for name in courses for step, iou in enumerate(courses[name])],
        columns=["image", "step", "value"],
    )
    about = {"dataset": "d", "object": "1", "model": "vit_b", "stand_ins": ""}
    write_table(
        tmp_path / "steps",
        steps.assign(**about, group=steps["image"], **as_outputs(steps["value"])),
    )
    results = Results({}, refined=[tmp_path / "steps"])
    table = pd.DataFrame(cells_of("prompting_clicks", results, Bootstrap(20)))
    assert table["value"].tolist() == pytest.approx([(2 + 4) / 2, (2 + 6) / 2, (3 + 20) / 2, 0.9])
    assert table["published"].isna().all()  # Those are for all 345 frames.
