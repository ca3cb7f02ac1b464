import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from steadyfit.data.splits import fixed_order, hold_out_test, split
from steadyfit.spec.data import Data
from steadyfit.spec.replicas import Replicas
from steadyfit.stability.sampling import draw_subsets

seeds = st.integers(0, 2**64 - 1)


def members(pool, seed=0, count=8, **sampling):
    return draw_subsets(Replicas(count=count, sampling=sampling), pool, seed).membership(pool)


@given(seeds, st.integers(1, 10), st.integers(1, 200))
def test_under_halves_each_record_is_in_exactly_half_of_the_replicas(seed, half, pool):
    assert (members(pool, seed, 2 * half, kind="halves").sum(axis=0) == half).all()


def test_under_halves_records_choose_independently_and_evenly():
    joined = members(60_000, count=4, kind="halves")
    patterns = np.packbits(joined, axis=0)[0]
    _, pairs = np.unique(patterns.reshape(-1, 2), axis=0, return_counts=True)
    assert len(pairs) == 36  # each of the six halves beside each of the six
    np.testing.assert_allclose(pairs, 30_000 / 36, rtol=0.15)
    assert len(set(joined.sum(axis=1))) > 1  # so a subset's size is not fixed


@given(seeds, st.integers(10, 90))
def test_random_subsets_have_the_size_and_differ(seed, size):
    drawn = members(100, seed, kind="random", size=size)
    assert (drawn.sum(axis=1) == size).all()
    assert len(np.unique(drawn, axis=0)) == 8


@given(seeds, st.integers(1, 20))
def test_removal_drops_rows_from_one_base_set(seed, removed):
    drawn = members(500, seed, kind="removal", size=100, removed=removed)
    assert (drawn.sum(axis=1) == 100 - removed).all()
    assert 100 - removed < drawn.any(axis=0).sum() <= 100


def test_identical_subsets_are_one_subset_and_default_to_the_pool():
    drawn = members(50, kind="identical", size=20)
    assert (drawn == drawn[0]).all()
    assert drawn[0].sum() == 20
    assert members(50, kind="identical").all()


def test_the_seed_decides_the_subsets_with_all_its_bits():
    first = members(50, 1, kind="halves")
    assert (first == members(50, 1, kind="halves")).all()
    assert (first != members(50, 1 + 2**32, kind="halves")).any()


def test_public_pool_and_validation_rows_lie_apart():
    splits = split(Data(dataset="d", public_size=10, validation_size=20, pool_size=30, test_size=5), 100, 40)
    assert (splits.pool, splits.validation, splits.test) == (range(10, 40), range(80, 100), range(5))
    assert split(Data(dataset="d"), 100, 40).pool == range(100)


def test_the_fixed_order_is_what_stored_experiments_used():
    assert fixed_order(10).tolist() == [6, 7, 1, 2, 3, 9, 8, 5, 0, 4]


def test_a_test_split_takes_a_fifth_of_each_class():
    labels = np.repeat([0, 1, 2, 3], [100, 25, 3, 1])
    train, test = hold_out_test(labels)
    assert np.bincount(labels[test], minlength=4).tolist() == [20, 5, 1, 0]
    assert sorted([*train, *test]) == list(range(129))
