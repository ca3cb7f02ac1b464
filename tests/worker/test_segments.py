from hypothesis import given
from hypothesis import strategies as st

from steadyfit.spec.training import Training
from steadyfit_worker.segments import Segment, plan_segment


@given(st.data(), st.integers(2, 200), st.integers(1, 9), st.floats(1e-5, 1e4), st.sampled_from([650, 10**6, 10**9]))
def test_a_segment_covers_every_replica_once_and_stays_in_its_round(data, count, workers, pace, size):
    every = data.draw(st.none() | st.integers(1, 30))
    training = Training(epochs=50, restarts=every and {"every": every}, measure_every=data.draw(st.integers(1, 9)))
    first = data.draw(st.integers(0, 50))
    segment = plan_segment(training, first, (count, size), pace, workers)
    if segment is None:
        assert workers == 1
        return
    assert [replica for shard in segment.shards for replica in shard] == list(range(count))
    assert len(segment.shards) >= min(workers, count)
    assert max(map(len, segment.shards)) - min(map(len, segment.shards)) <= 1 <= min(map(len, segment.shards))
    assert segment.epochs[0] == first
    assert 1 <= segment.epochs[-1] <= 50
    assert training.round_of(segment.epochs[-1]) == training.round_of(first)


def test_a_segment_is_bounded_by_time_and_by_the_snapshots_that_may_pile_up():
    training, halves = Training(epochs=1000), [range(4), range(4, 8)]
    assert plan_segment(training, 11, (8, 1000), 7.5, 2) == Segment(
        range(11, 21), halves
    )  # 4 × 7.5 s × 10 is five minutes
    assert plan_segment(training, 11, (8, 2**25), 0.1, 2) == Segment(range(11, 15), halves)  # 1 GiB an epoch
    assert plan_segment(training, 11, (8, 1000), 25, 2) == Segment(
        range(11, 12), [range(n, n + 2) for n in (0, 2, 4, 6)]
    )


def test_a_shard_keeps_every_thread_busy():
    def shards(count, pace, workers):
        segment = plan_segment(Training(epochs=100), 1, (count, 1000), pace, workers, at_once=4)
        return segment and segment.shards

    assert shards(10, 500, 1) == [range(4), range(4, 8), range(8, 10)]
    assert shards(8, 1, 5) == [range(4), range(4, 8)]
    assert shards(4, 500, 2) is None
