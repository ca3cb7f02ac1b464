"""Gradient clipping for a linear layer, without ever forming a row's own gradient.

Row i's gradient is the outer product e_i x_iᵀ of its error and its input, so the squared norm of a group's
summed gradient is Σ_ij (e_i·e_j)(x_i·x_j). Clipping is then a reweighting of the errors.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad


def sum_factors(total: Tensor, rows: Tensor, max_norm: float) -> Tensor:
    """Return the factors [R, 1, ...] that clip each replica's mean gradient to `max_norm`.

    `total` [R, ...] holds the gradients' sums, over `rows` [R] rows.
    """
    norms = torch.linalg.vector_norm(total, dim=tuple(range(1, total.ndim)), keepdim=True, dtype=torch.float64)
    return clip_factors(norms, rows.view(norms.shape), max_norm)


def dot_products(x: Tensor, group: int) -> Tensor:
    """Return the Gram matrix of each `group` consecutive rows of `x` [1 or R, n, features].

    The result is [1 or R, groups, group, group].
    """
    if group == 1:
        lengths: Tensor = torch.linalg.vector_norm(x, dim=2)
        return lengths.square()[:, :, None, None]
    x = torch.unflatten(pad(x, (0, 0, 0, short)) if (short := -x.shape[1] % group) else x, 1, (-1, group))
    return x @ x.mT


def group_squares(errors: Tensor, dots: Tensor) -> Tensor:
    """Return the squared norm [R, groups] of each group's gradient sum.

    `errors` is [R, classes, n], and `dots` comes from `dot_products`.
    """
    if dots.shape[-1] == 1:
        return (errors * errors).sum(dim=1) * dots[:, :, 0, 0]
    errors = _in_groups(errors, dots.shape[-1])
    if len(dots) > 1:
        return (torch.einsum("rcgi,rgij->rcgj", errors, dots) * errors).sum(dim=1).sum(dim=2)
    by_group = errors.flatten(0, 1).transpose(0, 1).contiguous()  # [groups, R × classes, group]
    return (by_group @ dots[0]).mul_(by_group).view(len(by_group), len(errors), -1).sum(dim=2).T


def masked_group_squares(errors: Tensor, x: Tensor, group: int, mask: Tensor) -> Tensor:
    """Return `group_squares` for a pruned layer. Weights where `mask` [classes, features] is 0 are not in the norm."""
    if group == 1:
        return (errors.square() * (mask @ x.square().mT)).sum(dim=1)
    # Each class sees other features, so it has its own dot products.
    each = zip(errors.unbind(dim=1), mask, strict=True)
    return torch.stack([group_squares(own[:, None], dot_products(x * seen, group)) for own, seen in each]).sum(dim=0)


def clip_errors(errors: Tensor, squares: Tensor, kept: Tensor, group: int, max_norm: float) -> Tensor:
    """Reweight errors [R, classes, n] in place, so each run of `group` slots has a mean gradient within `max_norm`.

    `kept` is [R, n]. Dropped rows must have zero error.
    """
    norms = squares.abs().sqrt()  # rounding can leave a zero slightly negative
    if group == 1:
        return errors.mul_(clip_factors(norms, kept, max_norm)[:, None])
    factors = clip_factors(norms, _in_groups(kept, group).sum(dim=2), max_norm)
    return errors.mul_(factors[:, :, None].expand(-1, -1, group).flatten(1)[:, None, : kept.shape[1]])


def _in_groups(values: Tensor, group: int) -> Tensor:
    """Reshape [..., n] to [..., groups, group], padding the last group with zeros."""
    return torch.unflatten(pad(values, (0, short)) if (short := -values.shape[-1] % group) else values, -1, (-1, group))


def clip_factors(sum_norms: Tensor, rows: Tensor, max_norm: float) -> Tensor:
    """Return min(1, max_norm / ‖mean gradient‖), from the norms of the gradient sums over `rows` rows."""
    allowed = rows.double() * max_norm
    factors = torch.where(sum_norms > allowed, allowed / sum_norms, 1.0)
    # A norm that overflowed must end as `diverged`, and not pass for a gradient clipped to zero.
    return torch.where(sum_norms.isfinite(), factors, torch.nan).float()
