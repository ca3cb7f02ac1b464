"""The `feature` shape, against the formula written out with whole matrices."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import steadyfit
from steadyfit.mechanisms.catalog import calibrate
from steadyfit.spec.privacy import Privacy
from tests.core.test_noise import covariance, replicas, seeds
from tests.support.mechanisms import noise_for
from tests.support.runs import Run, tiny

CLASSES, FEATURES = 3, 4
SIZE = CLASSES * (FEATURES + 1)
# For each class, where its weights and then its bias lie in a vector.
PLACES = np.c_[np.arange(CLASSES * FEATURES).reshape(CLASSES, FEATURES), CLASSES * FEATURES + np.arange(CLASSES)]
ENTRY = Privacy(shape="feature", budget=0.01)


def public_rows(seed, rows=400):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, FEATURES)) @ (np.eye(FEATURES) * [3, 1, 1, 2] + 0.2) + 0.3


@given(seeds, st.integers(16, 25))
def test_its_shape_follows_the_public_rows_and_its_scale_the_held_out_replicas(seed, count):
    theta, public = replicas(seed, count, SIZE), public_rows(seed)
    noise = noise_for(theta, ENTRY, 500, public=public)
    b = covariance(noise, SIZE)

    x = np.c_[public, np.ones(len(public))]
    moments, axes = np.linalg.eigh(x.T @ x / len(x))
    variances = np.mean([(theta[: count // 2, places] @ axes).var(axis=0) for places in PLACES], axis=0)
    shape = np.zeros((SIZE, SIZE))
    for places in PLACES:
        shape[np.ix_(places, places)] = axes @ np.diag(np.sqrt(variances / moments)) @ axes.T
    np.testing.assert_allclose(b, shape * b[0, 0] / shape[0, 0], atol=1e-12)

    held_out = theta[count // 2 :]
    k = len(held_out)
    leaks = [0.5 * d @ np.linalg.solve(b, d) * k / (k - 1) for d in held_out - held_out.mean(axis=0)]
    assert stats.ttest_1samp(leaks, 0, alternative="less").confidence_interval(0.95).high == pytest.approx(5)
    assert noise.norm**2 == pytest.approx(np.trace(b))


def test_pruned_weights_get_none_of_it_and_the_rest_leak_no_more():
    mask = np.arange(SIZE) % 4 != 1
    theta = replicas(0, 16, SIZE) * mask
    pruned, whole = (noise_for(theta, ENTRY, 500, given, public_rows(0)) for given in (mask, None))
    b, sigma = covariance(pruned, SIZE), np.cov(theta.T)
    np.testing.assert_allclose(b, covariance(whole, SIZE) * mask * mask[:, None], atol=1e-12)
    assert not b[~mask].any()
    assert pruned.norm**2 == pytest.approx(np.trace(b))
    assert np.trace(sigma @ np.linalg.pinv(b)) <= np.trace(sigma @ np.linalg.inv(covariance(whole, SIZE)))


def test_every_direction_gets_noise_however_little_the_public_rows_or_the_first_replicas_show():
    theta = replicas(0, 16, SIZE)
    theta[:8] = 1
    for rows in (theta, replicas(0, 16, SIZE)):
        variances = noise_for(rows, ENTRY, 500, public=public_rows(0, rows=2)).variances
        assert 0 < variances.min() <= variances.max() < np.inf
    assert noise_for(np.ones((16, SIZE)), ENTRY, 500, public=public_rows(0)).norm == 0


def test_it_keeps_more_accuracy_than_isotropic_noise_on_the_digits():
    privacy = [{"shape": "isotropic"}, {"shape": "feature"}]
    spec = {"data": {"dataset": "digits", "public_size": 200}, "privacy": privacy}
    isotropic, feature = steadyfit.run(spec).privatizations
    assert feature.accuracy > isotropic.accuracy + 0.01


def test_a_frozen_networks_head_takes_it_from_its_bodys_features():
    run = Run(tiny("resnet8", training={"trainable": "head"}, replicas={"count": 16}, privacy=[{"shape": "feature"}]))
    assert calibrate(run.ensemble, ENTRY).noise.directions.shape == (65, 65)
