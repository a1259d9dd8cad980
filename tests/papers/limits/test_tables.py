"""Tables made from small hand-written tidy tables."""

import json

import numpy as np
import pandas as pd
import pytest

from samscope.core.errors import InputError
from samscope.core.file_io import read_json
from samscope.core.table_files import read_table, write_csv, write_table
from samscope.measures.registry import CPR_SWEEP, DOGD_SWEEP
from samscope.methods.scores import OUTPUT_COLUMNS
from samscope.papers.steps import build_table
from samscope.render.grids import text_grid
from samscope.render.latex import table_float
from samscope.render.tables import to_html, to_markdown
from support.workflow import CHECKOUT

COUNT = 30

QUERIES = {
    "table1": ("correlations:correlations", {"metrics": "tree_likeness"}),
    "table6": ("correlations:correlations", {"metrics": "radii"}),
    "table11": ("correlations:metric_agreement", {}),
    "search": ("correlations:search", {}),
    "retina_roads": ("text_claims:iou_by_source", {}),
    "oversegmentation": ("text_claims:oversegmentation", {}),
}


@pytest.fixture
def tabulate(tmp_path):
    """IoU falls as CPR rises, wholly through false positives. Only cpr_1 is out of order."""
    rank = np.arange(COUNT)
    names = [f"{number:02d}" for number in rank]

    def tabulate(name, role, dataset, published=None):
        query, options = QUERIES[name]
        keys = pd.DataFrame({"dataset": dataset, "image": names, "object": names, "stand_ins": ""})
        metrics = {s.column: rank / COUNT for s in CPR_SWEEP} | {
            s.column: -rank for s in DOGD_SWEEP
        }
        metrics["cpr_1"] = rank * 7 % COUNT
        origin = np.where(rank < 10, "roads", "vessels")
        shapes = keys.assign(group=names, origin=origin, area=100, height=50, width=50, **metrics)
        write_table(tmp_path / "shapes", shapes)
        fp = 10 * rank
        counts = {"tp": 100, "fp": fp, "fn": 0, "iou": 100 / (100 + fp)}
        write_table(tmp_path / "votes", keys.assign(model="vit_b", **counts))
        outputs = {column: counts.get(column[:2], 0.5) for column in OUTPUT_COLUMNS}
        write_table(tmp_path / "scores", keys.assign(model="vit_b", **outputs))
        is_voted = role == "synthetic"
        build_table(
            shapes=[tmp_path / "shapes"],
            textures=[],
            scores=[] if is_voted else [tmp_path / "scores"],
            votes=[tmp_path / "votes"] if is_voted else [],
            published=[CHECKOUT / "resources/published" / published] if published else [],
            out=tmp_path / "out.csv",
            target=f"limits_{name}",
            query=f"samscope.papers.limits.analysis.{query}",
            options=options,
            scope={
                "roles": {role: [dataset]},
                "models": [] if name == "table11" else ["vit_b"],
                "miscast": ["voc"],
            },
            bootstrap={"resamples": 20},
        )
        return pd.read_csv(tmp_path / "out.csv")

    return tabulate


def test_table_1_has_the_papers_keys_values_and_layout(tabulate, tmp_path):
    table = tabulate("table1", "synthetic", "synthetic", "limits_table01.csv")
    assert ",".join(table.columns) == (
        "table,dataset,model,metric,R,a,b,classifier,C,n_estimators,statistic,"
        "value,ci_low,ci_high,n,published,stand_ins,note"
    )
    beside = table.dropna(subset="published")[["value", "published"]].to_numpy().tolist()
    assert beside == [[-1, -0.75], [-1, -0.93], [1, 0.66], [1, 0.84]]
    assert table["stand_ins"].isna().all()
    markdown = (tmp_path / "out.md").read_text()
    assert "| Model | CPR τ | CPR ρ | DoGD τ | DoGD ρ |" in markdown
    assert "| ViT-B | −1.00 [−1.00, −1.00] (−0.75) |" in markdown
    assert (
        r" & \multicolumn{2}{c}{CPR} & \multicolumn{2}{c}{DoGD} \\"
        in (tmp_path / "out.tex").read_text()
    )


def test_table_11_joins_without_a_model(tabulate):
    table = tabulate("table11", "synthetic", "synthetic", "limits_table11.csv")
    assert table["published"].tolist() == [-0.94, -0.82, -0.62, -0.83, -0.83, -0.65]
    assert table["value"].tolist() == [-1] * 6


