"""Gatys-style transfer of one texture onto one image, at several intensities at once.

Images, losses and the optimiser are in fp32, whatever the network's precision.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from samscope.core.images import RGB
from samscope.models.hardware import exact_fp32
from samscope.models.style_features import StyleFeatures
from samscope.synthesis.lbfgs import HISTORY, BatchedLBFGS

# Part of every stored image's key. Raise it whenever a change alters the images.
STYLE_VERSION = 1
# The paper's weights sum to 1, which leaves gradients under L-BFGS's absolute tolerances, so that
# an image may never move. Each loss is scaled to start here instead. Its minimum stays put.
STARTING_LOSS = 1000.0
_CONTENT_LAYER = 3
# L-BFGS's own first step is far too small for bf16 to show, so there it is one grey level.
_FIRST_STEPS = {torch.float32: None, torch.bfloat16: 1 / 255}


@dataclass(frozen=True)
class Transfer:
    """For each alpha, the (H, W, 3) iterate of lowest finite loss, and how it was reached."""

    images: Tensor
    loss: Tensor
    style_loss: Tensor
    iterations: Tensor


class Style:
    """A texture's Gram matrices, computed once for all the images that take its style."""

    def __init__(self, network: StyleFeatures, texture: RGB, scale: float = 1) -> None:
        self._network = network
        self._scale = scale
        self._texture = self._to_tensor(texture)
        with exact_fp32():
            self._grams = [_gram(layer) for layer in self._layers(self._texture)]

    @exact_fp32()
    def transfer(self, photo: RGB, alphas: Sequence[float], evaluations: int) -> Transfer:
        content = self._to_tensor(photo)
        target = self._layers(content)[_CONTENT_LAYER]
        alpha = content.new_tensor(alphas)
        first_loss = alpha * self._losses(content, target)[1] / (1 + alpha)
        gain = STARTING_LOSS / first_loss.clamp(min=1e-20)
        images = content.repeat(len(alphas), 1, 1, 1)
        optimiser = BatchedLBFGS(
            images.flatten(1), min(evaluations, HISTORY), _FIRST_STEPS[self._network.dtype]
        )
        unreached = torch.full_like(alpha, torch.inf)
        best = Transfer(images, unreached, unreached, torch.zeros_like(alpha, dtype=torch.long))
        iterations = best.iterations
        for _ in range(evaluations):
            images = images.detach().clamp(0, 1).requires_grad_()
            content_loss, style_loss = self._losses(images, target)
            loss = (content_loss + alpha * style_loss) / (1 + alpha)
            [gradient] = torch.autograd.grad(loss @ gain, images)
            with torch.no_grad():
                best = _better(best, Transfer(images, loss, style_loss, iterations))
                step = optimiser.step(gradient.flatten(1))
                iterations = iterations + step.any(dim=1)
                images = images + step.view_as(images)
        return best

    @exact_fp32()
    def balancing_alpha(self, photo: RGB) -> float:
        """The alpha at which style and content pull equally hard, halfway from photo to texture."""
        content = self._to_tensor(photo)
        halfway = ((content + self._texture) / 2).requires_grad_()
        losses = self._losses(halfway, self._layers(content)[_CONTENT_LAYER])
        of_content, of_style = (
            torch.autograd.grad(loss, halfway, retain_graph=True)[0].norm() for loss in losses
        )
        return float(of_content / of_style)

    def _losses(self, images: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        layers = self._layers(images)
        style = [
            _mean_square(_gram(layer) - gram)
            for layer, gram in zip(layers, self._grams, strict=True)
        ]
        content = _mean_square(layers[_CONTENT_LAYER] - target)
        return content, self._scale * torch.stack(style).sum(dim=0)

    def _layers(self, images: Tensor) -> list[Tensor]:
        # Images are kept as (B, H, W, 3), so this view has the layout that convolves fastest.
        return self._network(images.permute(0, 3, 1, 2))

    def _to_tensor(self, image: RGB) -> Tensor:
        return torch.tensor(image, device=self._network.device)[None] / 255


class _Gram(torch.autograd.Function):
    """X'X for (B, pixels, channels). Autograd would take two products for its gradient, not one."""

    @staticmethod
    def forward(context: torch.autograd.function.FunctionCtx, pixels: Tensor) -> Tensor:
        context.save_for_backward(pixels)
        return pixels.mT @ pixels

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        [pixels], [gradient] = context.saved_tensors, gradients
        return pixels @ (gradient + gradient.mT)


def _gram(layer: Tensor) -> Tensor:
    return _Gram.apply(layer.flatten(2).mT).float() / layer[0].numel()


def _mean_square(difference: Tensor) -> Tensor:
    return difference.square().mean(dim=tuple(range(1, difference.ndim)), dtype=torch.float32)


def _better(best: Transfer, latest: Transfer) -> Transfer:
    improves = latest.loss < best.loss  # False for NaN.
    return Transfer(
        torch.where(improves[:, None, None, None], latest.images, best.images),
        torch.where(improves, latest.loss, best.loss),
        torch.where(improves, latest.style_loss, best.style_loss),
        torch.where(improves, latest.iterations, best.iterations),
    )
