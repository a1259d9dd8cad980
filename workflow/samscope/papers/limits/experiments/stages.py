"""Which stage of SAM loses a mask: its grid of logits, its encoder, its decoder or the prompt.

Each condition frees one more stage, by fitting it on some images, and is scored on others. Every
condition is given the object's box.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_high
from typing import TypeAlias

import numpy as np
import pandas as pd
import torch
from numpy.random import Generator
from torch import Tensor

from samscope.core.errors import InputError
from samscope.core.hashing import derive_rng
from samscope.core.images import RGB
from samscope.core.masks import Mask
from samscope.core.messages import track
from samscope.core.prompts import Prompt
from samscope.core.stand_ins import merge_stand_ins
from samscope.core.table_files import write_table
from samscope.datasets.object_set import ImageRecord, one_of_each_group, read_object_set
from samscope.finetuning.training import (
    Example,
    box_prompt,
    join_objects,
    train_mask_decoder,
    train_prompt_tokens,
)
from samscope.inference.cached_sam import CachedSam
from samscope.methods.controls import filled_box
from samscope.methods.prompts import box_with_points
from samscope.methods.scores import COUNTS, count_pixels, iou_of
from samscope.models.devices import resolve_device, resolve_precision
from samscope.models.embedding_cache import EmbeddingCache
from samscope.models.encoder import Features, is_block
from samscope.models.finetuned import apply_finetuning
from samscope.models.predictor import later_blocks, load_decoder, load_random_encoder
from samscope.models.upscaling import to_masks
from samscope.models.weights import Weights
from samscope.papers.limits.experiments.linear_probe import (
    LinearProbe,
    as_tokens,
    pixel_tokens,
    through_grid,
)

# On the object, and as many again off it.
_MANY_POINTS = 20
_DARK, _LIGHT, _NOISE = 70, 180, 4

Segment: TypeAlias = Callable[[ImageRecord], Mask]


def evaluate_stages(
    object_sets: list[Path],
    weights: Path,
    out: Path,
    *,
    fitting: Mapping[str, int],
    with_controls: bool,
    cache_dir: str,
    seed: int,
    device: str,
    precision: str,
) -> None:
    """Score one model on one data set's held-out images, under each condition."""
    found, hardware = Weights.from_record(weights), resolve_device(device)
    precision, block = resolve_precision(precision, hardware), median_high(later_blocks(found))
    training, held_out = split_images(read_object_set(*object_sets), fitting["images"], seed)
    cache = EmbeddingCache(Path(cache_dir), found, hardware, precision, [block])
    cache.encode_missing({each.digest: each.pixels for each in (*training, *held_out)}, "encode")
    model = CachedSam(load_decoder(found, hardware), found, [cache], precision)
    conditions = Conditions(model, training, block, fitting["steps"], precision, seed)
    rows = []
    for name, segment in conditions.fit_each(with_controls):
        for record in track(held_out, f"score {name}"):
            counts = count_pixels(segment(record)[None], record.mask("all"), record.void())[:, 0]
            about = {"group": record.group, "model": model.name, "condition": name}
            about["stand_ins"] = merge_stand_ins([record.stand_ins, model.stand_in])
            rows.append(record.key("all") | about | dict(zip(COUNTS, counts, strict=True)))
    write_table(out, pd.DataFrame(rows))


def split_images(
    records: Sequence[ImageRecord], count: int, seed: int
) -> tuple[list[ImageRecord], list[ImageRecord]]:
    """Draw images to fit on and as many to hold out, with each image's objects joined as one."""
    drawn = one_of_each_group(records, seed)
    if len(drawn) < 2 * count:
        name = f"{records[0].dataset} has" if records else "a data set has"
        raise InputError(
            f"limits.stage_fitting.images is {count}, which needs {2 * count} independent images, "
            f"but {name} {len(drawn)}."
        )
    joined = [join_objects(record) for record in drawn[: 2 * count]]
    return joined[count:], joined[:count]


