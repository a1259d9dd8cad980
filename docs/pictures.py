"""Draw the manual's pictures: `python docs/pictures.py [EXAMPLE]`.

EXAMPLE is the folder that the tutorial's commands leave. Without it, only the report's picture is
made. Every image is generated, and every predicted mask comes from the real ViT-B.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import skimage.data
from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import sync_playwright

import samscope
from samscope.core.images import RGB
from samscope.core.masks import Mask, bounding_box, box_slices
from samscope.datasets.demo_scenes import vessels_on_tissue
from samscope.papers.limits.experiments.dense_shapes import paint_lattices
from samscope.render.figures import Tile, error_tile, gallery, mask_tile, photo_tile

PICTURES = Path(__file__).with_name("pictures")
REPORT = Path(__file__).resolve().parents[1] / "results/replication/report.html"
# The first of the example's new images, on which the model wasn't tuned.
NEW_IMAGE = 7


def iou(mask: Mask, ground_truth: Mask) -> float:
    return float((mask & ground_truth).sum() / (mask | ground_truth).sum())


def oracle_masks(image: RGB, objects: list[Mask]) -> list[Mask]:
    """Prompt SAM with each object's box, and keep the best of its three masks."""
    model = samscope.load_model("vit_b")
    embedding = model.embed(image)
    candidates = [model.predict(embedding, box=bounding_box(each))[0] for each in objects]
    return [
        masks[np.argmax([iou(mask, ground_truth) for mask in masks])]
        for masks, ground_truth in zip(candidates, objects, strict=True)
    ]


def draw_tuning(example: Path) -> Figure:
    """Show one image with its ground truth, SAM's mask and the tuned model's mask."""
    image, ground_truth = vessels_on_tissue(np.random.default_rng(NEW_IMAGE))
    [untuned] = oracle_masks(image, [ground_truth])
    tuned = np.array(Image.open(example / f"segmented/masks/{NEW_IMAGE}.png")) > 0
    tiles = [photo_tile(image, "Generated image"), mask_tile(ground_truth, "Ground truth")]
    for name, mask in {"SAM with a box": untuned, "After tuning": tuned}.items():
        tiles.append(error_tile(mask, ground_truth, f"{name}: IoU {iou(mask, ground_truth):.2f}"))
    return gallery([tiles])


def draw_mistakes() -> Figure:
    """Show trees whose branches lie ever closer, with SAM's mask below each."""
    inside, outside = (
        (np.tile(texture, (2, 2))[..., None] / 255 * tint).astype(np.uint8)
        for texture, tint in (
            (skimage.data.gravel(), (255, 200, 150)),
            (skimage.data.grass(), (90, 190, 130)),
        )
    )
    conditions = [("tree", "high", 8, gap) for gap in (64, 32, 16, 8)] + [("tree", "low", 8, 32)]
    image, named = paint_lattices(conditions, inside, outside, np.random.default_rng(0))
    objects = [mask for _, mask in named]
    rows: list[list[Tile]] = [[], []]
    for (_, contrast, _, gap), ground_truth, mask in zip(
        conditions, objects, oracle_masks(image, objects), strict=True
    ):
        x0, y0, x1, y1 = bounding_box(ground_truth)
        x, y = (x0 + x1) // 2, (y0 + y1) // 2
        crop = box_slices((max(x - 160, 0), max(y - 160, 0), x + 160, y + 160))
        title = f"Gaps of {gap} px" + ", low contrast" * (contrast == "low")
        rows[0].append(photo_tile(image[crop], title))
        rows[1].append(
            error_tile(mask[crop], ground_truth[crop], f"IoU {iou(mask, ground_truth):.2f}")
        )
    return gallery(rows, ["Image", "SAM's mask"])


def take_screenshot(page: Path, out: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1000, "height": 720}, offline=True)
        # The report's commands have full paths, which are cut to those of the tutorial.
        text = page.read_text(encoding="utf-8")
        tab.set_content(text.replace(f"{page.resolve().parents[2]}/", ""))
        tab.screenshot(path=out, quality=85)


def show_report() -> None:
    """Take the picture of Table I in the replication's report."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1060, "height": 460}, offline=True)
        tab.goto(f"{REPORT.as_uri()}#prompting_table1")
        tab.screenshot(path=PICTURES / "report.png")


if __name__ == "__main__":
    show_report()
    if not sys.argv[1:]:
        sys.exit()
    folder = Path(sys.argv[1])
    for name, figure in {"tuning": draw_tuning(folder), "mistakes": draw_mistakes()}.items():
        figure.savefig(PICTURES / f"{name}.jpg", dpi=200, pil_kwargs={"quality": 85})
    take_screenshot(folder / "audit/report.html", PICTURES / "audit.jpg")
