"""Noise and mechanisms for replicas that are bare numbers, and releases made in this process."""

from types import SimpleNamespace

from steadyfit.guarantees.catalog import guarantee_of
from steadyfit.mechanisms.calibration import CalibrationData
from steadyfit.mechanisms.catalog import MECHANISMS
from steadyfit.releases.certificate import certify
from steadyfit.releases.release import make_release


def noise_for(theta, entry, pool_size, mask=None, public=None):
    return MECHANISMS[entry.protects].noise_for(CalibrationData(theta, pool_size, mask, public), entry)


class BareEnsemble:
    """Replicas with no learner behind them."""

    def __init__(self, theta):
        self.replicas, self.data = SimpleNamespace(parameters=theta, mask=None), SimpleNamespace(pool_size=1)
        self.spec = SimpleNamespace(model=None)

    def __len__(self):
        return len(self.replicas.parameters)


def given_normal(numbers):
    """Randomness whose normal numbers are `numbers(shape)`."""
    return SimpleNamespace(normal=lambda *shape: numbers(shape))


def release_of(run, entry):
    """A release's file, and the accuracy that came with it."""
    certificate = certify("release", "data", guarantee_of(entry, run.spec), run.data.dataset.info)
    made = make_release(run.ensemble, entry, certificate)
    return made.content, made.scores and made.scores.accuracy_fields["accuracy"]
