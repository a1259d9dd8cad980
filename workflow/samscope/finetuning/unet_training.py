"""The training loops of the U-Net and of the head on SAM's blocks, and the tiles that they see."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from samscope.core.masks import Slices
from samscope.core.messages import track
from samscope.datasets.object_set import ImageRecord
from samscope.finetuning.labelling import class_masks, insides
from samscope.finetuning.muon import Muon, schedule
from samscope.finetuning.training import segmentation_loss
from samscope.inference.cached_sam import CachedSam
from samscope.models.block_head import BlockHead, block_tokens
from samscope.models.unet import Labelling, UNet, rescaled

_CROPS, _CROP_SIDE = 4, 128
# The shares of the crops that lie near an object, and that are turned and zoomed by any amount.
# The others keep their pixels unblurred, which thin objects need.
_NEAR_SHARE, _WARPED_SHARE, _MOST_LOG_ZOOM = 0.5, 0.3, 0.25
# The spreads of the logarithms of the factors by which a crop's colours are changed.
_SATURATION, _CONTRAST, _BRIGHTNESS, _TINT = 0.2, 0.14, 0.1, 0.03
_ENCODER_RATE, _ENCODER_FILTER_RATE, _DECODER_RATE, _DECODER_FILTER_RATE = 1e-3, 0.01, 4e-3, 0.02
_BLOCK_RATE, _TOKEN_CROPS, _TOKEN_CROP, _SAMPLED_TOKENS = 5e-3, 4, 32, 20_000


@dataclass(frozen=True, eq=False)
class Tile:
    """A `part` of a labelled `image`, as the U-Net sees it. `record` has that part's pixels."""

    image: ImageRecord
    part: Slices
    record: ImageRecord
    labelling: Labelling
    scale: float

    @cached_property
    def planes(self) -> Tensor:
        """Return the photo, each target, and the pixels that aren't void, all from 0 to 255."""
        masks = [class_masks(self.image, self.labelling.classes, self.part)]
        if self.labelling.finds_objects:
            masks.append(insides(self.image, self.labelling, self.part, self.scale))
        void, is_labelled = self.image.void(), masks[0].any(axis=0)
        is_known = np.ones_like(is_labelled) if void is None else is_labelled | ~void[self.part]
        targets = np.uint8(255) * np.concatenate([*masks, is_known[None]])
        planes = torch.from_numpy(
            np.concatenate([self.record.pixels().transpose(2, 0, 1), targets])
        )
        return torch.cat([rescaled(each, self.scale).round().byte() for each in planes.split(1)])

    @cached_property
    def anchors(self) -> list[np.ndarray]:
        """Return some pixels of each class that the tile has."""
        masks = self.planes[3 : 3 + len(self.labelling.classes)].numpy() > 127
        return [x[:: len(x) // 2000 + 1].copy() for x in map(np.argwhere, masks) if len(x)]


def train_unet(
    network: UNet, tiles: Sequence[Tile], steps: int, rng: Generator, label: str
) -> None:
    """Train a U-Net on random crops, in place."""
    encoder, device = network.train().encoder, network.last.weight.device
    # The first filters suit any photo, and their gradients would take a fifth of the time.
    for stem in (encoder.conv1, encoder.bn1):
        stem.requires_grad_(False)
    decoder = [each for name, each in network.named_parameters() if not name.startswith("encoder")]
    # Orthogonalising the last stage's large filters would cost more than it gains.
    early = [x for stage in (encoder.layer1, encoder.layer2) for x in stage.parameters()]
    optimiser = Muon(
        # A pretrained filter moves in proportion to its length.
        {x: _ENCODER_FILTER_RATE * _length(x) for x in early if x.ndim > 1}
        | {x: _DECODER_FILTER_RATE for x in decoder if x.ndim > 1 and x is not network.last.weight},
        [(encoder.parameters(), _ENCODER_RATE), (decoder, _DECODER_RATE)],
    )
    for step in track(range(steps), label):
        crops = [_crop(tiles[index], rng) for index in rng.integers(len(tiles), size=_CROPS)]
        batch = torch.stack(crops).to(device)
        network.zero_grad()
        _loss(network(batch[:, :3]), batch[:, 3:]).backward()
        optimiser.step(schedule(step, steps))


def train_block_head(
    tiles: Sequence[Tile], sam: CachedSam, steps: int, rng: Generator, label: str
) -> BlockHead:
    """Train the block head on random crops of the grid of SAM's tokens."""

    def tokens_of(tile: Tile) -> list[Tensor]:
        return block_tokens(sam.features(tile.record), sam.decoder.stretches)

    classes, samples = len(tiles[0].labelling.classes), []
    for tile in tiles:
        tokens = [each.flatten(0, 1) for each in tokens_of(tile)]
        drawn = rng.permutation(len(tokens[0]))[: _SAMPLED_TOKENS // len(tiles)]
        samples.append([each[drawn] for each in tokens])
    head = BlockHead([each.shape[1] for each in samples[0]], classes).to(sam.decoder.device)
    head.fit_projections(map(torch.cat, zip(*samples, strict=True)))
    inputs = [head.project(tokens_of(tile)) for tile in tiles]
    planes = (tile.planes[[*range(3, 3 + classes), -1]].float() for tile in tiles)
    targets = [
        functional.adaptive_avg_pool2d(each, (len(grid), grid.shape[1])).to(grid.device)
        for each, grid in zip(planes, inputs, strict=True)
    ]
    height, width = np.min([each.shape[:2] for each in inputs] + [(_TOKEN_CROP,) * 2], axis=0)
    trained = [each for each in head.parameters() if each.requires_grad]
    optimiser = torch.optim.AdamW(trained, _BLOCK_RATE, weight_decay=0.1, fused=True)
    for step in track(range(steps), label):
        crops = []
        for index in rng.integers(len(tiles), size=_TOKEN_CROPS):
            room = np.subtract(inputs[index].shape[:2], (height, width))
            # Drawn from a wider range, so that the edges are seen about as often as the middle.
            top, left = rng.integers(-8, room + 9).clip(0, room)
            rows, columns = slice(top, top + height), slice(left, left + width)
            crops.append((inputs[index][rows, columns], targets[index][:, rows, columns]))
        values, shares = map(torch.stack, zip(*crops, strict=True))
        flips = tuple(axis for axis in (-2, -1) if rng.random() < 0.5)
        optimiser.zero_grad()
        _loss(head(values, flips, rng.random() < 0.5), shares).backward()
        optimiser.param_groups[0]["lr"] = _BLOCK_RATE * schedule(step, steps)
        optimiser.step()
    return head


def _length(filters: Tensor) -> float:
    return float(filters.detach().norm()) / len(filters) ** 0.5


def _loss(logits: Tensor, planes: Tensor) -> Tensor:
    """Average each output's loss, against planes as a tile has them after its photo."""
    targets = (planes[:, :-1] / 255).where(planes[:, -1:] > 127, -1)
    return torch.stack(list(map(segmentation_loss, logits.unbind(1), targets.unbind(1)))).mean()


def _crop(tile: Tile, rng: Generator) -> Tensor:
    """Cut a random crop of a tile's planes, turned, mirrored and recoloured at random."""
    shape, half = np.array(tile.planes.shape[1:]), _CROP_SIDE // 2
    centre = rng.integers(shape)
    if tile.anchors and rng.random() < _NEAR_SHARE:
        anchors = tile.anchors[rng.integers(len(tile.anchors))]
        centre = rng.choice(anchors) + rng.integers(-_CROP_SIDE // 3, _CROP_SIDE // 3, 2)
    # A crop reaches a little past the edge, and is centred on a tile that is smaller than itself.
    margin = np.minimum(half - half // 8, shape // 2)
    centre = centre.clip(margin, shape - margin)
    angle, zoom = int(rng.integers(4)) * np.pi / 2, 1.0
    if rng.random() < _WARPED_SHARE:
        angle, zoom = rng.uniform(0, 2 * np.pi), np.exp(rng.uniform(-1, 1) * _MOST_LOG_ZOOM)
    turn = zoom * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    turn[0] *= rng.choice([-1, 1])

    low, high = (centre - _CROP_SIDE).clip(0), np.minimum(centre + _CROP_SIDE, shape)
    near = tile.planes[None, :, low[0] : high[0], low[1] : high[1]].float()
    offsets = np.arange(_CROP_SIDE) - half + 0.5
    places = np.dstack(np.meshgrid(offsets, offsets)) @ turn + (centre - low)[::-1]
    grid = torch.from_numpy(2 * places / (high - low)[::-1] - 1).float()
    crop = functional.grid_sample(near, grid[None], padding_mode="reflection", align_corners=False)[
        0
    ]
    crop[-1] *= (grid.abs() < 1).all(dim=-1)
    crop[:3] = _recoloured(crop[:3], rng)
    return crop


def _recoloured(pixels: Tensor, rng: Generator) -> Tensor:
    saturation, contrast, brightness = np.exp(rng.normal(0, (_SATURATION, _CONTRAST, _BRIGHTNESS)))
    pixels = pixels.mean(dim=0).lerp(pixels, saturation)
    pixels = pixels.mean().lerp(pixels, contrast)
    return pixels * pixels.new_tensor(brightness * np.exp(rng.normal(0, _TINT, (3, 1, 1))))
