"""The mechanism of the `subset` guarantee."""

from steadyfit.mechanisms.calibration import CalibrationData, estimated_noise
from steadyfit.mechanisms.noise import Noise
from steadyfit.mechanisms.output_perturbation import OutputPerturbation
from steadyfit.spec.privacy import Privacy


class SubsetMechanism(OutputPerturbation):
    """Trains on a secret subset, and adds noise that leaks at most the budget about the whole of it."""

    @staticmethod
    def noise_for(replicas: CalibrationData, entry: Privacy) -> Noise:
        return estimated_noise(replicas, entry.shape, entry.nats)
