"""Tuning with no prompt: a U-Net, and a head on SAM's features where that earns its cost."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import nn

from samscope.core.cache import Arrays, Cache
from samscope.core.code_hash import code_hash
from samscope.core.hashing import stable_hash
from samscope.core.masks import Mask, Slices
from samscope.core.stand_ins import merge_stand_ins
from samscope.datasets.object_set import ImageRecord
from samscope.finetuning.cross_validation import (
    FULL_FRAME,
    TUNED,
    Choice,
    clearly_beats,
    make_folds,
    side_by_side,
)
from samscope.finetuning.labelling import class_masks, smallest_area, thickness
from samscope.finetuning.postprocessing import choose_postprocessing, sweep_logits
from samscope.finetuning.training import MOST_IMAGES, trained_state
from samscope.finetuning.unet_scores import score_masks
from samscope.finetuning.unet_training import Tile, train_block_head, train_unet
from samscope.inference.cached_sam import CachedSam
from samscope.inference.tiling import Cropper, TiledSam, Tiling
from samscope.methods.scores import Row, chosen_output
from samscope.models.encoder import INPUT_SIDE, unencoded
from samscope.models.finetuned import UNTUNED, State, whole_frame
from samscope.models.postprocessing import Postprocessing
from samscope.models.resnet import ResNetEncoder
from samscope.models.unet import Labelling, UNet, rescaled
from samscope.models.unet_decoder import UNET, UNetDecoder
from samscope.models.weights import Weights

# Predicted masks, each with the index of its class and its place in the image.
Masks: TypeAlias = list[tuple[int, Slices, Mask]]

HEAD = "head"
UNET_METHODS = {UNET: "a U-Net without SAM", HEAD: "a U-Net with a head on SAM's features"}
# The steps of each fold's network, and of the one that is kept.
UNET_STEPS, BLOCK_STEPS = (100, 320), (150, 400)
_BLOCK_SHARES = [0, 0.25, 0.5, 0.75]
# Photos are shrunk until the thinner labels are about this thick, which widens the U-Net's view.
# They stay long enough to fill a crop.
_THICKNESS, _SHORTEST = 20, 192


class UNetTrainer:
    """Trains U-Nets on some of the records. A `group` is a photo with all of its copies.

    The `training_only` groups join every training, and are never scored. Without `sam`, which is
    untuned SAM with its later blocks, the only method is `unet`.
    """

    def __init__(
        self,
        records: Sequence[ImageRecord],
        labelling: Labelling,
        resnet: Weights,
        sam: CachedSam | None,
        cache: Cache,
        seed: int,
        device: torch.device,
        tile: str | int = "auto",
        training_only: Sequence[str] = (),
    ) -> None:
        self._records = sorted(records, key=lambda record: record.image)
        self._labelling, self._resnet, self._sam = labelling, resnet, sam
        self._cache, self._seed, self._device = cache, seed, device
        self._training_only = training_only
        self._side = int(np.median([max(record.shape) for record in records]))
        scale = min(max(_THICKNESS / thickness(records, labelling), _SHORTEST / self._side), 1)
        longest = min(round(INPUT_SIDE / scale), self._side) if tile == "auto" else self._side
        self._trained_at = tile if isinstance(tile, int) else longest
        self._scale = round(min(scale, INPUT_SIDE / self._trained_at), 3)
        self._tiling = Tiling(tile, self._trained_at, self._side > self._trained_at)
        crop = Cropper()
        self._all_tiles = [list(self._cut(record, crop)) for record in self._records]
        # Training couldn't make use of more tiles, and each takes memory.
        most = max(MOST_IMAGES // len(records), 1)
        self._tiles = [x for tiles in self._all_tiles for x in _sample(tiles, most, seed)]

    @property
    def settings(self) -> dict[str, Any]:
        """Return the fields of `Weights` that say how the tuned model sees and labels a photo."""
        sizes = {"image_side": self._side, "trained_at": self._trained_at, "scale": self._scale}
        return asdict(self._labelling) | sizes

    def encode(self) -> None:
        """Encode every tile that isn't cached, if SAM is tried."""
        if self._sam:
            self._sam.encode(tile.record for tiles in self._all_tiles for tile in tiles)

    def choose(self, groups: Sequence[str], method: str | None = None) -> Choice:
        """Cross-validate the methods on these groups and choose one, unless `method` names it.

        A fold is scored with the method and the postprocessing that were best in the other folds.
        """
        names, folds = [method] if method else list(UNET_METHODS), self._folds(groups)
        sweeps, parts = [self._sweep(training, test) for training, test in folds], []
        for index, (training, test) in enumerate(folds):
            best, cleaning = self._best([*sweeps[:index], *sweeps[index + 1 :]], names)
            records = self._among_records(test)
            scores = {name: self._score_fold(training, records, cleaning[name]) for name in names}
            baselines = {FULL_FRAME: self._rows(records, self._everything, [FULL_FRAME])}
            if self._sam:
                baselines[UNTUNED] = self.score_untuned(records)
            parts.append(side_by_side({TUNED: scores[best], **scores, **baselines}))
        best, cleaning = self._best(sweeps, names)
        return Choice(best, cleaning[best], pd.concat(parts, ignore_index=True))

    def train(self, method: str, groups: Sequence[str]) -> State:
        """Train the model that is kept. It starts from the mean of the folds' U-Nets."""
        starts = [self._unet(training) for training, _ in self._folds(groups)]
        return {**self._unet(groups, starts), **(self._blocks(groups, 1) if method == HEAD else {})}

    def score(
        self, choice: Choice, training: Sequence[str], test: Sequence[ImageRecord]
    ) -> pd.DataFrame:
        """Score the model that would be kept from the `training` groups, on other images."""
        key = ["kept", self._inputs(training), asdict(choice.postprocessing)]
        state = self.train(choice.method, training)
        return self._rows(test, self._finder(state, choice.postprocessing), key)

    def score_untuned(self, records: Sequence[ImageRecord]) -> pd.DataFrame:
        """Score untuned SAM's most confident mask for the whole frame, as its best class."""

        def guess(record: ImageRecord) -> Masks:
            assert self._sam
            [decoded] = self._sam.predict(self._sam.features(record), [whole_frame(record.shape)])
            predicted = decoded.predicted_iou[0].cpu().numpy()
            mask = decoded.masks[0, int(chosen_output("confident", predicted, predicted))]
            return self._as_best_class(record, mask.cpu().numpy())

        return self._rows(records, guess, [UNTUNED])

    def _everything(self, record: ImageRecord) -> Masks:
        return self._as_best_class(record, np.ones(record.shape, bool))

    def _as_best_class(self, record: ImageRecord, mask: Mask) -> Masks:
        shared = class_masks(record, self._labelling.classes)[:, mask].sum(axis=1)
        return [(int(shared.argmax()), np.s_[0 : record.height, 0 : record.width], mask)]

    def _folds(self, groups: Sequence[str]) -> list[tuple[list[str], list[str]]]:
        return [([*x.training, *x.validation], x.test) for x in make_folds(groups, self._seed)]

    def _best(
        self, sweeps: Sequence[Arrays], names: Sequence[str]
    ) -> tuple[str, dict[str, Postprocessing]]:
        """Choose each method's postprocessing, and then the method. SAM must clearly gain."""
        ious, groups = (np.concatenate([x[key] for x in sweeps]) for key in ("ious", "groups"))
        cleaning, table = {}, pd.DataFrame({"group": groups})
        for name in names:
            shares = slice(1, len(_BLOCK_SHARES)) if name == HEAD else slice(0, 1)
            # The folds' networks draw more specks than the one that is kept, in which a minimum
            # area that suits them removes true pieces. So only the two smallest are tried.
            swept = ious[:, shares, :, :2]
            chosen, table[name] = choose_postprocessing(swept, _BLOCK_SHARES[shares])
            min_area = round(chosen.min_area / self._scale**2)
            if self._labelling.finds_objects:  # A small object counts for little in the IoU.
                min_area = smallest_area(self._among_records(groups))
            cleaning[name] = replace(chosen, min_area=min_area)
        # A wrong choice costs only time, so the usual rule for preferring a simpler model will do.
        gains = len(names) > 1 and clearly_beats(table, HEAD, UNET, standard_errors=1)
        return HEAD if gains else names[0], cleaning

    def _sweep(self, training: Sequence[str], test: Sequence[str]) -> Arrays:
        """Score a fold's tiles under every postprocessing, at the U-Net's own scale."""

        def make() -> Arrays:
            decoder = self._decoder(self._fold_state(training, bool(self._sam)), Postprocessing())
            tiles, classes, ious = self._among(test), len(self._labelling.classes), []
            for tile in tiles:
                planes = tile.planes.numpy()
                pixels = unencoded(planes[:3].transpose(1, 2, 0))
                drawn = [fine := decoder.draw_unet(pixels, 1 / self._scale).logits[:classes].cpu()]
                if self._sam:
                    coarse = decoder.draw_blocks(self._sam.features(tile.record)).cpu()
                    coarse = rescaled(coarse, tile.scale)
                    drawn += [fine.lerp(coarse, share) for share in _BLOCK_SHARES[1:]]
                ious.append(sweep_logits(drawn, planes[3 : 3 + classes] > 127, planes[-1] > 127))
            return {"ious": np.stack(ious), "groups": np.array([x.image.group for x in tiles])}

        return self._cache.arrays(
            self._key("sweep", self._inputs(training), self._inputs(test)), make
        )

    def _score_fold(
        self, training: Sequence[str], test: Sequence[ImageRecord], cleaning: Postprocessing
    ) -> pd.DataFrame:
        finder = self._finder(self._fold_state(training, cleaning.block_share > 0), cleaning)
        return self._rows(test, finder, ["fold", self._inputs(training), asdict(cleaning)])

    def _finder(self, state: State, cleaning: Postprocessing) -> Callable[[ImageRecord], Masks]:
        """Return a function that predicts an image's masks just as `segment` does."""
        decoder = self._decoder(state, cleaning)
        if self._sam and cleaning.block_share:
            sam = CachedSam(decoder, self._sam.weights, self._sam.caches)
        else:
            sam = CachedSam(decoder, replace(self._resnet, classes=list(self._labelling.classes)))
        model = TiledSam(sam, self._tiling)
        return lambda record: [
            (each.category, each.part, each.mask)
            for each in decoder.find(model.draw(record).logits)
        ]

    def _rows(
        self,
        records: Sequence[ImageRecord],
        find: Callable[[ImageRecord], Masks],
        key: list[Any],
    ) -> pd.DataFrame:
        def make() -> list[Row]:
            used = [self._resnet.stand_in, self._sam.stand_in if self._sam else ""]
            return [
                record.key("all")
                | {"group": record.group, "stand_ins": merge_stand_ins([record.stand_ins, *used])}
                | score_masks(record, self._labelling, find(record))
                for record in records
            ]

        return pd.DataFrame(self._cache.rows(self._key("scores", key, _contents(records)), make))

    def _fold_state(self, training: Sequence[str], with_blocks: bool) -> State:
        return {**self._unet(training), **(self._blocks(training, 0) if with_blocks else {})}

    def _unet(self, groups: Sequence[str], starts: Sequence[State] = ()) -> State:
        """Train a fold's U-Net from ImageNet's weights, or go on from the mean of some `starts`."""

        def fit(tiles: list[Tile], rng: Generator) -> nn.Module:
            network = UNet(ResNetEncoder.pretrained(self._resnet), self._labelling.outputs)
            for name, values in network.state_dict(prefix=f"{UNET}.").items() if starts else ():
                if values.numel():
                    values.copy_(torch.stack([each[name] for each in starts]).float().mean(dim=0))
            label = f"train a U-Net on {len(tiles)} images"
            train_unet(network.to(self._device), tiles, UNET_STEPS[bool(starts)], rng, label)
            if starts:
                network.remember([tile.planes[:3] for tile in tiles])
            return network

        return self._trained(UNET, bool(starts), groups, fit)

    def _blocks(self, groups: Sequence[str], stage: int) -> State:
        def fit(tiles: list[Tile], rng: Generator) -> nn.Module:
            assert self._sam
            label = f"train a head on SAM's features of {len(tiles)} images"
            return train_block_head(tiles, self._sam, BLOCK_STEPS[stage], rng, label)

        return self._trained("blocks", stage, groups, fit)

    def _trained(
        self,
        name: str,
        stage: int,
        groups: Sequence[str],
        fit: Callable[[list[Tile], Generator], nn.Module],
    ) -> State:
        key = self._key(name, stage, self._inputs(groups))
        groups = sorted([*groups, *self._training_only])
        # Every fold's U-Net starts from the same weights, so their mean is a working network too.
        rng = np.random.default_rng(stable_hash(self._seed, *groups))
        return trained_state(
            self._cache, key, name, self._seed, lambda: fit(self._among(groups), rng)
        )

    def _decoder(self, state: State, cleaning: Postprocessing) -> UNetDecoder:
        stretches = bool(self._sam and self._sam.decoder.stretches)
        return UNetDecoder(state, self._labelling, self._scale, cleaning, self._device, stretches)

    def _cut(self, record: ImageRecord, crop: Cropper) -> Iterator[Tile]:
        for window in self._tiling.tiles(record.shape):
            scale = self._scale * self._tiling.zoom(window[2:])
            yield Tile(record, window.slices, crop(record, window), self._labelling, scale)

    def _among(self, groups: Sequence[str]) -> list[Tile]:
        return [each for each in self._tiles if each.image.group in groups]

    def _among_records(self, groups: Sequence[str] | NDArray[Any]) -> list[ImageRecord]:
        return [each for each in self._records if each.group in groups]

    def _inputs(self, groups: Sequence[str]) -> list[Any]:
        """Identify what is trained on with these groups, for a cache key."""
        groups = [*groups, *self._training_only]
        return [
            [x.record.image for x in self._among(groups)],
            _contents(self._among_records(groups)),
        ]

    def _key(self, kind: str, *details: object) -> list[Any]:
        # The U-Net is the same with or without SAM, so another method needn't train it again.
        sam = [x.folder.name for x in self._sam.caches] if self._sam and kind != UNET else []
        model = [self._resnet.sha256, sam, self.settings, self._tiling.tile, self._seed]
        return [code_hash(UNetTrainer), UNET_STEPS, BLOCK_STEPS, kind, model, *details]


def _contents(records: Sequence[ImageRecord]) -> list[Any]:
    return [[*each.content, list(each.categories), each.stand_ins] for each in records]


def _sample(tiles: Sequence[Tile], count: int, seed: int) -> list[Tile]:
    """Draw some tiles of an image. Objects may be sparse, so most are drawn from those with one."""
    shuffled = sorted(tiles, key=lambda tile: stable_hash(seed, tile.record.image))
    if len(shuffled) <= count:
        return shuffled
    labelled = shuffled[0].image.union()
    with_objects = [tile for tile in shuffled if labelled[tile.part].any()][: count - count // 4]
    return [*with_objects, *(tile for tile in shuffled if tile not in with_objects)][:count]
