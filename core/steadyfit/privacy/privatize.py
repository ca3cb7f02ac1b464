"""Privatized accuracy: noise the replicas and score them."""

import statistics

import numpy as np

from steadyfit.data.prepare import Prepared
from steadyfit.devices import choose_device
from steadyfit.errors import DataError
from steadyfit.privacy.guarantees import guarantee, membership_bound
from steadyfit.privacy.noise import calibrate
from steadyfit.replicas import TrainedReplicas
from steadyfit.results import Privatization
from steadyfit.spec.experiment import Spec
from steadyfit.spec.privacy import Privacy
from steadyfit.streams import stream
from steadyfit.training.linear import scorers

_DRAWS_AT_ONCE = 32


def privatize(spec: Spec, data: Prepared, replicas: TrainedReplicas, entry: Privacy) -> Privatization:
    """Score `entry.draws` noised models, cycling through the replicas.

    The draws come from the spec's seed, so they can be repeated. That is safe only because these models
    are scored and thrown away; noise for a model that leaves the lab must be secret.
    """
    if data.fingerprint != replicas.data_fingerprint:
        raise DataError(
            "The backbone's weights here differ from those that the replicas were trained with. Submit the spec again."
        )
    theta, pool_size = replicas.parameters, len(data.pool_rows)
    noise = calibrate(theta, entry, pool_size)
    test, validation = scorers(data, choose_device())

    source = stream(spec.seed, "noise")
    test_scores: list[float] = []
    validation_scores: list[float] = []
    for start in range(0, entry.draws, _DRAWS_AT_ONCE):
        clean = theta[np.arange(start, min(start + _DRAWS_AT_ONCE, entry.draws)) % len(theta)]
        noised = clean + noise.color(source.standard_normal(clean.shape))
        test_scores.extend(test.accuracies(noised))
        if validation:
            validation_scores.extend(validation.accuracies(noised))

    return Privatization(
        **entry.model_dump(),
        accuracy=statistics.fmean(test_scores),
        accuracy_std=statistics.pstdev(test_scores),
        validation_accuracy=statistics.fmean(validation_scores) if validation else None,
        clean_accuracy=statistics.fmean(test.accuracies(theta)),
        noise_norm=noise.norm,
        membership_bound=membership_bound(entry.budget, spec.replicas),
        guarantee=guarantee(entry, spec.replicas, pool_size, noise.norm),
    )
