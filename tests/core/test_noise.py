import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from steadyfit.spec.privacy import Privacy
from steadyfit.stability.deviation import measure_stability
from tests.support.mechanisms import given_normal, noise_for

seeds = st.integers(0, 2**32)
budgets = st.floats(1e-4, 100)
ENTRIES = [
    Privacy(protects=protects, shape=shape)
    for protects in ("record", "subset", "replica")
    for shape in ("isotropic", "diagonal", "eigen")
    if shape != "eigen" or protects == "replica"
]


def replicas(seed, count, size):
    rng = np.random.default_rng(seed)
    return rng.normal(size=size) + rng.normal(size=(count, size)) * rng.uniform(0.1, 3, size)


def covariance(noise, size):
    """B, from what the sampler does and not from what it says."""
    root = noise.draw(size, given_normal(lambda shape: np.eye(*shape)))
    return root.T @ root


@given(seeds, st.integers(2, 20), st.integers(2, 30), budgets, st.sampled_from(["eigen", "diagonal", "isotropic"]))
def test_replica_noise_leaks_exactly_its_budget(seed, count, size, budget, shape):
    theta = replicas(seed, count, size)
    noise = noise_for(theta, Privacy(protects="replica", shape=shape, budget=budget), pool_size=999)
    sigma, b = np.cov(theta.T, bias=True), covariance(noise, size)
    inverse = np.linalg.pinv(b, rcond=1e-10, hermitian=True)
    np.testing.assert_allclose(b @ inverse @ sigma, sigma, atol=1e-7)  # no direction of Σ goes without noise
    assert 0.5 * np.trace(sigma @ inverse) == pytest.approx(budget)
    assert noise.norm == pytest.approx(math.sqrt(np.trace(b)))


@given(seeds, budgets)
def test_replica_noise_has_the_stated_variances(seed, budget):
    theta = replicas(seed, 6, 15)
    stability, spreads = measure_stability(theta), theta.std(axis=0)
    eigen, diagonal, isotropic = (
        noise_for(theta, Privacy(protects="replica", shape=shape, budget=budget), 1)
        for shape in ("eigen", "diagonal", "isotropic")
    )
    root_sum = stability.sqrt_eigenvalue_sum
    assert eigen.variances == pytest.approx(np.sqrt(stability.eigenvalues) * root_sum / (2 * budget))
    assert eigen.norm == pytest.approx(root_sum / math.sqrt(2 * budget))
    assert diagonal.variances == pytest.approx(spreads * spreads.sum() / (2 * budget))
    assert isotropic.variances == pytest.approx([sum(stability.eigenvalues) / (2 * budget)] * 15)
    assert eigen.norm <= diagonal.norm <= isotropic.norm


@given(seeds, st.integers(16, 33), budgets, st.sampled_from(["record", "subset"]), st.booleans())
def test_estimated_noise_puts_the_leaks_upper_bound_on_its_target(seed, count, budget, protects, diagonal):
    theta = replicas(seed, count, 12)
    entry = Privacy(protects=protects, shape="diagonal" if diagonal else "isotropic", budget=budget)
    b = covariance(noise_for(theta, entry, pool_size=500), 12)

    held_out, shape = theta, np.ones(12)
    if diagonal:
        held_out, variances = theta[count // 2 :], theta[: count // 2].var(axis=0)
        shape = np.sqrt((variances + variances.mean()) / 2)
    k = len(held_out)
    leaks = [0.5 * d @ np.linalg.solve(b, d) * k / (k - 1) for d in held_out - held_out.mean(axis=0)]
    upper = stats.ttest_1samp(leaks, 0, alternative="less").confidence_interval(0.95).high

    assert upper == pytest.approx(500 * budget if protects == "record" else budget)
    np.testing.assert_allclose(b, np.diag(shape) * b[0, 0] / shape[0])


@pytest.mark.parametrize("shape", ["isotropic", "diagonal"])
def test_the_true_leak_of_estimated_noise_is_within_its_target_about_95_times_in_100(shape):
    rng = np.random.default_rng(0)
    spreads = rng.uniform(0.2, 2, 200)
    entry = Privacy(protects="subset", shape=shape, budget=1)
    noises = [noise_for(rng.normal(size=(32, 200)) * spreads, entry, 1) for _ in range(1000)]
    leaks = np.array([0.5 * (spreads**2 / noise.variances).sum() for noise in noises])
    assert 0.92 < (leaks <= 1).mean() < 0.98


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: f"{entry.protects}-{entry.shape}")
@pytest.mark.parametrize("value", [0.0, 0.1])
def test_identical_replicas_get_no_noise_and_no_nan(entry, value):
    noise = noise_for(np.full((18, 5), value), entry, 100)
    assert noise.norm == 0
    assert (noise.draw(2, given_normal(np.ones)) == 0).all()


def test_estimated_noise_covers_a_coordinate_that_never_moved_while_it_was_fitted():
    theta = replicas(0, 16, 5)
    theta[:8, 0] = 1
    assert noise_for(theta, Privacy(shape="diagonal"), 100).variances.min() > 0
    theta[:8] = 1
    assert noise_for(theta, Privacy(shape="diagonal"), 100).variances.min() > 0


def test_eigen_draws_do_not_depend_on_the_order_of_the_replicas():
    theta, standard_normal = replicas(0, 6, 10), np.random.default_rng(1).normal(size=(3, 10))
    draws = [
        noise_for(rows, Privacy(protects="replica"), 1).draw(3, given_normal(lambda _: standard_normal))
        for rows in (theta, theta[::-1])
    ]
    np.testing.assert_allclose(*draws)
