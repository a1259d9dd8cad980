"""paper.yaml's tables at their full widths, in a two-column paper and in the report."""

import json
import re

import pytest

from samscope.papers.artifacts import Gallery, Plot
from samscope.papers.registry import ARTIFACTS, PAPERS, paper_number
from samscope.stats.estimates import read_cells
from support.browser import chromium, opened
from support.full_width import write_full_width_bundle
from support.latex import assert_fits_a_paper, compile_paper
from support.workflow import run_in_process

pytestmark = [pytest.mark.slow, pytest.mark.in_ci]

TARGETS = [
    target
    for target, artifact in ARTIFACTS.items()
    if target.startswith(tuple(PAPERS))
    and (isinstance(artifact, Plot) or (paper_number(target) and not isinstance(artifact, Gallery)))
]
NAME = r"<b>50% & \bf $x_1$ #{"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("full_width")
    write_full_width_bundle(folder / "made_up")
    names = f"names={json.dumps({'plittersdorf': NAME})}"
    settings = ["bundle=made_up/bundle.zip", "results_dir=out", names]
    run_in_process(folder, *TARGETS, "scorecard", "report", "--config", *settings)
    return folder / "out"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def test_every_table_and_plot_fits_a_two_column_paper(results):
    text = assert_fits_a_paper(results)
    assert len(list(results.glob("figures/*.tex"))) == 11
    assert re.search(r"Baseball bat +0\.\d{3}±0\.\d{3}.*\n *published +0\.747±0\.152", text)
    assert "Feedback" in (results / "tables/prompting_table1/miou_intervals.tex").read_text()
    assert "Chalk group" in text and not re.findall(r"ishape|vit.[bh]|kmedoids", text)


def test_a_bare_tabular_goes_into_the_users_own_float(results):
    (own := results / "own.tex").write_text(
        r"\begin{table*}\caption{Mine}\label{mine}\input{tables/limits_table2/tabular}\end{table*}"
    )
    text = compile_paper(results, [own], "with_own")
    assert "Table 1: Mine" in text and "−0.59" in text and "Kendall" not in text


def test_a_users_name_stays_text(results, browser):
    text = compile_paper(results, [results / "tables/limits_table3.tex"], "named")
    assert all(word in text for word in ("<b>50%", "&", r"\bf", "$x", "#{"))
    with opened(browser, results / "report.html") as page:
        assert page.locator("#limits_table3 th", has_text=NAME).count()
        assert NAME in page.inner_text("#sources") and not page.locator("th b, dd b").count()


def test_table_2_shows_our_value_beside_the_published_one(results, browser):
    cells = read_cells(results / "tables/limits_table2.csv")
    [ours] = cells.query(
        "dataset == 'dis' and model == 'vit_h' and metric == 'cpr' and statistic == 'kendall_tau'"
    )["value"]
    with opened(browser, results / "report.html") as page:
        table = page.locator("#limits_table2 table").first
        assert table.locator("th.span").first.inner_text() == "DIS"
        row = table.locator("tbody tr").first
        assert row.locator("th").all_inner_texts() == ["CPR", "ViT-H"]
        value, _, published = row.locator("td").first.inner_text().splitlines()
        assert (value.strip(), published) == (f"{ours:.2f}".replace("-", "−"), "(−0.59)")
        assert "contour pixel rate" in page.inner_text("#limits_table2 .terms")
        command = page.inner_text("#limits_table2 code")
        assert command.startswith("samscope run limits_table2 --cores all --config bundle=made_up/")


@pytest.mark.parametrize(
    ("title", "file"),
    [
        ("CSV", "tables/limits_table2.csv"),
        ("LaTeX", "tables/limits_table2.tex"),
        ("PDF", "figures/limits_figure5.pdf"),
    ],
)
def test_a_download_is_the_runs_own_file(results, browser, title, file):
    path = results / file
    with opened(browser, results / "report.html") as page, page.expect_download() as download:
        page.locator(f"#{path.stem} .actions").get_by_role("link", name=title, exact=True).click()
        download.value.save_as(copy := results / "downloaded")
    assert download.value.suggested_filename == path.name
    assert copy.read_bytes() == path.read_bytes()


def test_the_page_follows_the_papers_order(results, browser):
    with opened(browser, results / "report.html") as page:
        assert page.locator("h2").all_inner_texts() == [
            *("In short", "Data and models", "Verdicts", "Limits", "Prompting"),
            *("Our own experiments", "Provenance"),
        ]
        headings = " ".join(page.locator("#limits h3, #prompting h3").all_inner_texts())
        assert re.findall(r"Table (\w+)", headings) == [
            *map(str, range(1, 12)),
            "I",
            "II",
            "III",
            "IV",
        ]
        assert page.locator("#ours article").count() == page.locator("h3 .ours").count() > 4
        assert "a bundle holds none" in page.inner_text("#limits")


def test_the_page_works_on_a_phone_in_the_dark_and_in_print(results, browser):
    sticks_out = "document.documentElement.scrollWidth > innerWidth"
    with opened(browser, results / "report.html", width=360, color_scheme="dark") as page:
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert not page.evaluate(sticks_out)
        colours = page.evaluate(
            "(s => [s.color, s.backgroundColor])(getComputedStyle(document.body))"
        )
        ink, paper = (int(re.findall(r"\d+", colour)[0]) for colour in colours)
        assert ink > 200 > 50 > paper
    # An A4 page has about 700 px between its margins.
    with opened(browser, results / "report.html", width=700, color_scheme="dark") as page:
        page.emulate_media(media="print")
        assert not page.evaluate(sticks_out)
        assert (
            page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
        )
