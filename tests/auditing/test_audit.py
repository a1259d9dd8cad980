"""`samscope audit` from outside, on a small random SAM."""

import csv
import io
import json
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch

from samscope.auditing.evaluation import score_model
from samscope.cli.main import main
from samscope.core.paths import AUDIT_OUTPUTS, AUDIT_RECORD
from support.browser import chromium, opened
from support.layouts import block, corner, grey, noise, save, square, write_coco
from support.messy import ODD_NAMES, SAME_MASK, SAME_PHOTO, write_messy
from support.networks import save_small_hq_sam, small_sam
from support.reference import reference_rows
from support.workflow import samscope

IOUS = ["iou_oracle", "iou_confident", "iou_first", "iou_single"]


def audit(folder, *arguments, code=0):
    """Run the command in this process, and give what it printed."""
    out, err, status = io.StringIO(), io.StringIO(), 0
    argv = patch.object(sys, "argv", ["samscope", "audit", *map(str, arguments)])
    with chdir(folder), redirect_stdout(out), redirect_stderr(err), argv:
        try:
            main()
        except SystemExit as stop:
            status = stop.code if isinstance(stop.code, int) else 1
            err.write("" if isinstance(stop.code, int) else f"{stop.code}\n")
    assert status == code, err.getvalue()
    return SimpleNamespace(stdout=out.getvalue(), stderr=err.getvalue())


def read(out, name):
    table = pd.read_csv(out / f"{name}.csv", dtype={"object": str})
    return table.assign(image=table["image"].str.removeprefix("'")).set_index("image")


def write_pairs(folder, count):
    for number in range(count):
        save(folder / f"images/{number}.png", noise(number))
        save(folder / f"masks/{number}.png", grey(corner(4 + number)))


@pytest.fixture(scope="module")
def messy(tmp_path_factory, small_sam_path):
    """The output lies among the images, in a folder whose name a shell would misread."""
    folder = write_messy(tmp_path_factory.mktemp("audit") / "it's {my} $data")
    flags = ["--model", small_sam_path, "--prompts", "box,kmedoids,random", "--precision", "fp32"]
    done = audit(folder, ".", ".", "--out", "the report", *flags)
    return folder / "the report", flags, done


@pytest.fixture(scope="module")
def boxes(messy):
    return read(messy[0], "scores").query("prompt == 'box'")


@pytest.mark.parametrize("name", [*SAME_PHOTO, *SAME_MASK, *ODD_NAMES])
def test_every_way_to_save_or_name_a_file_gives_the_same_result(messy, boxes, name):
    objects = read(messy[0], "objects")[["area", "cpr", "dogd"]]
    assert objects.loc[name].tolist() == objects.loc["plain.png"].tolist()
    assert boxes.loc[name, IOUS].tolist() == boxes.loc["plain.png", IOUS].tolist()
    assert boxes.loc[name, "iou_oracle"] > 0
    assert boxes.loc[name, "iou"] == boxes.loc[name, "iou_confident"]


def test_objects_are_as_stored(messy, boxes):
    objects = read(messy[0], "objects")
    assert objects.loc["lossy.png", "area"] == objects.loc["wide.png", "area"] == 600
    for name in ("voc.png", "ids.png", "colours.png"):
        assert sorted(objects.loc[name, "area"]) == [100, 600]
    assert objects.loc["ids.png", "object"].tolist() == ["1257", "1513"]
    # The same mask, but here the whole background is void.
    assert boxes.loc["voc.png", "iou_first"].iloc[0] > boxes.loc["plain.png", "iou_first"]


def test_a_degenerate_object_gets_no_invented_point_or_value(messy):
    pixel = read(messy[0], "scores").query("prompt == 'kmedoids'").loc["pixel.png"]
    assert (pixel["points"], pixel["note"]) == (3, "only 3 of 7 points could be placed")
    objects = read(messy[0], "objects")
    assert objects.loc[["pixel.png", "line.png"], "area"].tolist() == [1, 60]
    assert objects.loc["line.png", ["cpr", "dogd"]].notna().all()
    assert objects.loc["speck.png", ["separability", "separability_cv"]].isna().all()
    assert objects.loc["plain.png", ["separability", "separability_cv"]].between(0.4, 1).all()


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("empty.png", "no object"),
        ("full.png", "fills the whole image"),
        ("other_size.png", "other_size.png is 90x60, but .*other_size_mask.png is 90x59"),
        ("nan.tif", "NaN"),
        ("crowded.png", "10,200 objects"),
        ("cut.jpg", "can't be read"),
        ("huge.png", "past 200,000,000 pixels"),
        ("<i>lonely.png", "no mask has its name"),
        ("._plain.png", "hidden"),
        ("Thumbs.db", "not an image"),
    ],
)
def test_what_is_left_out_is_listed_with_its_reason(messy, name, reason):
    assert read(messy[0], "skipped").loc[[name], "reason"].str.contains(reason).any()
    assert name not in read(messy[0], "objects").index


