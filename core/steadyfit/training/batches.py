"""How an epoch's slots (see `Subsets`) are cut into batches and clipping groups. All replicas share the cuts."""

from typing import assert_never

from steadyfit.base.arrays import Indices
from steadyfit.base.random_streams import shuffled, stream
from steadyfit.spec.training import BatchClipping, Clipping, GroupClipping, SampleClipping
from steadyfit.training.subsets import Subsets


def epoch_order(subsets: Subsets, batch_size: int | None, seed: int, epoch: int) -> Indices | None:
    """Return the order of the slots in this epoch, or None for a full batch, which keeps its order and its groups."""
    slots = subsets.kept.shape[1]
    return shuffled(stream(seed, "batches", epoch), slots) if batch_slots(subsets, batch_size) < slots else None


def batch_slots(subsets: Subsets, batch_size: int | None) -> int:
    """Return the number of slots in a batch that holds `batch_size` rows on average. None means all slots."""
    slots = subsets.kept.shape[1]
    return slots if batch_size is None else min(batch_size * subsets.slots_per_row, slots)


def group_slots(subsets: Subsets, clipping: Clipping, batch: int) -> int:
    """Return the number of slots in a clipping group, within batches of `batch` slots."""
    match clipping:
        case BatchClipping():
            return batch
        case SampleClipping() | GroupClipping(group_size=1):
            return 1
        case GroupClipping(group_size=size):
            return min(size * subsets.slots_per_row, batch)
        case _:
            assert_never(clipping)
