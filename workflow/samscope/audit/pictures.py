"""The report's plots and thumbnails, as data addresses that live in the page itself."""

import base64
import io

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from samscope.audit.findings import PREDICTORS
from samscope.core.masks import bounding_box, box_slices, decode_rle, fit_longest_side
from samscope.datasets.object_set import Picture
from samscope.render.figures import COLOURS

_THUMBNAIL_SIDE = 256
_MARGIN_SHARE = 0.15
# By 2 * predicted + true: background, missed, added, right. Then the opacity of each.
_COLOURS = np.array([(0, 0, 0), (40, 150, 255), (255, 130, 0), (255, 255, 255)])
_OPACITIES = np.array([0.45, 0.8, 0.8, 0.6])
_AXES = {
    "cpr": "CPR (higher is thinner)",
    "dogd": "DoGD (lower is more branched)",
    "separability": "Separability (lower is fainter)",
    "size": "Size (pixels, at 1024 across)",
}


def scatter_plots(rows: pd.DataFrame) -> dict[str, str]:
    """IoU against each predictor. Apart, so that they can wrap on a narrow screen."""
    plots = {}
    for name, title in PREDICTORS.items():
        figure = Figure(figsize=(2.5, 2.2), layout="constrained")
        scale = "log" if name == "size" else "linear"
        axes = figure.add_subplot(
            xlabel=_AXES[name], ylabel="IoU", ylim=(-0.03, 1.03), xscale=scale
        )
        size, opacity = (3, 0.3) if len(rows) > 300 else (14, 0.75)
        axes.scatter(rows[name], rows["iou"], size, COLOURS[0], alpha=opacity, linewidths=0)
        if name == "size":  # Log ticks are written as maths, which our figures don't parse.
            axes.xaxis.set_major_formatter("{x:,.0f}")
            axes.xaxis.set_minor_formatter("")
        else:
            axes.locator_params(axis="x", nbins=4)
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=200)
        plots[title] = _address(buffer, "png")
    return plots


def thumbnails(picture: Picture, name: str, predicted_rle: str) -> tuple[str, str]:
    """The photo around an object and SAM's mask, plain and with the errors painted on."""
    truth, predicted = picture.mask(name), decode_rle(predicted_rle, picture.shape)
    if (void := picture.void()) is not None:
        predicted &= truth | ~void
    x0, y0, x1, y1 = box = bounding_box(truth | predicted)
    crop = box_slices(box, margin=max(int(_MARGIN_SHARE * max(x1 - x0, y1 - y0)), 8))
    size = fit_longest_side(truth[crop].shape, _THUMBNAIL_SIDE)[::-1]
    photo = np.asarray(Image.fromarray(picture.pixels()[crop]).resize(size))
    outcome = 2 * predicted[crop].astype(np.uint8) + truth[crop]
    # Each outcome's share of a pixel, so that thin parts survive shrinking.
    planes = (Image.fromarray((outcome == code).astype(np.float32)) for code in range(4))
    shrunk = [np.asarray(plane.resize(size, Image.Resampling.BOX)) for plane in planes]
    shares = np.dstack(shrunk) * _OPACITIES
    painted = photo * (1 - shares.sum(axis=2, keepdims=True)) + shares @ _COLOURS
    return _jpeg(photo), _jpeg(painted.round().astype(np.uint8))


def _jpeg(pixels: np.ndarray) -> str:
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "jpeg", quality=80, subsampling=0)
    return _address(buffer, "jpeg")


def _address(buffer: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
