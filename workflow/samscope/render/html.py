"""HTML pages that are one file each, and need no network."""

import base64
import io
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from samscope.core.images import RGB
from samscope.core.masks import Mask, bounding_box, box_slices, encode_rle, fit_longest_side
from samscope.core.messages import counted
from samscope.render.labels import label, number

_MARGIN_SHARE, _LEAST_MARGIN = 0.15, 12
# A shrunk pixel is in a mask from this share up, so that thin parts survive.
_LEAST_COVER = 0.25


def render_template(template: Path, **values: Any) -> str:
    """Render a Jinja template, which may include the files beside it and the shared `page.css`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"count": counted, "label": label, "number": number}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment.get_template(template.name).render(**values)


class CloseUp:
    """A crop around a region, small enough to embed in a page, for a photo and its masks alike."""

    def __init__(self, region: Mask, longest: int = 640) -> None:
        x0, y0, x1, y1 = box = bounding_box(region)
        margin = max(int(_MARGIN_SHARE * max(x1 - x0, y1 - y0)), _LEAST_MARGIN)
        self._crop = box_slices(box, margin)
        shape = region[self._crop].shape
        self._size = fit_longest_side(shape, min(max(shape), longest))[::-1]
        self._scale = np.divide(self._size, shape[::-1])

    def holds(self, mask: Mask) -> bool:
        """Tell whether all of a mask lies in the crop."""
        return np.count_nonzero(mask[self._crop]) == np.count_nonzero(mask)

    def pixels(self, image: RGB) -> RGB:
        return np.asarray(Image.fromarray(image[self._crop]).resize(self._size))

    def photo(self, image: RGB) -> str:
        """Return the cropped photo as a JPEG data URL."""
        return jpeg_data_url(self.pixels(image))

    def mask(self, whole: Mask) -> Mask:
        part = whole[self._crop].astype(np.float32)
        return cv2.resize(part, self._size, interpolation=cv2.INTER_AREA) >= _LEAST_COVER

    def runs(self, whole: Mask) -> str:
        """Return the cropped mask as run lengths."""
        return encode_rle(self.mask(whole))

    def place(self, points: NDArray[Any]) -> list[list[float]]:
        """Convert (x, y) pixels of the whole image to where their centres lie in the crop."""
        corner = self._crop[1].start, self._crop[0].start
        return list(((points + 0.5 - corner) * self._scale).round(1).tolist())


def jpeg_data_url(pixels: RGB) -> str:
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "jpeg", quality=80)
    return data_url(buffer, "jpeg")


def data_url(buffer: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
