"""Train a whole network once on public rows, and keep the result."""

from pathlib import Path

import numpy as np

from steadyfit.arrays import Array
from steadyfit.cache import cached
from steadyfit.errors import DivergedError
from steadyfit.models.network import Network
from steadyfit.models.vectorized import Vectorized
from steadyfit.results import OnProgress, Progress
from steadyfit.spec.training import Sgd
from steadyfit.subsets import Subsets
from steadyfit.training.engine import State
from steadyfit.training.feed import Feed
from steadyfit.training.module import ModuleEngine


def pretrain(
    network: Network,
    architecture: str,
    feed: Feed,
    sgd: Sgd,
    cache: Path,
    report: OnProgress,
    at: tuple[str | int, ...],
    norm_batch: int = 128,
) -> None:
    """Change `network` in place. Every layer trains, and BatchNorm is live. `at` is the path of `sgd` in the spec."""

    def compute() -> dict[str, Array]:
        model = Vectorized(network, [name for name, _ in network.module.named_parameters()], True, feed.device)
        everything = Subsets(np.arange(len(feed.rows))[None], np.ones((1, len(feed.rows)), dtype=bool))
        engine = ModuleEngine(model, feed, everything, sgd, norm_batch)
        state = State.shared(0, 1, model.vector(), model.statistics())
        for epoch in range(sgd.epochs + 1):
            state = engine.advance(state, epoch)
            if not all(tensor.isfinite().all() for tensor in (state.weights, *state.statistics.values())):
                rate = f"{'.'.join(map(str, at))}.learning_rate (now {sgd.learning_rate:g})"
                raise DivergedError(f"Pretraining overflowed in epoch {epoch}. Lower {rate}, or scale the inputs down.")
            report(Progress(stage="pretraining", done=epoch, total=sgd.epochs))
        model.store(state.weights[0], state.statistics_of(0))
        return network.tensors()

    settings = sgd.model_dump_json(include=set(Sgd.model_fields))
    recipe = np.array([architecture, repr(network.intake), settings, str(norm_batch)])
    start = {f"start.{name}": array for name, array in network.tensors().items()}
    network.load(cached(cache / "pretrained", start | feed.identity() | {"recipe": recipe}, compute))
