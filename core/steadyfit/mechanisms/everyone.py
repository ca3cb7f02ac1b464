"""What the mechanisms of the `everyone` guarantee share. Each trains every model anew."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Self, TypeVar

import numpy as np

from steadyfit.base.arrays import Floats, Mask
from steadyfit.base.randomness import Randomness
from steadyfit.dp.auto import PrivateFit
from steadyfit.mechanisms.mechanism import Mechanism, NoiseReport
from steadyfit.spec.privacy import Privacy
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.training_sets import FreshSets, TrainingSets
from steadyfit.tasks.regression import Regression
from steadyfit.tasks.task import Task
from steadyfit.training.learner import Learner
from steadyfit.transforms.prepared_data import PreparedData

Fit = TypeVar("Fit", bound=PrivateFit)


class EveryoneMechanism(Mechanism[Fit]):
    """Gives one (ε, δ)-private model for each training set, with that model's own encoding and accounting."""

    def __init__(self, ensemble: Ensemble, entry: Privacy) -> None:
        self.ensemble = ensemble
        self._epsilon, self._delta = entry.target

    @classmethod
    def calibrate(cls, ensemble: Ensemble, entry: Privacy) -> Self:
        return cls(ensemble, entry)

    @abstractmethod
    def _fit(self, data: PreparedData, members: Mask, randomness: Randomness) -> Fit:
        """One model of the pool's rows where `members` is true."""

    def sample(self, rows: TrainingSets, randomness: Randomness) -> Iterator[Fit]:
        for members in rows.membership():
            yield self._fit(rows.learner.data.source, members, randomness)

    def release_rows(self, randomness: Randomness) -> TrainingSets:
        """The whole file: which rows are held out for testing or validation depends on all the others."""
        ensemble, data = self.ensemble, self.ensemble.data
        whole = data.rebuilt(data.source.dataset.whole_file(), secret_seed(randomness), validation_size=0)
        return FreshSets.whole_pool(
            Learner.restore(ensemble.spec, whole, ensemble.replicas.start, ensemble.replicas.mask), 1
        )

    def scoring_rows(self, draws: int) -> TrainingSets:
        return FreshSets.whole_pool(self.ensemble.learner, draws)

    def noise_report(self, models: Fit) -> NoiseReport:
        return NoiseReport(models.noise_norm, models.spending, models.warnings)

    def uncovered(self, offsets: Floats) -> Floats:
        return np.zeros_like(offsets)

    def _on_the_replicas_scale(self, outputs: Floats, task: Task) -> Floats:
        """The outputs of a model whose own task that is."""
        theirs = self.ensemble.learner.task
        if isinstance(task, Regression) and isinstance(theirs, Regression):
            return (task.mean + task.std * outputs - theirs.mean) / theirs.std
        return outputs


def secret_seed(randomness: Randomness) -> int:
    """A seed of 156 bits for augmentation and input noise.

    Those are drawn by a row's place. From a known seed, one record more would visibly change all the rows after it.
    """
    return sum(int(part * 2**52) << (52 * place) for place, part in enumerate(randomness.uniform(3)))
