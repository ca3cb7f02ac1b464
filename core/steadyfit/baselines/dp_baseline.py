"""Train an experiment's model with Opacus's DP-SGD, at two levels of noise that each match one of our budgets."""

import statistics
from collections.abc import Callable
from itertools import count
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from steadyfit.base.errors import DivergedError
from steadyfit.base.messages import bound_percent
from steadyfit.base.progress import Progress
from steadyfit.base.random_streams import stream, uniform
from steadyfit.baselines.report import ROWS_ONLY, DpComparison, DpSettings, steps_an_epoch
from steadyfit.guarantees.pac import guess_bound
from steadyfit.mechanisms.accounting import Accountant
from steadyfit.mechanisms.dp_sgd import GhostSteps, RowSteps
from steadyfit.stability.ensemble import Ensemble
from steadyfit.training.pruning import prune_each


def dp_baseline(trained: Ensemble, settings: DpSettings) -> list[DpComparison]:
    """`settings` are resolved. The models are scored and thrown away, so their noise follows from the spec's seed."""
    assert settings.epochs is not None
    steps, bound = steps_an_epoch(settings, len(trained.data.pool_rows)), guess_bound(settings.budget, 2)
    accounting = Accountant(1 / steps, steps * settings.epochs, bound)
    done, total = count(1), 2 * settings.runs * settings.epochs

    def on_epoch() -> None:
        trained.data.on_progress(Progress(stage="training", done=next(done), total=total))

    def compare(matched: Literal["generic", "tight"], noise: float, label: str) -> DpComparison:
        vectors = torch.stack([train_dp(trained, settings, noise, run, on_epoch) for run in range(settings.runs)])
        scores = trained.learner.scores(vectors)
        return DpComparison(
            matched=matched,
            label=label.format(bound_percent(bound)) + ROWS_ONLY * (trained.data.pool_persons is not None),
            epsilon=accounting.epsilon(noise, settings.delta),
            delta=settings.delta,
            noise_multiplier=noise,
            accuracy=statistics.fmean(scores.test),
            accuracy_std=statistics.pstdev(scores.test),
            validation_accuracy=statistics.fmean(scores.validation) if scores.validation else None,
        )

    generic, tight = accounting.generic_noise(settings.delta), accounting.tight_noise()
    return [
        compare("generic", generic, "At the epsilon that holds a guess at membership to {} for any mechanism."),
        compare("tight", tight, "At the noise that holds a guess at membership to {} for DP-SGD itself."),
    ]


def train_dp(trained: Ensemble, settings: DpSettings, noise: float, run: int, on_epoch: Callable[[], None]) -> Tensor:
    """[m], from the experiment's start, with batches by Poisson sampling."""
    spec, learner, pool_size = trained.spec, trained.learner, len(trained.data.pool_rows)
    steps, source = steps_an_epoch(settings, pool_size), stream(spec.seed, "dp", run)
    sgd = {
        "lr": settings.learning_rate,
        "momentum": settings.momentum,
        "nesterov": spec.training.nesterov and bool(settings.momentum),
        "weight_decay": settings.weight_decay,
    }
    privacy = {
        "noise_multiplier": noise,
        "max_grad_norm": settings.max_norm,
        "expected_batch_size": pool_size / steps,
        "generator": torch.Generator(learner.device).manual_seed(int(source.bit_generator.random_raw()) >> 1),
    }
    pool = learner.linear_pool if learner.mask is None else None
    model = GhostSteps(learner.model.vector(), pool, sgd, privacy) if pool else RowSteps(learner, sgd, privacy)
    for epoch in range(1, (settings.epochs or 0) + 1):
        for _ in range(steps):
            model.step(np.flatnonzero(uniform(source, pool_size) < 1 / steps), epoch)
        if not model.vector().isfinite().all():
            raise DivergedError(f"DP-SGD overflowed in epoch {epoch}. Lower learning_rate or max_norm.")
        on_epoch()
    if (pruning := spec.training.pruning) and pruning.when == "after":
        return prune_each(model.vector()[None], learner.model.prunable(), pruning.amount)[0]
    return model.vector()
