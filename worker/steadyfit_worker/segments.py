"""Plan how the next epochs of a network's training are split into shards. The plan changes no result."""

import math
import time
from dataclasses import dataclass
from itertools import pairwise

from steadyfit.spec.training import Training
from steadyfit.stability.trainer import Trainer
from steadyfit.training.subsets import Subsets

# A shard can store a checkpoint only between epochs, so it gets no more replicas than fit in this.
_EPOCH_SECONDS = 60
# After each segment the split is planned anew, for the workers that are live by then.
_SEGMENT_SECONDS = 300
# The most that waits to be reduced, should one shard do its whole segment before another starts.
_SNAPSHOT_BYTES = 4 * 2**30
_SLOTS_TIMED = 128


@dataclass(frozen=True)
class Segment:
    """A range of epochs, and the range of replicas that each shard trains through them."""

    epochs: range
    shards: list[range]


def plan_segment(
    training: Training, first: int, shape: tuple[int, int], pace: float, workers: int, at_once: int = 1
) -> Segment | None:
    """Plan the segment that starts at the epoch `first`, or return None if training should not be split.

    `shape` is that of the weights [R, m], and `pace` is the seconds that `at_once` replicas take for one epoch. They
    train together, so a shard gets a multiple of that number.
    """
    count, size = shape
    groups = math.ceil(count / at_once)
    shards = min(workers * math.ceil(groups * pace / _EPOCH_SECONDS / workers), groups)
    if shards <= 1 or first > training.epochs:
        return None
    by_time = int(_SEGMENT_SECONDS / pace / math.ceil(groups / shards)) if shards <= workers else 1
    by_bytes = _SNAPSHOT_BYTES // (4 * count * size) * training.measure_every
    last = min(max(first, 1) + max(min(by_time, by_bytes), 1) - 1, training.end_of_round(first))
    cuts = (min(groups * number // shards * at_once, count) for number in range(shards + 1))
    return Segment(range(first, last + 1), [range(*ends) for ends in pairwise(cuts)])


def measure_pace(trainer: Trainer) -> float:
    """Return the seconds to train and measure `at_once` replicas for one epoch, extrapolated from timing a few rows."""
    timed = trainer.checkpoint.replicas[: trainer.at_once]
    subsets, state = trainer.subsets(trainer.checkpoint.next_epoch).of(timed), trainer.checkpoint.part(timed).state
    slots = min(subsets.kept.shape[1], _SLOTS_TIMED, 2 * trainer.learner.model.network.pass_size.rows)
    few = Subsets(subsets.rows[:, :slots], subsets.kept[:, :slots], subsets.slots_per_row)
    engine = trainer.learner.engine(few, trainer.at_once)
    seconds = math.inf
    for _ in range(2):  # the first pass also sets the kernels up
        started = time.perf_counter()
        engine.loss_sums(engine.advance(state, state.epoch + 1))
        seconds = min(seconds, time.perf_counter() - started)
    scored = len(trainer.data.test) / 4  # a row takes four passes above, counting the backward one twice
    return float(seconds / slots * (subsets.kept.shape[1] + scored * subsets.slots_per_row))
