"""What a sweep of 16 rates and decays would gain if its experiments shared their passes over the rows.

steadyfit does not do that. Here the 16 models of a subset are trained as one with 16 times the outputs, and the time
that this saves is taken off the sweep's. That leaves out all that it would cost to run 16 experiments as one job.

Needs cifar10-imagenet-features.npz in STEADYFIT_DATA_DIR.
"""

import itertools
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from engines import CASES, load
from torch import Tensor

import steadyfit
from steadyfit.spec.experiment import Spec
from steadyfit.spec.training import Sgd
from steadyfit.stability.sampling import draw_subsets
from steadyfit.tasks.classification import Classification
from steadyfit.training.engine import TrainingState
from steadyfit.training.linear import from_vectors
from steadyfit.training.stacked import StackedEngine
from steadyfit.transforms.prepared_data import PreparedData

NAMES = ["removal", "random", "16 halves"]
POINTS = [
    {"learning_rate": rate, "weight_decay": decay}
    for rate, decay in itertools.product([0.0025, 0.005, 0.01, 0.02], [0, 0.001, 0.01, 0.1])
]


@dataclass(frozen=True)
class SideBySide(Classification):
    """The outputs of one classifier for each point, one after another."""

    @property
    def outputs(self) -> int:
        return self.classes * len(POINTS)

    def loss_gradients(self, outputs: Tensor, y: Tensor, kept: Tensor, loss_sums: Tensor | None) -> Tensor:
        y, kept = (each.repeat_interleave(len(POINTS), dim=0) for each in (y, kept))
        sums = None if loss_sums is None else loss_sums.new_zeros(len(y))
        return super().loss_gradients(outputs.view(len(y), self.classes, -1), y, kept, sums).view(outputs.shape)


def passes(spec: Spec, data: PreparedData, task: Classification, sgd: Sgd) -> Tensor:
    """Train and measure the loss as an experiment does, and return the weights [R, outputs, features + 1]."""
    pool, subsets = data.flat(data.pool), draw_subsets(spec.replicas, data.pool_size, spec.seed)
    engine = StackedEngine(pool, task, subsets, sgd, spec.seed, torch.device("cpu"))
    state = TrainingState.shared(0, len(subsets), torch.zeros(task.outputs * (pool.x.shape[1] + 1)), {})
    for epoch in range(sgd.epochs + 1):
        engine.loss_sums(state := engine.advance(state, epoch))
    return from_vectors(state.weights, task.outputs)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start, result = time.perf_counter(), work()
    return time.perf_counter() - start, result


def compare(name: str, fields: dict[str, Any]) -> None:
    spec, data = load(fields)
    classes, sgd = data.dataset.info.classes, spec.training
    by_output = {key: torch.tensor([p[key] for p in POINTS]).repeat_interleave(classes)[:, None] for key in POINTS[0]}

    def sweep() -> None:
        for point in POINTS:
            steadyfit.run(fields | {"training": fields["training"] | point})

    def apart() -> Tensor:
        return torch.cat([passes(spec, data, Classification(classes), sgd.model_copy(update=p)) for p in POINTS], dim=1)

    def shared() -> Tensor:
        return passes(spec, data, SideBySide(classes), sgd.model_copy(update=by_output))

    (whole, _), (own, expected), (together, weights) = map(timed, (sweep, apart, shared))
    if not (weights - expected).norm() < 1e-4 * expected.norm():
        sys.exit(f"The two sides of {name!r} did not reach the same weights.")
    print(f"| {name} | {whole:.1f} | {own:.1f} | {together:.1f} | {whole / (whole - own + together):.2f} |", flush=True)


def main() -> None:
    print("| case | the sweep, s | its passes, s | shared, s | the sweep's gain |\n|---|---|---|---|---|")
    steadyfit.run({"data": {"dataset": "digits"}})  # so that no time includes imports
    for name in NAMES:
        compare(name, CASES[name].spec)


if __name__ == "__main__":
    main()
