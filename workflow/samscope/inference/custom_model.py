"""A model that a user brings, in Python or in a config: any object with `embed` and `predict`.

This runs in the user's own conda env, which may have no torch.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from samscope.core.cache import Cache
from samscope.core.errors import InputError
from samscope.core.file_io import read_json, write_json
from samscope.core.masks import Mask
from samscope.core.prompts import Prompt
from samscope.core.user_code import digest_class, import_address
from samscope.datasets.object_set import ImageRecord
from samscope.inference.feature_cache import FeatureCache
from samscope.methods.scores import Outputs


class CustomModel:
    """An adapter that lets the evaluation run such an object, and checks what it returns."""

    def __init__(self, model: Any, name: str, stand_in: str = "") -> None:
        if not (hasattr(model, "embed") and hasattr(model, "predict")):
            raise InputError(
                f"model is a {type(model).__name__}, but must be a name, "
                "or have `embed` and `predict`."
            )
        self._model, self.name, self.stand_in = model, name, stand_in
        self.embed: Callable[[Any], Any] = model.embed
        self._latest: tuple[ImageRecord, Any] | None = None

    @classmethod
    def from_config(cls, name: str, entry: Mapping[str, Any]) -> Self:
        """Import the class that an entry of the config's `models` names, and make the model."""
        make = import_address(entry["class"], f"models.{name}.class")
        options = entry.get("options", {})
        try:
            inspect.signature(make).bind(**options)
        except TypeError as error:
            raise InputError(f"models.{name}.options don't fit its class: {error}.") from error
        model = make(**options)
        for method in ("embed", "predict"):
            if not callable(getattr(model, method, None)):
                raise InputError(f"models.{name}.class: {entry['class']} has no method {method}.")
        return cls(model, name, f"{name} (from {Path(entry['class']).name})")

    def cache_features(self, cache: Cache, version: str = "") -> None:
        """Keep the images' embeddings in a cache from now on."""
        self.embed = FeatureCache(self._model, self.name, cache, version)

    def features(self, record: ImageRecord) -> Any:
        """Return an image's embedding. The latest is kept, since prompts take turns on it."""
        if self._latest is None or self._latest[0] is not record:
            self._latest = record, self.embed(record.pixels())
        return self._latest[1]

    def segment(
        self,
        features: Any,
        prompts: Sequence[Prompt],
        ground_truth_of: Callable[[int], Mask],
        void: Mask | None,
    ) -> Iterator[tuple[int, Outputs]]:
        for index, prompt in enumerate(prompts):
            yield index, self._predict(features, prompt, ground_truth_of(index), void)

    def _predict(
        self, features: Any, prompt: Prompt, ground_truth: Mask, void: Mask | None
    ) -> Outputs:
        if prompt.is_empty:  # A strategy found no point, so nothing is segmented.
            return Outputs.of(
                np.zeros((1, *ground_truth.shape), bool), np.zeros(1), ground_truth, void
            )
        points, labels = (prompt.points, prompt.labels) if len(prompt.points) else (None, None)
        earlier = {} if prompt.previous is None else {"previous": prompt.previous}
        given = self._model.predict(
            features, points=points, labels=labels, box=prompt.box, **earlier
        )
        outputs = Outputs.of(*self._checked(given, ground_truth.shape), ground_truth, void)
        if (logits := getattr(given, "logits", None)) is None:
            return outputs
        return replace(outputs, logits=lambda output: logits[output % len(logits)])

    def _checked(self, outputs: Any, shape: tuple[int, ...]) -> tuple[Mask, NDArray[Any]]:
        if hasattr(outputs, "shape"):  # A lone mask.
            outputs = outputs, np.nan
        if not isinstance(outputs, tuple | list) or len(outputs) != 2:
            raise InputError(
                f"{self.name}.predict must give one mask, or two values: masks and predicted IoUs."
            )
        masks, predicted_iou = np.asarray(outputs[0]), np.asarray(outputs[1], float).ravel()
        masks = masks[None] if masks.ndim == 2 else masks
        if masks.shape not in ((1, *shape), (4, *shape)) or len(predicted_iou) != len(masks):
            raise InputError(
                f"{self.name}.predict gave masks of shape {masks.shape} and {len(predicted_iou)} "
                f"predicted IoUs. It must give one of each, or four: the single mask and then the "
                f"three multimask ones, each of shape {shape}."
            )
        if masks.dtype.kind == "f" and not np.isin(masks, (0, 1)).all():
            raise InputError(
                f"{self.name}.predict gave scores, not masks. Apply your threshold to them."
            )
        return masks != 0, predicted_iou


def check_class(
    out: Path, *, model: str, entry: dict[str, Any], with_points: bool
) -> dict[str, Any]:
    """Try a user's class on one small image, and write its record, with the hash of its files."""
    adapter = CustomModel.from_config(model, entry)
    # It isn't square, so that swapped axes show.
    pixels = np.random.default_rng(0).integers(40, 80, (192, 256, 3), np.uint8)
    mask = np.zeros(pixels.shape[:2], bool)
    mask[60:120, 100:220] = True
    pixels[mask] += 120
    prompts = [Prompt(box=np.array([100, 60, 219, 119]))]
    prompts += [Prompt(np.array([[210, 90], [30, 30]]), np.array([1, 0]))] * with_points
    list(adapter.segment(adapter.embed(pixels), prompts, lambda _: mask, None))
    about = {"source": Path(entry["class"]).name, "commit": None, "sha256": digest_class(entry)}
    write_json(out, {"name": model, **about})
    return {"weights": {model: about | {"tuned_sha256": None}}}


def load_class(
    weights: Path, entry: Mapping[str, Any], cache_dir: str | None = None
) -> CustomModel:
    """Load a user's model for a job. `weights` is the record that `check_class` wrote."""
    record = read_json(weights)
    model = CustomModel.from_config(record["name"], entry)
    if cache_dir:
        model.cache_features(Cache(Path(cache_dir)), record["sha256"])
    return model
