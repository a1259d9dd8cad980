"""The audit's report, as a reader uses it in a browser."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from support.audits import FILES, TRUTH, findings, page_of
from support.browser import chromium, opened
from support.layouts import noise, save

SHIFTS = {"vit_b": 9, "vit_h": -9}
COLOUR_AT = """(canvas, [x, y]) => [...canvas.getContext("2d")
    .getImageData(x * canvas.width, y * canvas.height, 1, 1).data]"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    photo = save(folder / "black.png", noise() * 0)
    classes = ["cat", "</script><b>dog"] * 20
    reasons = {"`limit` is 40": 500, "no mask has its name": 30, "it has no object": 2}
    skipped = pd.DataFrame(
        [(f"x{n}.png", "", reason) for reason, count in reasons.items() for n in range(count)],
        columns=["image", "object", "reason"],
    )
    several = findings(
        40,
        photo=photo,
        models=("vit_b", "vit_h"),
        prompts=("box", "feedback", "clicks", "kmedoids"),
        mask=lambda setting: np.roll(TRUTH, SHIFTS[setting[0]], axis=1),
        category=classes,
        cpr=np.linspace(0.01, 0.99, 40),
    )
    pages = {"several": page_of(several, skipped), "few": page_of(findings(2, photo=photo))}
    for name, text in pages.items():
        (folder / f"{name}.html").write_text(text)
    return folder


@pytest.fixture
def page(browser, reports):
    with opened(browser, reports / "several.html") as report:
        yield report


def names(page):
    return [text.partition(".")[0] for text in page.locator("#cards .name").all_inner_texts()]


def colour(canvas, x):
    """In the middle row: `orange`, `blue`, `white` or `dark`."""
    expect(canvas).not_to_have_attribute("aria-busy", "true")
    red, _, blue, _ = canvas.evaluate(COLOUR_AT, [x, 0.45])
    if abs(red - blue) > 80:
        return "orange" if red > blue else "blue"
    return "white" if red > 100 else "dark"


@pytest.mark.parametrize(
    ("term", "explanation"),
    [
        ("IoU", "the overlap with your masks"),
        ("CPR", "contour pixel rate"),
        ("DoGD", "Gini impurity"),
        ("oracle", "the best of the three"),
        ("kmedoids", "spread evenly"),
        ("feedback", "clicks the middle of the largest error"),
        ("Tolerant F", "forgives any error"),
    ],
)
def test_a_term_is_explained_where_it_first_appears(page, term, explanation):
    text = page.inner_text("body")
    assert explanation in text[text.index(term) :][:140]


def test_the_first_screen_has_examples_and_the_next_step_and_the_contents_follow(page):
    links = page.locator("nav a").evaluate_all("links => links.map(link => link.hash)")
    sections = page.locator("main > h2").evaluate_all("all => all.map(each => '#' + each.id)")
    assert links == sections and {"#classes", "#clicks"} < set(links)
    assert page.locator("#examples canvas").count() == 3
    assert page.locator("header pre").first.bounding_box()["y"] < 750
    steps = page.inner_text("header ol").splitlines()
    [words] = [shlex.split(line) for line in steps if line.startswith("samscope tune")]
    folders = [str(folder.resolve()) for folder in (FILES.images, FILES.masks)]
    assert words[2:7] == [*folders, "--void=255", "--model", "vit_b"]


def test_a_failure_enlarges_by_keyboard_and_shows_its_layers_together_or_apart(page):
    page.focus("#class")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#title")).to_contain_text("39.png")
    canvas = page.locator("#first canvas")
    assert [colour(canvas, x) for x in (0.2, 0.5, 0.77)] == ["blue", "white", "orange"]
    assert canvas.bounding_box()["height"] > 500
    page.get_by_label("Your mask").and_(page.locator("input")).uncheck()
    assert [colour(canvas, x) for x in (0.2, 0.5)] == ["dark", "orange"]
    page.get_by_label("Apart").check()
    assert page.locator("#first figcaption").all_inner_texts() == ["Photo", "SAM's mask", "Prompt"]
    assert colour(canvas.first, 0.5) == "dark"
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#title")).to_contain_text("38.png")
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_be_hidden()


