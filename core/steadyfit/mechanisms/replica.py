"""The mechanism of the `replica` guarantee."""

from collections.abc import Iterator
from functools import cached_property

from steadyfit.base.arrays import Floats
from steadyfit.base.randomness import Randomness
from steadyfit.mechanisms.calibration import CalibrationData, exact_noise
from steadyfit.mechanisms.noise import Noise
from steadyfit.mechanisms.output_perturbation import OutputPerturbation
from steadyfit.spec.privacy import Privacy
from steadyfit.stability.deviation import mean_model
from steadyfit.stability.training_sets import ReplicaSets, TrainingSets


class ReplicaMechanism(OutputPerturbation):
    """Picks a secret one of the replicas, and adds noise that leaks at most the budget about which it is."""

    @staticmethod
    def noise_for(replicas: CalibrationData, entry: Privacy) -> Noise:
        return exact_noise(replicas, entry.shape, entry.nats)

    def sample(self, rows: TrainingSets, randomness: Randomness) -> Iterator[Floats]:
        """A replica is rebuilt from the replicas' mean and its noised coordinates along the noise's axes.

        That equals Θ_r plus noise, but for rounding: the plain sum would keep Θ_r's own where no noise falls. A fresh
        model, which only an audit asks for, does not lie in those axes, and so gets the plain sum.
        """
        if not isinstance(rows, ReplicaSets):
            yield from super().sample(rows, randomness)
            return
        noise = self.noise
        for clean in self._clean_models(rows):
            coordinates = noise.coordinates(clean - self.mean) * (noise.variances > 0)
            yield self.mean + noise.vectors(coordinates + noise.draw_coordinates(len(clean), randomness))

    def release_rows(self, randomness: Randomness) -> TrainingSets:
        """The subset of one replica. Each is equally likely."""
        return ReplicaSets(self.ensemble, randomness.uniform(1, len(self.ensemble)).argmin(axis=1))

    @property
    def is_low_rank(self) -> bool:
        return self.noise.directions is not None

    @cached_property
    def mean(self) -> Floats:
        """The replicas' mean μ [m]."""
        return mean_model(self.ensemble.replicas.parameters)
