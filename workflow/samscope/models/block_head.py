"""A small network that draws a coarse mask from the outputs of the encoder's later blocks.

Those outputs know more than the final embedding of what a thing is, such as a road and not a roof.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from samscope.models.devices import exact_fp32
from samscope.models.encoder import Features, fitted_shape, is_block

TOKENS_ACROSS = 64
# Logits are averaged over these flips of the last two axes.
FLIPS = ((), (-1,), (-2,), (-2, -1))
# A few images could be learned by heart from thousands of channels, so each block keeps this many.
_COMPONENTS = 96
_WIDTH, _DILATIONS = 32, (1, 2, 4, 8)
_DROPOUT, _SHIFT = 0.3, 0.3


def block_tokens(features: Features, stretches: bool) -> list[Tensor]:
    """Return each block's normalised (h, w, channels) tokens, less those of SAM's padding."""
    height, width = fitted_shape(features.image_shape, stretches, TOKENS_ACROSS)
    names = sorted(filter(is_block, features.maps), key=lambda name: int(name.partition("_")[2]))
    grids = (
        # The last block of SAM 2.1 is half as fine.
        functional.interpolate(features.maps[name][None].float(), TOKENS_ACROSS, mode="bilinear")
        for name in names
    )
    tokens = (grid[0, :, :height, :width].permute(1, 2, 0) for grid in grids)
    return [functional.layer_norm(each, each.shape[-1:]) for each in tokens]


class BlockHead(nn.Module):
    """Each block's principal components, and dilated convolutions to each token's logits."""

    def __init__(self, channels: Sequence[int], classes: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(n, min(n, _COMPONENTS)) for n in channels)
        self.projections.requires_grad_(False)
        self.first = nn.Conv2d(sum(min(n, _COMPONENTS) for n in channels), _WIDTH, 1)
        self.context = nn.ModuleList(nn.Conv2d(_WIDTH, _WIDTH, 3, 1, n, n) for n in _DILATIONS)
        self.last = nn.Conv2d(_WIDTH, classes, 1)

    @classmethod
    def from_state(cls, state: Mapping[str, Tensor]) -> Self:
        count = sum(key.startswith("projections.") for key in state) // 2
        channels = [state[f"projections.{n}.weight"].shape[1] for n in range(count)]
        head = cls(channels, len(state["last.bias"]))
        head.load_state_dict(state)
        return head

    @torch.no_grad()
    def fit_projections(self, samples: Iterable[Tensor]) -> None:
        """Set each block's projection to the principal components of (n, channels) tokens."""
        for projection, tokens in zip(self.projections, samples, strict=True):
            assert isinstance(projection, nn.Linear)
            mean, scale = tokens.mean(dim=0), tokens.std(dim=0) + 1e-6
            standard, kept = (tokens - mean) / scale, projection.out_features
            variances, axes = torch.linalg.eigh(standard.T @ standard / len(tokens))
            # Halfway to whitening, which lifts the weak components without drowning the strong.
            axes = axes[:, -kept:] / variances[-kept:].clamp(min=1e-3) ** 0.25
            axes /= (standard @ axes).std() + 1e-6
            projection.weight.copy_(axes.T / scale)
            projection.bias.copy_(-projection.weight @ mean)

    def project(self, tokens: Sequence[Tensor]) -> Tensor:
        """Reduce the blocks' tokens to one (h, w, components) input."""
        pairs = zip(self.projections, tokens, strict=True)
        return torch.cat([each(x.to(self.last.weight.device)) for each, x in pairs], dim=-1)

    @torch.no_grad()
    def draw(self, features: Features, stretches: bool, size: Sequence[int]) -> Tensor:
        """Compute an image's (1, classes, *size) logits."""
        inputs = self.project(block_tokens(features, stretches))[None]
        with exact_fp32():
            logits = torch.stack([self(inputs, flips) for flips in FLIPS]).mean(dim=0)
        return functional.interpolate(logits, tuple(size), mode="bilinear")

    def forward(
        self, inputs: Tensor, flips: tuple[int, ...] = (), transposes: bool = False
    ) -> Tensor:
        """Compute (B, classes, h, w) logits. The grid is flipped on its way, and flipped back."""
        values = inputs.permute(0, 3, 1, 2)
        if self.training:  # Each photo has its own light and colours, which shift its features.
            values = values + _SHIFT * torch.randn_like(values[..., :1, :1])
        values = functional.dropout2d(values, _DROPOUT, self.training)
        values = functional.gelu(self.first(values)).flip(flips)
        values = (values.mT if transposes else values).contiguous(memory_format=torch.channels_last)
        for layer in self.context:
            values = values + functional.gelu(layer(values))
        logits = self.last(values)
        return (logits.mT if transposes else logits).flip(flips)
