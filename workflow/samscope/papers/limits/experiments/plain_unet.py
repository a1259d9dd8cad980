"""The baseline that a user would train instead of tuning SAM: a plain U-Net on ResNet-18.

It has the ResNet's first three stages and a light decoder. It trains with AdamW on six crops at a
time, with cross-entropy plus Dice, and with flips, turns and changes of brightness.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from samscope.core.images import RGB
from samscope.core.masks import bounding_box, box_slices
from samscope.core.messages import track
from samscope.core.stand_ins import merge_stand_ins
from samscope.datasets.object_set import ImageRecord
from samscope.finetuning.muon import schedule
from samscope.finetuning.training import join_objects, objects_to_learn, segmentation_loss
from samscope.models.devices import exact_fp32
from samscope.models.resnet import ResNetEncoder, standardised
from samscope.models.unet import convolution_layer, padded, rescaled
from samscope.models.weights import Weights

PLAIN_UNET = "plain_unet"
STEPS = 700
_CROPS, _CROP_SIDE = 6, 128
_ENCODER_RATE, _DECODER_RATE = 5e-4, 2e-3
# Longer photos are shrunk to SAM's own input, and an object's box to this length.
_LONGEST_PHOTO, _BOX_SIDE = 1024, 160


class PlainUNet(nn.Module):
    """The network, with a logit for each of its `outputs` at every pixel."""

    def __init__(self, resnet: Weights, outputs: int) -> None:
        super().__init__()
        self.encoder = ResNetEncoder.pretrained(resnet)
        widths = (256 + 128, 64), (64 + 64, 32), (32 + 64, 16), (16 + 3, 16)
        self.decoder = nn.ModuleList(convolution_layer(*pair) for pair in widths)
        self.decoder.append(nn.Conv2d(16, outputs, 1))
        self.to(memory_format=torch.channels_last)

    def forward(self, pixels: Tensor) -> Tensor:
        inputs = standardised(pixels)
        skips = [inputs, *self.encoder(inputs)]
        values = skips.pop()
        for layer, skip in zip(self.decoder, skips[::-1], strict=False):
            values = functional.interpolate(values, scale_factor=2, mode="bilinear")
            values = layer(torch.cat([values, skip], dim=1))
        return self.decoder[-1](values)

    @torch.no_grad()
    @exact_fp32()
    def predict(self, image: RGB, scale: float = 1) -> NDArray[Any]:
        """Compute an image's (outputs, H, W) logits."""
        pixels = rescaled(torch.tensor(image).permute(2, 0, 1), scale)
        logits = self.eval()(padded(pixels).to(self.encoder.conv1.weight.device))
        logits = logits[..., : pixels.shape[1], : pixels.shape[2]]
        return functional.interpolate(logits, image.shape[:2], mode="bilinear")[0].cpu().numpy()


def train_plain_unet(
    examples: Iterable[tuple[RGB, NDArray[Any], float]],
    resnet: Weights,
    seed: int,
    device: torch.device,
    steps: int,
) -> PlainUNet:
    """Train on photos, each with (outputs, H, W) targets that are -1 where void, and a scale."""
    stacks = [_stacked(*each) for each in examples]
    rng = np.random.default_rng(seed)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = PlainUNet(resnet, len(stacks[0]) - 3).to(device)
    rates = (network.encoder, _ENCODER_RATE), (network.decoder, _DECODER_RATE)
    groups = [{"params": part.parameters(), "lr": rate} for part, rate in rates]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: schedule(step, steps))
    for _ in track(range(steps), "train a plain U-Net"):
        crops = [_crop(stacks[index], rng) for index in rng.integers(len(stacks), size=_CROPS)]
        batch = torch.stack(crops).to(device)
        with exact_fp32():
            optimiser.zero_grad()
            pairs = network(batch[:, :3]).unbind(1), batch[:, 3:].unbind(1)
            torch.stack(list(map(segmentation_loss, *pairs))).mean().backward()
        optimiser.step()
        scheduler.step()
    return network


def score_plain_unet(
    training: Sequence[ImageRecord],
    test: Sequence[ImageRecord],
    prompt: str,
    resnet: Weights,
    seed: int,
    device: torch.device,
) -> pd.DataFrame:
    """Train on some images and score others. With boxes, it sees each object's box alone."""
    examples = (each[2:] for each in _views(training, prompt))
    network, rows = train_plain_unet(examples, resnet, seed, device, STEPS), []
    for record, name, image, [targets], scale in _views(test, prompt):
        mask, truth = (network.predict(image, scale)[0] > 0) & (targets >= 0), targets > 0
        union = np.count_nonzero(mask | truth)
        labels = merge_stand_ins([record.stand_ins, resnet.stand_in])
        row = {"iou": np.count_nonzero(mask & truth) / union if union else 1.0}
        rows.append(record.key(name) | {"group": record.group, "stand_ins": labels} | row)
    return pd.DataFrame(rows)


def _views(
    records: Sequence[ImageRecord], prompt: str
) -> Iterator[tuple[ImageRecord, str, RGB, NDArray[Any], float]]:
    """Yield each object with the pixels that the network is shown, and their targets and scale."""
    for record in map(join_objects if prompt == "none" else objects_to_learn, records):
        pixels, void = record.pixels(), record.void()
        for name, mask in record.masks():
            targets = mask.astype(np.int8) - (False if void is None else void & ~mask)
            if prompt == "none":
                yield record, name, pixels, targets[None], min(_LONGEST_PHOTO / max(mask.shape), 1)
            else:
                box = box_slices(bounding_box(mask))
                scale = _BOX_SIDE / max(mask[box].shape)
                yield record, name, pixels[box], targets[box][None], scale


def _stacked(image: RGB, targets: NDArray[Any], scale: float) -> Tensor:
    """Stack a photo and its targets at their scale, with void added until they fill a crop."""
    pixels = rescaled(torch.tensor(image).permute(2, 0, 1), scale)
    below, right = (max(_CROP_SIDE - length, 0) for length in pixels.shape[1:])
    wanted, void = (rescaled(torch.tensor(each), scale) for each in (targets > 0, targets < 0))
    pixels = functional.pad(pixels, (0, right, 0, below), mode="replicate")
    wanted = functional.pad(wanted.where(void < 0.5, -1), (0, right, 0, below), value=-1)
    return torch.cat([pixels, wanted]).half()


def _crop(stack: Tensor, rng: Generator) -> Tensor:
    top, left = rng.integers(np.subtract(stack.shape[1:], _CROP_SIDE - 1))
    crop = stack[:, top : top + _CROP_SIDE, left : left + _CROP_SIDE].float()
    crop = crop.rot90(int(rng.integers(4)), (1, 2)).flip([2] if rng.random() < 0.5 else [])
    crop[:3] = crop[:3] * rng.uniform(0.8, 1.2) + rng.uniform(-20, 20)
    return crop
