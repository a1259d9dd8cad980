"""Predicting the masks of images that have none."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from samscope.core.code_hash import code_hash
from samscope.core.errors import InputError, UnusableFileError
from samscope.core.hashing import stable_hash
from samscope.core.images import RGB
from samscope.core.masks import empty_rle, encode_rle_part
from samscope.core.photo_values import Range
from samscope.core.prompts import Prompt
from samscope.datasets.image_files import Photo, load_photo
from samscope.datasets.object_set import ImageRecord
from samscope.inference.tiling import TiledSam
from samscope.methods.scores import Row, chosen_output
from samscope.models.postprocessing import Postprocessing
from samscope.models.unet_decoder import UNetDecoder
from samscope.segmenting.risk import quality_features, with_novelty
from samscope.workspace import Workspace, find_model


@dataclass(frozen=True)
class Settings:
    """All that decides a folder's predictions.

    `model` finds the weights from any folder, and `base` finds them without their tuning. `digests`
    are the hashes of both. `threshold` and `min_area` are None unless the user gave them.
    `bands` and `ranges` are the `PhotoRules` of the folder's photos. A U-Net has `classes`, and
    may find their separate objects.
    """

    name: str
    model: str
    base: str
    digests: list[str | None]
    precision: str
    choice: str
    bands: Sequence[int] = ()
    tile: str | int = "auto"
    threshold: float | None = None
    min_area: int | None = None
    ranges: Mapping[str, Range] = field(default_factory=dict)
    classes: Sequence[str] = ()
    finds_objects: bool = False

    def load_photo(self, path: Path) -> Photo:
        """Read a photo as the model sees it. The exports and `review` read it in no other way."""
        try:
            return load_photo(path, self.bands, self.ranges)
        except InputError as error:  # Such as a stack of pages, which needn't stop the others.
            raise UnusableFileError(str(error)) from error

    def read_photo(self, path: Path) -> RGB:
        return self.load_photo(path).pixels

    @property
    def fingerprint(self) -> int:
        """Hash these settings and the code that reads photos, but not where the model lies."""
        values = asdict(replace(self, name="", model="", base=""))
        return stable_hash(code_hash(Settings), *values.values())


@dataclass(frozen=True)
class MaskPredictor:
    """Predicts masks. It loads the model only when it is first asked for one.

    `unlike` names the images that it has found to be unlike those that the model was tuned on.
    """

    workspace: Workspace
    settings: Settings
    unlike: list[str] = field(default_factory=list)

    @cached_property
    def fingerprint(self) -> str:
        """Hash the settings and the code. Unchecked masks of another fingerprint are made again."""
        return f"{stable_hash(code_hash(MaskPredictor), self.settings.fingerprint):x}"

    def predict(self, record: ImageRecord, boxes: Sequence[list[float] | None]) -> list[Row]:
        """Return the `mask`, `predicted_iou` and `risk` for each box. None stands for no prompt."""
        prompts = [Prompt() if box is None else Prompt(box=np.array(box)) for box in boxes]
        rows = dict(self._predict(record, prompts))
        return [rows[index] for index in range(len(prompts))]

    def find(self, record: ImageRecord) -> list[Row]:
        """Return such a row for each class or object that a U-Net finds, with its `category`."""
        decoder, void, rows = self._sam.sam.decoder, record.void(), []
        assert isinstance(decoder, UNetDecoder)
        logits, novelty = self._sam.draw(record)
        if novelty > 1:
            self.unlike.append(record.image)
        for category, part, (_, drawn, predicted_iou, _), peak in decoder.find(logits):
            masks = drawn[0].numpy() if void is None else drawn[0].numpy() & ~void[part]
            if not masks[0].any() and self.settings.finds_objects:
                continue
            # An empty mask is as doubtful as the pixel that came nearest to being in it.
            quality = quality_features(masks, predicted_iou[0].numpy(), 0, None)
            risk = quality.risk() if masks[0].any() else peak
            row = {"mask": encode_rle_part(masks[0], record.shape, part), "category": category + 1}
            row |= {"predicted_iou": float(predicted_iou[0, 0])}
            rows.append(row | {"risk": with_novelty(risk, novelty)})
        if rows:
            return rows
        # An image with no object gets an empty one, in which a reviewer can draw what was missed.
        peak = float(logits[: len(self.settings.classes)].max().float().sigmoid())
        row = {"mask": empty_rle(record.shape), "category": 1, "predicted_iou": 0.0}
        return [row | {"risk": with_novelty(peak, novelty)}]

    @cached_property
    def _sam(self) -> TiledSam:
        settings, weights = self.settings, find_model(self.settings.model)
        if [weights.sha256, weights.tuned_sha256] != settings.digests:
            raise InputError(f"{settings.model} changed while it was in use. Run `segment` again.")
        chosen = Postprocessing(weights.threshold, weights.min_area, weights.block_share)
        weights = replace(
            weights, **asdict(chosen.overridden(settings.threshold, settings.min_area))
        )
        # Each image is prompted only once, and thousands of embeddings would fill a disk.
        return self.workspace.load_sam(weights, settings.tile, keep_embeddings=False)

    def _predict(self, record: ImageRecord, prompts: Sequence[Prompt]) -> Iterator[tuple[int, Row]]:
        """Yield each prompt's index, with its mask outside the record's void, and its risk."""
        void = record.void()
        for window, (indices, *outputs, _) in self._sam.predict_in_windows(record, prompts):
            on_host = (each.cpu().numpy() for each in outputs)
            for index, drawn, predicted_iou in zip(indices, *on_host, strict=True):
                masks = drawn if void is None else drawn & ~void[window.slices]
                output = int(chosen_output(self.settings.choice, predicted_iou, predicted_iou))
                box = window.shift(prompts[index]).box
                row = {
                    "mask": encode_rle_part(masks[output], record.shape, window.slices),
                    "predicted_iou": float(predicted_iou[output]),
                    "risk": quality_features(masks, predicted_iou, output, box).risk(),
                }
                yield index, row