@dataclass(frozen=True)
class Conditions:
    """The ways to get a mask from one model. Those that learn see only the `training` images."""

    model: CachedSam
    training: Sequence[ImageRecord]
    block: int
    steps: int
    precision: str
    seed: int

    def fit_each(self, with_controls: bool) -> Iterator[tuple[str, Segment]]:
        """Yield each condition's name, and the function that segments an image under it."""
        stretches, features = self.model.decoder.stretches, self.model.features
        yield "grid", lambda record: through_grid(record.mask("all"), stretches)
        yield "probe_block", self._probe(lambda record: self._block_tokens(features(record)))
        yield "probe_embedding", self._probe(lambda record: _decoder_tokens(features(record)))
        yield "tuned_decoder", self._tuned_decoder()
        yield "prompt_tokens", self._prompt_tokens()
        yield "many_points", self._many_points
        yield "box", lambda record: self._oracle(record, features(record))
        if with_controls:
            yield "painted", self._painted
            device, weights = self.model.decoder.device, self.model.weights
            encode = load_random_encoder(weights, device, self.precision, [self.block], self.seed)
            yield (
                "probe_random",
                self._probe(lambda each: self._block_tokens(encode(each.pixels()))),
            )
            yield "probe_pixels", self._probe(lambda each: pixel_tokens(each.pixels(), stretches))
            yield "filled_box", lambda record: filled_box(record.mask("all"))

    def _block_tokens(self, features: Features) -> Tensor:
        return as_tokens(features.maps[f"block_{self.block}"])

    def _probe(self, tokens_of: Callable[[ImageRecord], Tensor]) -> Segment:
        tokens = [tokens_of(record) for record in track(self.training, "prepare a probe")]
        masks = [record.mask("all") for record in self.training]
        probe = LinearProbe(tokens, masks, self.model.decoder.stretches)
        return lambda record: probe.segment(tokens_of(record), filled_box(record.mask("all")))

    def _tuned_decoder(self) -> Segment:
        rng = np.random.default_rng(self.seed)
        network = train_mask_decoder(self._examples(), self.steps, rng, "tune the decoder")
        decoder = apply_finetuning(self.model.decoder, network.state_dict(prefix="decoder."), "box")

        def segment(record: ImageRecord) -> Mask:
            [decoded] = decoder.decode(self.model.features(record), [_box(record)])
            return decoded.masks[0, 0].cpu().numpy()

        return segment

    def _prompt_tokens(self) -> Segment:
        rng, decoder = np.random.default_rng(self.seed), self.model.decoder
        tokens = train_prompt_tokens(self._examples(), self.steps, rng, "learn prompt tokens")

        @torch.no_grad()
        def segment(record: ImageRecord) -> Mask:
            logits, _ = decoder.logits(self.model.features(record), [_box(record)], tokens)
            return to_masks(logits[:, :1], record.shape, decoder.stretches)[0, 0].cpu().numpy()

        return segment

    def _examples(self) -> list[Example]:
        return [Example(record, self.model) for record in self.training]

    def _many_points(self, record: ImageRecord) -> Mask:
        counts, rng = (_MANY_POINTS, _MANY_POINTS), self._rng(record, "many points")
        prompt = box_with_points(record.mask("all"), record.void(), *counts, rng)
        return self._oracle(record, self.model.features(record), prompt)

    def _painted(self, record: ImageRecord) -> Mask:
        image = paint_plainly(record.mask("all"), self._rng(record, "paint"))
        return self._oracle(record, self.model.embed(image))

    def _oracle(
        self, record: ImageRecord, features: Features, prompt: Prompt | None = None
    ) -> Mask:
        """Return the best of SAM's three masks for a prompt, by default the box alone."""
        [decoded] = self.model.predict(features, [prompt or _box(record)])
        masks = decoded.masks[0, 1:].cpu().numpy()
        return masks[iou_of(*count_pixels(masks, record.mask("all"), record.void())).argmax()]

    def _rng(self, record: ImageRecord, purpose: str) -> Generator:
        return derive_rng(self.seed, record.dataset, record.image, "all", purpose)


def paint_plainly(mask: Mask, rng: Generator) -> RGB:
    """Paint a mask dark on a light, faintly grainy ground, so that no other object can be meant."""
    grey = np.where(mask, _DARK, _LIGHT) + rng.normal(0, _NOISE, mask.shape)
    return np.dstack([grey.round().astype(np.uint8)] * 3)


def _box(record: ImageRecord) -> Prompt:
    return box_prompt(record.mask("all"))


def _decoder_tokens(features: Features) -> Tensor:
    """Join all that the decoder is given. For SAM 2.1, that includes two finer maps."""
    maps = features.maps
    return torch.cat([as_tokens(maps[name]) for name in sorted(maps) if not is_block(name)], dim=1)
