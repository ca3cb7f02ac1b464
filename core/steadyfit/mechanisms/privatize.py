"""Privatized accuracy: noise the replicas and score them."""

import statistics
from collections.abc import Iterator

import numpy as np
import torch

from steadyfit.base.arrays import Floats
from steadyfit.base.chunks import chunked
from steadyfit.base.random_streams import stream
from steadyfit.guarantees.pac import guarantee, membership_bound
from steadyfit.mechanisms.noise import Noise, Normal
from steadyfit.mechanisms.results import Privatization
from steadyfit.spec.privacy import Privacy
from steadyfit.stability.ensemble import Ensemble

_ENTRIES_AT_ONCE = 2**22


def privatize(trained: Ensemble, entry: Privacy) -> Privatization:
    """Score `entry.draws` noised models. With restarts, this is the last round's noise.

    The draws come from the spec's seed, so they can be repeated. That is safe only because these models
    are scored and thrown away; noise for a model that leaves the lab must be secret.
    """
    spec = trained.spec
    each_round = spec.training.restarts and spec.training.restarts.noise
    noise, normal = trained.noise(each_round or entry), stream(spec.seed, "noise").standard_normal
    test: list[float] = []
    validation: list[float] = []
    for models in noised_models(trained.replicas.parameters, noise, entry.draws, normal):
        scores = trained.learner.scores(torch.from_numpy(models))
        test += scores.test
        validation += scores.validation

    return Privatization(
        **entry.model_dump(),
        accuracy=statistics.fmean(test),
        accuracy_std=statistics.pstdev(test),
        validation_accuracy=statistics.fmean(validation) if validation else None,
        clean_accuracy=trained.clean_accuracy,
        noise_norm=noise.norm,
        membership_bound=None if each_round else membership_bound(entry.budget, spec.replicas),
        guarantee=guarantee(each_round or entry, spec, trained.data.dataset.info, noise.norm),
    )


def noised_models(theta: Floats, noise: Noise, count: int, normal: Normal) -> Iterator[Floats]:
    """`count` models in float64, a few at a time, cycling through the rows of Θ."""
    for numbers in chunked(np.arange(count), max(_ENTRIES_AT_ONCE // theta.shape[1], 1)):
        yield theta[numbers % len(theta)] + noise.draw(len(numbers), normal)