def test_two_settings_lie_side_by_side(page):
    page.locator("#cards button").first.click()
    expect(page.locator("#second")).to_be_hidden()
    page.get_by_label("Compare two settings").check()
    page.get_by_label("The second setting").select_option("ViT-H, box, single mask")
    first, second = (page.locator(f"#{side} canvas") for side in ("first", "second"))
    assert (colour(first, 0.62), colour(second, 0.62)) == ("white", "blue")
    assert first.bounding_box()["y"] == second.bounding_box()["y"]


def test_search_filters_and_orders(page):
    assert names(page)[:2] == ["39", "38"] and len(names(page)) == 24
    page.click("#more")
    assert len(names(page)) == 40
    for order, first in (("best", "0"), ("typical", "19")):
        page.select_option("#order", order)
        assert names(page)[0] == first
    page.select_option("#order", "best")
    page.select_option("#kind", "fails")
    page.select_option("#class", "cat")
    assert names(page) == [str(number) for number in range(20, 40, 2)]
    page.fill("#search", "24.P")
    assert names(page) == ["24"]
    expect(page.locator("#count")).to_have_text("Showing 1 of 1 objects.")


def test_search_tells_1_from_11_and_follows_the_filters_after_back(page, reports):
    page.fill("#search", "1.png")
    assert names(page) == ["1"]
    page.evaluate(
        "document.querySelector('#search').value = '2.png'"
    )  # As the browser restores it.
    page.evaluate("dispatchEvent(new Event('pageshow'))")
    expect(page.locator("#cards .name")).to_have_text(["2.png, object 0 (cat)"])


def test_search_finds_a_number_behind_its_leading_zeros(browser, tmp_path):
    text = page_of(findings(3, photo=save(tmp_path / "a.png", noise())))
    for number, name in enumerate(["000000193926", "000001193926", "000010193926"]):
        text = text.replace(f'"{number}.png"', f'"{name}.jpg"')
    (path := tmp_path / "report.html").write_text(text)
    with opened(browser, path) as page:
        for query in ("193926", "0193926.jpg", "000000193926"):
            page.fill("#search", query)
            assert names(page) == ["000000193926"]


def open_a_late_card(page):
    """Open a card far down the list, and return how far the page is scrolled."""
    page.click("#more")
    card = page.locator("#cards button").nth(30)
    card.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    assert place > 900
    card.click()
    expect(page.locator("dialog")).to_be_visible()
    return place


def test_back_closes_the_viewer_and_keeps_the_place(page):
    place = open_a_late_card(page)
    page.click("#next")
    title = page.inner_text("#title")
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    assert page.evaluate("scrollY") == place and len(names(page)) == 40
    expect(page.locator("#cards button").nth(30)).to_be_focused()
    page.go_forward()
    expect(page.locator("#title")).to_be_visible()
    assert page.inner_text("#title") == title


def test_a_closed_viewer_leaves_no_step_for_back(page):
    page.get_by_role("link", name="Every object").click()
    for close in (lambda: page.click("#close"), lambda: page.keyboard.press("Escape")):
        page.locator("#cards button").first.click()
        close()
        page.wait_for_function("history.state === null")
    assert page.url.endswith("#objects")
    page.go_back()
    assert page.url.endswith("several.html")


def test_the_wheel_does_not_scroll_the_page_behind_the_viewer(page):
    def turn_wheel(x):
        page.mouse.move(x, 450)
        page.mouse.wheel(0, -400)
        page.wait_for_timeout(300)
        return page.evaluate("scrollY")

    place = open_a_late_card(page)
    assert turn_wheel(600) == turn_wheel(5) == place
    page.click("#close")
    page.wait_for_function("history.state === null")
    turn_wheel(600)
    page.wait_for_function(f"scrollY < {place}")


