"""A small U-Net that draws a mask at the photo's own resolution, with hints from SAM or none."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from samscope.core.images import RGB
from samscope.core.masks import Shape, fit_longest_side
from samscope.models.block_head import BlockHead
from samscope.models.encoder import INPUT_SIDE, fitted_shape

_WIDTHS = (8, 16, 32, 48)
# Of the coarsest level, where SAM's features join.
STRIDE = 2 ** (len(_WIDTHS) - 1)
# Logits are squeezed into this range, so that SAM's certainty can be overruled.
_LOGIT_LIMIT = 4.0
_PLANES = 8
_BLUR = 6

# Rows and columns of the head's input: top, left, height and width. It may reach past the edges.
Window = tuple[int, int, int, int]


@dataclass(frozen=True)
class HeadInput:
    """An image as the head sees it: at most 1024 px across, with SAM's embedding of it."""

    planes: Tensor
    embedding: Tensor
    # The share of SAM's square that the image fills, across and down.
    extent: tuple[float, float]

    @classmethod
    def of(cls, image: RGB, embedding: Tensor, stretches: bool) -> Self:
        """Prepare a photo's colours and its fine detail as the head's six planes."""
        shape = fit_longest_side(image.shape, min(max(image.shape[:2]), INPUT_SIDE))
        colours = cv2.resize(image, shape[::-1], interpolation=cv2.INTER_AREA).astype(np.float32)
        # Faint lines stand out once the slow changes of light are taken away.
        detail = colours - cv2.GaussianBlur(colours, (0, 0), _BLUR)
        scaled = [(colours - colours.mean((0, 1))) / 64, detail / (2 * np.abs(detail).mean() + 1)]
        planes = (
            torch.from_numpy(np.dstack(scaled).clip(-_LOGIT_LIMIT, _LOGIT_LIMIT))
            .permute(2, 0, 1)
            .half()
        )
        height, width = fitted_shape(image.shape, stretches)
        extent = width / INPUT_SIDE, height / INPUT_SIDE
        return cls(planes.to(embedding.device), embedding, extent)

    @property
    def shape(self) -> Shape:
        return self.planes.shape[1], self.planes.shape[2]

    def scale_box(self, box: np.ndarray, shape: Shape) -> np.ndarray:
        """Bring a box from an image of that shape to this input's whole pixels."""
        scale = np.divide(self.shape, shape)[::-1]
        corners = np.array([np.floor(box[:2] * scale), np.ceil((box[2:] + 1) * scale) - 1])
        return corners.clip(0, np.subtract(self.shape[::-1], 1)).astype(int).ravel()

    def inputs(
        self, window: Window, box: np.ndarray | None, logits: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return a window's fine planes and coarse embedding. `box` comes from `scale_box`."""
        rows, columns = self._indices(window)
        photo = self.cut(self.planes, window).float()
        in_box = sam_mask = torch.zeros_like(photo[:1])
        if box is not None:
            x0, y0, x1, y1 = box.tolist()
            in_box = in_box + ((y0 <= rows) & (rows <= y1))[:, None] * (
                (x0 <= columns) & (columns <= x1)
            )
        if logits is not None:
            sam_mask = (self._sample(logits[None], rows, columns) / _LOGIT_LIMIT).tanh()
        centres = (each.view(-1, STRIDE).float().mean(dim=1) for each in (rows, columns))
        return torch.cat([photo, in_box, sam_mask]), self._sample(self.embedding, *centres)

    def cut(self, planes: Tensor, window: Window) -> Tensor:
        """Cut a window out of planes, repeating their edge where it reaches past them."""
        top, left, height, width = window
        if min(top, left) >= 0 and top + height <= self.shape[0] and left + width <= self.shape[1]:
            return planes[:, top : top + height, left : left + width]
        rows, columns = self._indices(window)
        return planes[:, rows][:, :, columns]

    def _indices(self, window: Window) -> tuple[Tensor, Tensor]:
        top, left, height, width = window
        rows = torch.arange(top, top + height, device=self.planes.device)
        columns = torch.arange(left, left + width, device=self.planes.device)
        return rows.clamp(0, self.shape[0] - 1), columns.clamp(0, self.shape[1] - 1)

    def _sample(self, square: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        """Sample maps that cover SAM's square input at these rows and columns."""
        across = (columns + 0.5) * self.extent[0] / self.shape[1]
        down = (rows + 0.5) * self.extent[1] / self.shape[0]
        grid = 2 * torch.stack(torch.meshgrid(across, down, indexing="xy"), dim=-1) - 1
        return functional.grid_sample(
            square[None].float(), grid[None], padding_mode="border", align_corners=False
        )[0]


class DetailHead(nn.Module):
    """The U-Net. `channels` are those of SAM's embedding.

    In a model of format 3 or 4 that needs no prompt, a head on SAM's `blocks` goes with this one.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        pairs = list(zip((_PLANES, *_WIDTHS), _WIDTHS, strict=False))
        self.down = nn.ModuleList(
            nn.Sequential(_layer(before, width, stride=1 + (level > 0)), _layer(width, width))
            for level, (before, width) in enumerate(pairs)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(width, before, 1) for before, width in pairs[:0:-1])
        self.up = nn.ModuleList(_layer(before, before) for before, _ in pairs[:0:-1])
        self.hint = _layer(channels, _WIDTHS[-1], size=1)
        self.out = nn.Conv2d(_WIDTHS[0], 1, 1)
        # It starts from SAM's own mask, where it is given one.
        self.trust = nn.Parameter(torch.tensor(1.0))
        nn.init.zeros_(self.out.weight)
        self.blocks: BlockHead | None = None

    @classmethod
    def from_state(cls, state: Mapping[str, Tensor]) -> Self:
        head = cls(state["hint.0.weight"].shape[1])
        of_blocks = {key[7:]: each for key, each in state.items() if key.startswith("blocks.")}
        head.blocks = BlockHead.from_state(of_blocks) if of_blocks else None
        head.load_state_dict(state)
        return head

    def forward(self, planes: Tensor, embedding: Tensor) -> Tensor:
        """Compute (B, H, W) logits."""
        levels = [planes.contiguous(memory_format=torch.channels_last)]
        for block in self.down:
            levels.append(block(levels[-1]))
        values = levels.pop()
        # With a few images, the head would learn them by heart from SAM's features. So in training
        # half of those are hidden, and for half of the crops all of them.
        hinted = self.hint(functional.dropout(embedding, 0.5, self.training))
        shown = torch.rand_like(hinted[:, :1, :1, :1]) < 0.5 if self.training else 0.5
        values = values + hinted * shown
        for narrow, block in zip(self.narrow, self.up, strict=True):
            values = block(levels.pop() + functional.interpolate(narrow(values), scale_factor=2))
        return _LOGIT_LIMIT * (self.out(values)[:, 0] + self.trust * planes[:, -1])


def _layer(before: int, after: int, stride: int = 1, size: int = 3) -> nn.Module:
    convolution = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))
