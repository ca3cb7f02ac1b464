"""Scoring, audits, restarts and releases all get their models from a mechanism's one `sample`."""

from typing import get_args

import numpy as np
import pytest
import safetensors.numpy

from steadyfit.audits.audit import audit
from steadyfit.audits.report import AuditSettings
from steadyfit.base.randomness import SecretRandomness, SeededRandomness
from steadyfit.guarantees.catalog import GUARANTEES
from steadyfit.mechanisms.catalog import MECHANISMS, calibrate
from steadyfit.mechanisms.privatize import privatize
from steadyfit.spec.privacy import Privacy, Protects
from steadyfit.stability.training_sets import ReplicaSets
from tests.support.mechanisms import release_of
from tests.support.runs import Run, tiny


@pytest.fixture(scope="module")
def run():
    return Run(tiny("linear", {"pool_size": 60}, {"epochs": 30, "learning_rate": 0.1}, replicas={"count": 16}))


def sample_zeros(protects, monkeypatch):
    """Makes the mechanism give models of zeros. Returns the list of the kinds of randomness that it is then given."""
    sample, given = MECHANISMS[protects].sample, []

    def zeros(self, rows, randomness):
        given.append(type(randomness))
        return map(np.zeros_like, sample(self, rows, randomness))

    monkeypatch.setattr(MECHANISMS[protects], "sample", zeros)
    return given


def test_each_value_of_protects_has_a_guarantee_and_a_mechanism():
    assert list(GUARANTEES) == list(MECHANISMS) == list(get_args(Protects))


@pytest.mark.parametrize("protects", ["record", "subset", "replica"])
@pytest.mark.slow
def test_what_is_scored_and_audited_is_what_is_released(protects, run, monkeypatch):
    entry = Privacy(protects=protects, shape="isotropic", budget=1e6)
    assert audit(run.ensemble, entry, AuditSettings()).with_noise.auc.low > 0.5
    given = sample_zeros(protects, monkeypatch)

    assert privatize(run.ensemble, entry).accuracy == pytest.approx((run.data.test.y == 0).mean())
    assert audit(run.ensemble, entry, AuditSettings()).with_noise.auc.value == 0.5
    assert set(given) == {SeededRandomness}

    given.clear()
    assert not any(tensor.any() for tensor in safetensors.numpy.load(release_of(run, entry)[0]).values())
    assert given == [SecretRandomness]


def test_a_restart_takes_its_model_from_the_same_sample(monkeypatch):
    sample_zeros("replica", monkeypatch)
    run = Run(tiny("linear", training={"epochs": 2, "restarts": {"every": 1, "noise": {"protects": "replica"}}}))
    assert run.curve[1].mean_norm > 0
    assert not run.checkpoints[1].state.weights.any()


@pytest.mark.parametrize("shape", ["eigen", "diagonal", "isotropic"])
def test_a_rebuilt_replica_is_that_replica_plus_the_noise(shape, run):
    mechanism = calibrate(run.ensemble, Privacy(protects="replica", shape=shape, budget=3))
    [sampled] = mechanism.sample(ReplicaSets(run.ensemble, np.array([5, 2])), SeededRandomness(0, "test"))
    plain = run.theta[[5, 2]] + mechanism.noise.draw(2, SeededRandomness(0, "test"))
    np.testing.assert_allclose(sampled, plain, atol=1e-12)
