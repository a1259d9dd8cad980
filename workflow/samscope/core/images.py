"""Images as arrays."""

import hashlib
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from samscope.core.errors import InputError

RGB: TypeAlias = NDArray[np.uint8]

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def as_rgb(values: ArrayLike) -> RGB:
    """Convert a uint8 image to RGB. Grey is repeated in three channels, and alpha is dropped."""
    array = np.asarray(values)
    channels = np.atleast_3d(array)
    if array.ndim not in (2, 3) or not 1 <= channels.shape[2] <= 4 or array.dtype != np.uint8:
        raise InputError(
            "An image is uint8, and (H, W), (H, W, 3) or (H, W, 4), "
            f"but this one is {array.shape} {array.dtype}."
        )
    colours = [0, 0, 0] if channels.shape[2] < 3 else slice(3)
    return np.ascontiguousarray(channels[..., colours])


def to_grey(image: RGB) -> NDArray[Any]:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def digest_pixels(pixels: RGB) -> str:
    """Hash an image's pixels, for the cache key of whatever is computed from them."""
    digest = hashlib.sha256(str(pixels.shape).encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()[:32]
