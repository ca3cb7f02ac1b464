"""Train a whole network once on public rows, and cache the result."""

import time
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

from steadyfit.base.arrays import Array
from steadyfit.base.atomic import write_atomically
from steadyfit.base.cache import Arrays, cached, read_arrays
from steadyfit.base.devices import describe_environment
from steadyfit.base.errors import DivergedError
from steadyfit.base.hashing import content_hash
from steadyfit.base.progress import OnProgress, Progress
from steadyfit.models.network import Network, preprocessing_key
from steadyfit.spec.training import Sgd
from steadyfit.tasks.task import Task
from steadyfit.training.engine import TrainingState
from steadyfit.training.loader import DeviceLoader
from steadyfit.training.module import ModuleEngine
from steadyfit.training.subsets import Subsets
from steadyfit.training.vectorized import VectorizedModel

_SECONDS_BETWEEN_SAVES = 30


def pretrain(
    network: Network,
    task: Task,
    architecture: str,
    loader: DeviceLoader,
    sgd: Sgd,
    cache: Path,
    report: OnProgress,
    at: tuple[str | int, ...],
    norm_batch: int = 128,
) -> None:
    """Train `network` in place on all the loader's rows, or load the weights if the cache has them.

    Every layer trains, and BatchNorm is live. `at` is the path of `sgd` in the spec. Raises `DivergedError`.
    """

    def compute() -> dict[str, Array]:
        model = VectorizedModel(network, task, network.parameter_names, True, loader.device)
        everything = Subsets(np.arange(len(loader.rows))[None], np.ones((1, len(loader.rows)), dtype=bool))
        engine = ModuleEngine(model, loader, everything, sgd, norm_batch)
        unfinished = _PretrainingCheckpoint(cache / "pretrained", inputs)
        state = unfinished.load(loader.device) or TrainingState.shared(0, 1, model.vector(), model.statistics())
        for epoch in range(state.epoch, sgd.epochs + 1):
            state = engine.advance(state, epoch)
            if not all(tensor.isfinite().all() for tensor in (state.weights, *state.statistics.values())):
                rate = f"{'.'.join(map(str, at))}.learning_rate (now {sgd.learning_rate:g})"
                raise DivergedError(f"Pretraining overflowed in epoch {epoch}. Lower {rate}, or scale the inputs down.")
            unfinished.save_if_due(state)
            report(Progress(stage="pretraining", done=epoch, total=sgd.epochs))
        model.store(state.weights[0], state.statistics_of(0))
        unfinished.discard()
        return network.tensors()

    settings = sgd.model_dump_json(include=set(Sgd.model_fields))
    recipe = np.array([architecture, preprocessing_key(network.preprocessing), settings, str(norm_batch)])
    start = {f"start.{name}": array for name, array in network.tensors().items()}
    inputs = start | loader.identity() | {"recipe": recipe}
    network.load(cached(cache / "pretrained", inputs, compute))


class _PretrainingCheckpoint:
    """The saved state of an unfinished pretraining, from which a stopped run resumes."""

    def __init__(self, folder: Path, inputs: Arrays) -> None:
        environment = np.array([describe_environment().model_dump_json()])
        self._path = folder / f"{content_hash(inputs | {'environment': environment})}.unfinished.safetensors"
        self._saved_at = time.monotonic()

    def load(self, device: torch.device) -> TrainingState | None:
        arrays = read_arrays(self._path)
        return None if arrays is None else TrainingState.from_arrays(arrays, device)

    def save_if_due(self, state: TrainingState) -> None:
        if time.monotonic() - self._saved_at >= _SECONDS_BETWEEN_SAVES:
            write_atomically(self._path, safetensors.numpy.save(state.arrays()))
            self._saved_at = time.monotonic()

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