def test_it_shows_time_left_and_ends_with_the_answer(messy):
    _, _, done = messy
    assert re.search(r"encode images with \S+: 0 of \d+ .* left", done.stderr)
    answer = " ".join(done.stdout.split())  # Where its lines break depends on the model's path.
    assert "does poorly on images like these" in answer
    assert done.stderr.index("Paired:") < done.stderr.index("encode images")
    files = read(messy[0], "skipped")["object"].isna().sum()
    assert f"This leaves out {files} files and 1 object" in answer


def test_a_formula_in_a_name_stays_text_in_a_spreadsheet(messy):
    assert "\n'=1+1.png," in (messy[0] / "scores.csv").read_text()


def test_a_second_run_does_nothing_though_its_output_lies_among_the_images(messy):
    out, flags, _ = messy
    before = (out / "skipped.csv").read_text()
    script = "import sys; from samscope.cli.main import main; main()\n"
    script += "assert not {'torch', 'pandas'} & set(sys.modules)"
    command = [sys.executable, "-c", script, "audit", ".", ".", "--out", out, *flags]
    done = subprocess.run(command, cwd=out.parent, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and "poorly" in done.stdout
    assert (out / "skipped.csv").read_text() == before


def test_the_terminal_the_page_and_the_file_give_one_answer(messy):
    out, _, done = messy
    answer = json.loads((out / "answer.json").read_text())
    best = answer["recommended"]
    ious = read(out, "scores").query("prompt == @best['prompt']")[f"iou_{best['mask']}"]
    assert best["iou"] == pytest.approx(ious.mean(), abs=1e-5) and answer["format"] == 1
    assert f"is {best['iou']:.2f} (95% interval {best['ci_low']:.2f}" in answer["answer"][1]
    with chromium() as browser, opened(browser, out / "report.html", width=380) as page:
        assert page.inner_text(".best").startswith(f"{best['iou']:.2f}")
        for text in (done.stdout, page.inner_text("header")):
            assert " ".join(answer["summary"]) in " ".join(text.split())
        assert answer["answer"][-1] in page.inner_text("main")
        page.fill("#search", "&_%")
        assert "<b>&_%.png" in page.inner_text("#cards")
        assert "<i>lonely.png" in page.text_content("main")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_scores_keep_their_columns_and_gain_others(boxes):
    first = "object model prompt iou iou_oracle iou_confident iou_first iou_single boundary_iou"
    rest = "points clicks_85 clicks_90 note stand_ins tolerant_f predicted_iou cldice"
    assert list(boxes) == f"{first} {rest}".split()
    assert (boxes["tolerant_f"] >= boxes["iou"] - 1e-5).all() and boxes[
        "predicted_iou"
    ].notna().all()


@contextmanager
def paused_after_a_score(folder, arguments):
    """Start a real audit, and hold it still once it has scored one more image."""
    scores = folder / "out/.samscope/scores"
    before = len(list(scores.glob("[!.]*")))
    # Whatever a shell starts in the background ignores Ctrl-C, and so do its children.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    options = {"cwd": folder, "preexec_fn": heed, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(samscope("audit", *arguments), **options) as run:
        while len(list(scores.glob("[!.]*"))) == before:
            assert run.poll() is None, run.stderr.read()
            time.sleep(0.005)
        run.send_signal(signal.SIGSTOP)
        try:
            yield run
        finally:
            run.kill()


def test_ctrl_c_and_a_kill_lose_nothing_and_a_second_audit_is_refused(tmp_path, small_sam_path):
    write_pairs(tmp_path, 5)
    flags = ["--out", "out", "--prompts", "feedback", "--model", small_sam_path]
    with paused_after_a_score(tmp_path, arguments := ["images", "masks", *flags]) as run:
        refused = audit(tmp_path, *arguments, "--limit", "1", code=1)
        assert "Another audit is still working in out" in refused.stderr
        run.send_signal(signal.SIGINT)
        run.send_signal(signal.SIGCONT)
        stderr = run.communicate()[1]
    assert run.returncode == 130
    assert "Run the same command to go on" in stderr and "Traceback" not in stderr
    with paused_after_a_score(tmp_path, arguments) as run:
        pass
    assert run.returncode == -signal.SIGKILL

    resumed = audit(tmp_path, *arguments)
    assert re.search(r"feedback prompts .*: 0 of [123] ", resumed.stderr)
    assert "encode" not in resumed.stderr
    scores = read(tmp_path / "out", "scores")
    assert scores["points"].tolist() == [7] * 5
    assert scores["iou"].tolist() == scores["iou_single"].tolist()


def test_a_new_model_or_prompt_does_only_what_is_missing(tmp_path, small_sam_path):
    write_pairs(tmp_path, 2)
    start = ["images", "masks", "--out", "out", "--prompts"]
    audit(tmp_path, *start, "random", "--model", small_sam_path)
    before = read(tmp_path / "out", "scores")
    save_small_hq_sam(tmp_path / "hq")
    more = audit(tmp_path, *start, "random,box_points", "--model", f"{small_sam_path},hq")
    assert set(re.findall(r"encode images with (\S+):", more.stderr)) == {"hq"}
    assert set(re.findall(r"random prompts for (\S+):", more.stderr)) == {"hq"}
    after = read(tmp_path / "out", "scores")
    assert len(after) == 2 * 2 * 2
    pd.testing.assert_frame_equal(after.query("prompt == 'random' and model != 'hq'"), before)


@pytest.fixture
def audited(tmp_path, small_sam_path):
    """A finished audit of one image, and the way to run it again."""
    save(tmp_path / "images/line\rbreak.bmp", noise())
    save(tmp_path / "masks/line\rbreak.bmp", grey(block()))
    arguments = ["images", "masks", "--out", "out", "--model", small_sam_path, "--prompts", "box"]
    (again := partial(audit, tmp_path, *arguments))()
    return again


def test_a_carriage_return_in_a_name_stays_in_its_row(audited, tmp_path):
    with (tmp_path / "out/scores.csv").open(newline="") as file:
        assert [row["image"] for row in csv.DictReader(file)] == ["line\rbreak.bmp"]


def test_what_is_damaged_is_made_again(audited, tmp_path):
    outputs = {path: path.read_bytes() for path in tmp_path.glob("out/[!.]*")}
    for pattern in ("out/scores.csv", "out/**/*.*"):
        for path in filter(Path.is_file, tmp_path.glob(pattern)):
            path.write_bytes(b"")
        audited()
        assert {path: path.read_bytes() for path in outputs} == outputs


@pytest.mark.parametrize("name", AUDIT_OUTPUTS)
@pytest.mark.parametrize("has_cache", [False, True])
def test_a_file_of_the_users_is_never_replaced(tmp_path, name, has_cache):
    write_pairs(tmp_path, 1)
    (tmp_path / "out" / (".samscope" * has_cache)).mkdir(parents=True)
    (tmp_path / "out" / name).write_text("mine")
    refused = audit(tmp_path, "images", "masks", "--out", "out", code=1)
    assert f"out/{name} isn't as an audit wrote it" in refused.stderr
    assert (tmp_path / "out" / name).read_text() == "mine"


def test_nor_is_an_output_that_was_edited_even_during_a_run(audited, tmp_path):
    edited = (scores := tmp_path / "out/scores.csv").read_bytes() + b"my note"
    shutil.rmtree(tmp_path / "out/.samscope")

    def edit_and_score(*arguments):
        scores.write_bytes(edited)
        return score_model(*arguments)

    with patch("samscope.auditing.evaluation.score_model", edit_and_score):
        assert "out/scores.csv isn't as" in audited("--prompts", "random", code=1).stderr
    assert scores.read_bytes() == edited
    scores.unlink()
    audited("--prompts", "random")
    assert read(tmp_path / "out", "scores")["prompt"].tolist() == ["random"]
    assert sorted(path.name for path in tmp_path.glob("out/[!.]*")) == sorted(AUDIT_OUTPUTS)


def test_an_audit_with_no_record_of_its_files_sets_them_aside(audited, tmp_path):
    (tmp_path / "out" / AUDIT_RECORD).unlink()
    (tmp_path / "out/scores.csv").write_text("mine")
    assert "scores.csv is kept as out/set_aside/" in audited().stderr
    assert [path.read_text() for path in tmp_path.glob("out/set_aside/*")] == ["mine"]


def test_an_edited_mask_is_noticed(audited, tmp_path):
    save(tmp_path / "masks/line\rbreak.bmp", grey(block(width=10)))
    audited()
    assert read(tmp_path / "out", "objects")["area"].tolist() == [block(width=10).sum()]


def test_coco_with_a_limit_and_a_model_that_finds_nothing(tmp_path):
    names = ["a.png", "b.png"]
    for name in [*names, "unlisted.png"]:
        save(tmp_path / "photos" / name, noise())
    runs = {"size": [60, 90], "counts": [600, 120, 4680]}
    outlines = [{"segmentation": [square(10, 10, 30)]}, {"segmentation": runs}]
    both = [outline | {"image_id": number} for outline in outlines for number in (0, 1)]
    write_coco(tmp_path / "set.json", names, both)
    blind = small_sam()
    for parameter in blind.mask_decoder.output_hypernetworks_mlps.parameters():
        torch.nn.init.zeros_(parameter)
    torch.save(blind.state_dict(), tmp_path / "blind.pth")

    flags = ["--model", "blind.pth", "--prompts", "box,saliency", "--limit", "1"]
    done = audit(tmp_path, "photos", "set.json", "--out", "out", *flags)
    assert done.stdout.startswith("Too few images")
    assert read(tmp_path / "out", "objects")["area"].tolist() == [900, 120]
    scores = read(tmp_path / "out", "scores")
    assert (scores[IOUS] == 0).all(axis=None)
    assert scores.query("prompt == 'saliency'")["stand_ins"].str.contains("dinov2").all()
    reasons = read(tmp_path / "out", "skipped")["reason"]
    assert sorted(reasons) == ["`limit` is 1", "set.json doesn't name it"]
    assert "left out 1 image, at random" in (tmp_path / "out/report.html").read_text()


def test_an_ambiguous_mask_names_the_flag_that_settles_it(tmp_path, small_sam_path):
    save(tmp_path / "images/a.png", noise())
    save(tmp_path / "masks/a.png", grey(block()) + 200 * block(40, 5, 10, 10).astype(np.uint8))
    arguments = ["images", "masks", "--out", "out", "--model", small_sam_path, "--prompts", "box"]
    message = audit(tmp_path, *arguments, code=1).stderr.splitlines()[-1]
    assert "masks/a.png has several greys" in message and "--masks-are" in message
    audit(tmp_path, *arguments, "--masks-are", "instances")
    assert read(tmp_path / "out", "objects")["area"].tolist() == [100, 600]


def test_with_no_usable_object_it_still_says_why(tmp_path, small_sam_path):
    save(tmp_path / "images/a.png", noise())
    save(tmp_path / "masks/a.png", grey(block()) * 0)
    arguments = ["images", "masks", "--out", "out", "--model", small_sam_path, "--prompts", "box"]
    assert "out/skipped.csv says why" in audit(tmp_path, *arguments, code=1).stderr
    assert read(tmp_path / "out", "skipped")["reason"].tolist() == ["it has no object"]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("gone masks", 1, "IMAGES: gone is not a folder"),
        ("images gone", 1, "MASKS: gone doesn't exist"),
        ("images masks/0.png", 1, "0.png isn't a COCO annotation file"),
        ("images images", 1, "No image in images has a mask in images"),
        ("images masks --out images", 1, "--out: images must be a folder of its own"),
        ("images masks --model vit_x", 1, "--model: 'vit_x' is neither a file nor one of vit_b"),
        ("images masks --model gone/sam.pth", 1, "--model: 'gone/sam.pth' is neither local"),
        ("images masks --prompts box,lasso", 2, "--prompts: 'lasso' isn't one of"),
        ("images masks --points 5", 2, "--points: '5' must be"),
        ("images masks --limit 0", 2, "--limit: '0' must be"),
    ],
)
def test_an_error_is_one_line_that_names_its_cause(tmp_path, monkeypatch, arguments, code, message):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    write_pairs(tmp_path, 1)
    [line] = audit(tmp_path, "--out", "out", *arguments.split(), code=code).stderr.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_fp32_box_scores_are_the_stock_predictors(tmp_path, samples):
    kvasir = samples / "kvasir_seg/Kvasir-SEG"
    flags = ["--out", "out", "--prompts", "box", "--precision", "fp32"]
    audit(tmp_path, kvasir / "images", kvasir / "masks", *flags)
    reference = pd.DataFrame(reference_rows("box_vit_b.csv"))
    reference.index = reference["image"].str.rpartition("/")[2]
    errors = (read(tmp_path / "out", "scores").loc[reference.index, IOUS] - reference[IOUS]).abs()
    print("The largest difference:", errors.max(axis=None))
    assert (errors < 0.002).all(axis=None)
