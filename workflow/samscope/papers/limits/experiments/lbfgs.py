"""L-BFGS for a batch of independent problems, with no line search and no wait for the device.

Each problem takes the steps that `torch.optim.LBFGS` would take with its defaults. The two-loop
recursion is replaced by its compact form (Byrd, Nocedal and Schnabel, 1994), which reads the
history in two matrix products rather than in hundreds of small ones.
"""

import torch
from torch import Tensor

HISTORY = 100
_MIN_CURVATURE = 1e-10
_MIN_GRADIENT = 1e-7
_MIN_DESCENT = 1e-9


class BatchedLBFGS:
    """The optimiser's history of steps (s) and of the changes of gradient that they brought (y).

    `first_step` sets the mean size of the first step's elements, in place of PyTorch's rule.
    """

    def __init__(
        self, like: Tensor, history: int = HISTORY, first_step: float | None = None
    ) -> None:
        self._first_step = first_step
        batch, size = like.shape
        # A ring buffer with each slot's s and y. A rejected pair leaves zeros, which do nothing.
        self._pairs = like.new_zeros(batch, history, 2, size)
        # Products of slot i's s and y with slot j's y.
        self._products = like.new_zeros(batch, history, 2, history, dtype=torch.float64)
        self._scale = like.new_ones(batch, 1, 1, dtype=torch.float64)
        self._count = 0
        self._last: tuple[Tensor, Tensor] | None = None

    def step(self, gradient: Tensor) -> Tensor:
        """Return the (B, n) step to add, which is zero for a problem that has stopped."""
        if self._last is None:
            direction = -gradient
            step = direction / gradient.abs().sum(dim=1, keepdim=True).clamp(min=1)
            if self._first_step:
                step = (
                    step * self._first_step / step.abs().mean(dim=1, keepdim=True).clamp(min=1e-30)
                )
        else:
            last_step, last_gradient = self._last
            step = direction = self._direction(last_step, gradient - last_gradient, gradient)
        self._last = step, gradient
        descends = (gradient * direction).sum(dim=1) <= -_MIN_DESCENT
        is_moving = descends & (gradient.abs().amax(dim=1) > _MIN_GRADIENT)
        return torch.where(is_moving[:, None], step, 0)

    def _direction(self, s: Tensor, y: Tensor, gradient: Tensor) -> Tensor:
        history = self._pairs.shape[1]
        slot = self._count % history
        self._count += 1
        filled = min(self._count, history)
        is_curved = ((s * y).sum(dim=1) > _MIN_CURVATURE)[:, None, None]
        self._pairs[:, slot] = torch.where(is_curved, torch.stack([s, y], dim=1), 0)

        pairs = self._pairs[:, :filled].flatten(1, 2)
        probes = torch.stack([self._pairs[:, slot, 1], gradient], dim=1)
        with_y, with_gradient = (probes @ pairs.mT).double().unflatten(2, (filled, 2)).unbind(1)
        self._products[:, :filled, :, slot] = with_y
        self._products[:, slot, 1, :filled] = with_y[..., 1]
        latest_scale = (with_y[:, slot, 0] / with_y[:, slot, 1])[:, None, None]
        self._scale = torch.where(is_curved, latest_scale, self._scale)

        # Oldest first, which makes the matrix of s.y products triangular.
        shift = slot + 1
        products = self._products[:, :filled, :, :filled].roll((-shift, -shift), dims=(1, 3))
        weights = self._weights(products, with_gradient.roll(-shift, dims=1)).roll(shift, dims=1)
        correction = weights.flatten(1)[:, None].to(pairs.dtype) @ pairs
        return -(self._scale.to(pairs.dtype) * gradient[:, None] + correction)[:, 0]

    def _weights(self, products: Tensor, with_gradient: Tensor) -> Tensor:
        """Compute how much of each s and y the inverse Hessian adds to the scaled gradient."""
        sy, yy = products.unbind(2)
        sg, yg = with_gradient.split(1, dim=2)
        curvature = sy.diagonal(dim1=1, dim2=2)
        upper = sy.triu() + torch.diag_embed(curvature == 0)
        alpha = torch.linalg.solve_triangular(upper, sg, upper=True)
        residual = curvature[..., None] * alpha - self._scale * (yg - yy @ alpha)
        of_s = torch.linalg.solve_triangular(upper.mT, residual, upper=False)
        return torch.cat([of_s, -self._scale * alpha], dim=2)