def test_the_viewer_keeps_its_buttons_still_and_each_card_its_own_setting(page):
    page.locator("#cards button").first.click()
    place, setting = page.locator("#next").bounding_box(), page.get_by_label("The first setting")
    recommended = setting.input_value()
    setting.select_option("ViT-H, kmedoids, first mask")
    page.get_by_label("Apart").check()
    expect(page.locator("#separate")).to_be_visible()
    expect(page.locator("#overlaid")).to_be_hidden()
    page.keyboard.press("ArrowRight")
    expect(page.locator("#title")).to_contain_text("38.png")
    assert page.locator("#next").bounding_box() == place
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.locator("#cards button").nth(2).click()
    assert setting.input_value() == recommended


def test_the_settings_are_sorted_and_ties_are_marked(browser, tmp_path):
    levels = {"box": 0.5, "random": 0.8, "kmedoids": 0.801}
    found = findings(
        12,
        iou=lambda _, setting, rng: (
            levels[setting[1]] + rng.normal(0, 0.002 + 0.02 * (setting[1] == "box"), 12)
        ),
        prompts=list(levels),
        photo=save(tmp_path / "a.png", noise()),
    )
    (path := tmp_path / "report.html").write_text(page_of(found))
    with opened(browser, path) as page:
        table = page.get_by_role("region", name="Mean IoU by setting")
        assert table.locator("tbody th").all_inner_texts()[-1] == "box"
        assert table.locator(".tie").count() == len(found.recommended.ties) > 0


def test_a_class_stays_text(page):
    assert "39.png, object 0 (</script><b>dog)" in page.inner_text("#cards")


def test_skipped_files_are_grouped_and_the_limit_is_one_line(page):
    assert page.locator("summary").all_inner_texts() == [
        "30 files: no mask has its name",
        "2 files: it has no object",
    ]
    assert re.findall(r"limit.*", page.inner_text("body")) == [
        "limit left out 500 images, at random."
    ]


def test_print_keeps_names_and_the_legend(page):
    page.emulate_media(media="print")
    for selector in ("#cards .name", "main > .legend .key"):
        expect(page.locator(selector).first).to_be_visible()
        assert page.locator(selector).first.bounding_box()["x"] < 600
    expect(page.locator(".key").first).to_have_css("print-color-adjust", "exact")
    expect(page.locator("#filters")).to_be_hidden()


@pytest.mark.parametrize("name", ["several", "few"])
def test_it_fits_a_phone_in_a_dark_theme(browser, reports, name):
    with opened(browser, reports / f"{name}.html", width=360, color_scheme="dark") as page:
        expect(page.locator("body")).to_have_css("background-color", "rgb(21, 24, 28)")
        expect(page.locator("h1")).to_have_css("color", "rgb(230, 233, 237)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert ("Too few images" in page.inner_text("h1")) == (name == "few")
        page.locator("#cards button").first.click()
        page.get_by_label("Compare two settings").check()
        assert page.locator("dialog").evaluate("each => each.scrollWidth <= each.clientWidth")


def test_it_stays_small_at_10000_objects(browser, tmp_path):
    ground_truth = np.pad(np.ones((480, 480), bool), 80)
    photo = save(
        tmp_path / "noise.png", noise(shape=ground_truth.shape)
    )  # The worst case for a JPEG.
    found = findings(
        1000, 10, photo=photo, ground_truth=ground_truth, mask=lambda setting: ground_truth
    )
    found.__dict__["outcomes"] = (
        found.rows("vit_b", "box")
        .assign(
            iou=lambda rows: rows["iou_single"], mask=lambda rows: rows["mask_single"], fp=2, fn=1
        )
        .assign(predicted_iou=0.9, tolerant_f=0.5)
    )  # Decoding 10,000 masks would only take time.
    skipped = pd.DataFrame({"image": ["a" * 200] * 10_000, "object": "", "reason": "b" * 200})
    (path := tmp_path / "large.html").write_text(page_of(found, skipped))
    assert 10e6 < path.stat().st_size < 20e6
    with opened(browser, path) as page:
        for order in ("worst", "typical", "best", "thinnest", "faintest", "smallest"):
            page.select_option("#order", order)
            expect(page.locator("#cards figure").nth(3).locator("canvas")).to_be_visible()
        page.fill("#search", "999.png")
        assert names(page) == ["999"] * 10
