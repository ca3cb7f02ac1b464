import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steadyfit.stability import deviation as stability
from steadyfit.stability.deviation import measure_stability

seeds = st.integers(0, 2**32)


def test_the_worked_example():
    measured = measure_stability(np.array([[3, 0], [-3, 0], [0, 4], [0, -4]], dtype=np.float32))
    assert (measured.deviation, measured.mean_norm, measured.percent_deviation) == (3.5, 3.5, 100)
    assert measured.eigenvalues == pytest.approx([8, 4.5, 0], abs=1e-12)
    assert measured.sqrt_eigenvalue_sum == pytest.approx(4.9497, abs=1e-4)


@given(seeds, st.integers(2, 12), st.integers(1, 30))
def test_measures_match_their_definitions_and_the_full_covariance(seed, count, size):
    theta = np.random.default_rng(seed).normal(2, 1, (count, size))
    measured = measure_stability(theta)
    deviation = np.mean([np.linalg.norm(row - theta.mean(axis=0)) for row in theta])
    mean_norm = np.mean([np.linalg.norm(row) for row in theta])
    spectrum = np.linalg.eigvalsh(np.atleast_2d(np.cov(theta.T, bias=True)))[::-1]
    expected = np.pad(spectrum, (0, count))[: count - 1].clip(0)

    assert measured.deviation == pytest.approx(deviation)
    assert measured.mean_norm == pytest.approx(mean_norm)
    assert measured.percent_deviation == pytest.approx(100 * deviation / mean_norm)
    assert measured.eigenvalues == pytest.approx(expected, abs=1e-12)
    assert min(measured.eigenvalues) >= 0
    assert measured.sqrt_eigenvalue_sum == pytest.approx(np.sqrt(expected).sum(), abs=1e-6)


@given(seeds, st.integers(2, 12), st.sampled_from([0, 1e-20, 1, 1e30]))
def test_identical_replicas_give_exactly_zero(seed, count, scale):
    measured = measure_stability(np.tile(np.random.default_rng(seed).normal(size=9) * scale, (count, 1)))
    assert (measured.deviation, measured.percent_deviation, measured.sqrt_eigenvalue_sum) == (0, 0, 0)
    assert measured.eigenvalues == [0] * (count - 1)


def test_float32_weights_are_measured_in_float64():
    assert measure_stability(np.array([[2**24], [2**24 - 1]], dtype=np.float32)).deviation == 0.5
    assert measure_stability(np.array([[3e38], [-3e38]], dtype=np.float32)).eigenvalues == pytest.approx([9e76])


def test_a_wide_model_is_measured_a_few_columns_at_a_time(monkeypatch):
    theta = np.random.default_rng(0).normal(size=(5, 103))
    whole = measure_stability(theta).model_dump()
    monkeypatch.setattr(stability, "_ENTRIES_AT_ONCE", 50)
    assert measure_stability(theta).model_dump() == {name: pytest.approx(value) for name, value in whole.items()}
