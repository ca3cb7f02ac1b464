"""Time an epoch of 8 ResNet20 replicas with four in each pass, beside the same one at a time, on this machine's device.

The rows are random, since the time does not depend on their values.
"""

import statistics
import sys
import time

import numpy as np
import torch
from engines import TURNS

from steadyfit.base.arrays import Floats
from steadyfit.base.devices import choose_device
from steadyfit.data.dataset import Examples
from steadyfit.models.convnets import build_convnet
from steadyfit.models.network import Network, Preprocessing, seeded
from steadyfit.spec.models import Norm
from steadyfit.spec.replicas import Replicas
from steadyfit.spec.training import Sgd
from steadyfit.stability.sampling import draw_subsets
from steadyfit.tasks.classification import Classification
from steadyfit.training.engine import TrainingState
from steadyfit.training.loader import DeviceLoader
from steadyfit.training.module import ModuleEngine
from steadyfit.training.network_engine import NetworkEngine
from steadyfit.training.vectorized import VectorizedModel
from steadyfit.training.vmapped import VmapEngine

REPLICAS, BATCH = 8, 128
# A network magnifies rounding, and less so at a small rate.
SGD = Sgd(learning_rate=1e-3, batch_size=BATCH)


def epoch(engine: NetworkEngine, start: TrainingState) -> tuple[float, Floats]:
    """Return the seconds of one epoch, and how far it moved each weight."""
    started = time.perf_counter()
    moved = (engine.advance(start, 1).weights - start.weights).cpu().numpy()
    return time.perf_counter() - started, moved


def compare(norm: Norm, steps: int) -> None:
    rows, device = 2 * BATCH * steps, choose_device()
    images = np.random.default_rng(0).integers(256, size=(rows, 3, 32, 32), dtype=np.uint8)
    loader = DeviceLoader(Examples(images, np.arange(rows) % 10), 255)
    with seeded(0):
        network = Network(build_convnet("resnet20", 3, 10, norm), Preprocessing(), ("head",), images[0].size)
    model = VectorizedModel(network, Classification(10), network.parameter_names, norm == "batch", device)
    given = model, loader, draw_subsets(Replicas(count=REPLICAS), rows, 0), SGD, BATCH
    engines = ModuleEngine(*given), VmapEngine(*given, at_once=4)
    start = TrainingState.shared(0, REPLICAS, model.vector(), model.statistics())
    expected, moved = (epoch(engine, start)[1] for engine in engines)  # which also sets the kernels up
    turns = [[epoch(engine, start)[0] for engine in engines] for _ in range(TURNS)]
    alone, together = map(statistics.median, zip(*turns, strict=True))
    apart = np.linalg.norm(moved - expected) / np.linalg.norm(expected)
    print(f"| {norm} | {alone:.2f} | {together:.2f} | {alone / together:.2f} | {apart:.0e} |", flush=True)
    if not apart < 0.05:
        sys.exit(f"The two engines did not reach the same weights with `{norm}` norms.")


def main() -> None:
    steps = 1 if choose_device().type == "cpu" else 4
    print(f"\n{steps} steps of {BATCH} rows, with {torch.get_num_threads()} threads\n")
    print("| norm | one at a time, s | four in a pass, s | gain | apart |\n|---|---|---|---|---|")
    compare("group", steps)
    compare("batch", steps)


if __name__ == "__main__":
    main()
