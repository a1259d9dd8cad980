"""`samscope review`: its page in a browser against the real server, and the server by itself."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from playwright.sync_api import expect
from pycocotools.coco import COCO

import samscope
from samscope.core.masks import decode_rle, encode_rle
from samscope.inference.cached_sam import CachedSam
from samscope.models.decoder import Decoded
from samscope.reviewing.spot_check import most_bad_left
from samscope.segmenting.inference import MaskPredictor
from samscope.segmenting.migration import open_folder
from support.browser import chromium
from support.commands import few_steps, run, write_lines
from support.layouts import HEIGHT, WIDTH, block, noise, save
from support.review_page import on_screen, paint, settle, tab
from support.segmenting import Reviewer

NAMES = ["a.png", "<b>=1.png", "c.png"]
# The second object lies on the first.
MASKS = [block(), block(14, 24, 6, 6)]
# It dies as it is about to replace a mask file, which is behind its marks.
DIES_IN_MID_SAVE = """
import os, pathlib, signal
replace = pathlib.Path.replace
def die_or_replace(draft, path):
    if path.parent.name == "masks" and path.suffix == ".png":
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(draft, path)
pathlib.Path.replace = die_or_replace
"""


@pytest.fixture
def out(tmp_path, monkeypatch, small_sam_path):
    """A folder of six masks, whose order by risk is that of their images and then their numbers."""

    def draw(_, record, prompts):
        for index, mask in enumerate(MASKS):
            risk = 0.9 - 0.2 * NAMES.index(record.image) - 0.1 * index
            figures = {"area": int(mask.sum()), "predicted_iou": 0.9, "risk": risk}
            yield index, {"mask": encode_rle(mask), **figures}

    for seed, name in enumerate(NAMES):
        path = save(tmp_path / "images" / name, noise(seed))
        path.with_suffix(".txt").write_text("0 0.4 0.35 0.4 0.4\n0 0.3 0.3 0.1 0.1")
    save(tmp_path / "images/no_boxes.png", noise())
    with monkeypatch.context() as patch:
        patch.setattr(MaskPredictor, "_predict", draw)
        segment(tmp_path / "out", small_sam_path)
    return tmp_path / "out"


def segment(out, sam, **options):
    images = out.parent / "images"
    return samscope.segment(images, out, model=sam, boxes=images, format="yolo", **options)[
        "review"
    ]


def exported(out, name="a.png"):
    coco = COCO(out / "coco.json")
    [key] = (key for key, image in coco.imgs.items() if image["file_name"] == name)
    return {x["object"]: (x["status"], coco.annToMask(x) > 0) for x in coco.imgToAnns[key]}


@contextmanager
def served(out, first=""):
    command = [sys.executable, "-c", f"{first}\nfrom samscope.cli.main import main; main()"]
    with subprocess.Popen([*command, "review", out], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server, re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.terminate()
            server.communicate()


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


def test_a_review_by_mouse_and_keyboard_reaches_the_exports(browser, out):
    with served(out) as (server, address), tab(browser, address) as page:
        title, message = page.locator("#title"), page.locator("#message")
        expect(title).to_have_text("1. a.png, object 1 (0): unchecked")
        expect(page.locator("#about")).to_contain_text(str(out / "masks/a.png"))
        expect(page.locator("summary")).to_contain_text("had to be skipped")
        page.mouse.click(*on_screen(page, 70, 50))
        expect(message).to_contain_text(re.compile("Saved|changes nothing"), timeout=60_000)
        page.keyboard.press("z")
        paint(page, (5, 50), (15, 50))
        paint(page, (5, 5), (15, 5))
        page.get_by_role("button", name="Undo").click()
        page.keyboard.press("a")
        expect(title).to_contain_text("2. a.png, object 2")
        page.get_by_role("button", name="Reject").click()
        expect(title).to_contain_text("3. <b>=1.png, object 1")
        page.keyboard.press("a")
        expect(page.locator("#counts")).to_contain_text("1 accepted, 1 edited and 1 rejected")
        expect(title).to_contain_text("4. <b>=1.png, object 2")

        with tab(browser, address) as other:  # It opens at the first that is unchecked.
            expect(other.locator("#title")).to_contain_text("4. <b>=1.png, object 2")
            other.keyboard.press("r")
            expect(other.locator("#title")).to_contain_text("5. c.png")
        page.keyboard.press("a")
        expect(message).to_contain_text("changed elsewhere")
        expect(title).to_contain_text("object 2 (0): rejected")

        page.get_by_role("button", name="Start a spot check").click()
        for left in (2, 1):
            expect(page.locator("#outcome")).to_contain_text(f"{left} of the spot check's 2")
            expect(title).to_contain_text("unchecked")
            page.keyboard.press("a")
        expect(page.locator("#outcome")).to_contain_text("rejected 0 of 2 random masks")
        expect(page.locator("#exports")).to_contain_text("hold all of your changes", timeout=20_000)
        assert "still working" in run("review", out)
    assert server.returncode == 0
    [(status, mask)] = exported(out).values()
    assert status == "edited" and mask[50, 5:16].all() and np.array_equal(mask[:45], block()[:45])
    statuses = ["edited", "rejected", "accepted", "rejected", "accepted", "accepted"]
    assert list(pd.read_csv(out / "review.csv")["status"]) == statuses
    assert len((out / "yolo/labels/a.txt").read_text().splitlines()) == 1
    assert (out / "review.html").read_text().count("rejected") == 2


def test_a_kill_in_mid_save_loses_nothing(browser, out):
    with served(out, DIES_IN_MID_SAVE) as (server, address), tab(browser, address) as page:
        paint(page, (5, 50), (15, 50))
        server.wait(60)
        page.keyboard.press("a")
        expect(page.locator("#message")).to_contain_text("The server isn't answering")
    assert server.returncode == -9 and not np.array(Image.open(out / "masks/a.png"))[50].any()
    with served(out) as (_, address), tab(browser, address) as page:
        expect(page.locator("#counts")).to_contain_text("0 accepted, 1 edited")
        assert (
            exported(out)[1][1][50, 10] and np.array(Image.open(out / "masks/a.png"))[50, 10] == 1
        )
    assert not list(out.glob("m*/.*draft*"))


def mask_of(reviewer, position):
    return decode_rle(reviewer.queue.show(position)["mask"], (HEIGHT, WIDTH))


def test_only_its_own_page_is_answered(out):
    client = Reviewer(out).client
    body = {"version": client.get("/masks/0?token=secret").json["version"], "action": "reject"}
    refused = [
        client.get("/"),
        client.get("/masks/0/photo?token=wrong"),
        client.get("/?token=secret", headers={"Host": "other.example"}),
        client.get("/?token=secret", headers={"Origin": "http://localhost:1"}),
        client.post("/masks/0?token=secret", json=body),
        client.post("/masks/0?token=secret", json=body, headers={"Origin": "null"}),
        *(client.get(f"/{x}?token=secret") for x in ("masks/6", "masks/a.png", "static/server.py")),
    ]
    assert [each.status_code for each in refused] == [403, 403, 400, 403, 403, 403, 404, 404, 404]
    assert client.get("/progress?token=secret").json["counts"]["unchecked"] == 6
    assert client.get("/?token=secret", headers={"Host": "localhost:9000"}).status_code == 200


def test_bad_requests_and_damaged_files_are_named(out):
    reviewer = Reviewer(out)
    stroke = {"version": reviewer.queue.show(0)["version"], "action": "brush", "erases": False}
    for points, radius in [
        *(
            (each, 2)
            for each in ([], "ab", [[1]], [[1, 2, 3]], [[1, None]], [[1e30, 0]], [[[1, 2]]])
        ),
        *(([[1, 2]], each) for each in (1e9, -1, "2", None, float("nan"))),
    ]:
        answer = reviewer.post("/masks/0", stroke | {"points": points, "radius": radius})
        assert answer.status_code == 422 and "can't be understood" in answer.json["error"]
    assert "outside the photo" in reviewer.change(0, "click", x=900, y=0, includes=True)["error"]
    reviewer.change(2, "accept")
    for position, path in ((0, out / "masks/a.png"), (2, out / "marks/<b>=1.json")):
        path.write_text("{")
        assert str(path) in reviewer.client.get(f"/masks/{position}?token=secret").json["error"]
    assert "isn't a folder that `samscope segment` made" in run("review", out.parent)
    shutil.rmtree(out / "marks")
    assert "Run `samscope segment` on it again" in run("review", out)


def test_a_folder_with_no_masks_is_refused_in_words(out, small_sam_path):
    for path in out.glob("marks/[!.]*"):
        path.unlink()
    assert "has no masks to review" in run("review", out)


def test_a_click_changes_only_the_piece_under_it(out, monkeypatch):
    near, far, cut = block(10, 50, 20, 6), block(50, 70, 5, 5), block(10, 20, 20, 3)
    answer = torch.tensor((block() | near | far) & ~cut).expand(1, 4, -1, -1)
    monkeypatch.setattr(CachedSam, "predict", lambda *_: [Decoded([0], answer, None, None)])
    reviewer = Reviewer(out)
    reviewer.change(0, "click", x=52, y=15, includes=True)
    assert np.array_equal(mask_of(reviewer, 0), block() | near)
    assert len(reviewer.change(0, "click", x=21, y=15, includes=False)["clicks"]) == 2
    assert np.array_equal(mask_of(reviewer, 0), (block() | near) & ~cut)


def test_marks_outlive_new_predictions_and_an_edit_by_hand(out, small_sam_path):
    reviewer = Reviewer(out)
    reviewer.change(1, "brush", points=[[30, 16], [40, 16]], radius=2, erases=False)
    reviewer.change(0, "accept")
    reviewer.change(2, "reject")
    wider = mask_of(reviewer, 1)
    review = segment(out, small_sam_path, threshold=0.4)  # The small SAM predicts other masks.
    statuses = review.query("image == 'a.png'").sort_values("object")["status"]
    assert list(statuses) == ["accepted", "edited"]
    assert np.array_equal(exported(out)[1][1], block()) and np.array_equal(
        exported(out)[2][1], wider
    )
    assert list(exported(out, NAMES[1])) == [2]

    labels = np.array(Image.open(out / "masks/a.png"))
    save(out / "masks/a.png", np.where(block(40, 5, 3, 3), np.uint8(1), labels))
    (out / "masks" / NAMES[1]).unlink()
    segment(out, small_sam_path)
    assert exported(out)[1][0] == "edited"
    assert np.array_equal(exported(out)[1][1], block() | block(40, 5, 3, 3))
    assert json.loads((out / "set_aside/marks/<b>=1.1.json").read_text())["format"] == 2


@pytest.mark.parametrize("bad", [3, 40, 150])
def test_the_spot_checks_bound_holds_19_times_in_20(bad):
    found = np.random.default_rng(0).hypergeometric(bad, 500 - bad, 30, size=4000)
    bounds = {count: most_bad_left(500, 30, count) for count in set(found)}
    assert np.mean([bad - count <= bounds[count] for count in found]) >= 0.945
    assert most_bad_left(10**5, 59, 0) / 10**5 == pytest.approx(0.05, abs=0.001)


def test_tuning_takes_checked_images_and_never_an_unchecked_prediction(out, small_sam_path):
    data = samscope.read_dataset(*write_lines(out.parent / "own", range(5)))
    options = {"model": small_sam_path, "method": "single", "reviewed": out}
    with pytest.raises(ValueError, match="has no image whose masks are all accepted"):
        samscope.tune(data, out.parent / "model", prompt="box", **options)
    reviewer = Reviewer(out)
    for position, action in enumerate(["accept", "accept", "accept", "reject", "accept"]):
        reviewer.change(position, action)
    folder = open_folder(out)
    for prompt, objects in (("box", [["1"], ["1", "2"]]), ("none", [["1", "2"]])):
        assert [record.objects for record in folder.checked_records(prompt)] == objects
    with few_steps():
        result = samscope.tune(data, out.parent / "model", prompt="box", **options)
    assert result["held_out"]["tuned"]["n"] == 5  # Accepted masks are never scored.


def test_tuning_takes_no_mask_that_a_person_may_not_have_seen(out, small_sam_path, capsys):
    def taken():
        return [each.image for each in open_folder(out).checked_records("box")]

    (out / "coco.json").unlink()
    shutil.rmtree(out / "marks")  # So the small SAM now predicts quite other masks.
    assert set(segment(out, small_sam_path)["status"]) == {"edited"}
    assert taken() == [] and "accept its masks" in capsys.readouterr().err
    reviewer = Reviewer(out)
    for number, expected in ((1, []), (2, ["out/a.png"])):
        reviewer.change(reviewer.position("a.png", number), "accept")
        assert taken() == expected
    save(out.parent / "images/a.png", noise(9))
    assert taken() == []


def test_a_box_added_after_a_review_gets_a_mask(out, small_sam_path):
    Reviewer(out).change(0, "accept")
    with (out.parent / "images/a.txt").open("a") as file:
        file.write("\n0 0.8 0.8 0.2 0.2")
    segment(out, small_sam_path)
    assert [status for status, _ in exported(out).values()] == ["accepted", *["unchecked"] * 2]


def test_a_second_key_press_accepts_no_mask_that_is_not_shown_yet(browser, out):
    with served(out) as (_, address), tab(browser, address) as page:
        page.evaluate("accept.click(); accept.click()")
        expect(page.locator("#title")).to_contain_text("object 2")
        settle(page)
        save(out / "masks/c.png", np.uint8(block()))  # An edit by hand, which no page has shown.
    statuses = ["accepted", *["unchecked"] * 4, "rejected"]
    assert list(pd.read_csv(out / "review.csv")["status"]) == statuses


def test_exports_never_replace_the_boxes_that_they_come_from(out, small_sam_path):
    with pytest.raises(ValueError, match="where the exports would go"):
        options = {"model": small_sam_path, "boxes": out / "yolo/labels", "format": "yolo"}
        samscope.segment(out.parent / "images", out, **options)
