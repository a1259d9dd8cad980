"""Our encoder beside segment-anything's own predictor."""

from collections.abc import Iterator

import skimage.data
from segment_anything import SamPredictor

from samscope.benchmarks.timing import Comparison, Options, best_times
from samscope.models.checkpoint import load_sam
from samscope.models.encoder import Encoder
from samscope.models.model import find_sam_weights


def compare_encoders(options: Options) -> Iterator[Comparison]:
    weights = find_sam_weights(options.model)
    stock = SamPredictor(load_sam(weights).to(options.device))
    encode = Encoder(load_sam(weights), options.device, options.precision)
    image = skimage.data.coffee()
    ours = []
    times = best_times(lambda: stock.set_image(image), lambda: ours.append(encode(image)))
    error = (ours[-1] - stock.features[0]).norm() / stock.features.norm()
    yield Comparison(
        f"encode, {options.model}, {options.precision}",
        "SamPredictor.set_image",
        times[0],
        times[1],
        f"relative error {error:.0e}",
    )
