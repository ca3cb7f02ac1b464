"""Privatized accuracy: noise the replicas and score them."""

import statistics

import numpy as np
import torch

from steadyfit.data.prepare import Prepared
from steadyfit.errors import DataError
from steadyfit.privacy.guarantees import guarantee, membership_bound
from steadyfit.privacy.noise import calibrate, noised
from steadyfit.replicas import TrainedReplicas
from steadyfit.results import Privatization
from steadyfit.spec.experiment import Spec
from steadyfit.spec.privacy import Privacy
from steadyfit.streams import stream
from steadyfit.training.batches import cut
from steadyfit.training.learner import Learner

_ENTRIES_AT_ONCE = 2**22


def privatize(spec: Spec, data: Prepared, replicas: TrainedReplicas, entry: Privacy) -> Privatization:
    """Score `entry.draws` noised models, cycling through the replicas. With restarts, this is the last round's noise.

    The draws come from the spec's seed, so they can be repeated. That is safe only because these models
    are scored and thrown away; noise for a model that leaves the lab must be secret.
    """
    if data.fingerprint != replicas.data_fingerprint:
        raise DataError(
            "The backbone's weights here differ from those that the replicas were trained with. Submit the spec again."
        )
    theta, mask, pool_size = replicas.parameters, replicas.mask, len(data.pool_rows)
    each_round = spec.training.restarts and spec.training.restarts.noise
    noise = calibrate(theta if mask is None else theta[:, mask], each_round or entry, pool_size)
    # It is not given `replicas.statistics`, which come from private rows and get no noise.
    learner = Learner.restore(spec, data, replicas.start)

    source = stream(spec.seed, "noise")
    test: list[float] = []
    validation: list[float] = []
    for draws in cut(np.arange(entry.draws), max(_ENTRIES_AT_ONCE // theta.shape[1], 1)):
        scores = learner.scores(torch.from_numpy(noised(theta[draws % len(theta)], noise, mask, source)))
        test += scores.test
        validation += scores.validation

    return Privatization(
        **entry.model_dump(),
        accuracy=statistics.fmean(test),
        accuracy_std=statistics.pstdev(test),
        validation_accuracy=statistics.fmean(validation) if validation else None,
        clean_accuracy=statistics.fmean(learner.scores(torch.from_numpy(theta)).test),
        noise_norm=noise.norm,
        membership_bound=None if each_round else membership_bound(entry.budget, spec.replicas),
        guarantee=guarantee(each_round or entry, spec, pool_size, noise.norm),
    )
