"""Gatys-style transfer of one texture onto one image, at several intensities at once.

Images, losses and the optimiser are in fp32, whatever the network's precision.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from samscope.core.cache import Arrays, Cache
from samscope.core.code_hash import code_hash
from samscope.core.images import RGB
from samscope.core.messages import track
from samscope.core.stand_ins import departure
from samscope.core.table_files import write_table
from samscope.datasets.object_set import OBJECT_KEY, ImageRecord, read_variants, write_object_set
from samscope.models.devices import Batcher, exact_fp32, float_precision, resolve_device
from samscope.models.vgg import StyleFeatures
from samscope.models.weights import Weights
from samscope.papers.limits.experiments.composites import COMPOSITES, alphas, variant_name
from samscope.papers.limits.experiments.lbfgs import HISTORY, BatchedLBFGS

# The paper's weights sum to 1, which leaves gradients under L-BFGS's absolute tolerances, so that
# an image may never move. Each loss is scaled to start here instead. Its minimum stays put.
STARTING_LOSS = 1000.0
_CONTENT_LAYER = 3
# L-BFGS's own first step is far too small for bf16 to show, so there it is one grey level.
_FIRST_STEPS = {torch.float32: None, torch.bfloat16: 1 / 255}

_MEASURES = ["composite", "intensity", "alpha", "iterations", "pixel_change", "balancing_alpha"]


@dataclass(frozen=True)
class Transfer:
    """The result for each alpha: the (H, W, 3) iterate of lowest loss, and how it was reached."""

    images: Tensor
    loss: Tensor
    style_loss: Tensor
    iterations: Tensor


class Style:
    """A texture's Gram matrices, computed once for all the images that take its style."""

    def __init__(self, network: StyleFeatures, texture: RGB, scale: float = 1) -> None:
        # A Gram matrix sums over every pixel, and cuBLAS would add its partial sums in bf16.
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
        self._network = network
        self._scale = scale
        self._texture = self._to_tensor(texture)
        with exact_fp32():
            self._grams = [_gram(layer) for layer in self._layers(self._texture)]

    @exact_fp32()
    def transfer(self, photo: RGB, alphas: Sequence[float], evaluations: int) -> Transfer:
        """Optimise one copy of the photo for each alpha, in one batch."""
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
        """Find the alpha at which both losses pull equally, halfway from photo to texture."""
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


def style_image(
    style: Style, photo: RGB, alphas: Sequence[float], evaluations: int, batcher: Batcher
) -> Arrays:
    """Style one photo at every alpha, and return the 8-bit images with how each was reached."""
    results = list(batcher.map(partial(style.transfer, photo, evaluations=evaluations), alphas))
    images = torch.cat([(each.images * 255).round().byte() for each in results]).cpu().numpy()
    return {
        "images": images,
        "iterations": torch.cat([each.iterations for each in results]).cpu().numpy(),
        "pixel_change": np.abs(images.astype(int) - photo).mean(axis=(1, 2, 3)),
        "balancing_alpha": np.full(len(alphas), style.balancing_alpha(photo)),
    }


def transfer_style(
    composites: Path,
    weights: Path,
    out: Path,
    transfers: Path,
    *,
    shard: dict[str, Any],
    dataset: dict[str, Any],
    cache_dir: str,
    device: str,
    precision: str,
) -> None:
    """Write each composite at every intensity, and a table of how each optimisation went."""
    model, hardware = Weights.from_record(weights), resolve_device(device)
    precision = float_precision(precision, hardware)
    network = StyleFeatures(model, hardware, precision)
    labels = [
        network.stand_in,
        # The paper gives no number, but says that it follows PyTorch's tutorial.
        departure("evaluations", dataset["evaluations"], 320, source="cited tutorial"),
        departure("intensities", dataset["intensities"], 8),
    ]
    styled, objects = Cache(Path(cache_dir)), read_variants(composites).values()
    levels = alphas(dataset["intensities"], dataset.get("extra_alpha"))
    batcher = Batcher(len(levels))

    def style(composite: ImageRecord, texture: ImageRecord) -> Arrays:
        target = Style(network, texture.pixels(), dataset["style_scale"])
        return style_image(target, composite.pixels(), levels, dataset["evaluations"], batcher)

    rows = []
    with write_object_set(out, shard["dataset"]) as writer:
        writer.carry_skipped(composites)
        for variants in track(objects, "style transfer"):
            for composite in (variants[name] for name in COMPOSITES):
                key = [
                    code_hash(transfer_style),
                    composite.digest,
                    variants["texture"].digest,
                    model.sha256,
                    dataset,
                    precision,
                ]
                made = styled.arrays(key, partial(style, composite, variants["texture"]))
                [(name, mask)] = composite.masks()
                for index, alpha in enumerate(levels):
                    variant = variant_name(composite.variant, index + 1)
                    record = replace(composite, image=name).derive(variant, *labels)
                    writer.add(record, made["images"][index], [(name, mask)])
                    outcome = [made[column][index] for column in _MEASURES[3:]]
                    rows.append(
                        [*record.key(name).values(), composite.variant, index + 1, alpha, *outcome]
                    )
    write_table(transfers, pd.DataFrame(rows, columns=[*OBJECT_KEY, *_MEASURES]))
    print(f"Styled {styled.made} of {len(objects) * len(COMPOSITES)} composites.")
