"""Our encoder beside segment-anything's own predictor."""

from collections.abc import Iterator

import numpy as np
import skimage.data
from segment_anything import SamPredictor

from samscope.bench.timing import Comparison, Options, best_times
from samscope.models.checkpoint import load_sam
from samscope.models.features import Maps
from samscope.models.first_sam import SamEncoder

_IMAGES = {"cpu": 1, "cuda": 64}


def compare_encoders(options: Options) -> Iterator[Comparison]:
    stock = SamPredictor(load_sam(options.weights).to(options.device))
    encoder = SamEncoder(load_sam(options.weights), options.device, options.precision)
    count = _IMAGES[options.device.type]
    images = [np.roll(skimage.data.coffee(), shift, axis=1) for shift in range(count)]
    latest: Maps = {}

    def run_stock() -> None:
        for image in images:
            stock.set_image(image)

    def run_ours() -> None:
        for maps in encoder.encode_all(images, load=lambda image: image):
            latest.update(embedding=maps["embedding"].cpu())

    def compare(manner: str, rates: list[str]) -> Comparison:
        baseline, ours = (seconds / count for seconds in best_times(run_stock, run_ours))
        expected = stock.features[0].cpu()
        error = (latest["embedding"] - expected).norm() / expected.norm()
        stage = f"encode an image, {options.weights.name}, {options.precision}{manner}"
        agreement = f"relative error {error:.0e}"
        measured = dict.fromkeys(rates, ours)
        return Comparison(stage, "SamPredictor.set_image", baseline, ours, agreement, measured)

    yield compare("", [f"encode {options.weights.name}"])
    if options.device.type == "cuda":
        encoder.compile()
        yield compare(", compiled", [])
