"""The page of `samscope review` in a browser: its list, its view, and what must change no mask."""

import re
import shutil
import threading
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

import samscope
from samscope.core.masks import decode_rle
from samscope.reviewing.clicks import ClickAnswerer
from samscope.segmenting.inference import MaskPredictor
from samscope.segmenting.migration import open_folder
from support.browser import chromium
from support.layouts import HEIGHT, WIDTH, save
from support.review_page import on_screen, paint, settle, tab
from support.segmenting import Reviewer, fill_boxes, filled, write_boxes

NAMES = ["a.png", "b.png", "c.png"]
# All masks have one risk, so they are listed by photo and then in this order.
BOXES = [
    (x, y, 10, 8, "weed" if y > 40 else "leaf")
    for y, x in product(range(4, 60, 14), range(4, 80, 17))
]
GREEN = 40, 200, 60


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(autouse=True)
def sixty_masks(tmp_path, monkeypatch, small_sam_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(MaskPredictor, "_predict", fill_boxes)
    monkeypatch.setattr(ClickAnswerer, "prepare", lambda *_: None)
    for number, name in enumerate(NAMES):
        photo = np.full((HEIGHT, WIDTH, 3), GREEN, np.uint8)
        photo[-1, -1] = number
        save(Path("images", name), photo)
    write_boxes(dict.fromkeys(NAMES, BOXES), classes=["leaf", "weed"])
    samscope.segment("images", "out", model=small_sam_path, boxes="boxes.json")


@contextmanager
def reviewing(browser, fragment="", **options):
    """Start a server anew, in a thread of this process, and open its page."""
    server = make_server("127.0.0.1", 0, Reviewer("out").client.application, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    try:
        address = f"http://127.0.0.1:{server.port}/?token=secret{fragment}"
        with tab(browser, address, **options) as page:
            yield page
    finally:
        server.shutdown()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def saved(page):
    """Give the status and the mask of each object of a.png that isn't unchecked."""
    settle(page)
    objects = open_folder(Path("out")).read("a.png").objects
    return {
        each.number: (each.status, decode_rle(each.mask, (HEIGHT, WIDTH)).sum())
        for each in objects
        if each.status != "unchecked"
    }


def test_the_list_has_every_mask_and_the_address_has_the_position(browser):
    with reviewing(browser, "#58") as page:
        title, current = page.locator("#title"), page.locator("#list [aria-current=true]")
        expect(page.locator("#list button")).to_have_count(60)
        expect(title).to_contain_text("58. c.png, object 18")
        expect(current).to_contain_text("58. c.png")
        expect(current).to_be_in_viewport()
        page.locator("#list button").nth(1).click()
        press(page, "ArrowRight")
        assert page.url.endswith("#3")
        page.reload()
        expect(title).to_contain_text("3. a.png, object 3")
        expect(current).to_be_in_viewport()


def test_a_search_and_filters_narrow_the_list_and_keep_the_current_mask(browser):
    with reviewing(browser) as page:
        listed, rows = page.locator("#listed"), page.locator("#list button")
        press(page, "r")
        page.get_by_label("Search").press_sequentially("B.png leaf")  # Its "a" accepts nothing.
        expect(listed).to_have_text("15 of 60 masks match.")
        expect(rows).to_have_count(16)
        expect(rows.first).to_contain_text("2. a.png")
        page.get_by_label("Search").fill("")
        page.get_by_label("Status").select_option("rejected")
        expect(listed).to_have_text("1 of 60 masks match.")
        page.get_by_label("Status").select_option("unchecked")
        page.get_by_label("Class").select_option("weed")
        expect(listed).to_have_text("15 of 60 masks match.")
        rows.nth(5).click()
        settle(page)
        press(page, "a")
        expect(page.locator("#title")).to_contain_text("36. b.png, object 16 (weed)")
        assert saved(page) == {1: ("rejected", 80), 20: ("accepted", 80)}


@pytest.mark.parametrize("name", ["Accept", "Reject"])
def test_a_double_click_judges_one_mask(browser, name):
    with reviewing(browser) as page:
        page.get_by_role("button", name=name).first.hover()
        for count in (1, 2):  # The next mask is on the screen before the second click.
            page.mouse.down(click_count=count)
            page.mouse.up(click_count=count)
            expect(page.locator("#title")).to_contain_text("2. a.png")
            settle(page)
        assert saved(page) == {1: (f"{name.lower()}ed", 80)}


def test_a_pinch_zooms_and_only_one_finger_paints(browser):
    with reviewing(browser, has_touch=True) as page:
        press(page, "3")
        (x, y), session = on_screen(page, 45, 30), page.context.new_cdp_session(page)

        def touch(kind, *offsets):
            points = [{"x": x + each, "y": y, "id": n} for n, each in enumerate(offsets)]
            session.send(
                "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points}
            )

        before = page.evaluate("viewer.scale")
        touch("Start", -30)
        touch("Move", -50)
        touch("Start", -50, 50)
        touch("Move", -100, 100)
        touch("End")
        assert saved(page) == {} and page.evaluate("viewer.scale") == pytest.approx(2 * before)
        touch("Start", 0)
        touch("Move", 40)
        touch("End")
        expect(page.locator("#title")).to_contain_text("edited")


def test_enter_on_a_row_only_opens_it(browser):
    with reviewing(browser) as page:
        press(page, "4")
        page.locator("#list button").nth(2).focus()
        press(page, "Enter", "Enter")
        expect(page.locator("#title")).to_contain_text("3. a.png")
        assert saved(page) == {}
        press(page, "Shift+ArrowRight", "Enter")  # Now the cross has the focus.
        assert saved(page)[3][1] < 80


def test_the_eraser_leaves_a_rejected_mask_rejected(browser):
    with reviewing(browser) as page:
        press(page, "r", "ArrowLeft", "4")
        page.mouse.click(*on_screen(page, 8, 8))
        expect(page.locator("#message")).to_contain_text("This mask is rejected")
        assert saved(page) == {1: ("rejected", 80)}


def test_nothing_is_painted_while_the_mask_is_hidden(browser):
    with reviewing(browser) as page:
        press(page, "m")
        paint(page, (5, 15), (30, 15))
        expect(page.locator("#message")).to_contain_text("The mask is hidden")
        assert saved(page) == {}
        press(page, "m")
        paint(page, (5, 15), (30, 15))
        assert saved(page)[1][0] == "edited"


def test_one_object_goes_back_to_the_models_mask_after_a_restart(browser):
    with reviewing(browser) as page:
        for _ in range(2):
            paint(page, (5, 15), (30, 15))
            press(page, "ArrowRight")
        both = saved(page)
    with reviewing(browser, "#1") as page:
        page.get_by_role("button", name="Start over").click()
        assert saved(page) == {2: both[2]} and both[1][0] == "edited"
        mask = open_folder(Path("out")).read("a.png").masks[1]
        assert np.array_equal(decode_rle(mask, (HEIGHT, WIDTH)), filled(*BOXES[0][:4]))


def test_undo_goes_back_past_accept_and_reject(browser):
    with reviewing(browser) as page:
        paint(page, (5, 15), (30, 15))
        press(page, "a", "a", "r")
        for position, left in ((3, [1, 2]), (2, [1]), (1, [1]), (1, [])):
            page.get_by_role("button", name="Undo").click()
            assert list(saved(page)) == left
            expect(page.locator("#title")).to_contain_text(f"{position}. a.png")
        expect(page.get_by_role("button", name="Undo")).to_be_disabled()


def test_the_spot_checks_bound_goes_when_later_marks_make_it_false(browser):
    with reviewing(browser) as page:
        outcome = page.locator("#outcome")
        page.get_by_role("button", name="Start a spot check").click()
        settle(page)
        press(page, *"a" * 30)
        expect(outcome).to_contain_text("at most 4 of the other 30")
        page.get_by_label("List only the spot check").uncheck()
        settle(page)
        press(page, *"r" * 4)
        expect(outcome).to_contain_text("at most 4 of the other 26")
        press(page, "r")
        expect(outcome).to_contain_text("You have since found 5 more")
        expect(outcome).not_to_contain_text("confidence")


def test_a_mask_on_a_plant_has_a_dark_and_a_light_outline(browser):
    def across_the_left_edge():
        return np.reshape(
            page.evaluate(
                """() => {
                  const { canvas, x, y, scale } = viewer;
                  const [left, top] = [canvas.width / 2 + (4 - x) * scale, canvas.height / 2];
                  return [...canvas.getContext("2d").getImageData(left - 4, top, 8, 1).data];
                }"""
            ),
            (-1, 4),
        )[:, :3]

    with reviewing(browser) as page:
        page.evaluate("viewer.box = null; viewer.draw()")  # Its line would lie on this outline.
        colours = across_the_left_edge()
        assert colours.max(axis=1).min() < 100 and colours.min(axis=1).max() > 140
        press(page, "m")
        assert (across_the_left_edge() == GREEN).all()


def test_zooming_stays_on_the_object_and_a_button_fits_it_again(browser):
    def objects_middle():
        return page.evaluate("[(8.5 - viewer.x) * viewer.scale, (7.5 - viewer.y) * viewer.scale]")

    with reviewing(browser) as page:
        fitted = page.evaluate("[viewer.x, viewer.y, viewer.scale]")
        page.mouse.move(*on_screen(page, 80, 50))
        before, scale = objects_middle(), page.evaluate("viewer.scale")
        page.get_by_role("button", name="Zoom in").click(click_count=3)
        assert page.evaluate("viewer.scale") > 3 * scale
        assert objects_middle() == pytest.approx(before)
        page.get_by_role("button", name="Fit object").click()
        assert page.evaluate("[viewer.x, viewer.y, viewer.scale]") == pytest.approx(fitted)


@pytest.mark.parametrize("path", ["out/masks/b.png", "images/b.png"])
def test_a_missing_file_is_explained_under_its_own_title(browser, path):
    with reviewing(browser, "#20") as page:
        title, message = page.locator("#title"), page.locator("#message")
        shutil.move(path, "elsewhere")
        press(page, "ArrowRight", "a")
        expect(title).to_have_text("21. b.png, object 1 (leaf): unchecked")
        expect(message).to_have_text(
            re.compile(f"This mask can't be shown, since .*{path} is gone")
        )
        expect(page.get_by_role("button", name="Accept A")).to_be_disabled()
        assert page.evaluate("viewer.photo") is None and saved(page) == {}
        shutil.move("elsewhere", path)
        page.locator("#list [aria-current=true]").click()
        expect(page.get_by_role("button", name="Accept A")).to_be_enabled()


def test_a_malformed_stroke_gets_a_message(browser):
    with reviewing(browser) as page:
        press(page, "3")
        page.evaluate("useTool([[NaN, 3]])")
        expect(page.locator("#message")).to_contain_text("a stroke needs (x, y) points")
        assert saved(page) == {}
