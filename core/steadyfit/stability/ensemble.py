"""An experiment whose training is over, opened again on its data."""

import statistics
from functools import cached_property

import torch

from steadyfit.base.errors import DataError
from steadyfit.mechanisms.noise import Noise
from steadyfit.spec.experiment import Spec
from steadyfit.spec.privacy import Privacy
from steadyfit.stability.replicas import TrainedReplicas
from steadyfit.training.learner import Learner
from steadyfit.transforms.prepared_data import PreparedData


class Ensemble:
    """Its `learner` is not given `replicas.statistics`, which come from private rows and get no noise."""

    def __init__(self, spec: Spec, data: PreparedData, replicas: TrainedReplicas) -> None:
        if data.fingerprint != replicas.data_fingerprint:
            raise DataError(
                "The backbone's weights here differ from those that the replicas were trained with. Submit the "
                "spec again."
            )
        self.spec, self.data, self.replicas = spec, data, replicas
        self.learner = Learner.restore(spec, data, replicas.start, replicas.mask)

    def noise(self, entry: Privacy) -> Noise:
        return self.learner.noise(self.replicas.parameters, entry)

    @cached_property
    def clean_accuracy(self) -> float:
        return statistics.fmean(self.learner.scores(torch.from_numpy(self.replicas.parameters)).test)