def test_a_stand_in_is_named_in_every_format(tabulate, tmp_path):
    table = tabulate("table6", "detailed", "voc", "limits_table06.csv")
    assert set(table["stand_ins"]) == {"voc"}
    assert table["published"].isna().all()
    for suffix in ("md", "tex"):
        assert "Stand-ins, not the paper's: VOC2012." in (tmp_path / f"out.{suffix}").read_text()


def test_the_published_values_stand_apart_if_the_data_is_another(tabulate, tmp_path):
    tabulate("table6", "detailed", "voc", "limits_table06.csv")
    ours, theirs = (tmp_path / "out.md").read_text().split("Published, on other data:")
    assert "VOC2012 ViT-B τ" in ours and "(" not in ours.partition("|")[2]
    assert "DIS ViT-H τ" in theirs and "| 1 | −0.56 | −0.73 | −0.61 |" in theirs
    latex = (tmp_path / "out.tex").read_text()
    assert latex.count(r"\begin{table") == 1 and "Published, on other data" in latex
    assert r"\label{tab:out:kendall_tau_ungrouped}" in (
        (tmp_path / "out/kendall_tau_ungrouped.tex").read_text()
    )


def test_a_model_that_we_did_not_run_keeps_its_published_row(tabulate, tmp_path):
    tabulate("table1", "synthetic", "synthetic", "limits_table01.csv")
    assert "| ViT-H | – (−0.77) | – (−0.93) |" in (tmp_path / "out.md").read_text()


def test_the_papers_average_over_other_data_is_not_set_beside_ours(tabulate, tmp_path):
    tabulate("table11", "synthetic", "synthetic", "limits_table11.csv")
    ours, theirs = (tmp_path / "out.md").read_text().split("Published, on other data:")
    assert "(−0.94)" in ours and "−0.83" not in ours and "| −0.79 | −0.83 |" in theirs


def test_the_search_ranks_the_worst_setting_last(tabulate):
    ranks = tabulate("search", "search", "train").query("statistic == 'rank' and metric == 'cpr'")
    assert ranks["value"].tolist() == [6, 1, 1, 1, 1, 1]


def test_the_prose_claims(tabulate):
    iou = 100 / (100 + 10 * np.arange(COUNT))
    roads, vessels = iou[:10].mean(), iou[10:].mean()
    means = tabulate("retina_roads", "synthetic", "synthetic")["value"]
    assert means.tolist() == pytest.approx([roads, vessels, roads - vessels], abs=1e-5)
    failures = tabulate("oversegmentation", "detailed", "dis").query("objects == 'tree_like'")
    assert failures["n"].tolist() == [15] * 4
    assert failures["value"].tolist() == pytest.approx([1, 1, iou[15:].mean(), 1], abs=1e-5)


def test_users_text_stays_text(tmp_path):
    name = r"<b>&_%|\.png"
    grid = text_grid("a", "", ["Image", "IoU"], [[name, "1"]])
    assert r"| \<b\>\&\_%\|\\.png | 1 |" in to_markdown([grid])
    assert "&lt;b&gt;&amp;_%" in to_html(grid)
    in_latex = r"\textless{}b\textgreater{}\&\_\%\textbar{}\textbackslash{}.png & 1"
    assert in_latex in table_float(grid, "a")
    write_csv(tmp_path / "a.csv", pd.DataFrame({"image": ["=1+1.png"], "value": [-1.5]}))
    assert (tmp_path / "a.csv").read_text() == "image,value\n'=1+1.png,-1.5\n"


def test_files_of_a_later_format_are_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("samscope.core.table_files.FORMAT_VERSION", 2)
        write_table(tmp_path / "table", pd.DataFrame({"a": [1]}))
    (tmp_path / "record").write_text(json.dumps({"format": 2}))
    for read, name in ((read_table, "table"), (read_json, "record")):
        with pytest.raises(InputError, match="from a later samscope"):
            read(tmp_path / name)


def test_line_breaks_in_text_stay_in_their_row(tmp_path):
    names = ["a\rb", "c\r\nd", 'e"\r', "f"]
    write_csv(tmp_path / "a.csv", pd.DataFrame({"name": names}))
    assert pd.read_csv(tmp_path / "a.csv")["name"].tolist() == names
    assert (tmp_path / "a.csv").read_bytes().endswith(b'"\nf\n')
