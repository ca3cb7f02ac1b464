"""The ensemble: a learner together with the replicas that it gave for many subsets."""

from functools import cached_property
from typing import Self

import torch

from steadyfit.base.errors import DataError
from steadyfit.dp.plan import Plan
from steadyfit.spec.experiment import Spec
from steadyfit.stability.replicas import TrainedReplicas
from steadyfit.tasks.scores import Scores
from steadyfit.training.learner import Learner
from steadyfit.training.scoring import Scorer
from steadyfit.training.vectorized import Statistics
from steadyfit.transforms.auto_inputs import with_plan
from steadyfit.transforms.prepared_data import PreparedData


class Ensemble:
    """An experiment's trained replicas, with what it takes to score them and to train more models like them.

    `replicas.statistics` come from private rows and get no noise, so no private model is ever given them.
    """

    def __init__(self, learner: Learner, replicas: TrainedReplicas) -> None:
        self.learner, self.replicas = learner, replicas
        self.spec, self.data, self.scorer = learner.spec, learner.data, Scorer(learner)

    @classmethod
    def restore(cls, spec: Spec, data: PreparedData, replicas: TrainedReplicas) -> Self:
        """Open stored replicas again on their data. Raises `DataError` if its features are not what they were."""
        if data.fingerprint != replicas.data_fingerprint:
            raise DataError(
                "The backbone's weights here differ from those that the replicas were trained with. Submit the "
                "spec again."
            )
        if replicas.plan:
            data = with_plan(spec, data, Plan.from_arrays(replicas.plan))
        return cls(Learner.restore(spec, data, replicas.start, replicas.mask), replicas)

    def __len__(self) -> int:
        return len(self.replicas.parameters)

    @cached_property
    def clean_scores(self) -> Scores:
        """The replicas' scores as private models with no noise: any live BatchNorm gets public statistics."""
        return self.scorer.scores(torch.from_numpy(self.replicas.parameters))

    @cached_property
    def trained_scores(self) -> Scores:
        """The replicas' scores as they were trained, which is how their curve has them."""
        learner = self.learner
        # Only its own statistics, or a linear layer's product with one model in place of all, can change a score.
        if learner.is_stacked or not (learner.model.has_live_norm or learner.linear_inputs):
            return self.clean_scores
        return self.scorer.replica_scores(torch.from_numpy(self.replicas.parameters), self.own_statistics())

    def own_statistics(self) -> list[Statistics]:
        """Each replica's own statistics of its live BatchNorm layers, on the device."""
        device, statistics = self.learner.device, self.replicas.statistics
        return [
            {name: torch.tensor(each[replica], device=device) for name, each in statistics.items()}
            for replica in range(len(self))
        ]
