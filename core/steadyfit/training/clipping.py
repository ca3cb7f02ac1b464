"""Gradient clipping for a linear layer, without ever forming a row's own gradient.

Row i's gradient is the outer product e_i x_iᵀ of its error and its input, so the squared norm of a group's
summed gradient is Σ_ij (e_i·e_j)(x_i·x_j). Clipping is then a reweighting of the errors.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad


def clip_gradient_sum(total: Tensor, rows: Tensor, max_norm: float) -> Tensor:
    """Scale each replica's gradient sum [R, classes, features] over `rows` [R], so its mean fits `max_norm`."""
    norms = torch.linalg.vector_norm(total, dim=(1, 2), dtype=torch.float64)
    return total * clip_factors(norms, rows, max_norm)[:, None, None]


def clip_errors(errors: Tensor, x: Tensor, kept: Tensor, group: int, max_norm: float, mask: Tensor | None) -> Tensor:
    """Reweight errors [R, classes, n] so that each run of `group` slots has a mean gradient within `max_norm`.

    x is [1 or R, n, features] and `kept` is [R, n]. Dropped rows must have zero error. Weights where `mask`
    [classes, features] is 0 are pruned, and take no part in a norm.
    """
    if group == 1:
        if mask is None:
            norms = errors.square().sum(dim=1).sqrt() * torch.linalg.vector_norm(x, dim=2)
        else:
            norms = (errors.square() * (mask @ x.square().mT)).sum(dim=1).sqrt()
        return errors * clip_factors(norms, kept, max_norm)[:, None]

    slots = kept.shape[1]
    if short := -slots % group:
        errors, x, kept = pad(errors, (0, short)), pad(x, (0, 0, 0, short)), pad(kept, (0, short))
    errors = torch.unflatten(errors, 2, (-1, group))  # [R, classes, groups, group]
    x = torch.unflatten(x, 1, (-1, group))  # [1 or R, groups, group, features]
    if mask is None:
        squares = (torch.einsum("rcgi,rgij->rcgj", errors, x @ x.mT) * errors).sum(dim=(1, 3))
    else:  # each class sees other features, so it has its own dot products
        each = zip(errors.unbind(dim=1), mask, strict=True)
        squares = torch.stack([torch.einsum("rgi,rgij,rgj->rg", e, (x * seen) @ x.mT, e) for e, seen in each]).sum(
            dim=0
        )
    norms = squares.abs().sqrt()  # rounding can leave a zero slightly negative
    factors = clip_factors(norms, torch.unflatten(kept, 1, (-1, group)).sum(dim=2), max_norm)
    return (errors * factors[:, None, :, None]).flatten(2)[:, :, :slots]


def clip_factors(sum_norms: Tensor, rows: Tensor, max_norm: float) -> Tensor:
    """min(1, max_norm / ‖mean gradient‖), from the norms of the gradient sums over `rows` rows."""
    allowed = rows.double() * max_norm
    factors = torch.where(sum_norms > allowed, allowed / sum_norms, 1.0)
    # A norm that overflowed must end as `diverged`, and not pass for a gradient clipped to zero.
    return torch.where(sum_norms.isfinite(), factors, torch.nan).float()
