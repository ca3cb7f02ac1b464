"""Train an experiment's model with Opacus's DP-SGD, at two levels of noise that each match one of our budgets."""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from steadyfit.base.arrays import Array
from steadyfit.base.bounds import guess_bound
from steadyfit.base.errors import DivergedError
from steadyfit.base.messages import bound_percent
from steadyfit.base.progress import Progress
from steadyfit.base.random_streams import stream, uniform
from steadyfit.base.steps import Steps
from steadyfit.baselines.accounting import Accountant
from steadyfit.baselines.opacus_steps import GhostSteps, RowSteps
from steadyfit.baselines.report import ROWS_ONLY, DpComparison, DpSettings, steps_per_epoch
from steadyfit.stability.ensemble import Ensemble


def dp_baseline(ensemble: Ensemble, settings: DpSettings, runs: Steps | None = None) -> list[DpComparison]:
    """Train and score DP-SGD at the `generic` and at the `tight` match of the budget in the resolved `settings`.

    The models are scored and thrown away, so their noise follows from the spec's seed. Each is one of the `runs`.
    """
    assert settings.epochs is not None
    steps, bound = steps_per_epoch(settings, len(ensemble.data.pool_rows)), guess_bound(settings.budget, 2)
    accountant = Accountant(1 / steps, steps * settings.epochs, bound)
    runs, epochs = runs or Steps(), settings.epochs
    runs.total = 2 * settings.runs

    def train(noise: float, run: int) -> dict[str, Array]:
        done = count(runs.done * epochs + 1)

        def on_epoch() -> None:
            ensemble.data.on_progress(Progress(stage="training", done=next(done), total=runs.total * epochs))

        return {"parameters": train_dp(ensemble, settings, noise, run, on_epoch).cpu().numpy()}

    def compare(matched: Literal["generic", "tight"], noise: float, label: str) -> DpComparison:
        trained = (runs.arrays(f"{matched} {run}", partial(train, noise, run)) for run in range(settings.runs))
        scores = ensemble.scorer.scores(torch.from_numpy(np.stack([each["parameters"] for each in trained])))
        return DpComparison(
            matched=matched,
            label=label.format(bound_percent(bound)) + ROWS_ONLY * (ensemble.data.pool_persons is not None),
            epsilon=accountant.epsilon(noise, settings.delta),
            delta=settings.delta,
            noise_multiplier=noise,
            **scores.accuracy_fields,
            **scores.metric_fields,
            warnings=ensemble.scorer.warnings("DP-SGD models", scores),
        )

    generic, tight = accountant.generic_noise(settings.delta), accountant.tight_noise()
    return [
        compare("generic", generic, "At the epsilon that holds a guess at membership to {} for any mechanism."),
        compare("tight", tight, "At the noise that holds a guess at membership to {} for DP-SGD itself."),
    ]


def train_dp(ensemble: Ensemble, settings: DpSettings, noise: float, run: int, on_epoch: Callable[[], None]) -> Tensor:
    """One run of DP-SGD from the experiment's start, on Poisson-sampled batches. Returns the parameters [m]."""
    spec, learner, pool_size = ensemble.spec, ensemble.learner, len(ensemble.data.pool_rows)
    steps, source = steps_per_epoch(settings, pool_size), stream(spec.seed, "dp", run)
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
    model = GhostSteps(learner, pool, sgd, privacy) if pool else RowSteps(learner, sgd, privacy)
    for epoch in range(1, (settings.epochs or 0) + 1):
        for _ in range(steps):
            model.step(np.flatnonzero(uniform(source, pool_size) < 1 / steps), epoch)
        if not model.vector().isfinite().all():
            raise DivergedError(f"DP-SGD overflowed in epoch {epoch}. Lower learning_rate or max_norm.")
        on_epoch()
    return learner.prune_after_training(model.vector()[None])[0]
