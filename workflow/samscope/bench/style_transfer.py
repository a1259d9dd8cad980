"""Batched style transfer beside the textbook loop, which the tests also take as their reference."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import skimage.data
import torch
import torchvision
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from samscope.bench.timing import Comparison, Options, best_times
from samscope.core.images import IMAGENET_MEAN, IMAGENET_STD, RGB
from samscope.models.vgg import StyleFeatures
from samscope.models.weights import find_weights
from samscope.papers.limits.experiments.composites import alphas
from samscope.papers.limits.experiments.style_transfer import STARTING_LOSS, Style

# The side and the evaluations. A CPU would take an hour over the paper's.
_SIZES = {"cpu": (128, 20), "cuda": (512, 320)}


def compare_style_transfer(options: Options) -> Iterator[Comparison]:
    """Time style transfer at eight intensities beside the textbook loop."""
    side, evaluations = _SIZES[options.device.type]
    photo, texture = (
        np.array(Image.fromarray(image).convert("RGB").resize((side, side)))
        for image in (skimage.data.chelsea(), skimage.data.brick())
    )
    vgg = random_vgg().to(options.device)
    with tempfile.TemporaryDirectory() as folder:
        path = save_vgg(vgg, Path(folder, "vgg19.pth"))
        network = StyleFeatures(
            find_weights("vgg19", str(path)), options.device, options.float_precision
        )
    losses = {}

    def run_textbook() -> None:
        losses["textbook"] = [
            min(textbook_transfer(vgg, photo, texture, alpha, evaluations)[0])
            for alpha in alphas(8)
        ]

    def run_ours() -> None:
        style = Style(network, texture)
        losses["ours"] = style.transfer(photo, alphas(8), evaluations).loss.tolist()

    times = best_times(run_textbook, run_ours, rounds=2)
    gap = np.median(np.abs(np.divide(losses["ours"], losses["textbook"]) - 1))
    yield Comparison(
        f"style transfer, 8 images, {side} px, {evaluations} evaluations, random VGG19, "
        f"{options.float_precision}",
        "torch.optim.LBFGS, one image at a time",
        times[0],
        times[1],
        f"final losses differ by {gap:.1%} (median)",
    )


def random_vgg() -> nn.Sequential:
    """Build torchvision's VGG19 up to its fifth convolution, with random weights."""
    torch.manual_seed(0)
    layers = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["E"][:7])[:11]
    for layer in layers:
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out")
    return layers.requires_grad_(False)


def save_vgg(vgg: nn.Sequential, path: Path) -> Path:
    torch.save(vgg.state_dict(prefix="features."), path)
    return path


def textbook_transfer(
    vgg: nn.Sequential, photo: RGB, texture: RGB, alpha: float, evaluations: int
) -> tuple[list[float], Tensor]:
    """Run PyTorch's own L-BFGS, and return each evaluation's loss and the last (H, W, 3) image."""
    device = next(vgg.parameters()).device
    image, style_image = (
        (torch.tensor(pixels, device=device).permute(2, 0, 1)[None] / 255).contiguous()
        for pixels in (photo, texture)
    )
    content_target = _convolutions(vgg, image)[3]
    style_targets = [_gram(layer) for layer in _convolutions(vgg, style_image)]
    optimiser = torch.optim.LBFGS([image.requires_grad_()])
    losses: list[float] = []

    def evaluate() -> Tensor:
        image.detach().clamp_(0, 1)
        optimiser.zero_grad()
        layers = _convolutions(vgg, image)
        style = sum(map(functional.mse_loss, map(_gram, layers), style_targets))
        content = functional.mse_loss(layers[3], content_target)
        loss = (content + alpha * style) / (1 + alpha)
        losses.append(loss.item())
        scaled = loss * (STARTING_LOSS / losses[0])
        scaled.backward()
        return scaled

    while len(losses) < evaluations:
        optimiser.step(evaluate)
    return losses[:evaluations], image.detach()[0].permute(1, 2, 0).clamp(0, 1)


def _convolutions(vgg: nn.Sequential, image: Tensor) -> list[Tensor]:
    values = torchvision.transforms.functional.normalize(image, IMAGENET_MEAN, IMAGENET_STD)
    outputs = []
    for layer in vgg:
        values = values.relu() if isinstance(layer, nn.ReLU) else layer(values)
        if isinstance(layer, nn.Conv2d):
            outputs.append(values)
    return outputs


def _gram(layer: Tensor) -> Tensor:
    channels = layer[0].flatten(1)
    return channels @ channels.T / channels.numel()
