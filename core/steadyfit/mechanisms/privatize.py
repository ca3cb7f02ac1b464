"""Score a mechanism's private models."""

import statistics
from collections.abc import Sequence

from steadyfit.base.randomness import SeededRandomness
from steadyfit.data.classes import rare_class_warnings
from steadyfit.dp.accounting import Spending
from steadyfit.guarantees.catalog import guarantee_of
from steadyfit.guarantees.guarantee import PrivacyLoss
from steadyfit.mechanisms.catalog import calibrate
from steadyfit.mechanisms.mechanism import NoiseReport
from steadyfit.mechanisms.results import Privatization
from steadyfit.spec.privacy import Privacy
from steadyfit.stability.ensemble import Ensemble
from steadyfit.tasks.diagnostics import DIAGNOSED_MODELS, Diagnostics, diagnose
from steadyfit.tasks.predictions import Predictions
from steadyfit.tasks.scores import Scores


def privatize(ensemble: Ensemble, entry: Privacy) -> Privatization:
    """Sample `entry.draws` private models and score them. With restarts, they get the last round's noise.

    The draws come from the spec's seed, so they can be repeated. That is safe only because these models
    are scored and thrown away; noise for a model that leaves the lab must be secret.
    """
    return _sample_and_score(ensemble, entry, 0)[0]


def privatize_with_diagnostics(ensemble: Ensemble, entry: Privacy) -> tuple[Privatization, Diagnostics]:
    """Return what `privatize` does, and the diagnostics of the first few of the very models that it scores."""
    privatization, first = _sample_and_score(ensemble, entry, DIAGNOSED_MODELS)
    return privatization, diagnose(first, ensemble.data.test.y)


def _sample_and_score(ensemble: Ensemble, entry: Privacy, diagnosed: int) -> tuple[Privatization, list[Predictions]]:
    """Return the privatization, and the test predictions of its first `diagnosed` models."""
    spec, asked = ensemble.spec, guarantee_of(entry, ensemble.spec)
    mechanism = calibrate(ensemble, asked.entry_of_one_model)
    parts: list[Scores] = []
    reports: list[NoiseReport] = []
    first: list[Predictions] = []
    for models in mechanism.sample(mechanism.scoring_rows(entry.draws), SeededRandomness(spec.seed, "noise")):
        parts.append(mechanism.scores(models))
        reports.append(mechanism.noise_report(models))
        if len(first) < diagnosed:
            first += mechanism.test_predictions(models, diagnosed - len(first))
    scores, noise_norm = Scores.join(parts), statistics.mean(report.norm for report in reports)
    (spending, loss), dataset = _most_spent(reports, entry), ensemble.data.source.dataset
    guarantee = guarantee_of(entry, spec, loss)
    privatization = Privatization(
        **entry.model_dump() | guarantee.figures,
        **scores.accuracy_fields,
        **scores.metric_fields,
        clean_accuracy=ensemble.clean_scores.accuracy_fields["accuracy"],
        clean_metrics=ensemble.clean_scores.metric_fields["metrics"],
        baseline_metrics=ensemble.scorer.baseline.metric_fields["metrics"],
        warnings=[
            *(rare_class_warnings(dataset) if guarantee.is_differential_privacy else ()),
            *next((report.warnings for report in reports if report.warnings), ()),
            *ensemble.scorer.warnings("noised models", scores),
        ],
        noise_norm=noise_norm,
        membership_bound=guarantee.membership_bound,
        guarantee=str(guarantee.statement(dataset.info, noise_norm)),
        spending=spending,
    )
    return privatization, first


def _most_spent(reports: Sequence[NoiseReport], entry: Privacy) -> tuple[Spending | None, PrivacyLoss | None]:
    """Return the events of the model with the largest ε, and the entry's (ε, δ) with the largest bound on guessing."""
    losses = {report.spending: report.spending.loss(entry.target[1]) for report in reports if report.spending}
    if not losses:
        return None, None
    bound = max(loss.membership_bound for loss in losses.values())
    return max(losses, key=lambda spending: losses[spending].epsilon), PrivacyLoss(*entry.target, bound)
