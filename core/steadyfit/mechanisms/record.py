"""The mechanism of the `record` guarantee."""

from steadyfit.mechanisms.calibration import CalibrationData, estimated_noise
from steadyfit.mechanisms.noise import Noise
from steadyfit.mechanisms.output_perturbation import OutputPerturbation
from steadyfit.spec.privacy import Privacy


class RecordMechanism(OutputPerturbation):
    """Trains on a secret half of the pool, and adds noise that leaks at most the budget about the average record."""

    @staticmethod
    def noise_for(replicas: CalibrationData, entry: Privacy) -> Noise:
        # Membership bits are independent, so their leaks sum to at most the subset's.
        return estimated_noise(replicas, entry.shape, replicas.pool_size * entry.nats)
