"""Score a mechanism's private models."""

import numpy as np
import torch

from steadyfit.base.arrays import Floats
from steadyfit.guarantees.catalog import guarantee_of
from steadyfit.mechanisms.catalog import calibrate
from steadyfit.mechanisms.randomness import SeededRandomness
from steadyfit.mechanisms.results import Privatization
from steadyfit.spec.privacy import Privacy
from steadyfit.stability.ensemble import Ensemble
from steadyfit.tasks.diagnostics import DIAGNOSED_MODELS, Diagnostics, diagnose
from steadyfit.tasks.scores import Scores


def privatize(ensemble: Ensemble, entry: Privacy) -> Privatization:
    """Sample `entry.draws` private models and score them. With restarts, they get the last round's noise.

    The draws come from the spec's seed, so they can be repeated. That is safe only because these models
    are scored and thrown away; noise for a model that leaves the lab must be secret.
    """
    return _sample_and_score(ensemble, entry)[0]


def privatize_with_diagnostics(ensemble: Ensemble, entry: Privacy) -> tuple[Privatization, Diagnostics]:
    """Return what `privatize` does, and the diagnostics of the first few of the very models that it scores."""
    privatization, first = _sample_and_score(ensemble, entry)
    return privatization, diagnose([*ensemble.scorer.test_predictions(torch.from_numpy(first))], ensemble.data.test.y)


def _sample_and_score(ensemble: Ensemble, entry: Privacy) -> tuple[Privatization, Floats]:
    """Return the privatization, and the parameters [k, m] of its first `DIAGNOSED_MODELS` models."""
    spec, guarantee = ensemble.spec, guarantee_of(entry, ensemble.spec)
    mechanism = calibrate(ensemble, guarantee.entry_of_one_model)
    parts: list[Scores] = []
    first: list[Floats] = []
    for some in mechanism.sample(mechanism.scoring_rows(entry.draws), SeededRandomness(spec.seed, "noise")):
        parts.append(ensemble.scorer.scores(torch.from_numpy(some)))
        first.extend(some[: DIAGNOSED_MODELS - len(first)].copy())
    scores = Scores.join(parts)
    privatization = Privatization(
        **entry.model_dump(),
        **scores.accuracy_fields,
        **scores.metric_fields,
        clean_accuracy=ensemble.clean_scores.accuracy_fields["accuracy"],
        clean_metrics=ensemble.clean_scores.metric_fields["metrics"],
        baseline_metrics=ensemble.scorer.baseline.metric_fields["metrics"],
        warnings=ensemble.scorer.warnings("noised models", scores),
        noise_norm=mechanism.noise_norm,
        membership_bound=guarantee.membership_bound,
        guarantee=str(guarantee.statement(ensemble.data.dataset.info, mechanism.noise_norm)),
    )
    return privatization, np.stack(first)
