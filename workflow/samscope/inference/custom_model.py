"""A model that a Python user brings: any object with `embed` and `predict`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samscope.core.errors import InputError
from samscope.core.masks import Mask
from samscope.core.prompts import Prompt
from samscope.datasets.object_set import ImageRecord
from samscope.methods.scores import Outputs


class CustomModel:
    """An adapter that lets the evaluation run such an object, and checks what it returns."""

    stand_in = ""

    def __init__(self, model: Any, name: str) -> None:
        if not (hasattr(model, "embed") and hasattr(model, "predict")):
            raise InputError(
                f"model is a {type(model).__name__}, but must be a name, "
                "or have `embed` and `predict`."
            )
        self._model, self.name = model, name
        self._latest: tuple[ImageRecord, Any] | None = None

    def features(self, record: ImageRecord) -> Any:
        """Return an image's embedding. The latest is kept, since prompts take turns on it."""
        if self._latest is None or self._latest[0] is not record:
            self._latest = record, self._model.embed(record.pixels())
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
        if not isinstance(outputs, tuple | list) or len(outputs) != 2:
            raise InputError(f"{self.name}.predict must give two values: masks and predicted IoUs.")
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
