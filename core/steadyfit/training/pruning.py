"""Global pruning by L1 magnitude."""

import torch
from torch import Tensor

from steadyfit.base.errors import FieldError, SpecError
from steadyfit.models.network import Network


def pruning_mask(vector: Tensor, prunable: Tensor, amount: float) -> Tensor:
    """Return a mask [m] that is False for the share `amount` of the `prunable` entries that are nearest zero.

    Of entries with the same magnitude, the first are pruned.
    """
    candidates = torch.nonzero(prunable)[:, 0]
    smallest = vector[candidates].abs().argsort(stable=True)[: round(amount * len(candidates))]
    return torch.ones_like(prunable).index_fill_(0, candidates[smallest], False)


def prune_each(weights: Tensor, prunable: Tensor, amount: float) -> Tensor:
    """Return the weights [R, m] with each replica pruned by its own mask."""
    return torch.stack([torch.where(pruning_mask(vector, prunable, amount), vector, 0.0) for vector in weights])


def check_heads_survive(network: Network, masks: dict[str, Tensor]) -> None:
    """Raise `SpecError` if the masks remove every weight of a head.

    Without its head's weights a model learns nothing, and would pass for a very stable one.
    """
    for name in (f"{head}.weight" for head in network.heads):
        if name in masks and not masks[name].any():
            reason = f"This would remove all of {name}, so nothing could be learnt. Prune less, or prune `after`."
            raise SpecError([FieldError(("training", "pruning", "amount"), reason)])
