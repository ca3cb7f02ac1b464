"""How time and memory grow with rows, replicas and epochs, and what measures and noise take for many networks."""

import dataclasses
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from engines import load
from processes import peak_memory

from steadyfit.base.randomness import SeededRandomness
from steadyfit.experiment.preparation import new_trainer
from steadyfit.mechanisms.catalog import calibrate
from steadyfit.mechanisms.privatize import privatize
from steadyfit.spec.privacy import Privacy
from steadyfit.stability.deviation import measure_stability
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.train import train

# Rows, replicas and epochs.
BASES = {"linear": (5000, 16, 20), "resnet8": (128, 2, 2)}
NOISES = [
    *(Privacy(protects="record", shape=shape) for shape in ("isotropic", "diagonal")),
    *(Privacy(protects="replica", shape=shape) for shape in ("isotropic", "diagonal", "eigen")),
]


def experiment(model: str, rows: int, replicas: int, epochs: int) -> tuple[float, int]:
    """Seconds to train and privatize, and the bytes by which the peak passed what the loaded rows had taken."""
    dataset = "cifar10-imagenet-features" if model == "linear" else "cifar10"
    fields: dict[str, Any] = {
        "data": {"dataset": dataset, "pool_size": rows, "test_size": rows // 5},
        "model": {"kind": model},
        "replicas": {"count": replicas},
        "training": {"epochs": epochs, "learning_rate": 0.02, "batch_size": None if model == "linear" else 64},
    }
    spec, data = load(fields)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    start, before = time.perf_counter(), psutil.Process().memory_info().rss
    ensemble = train(new_trainer(spec, data), lambda *_: None)
    privatize(ensemble, Privacy(protects="replica", draws=4))
    return time.perf_counter() - start, peak_memory() - before


def measures_and_noise() -> tuple[float, int]:
    """Seconds and peak bytes to measure 128 ResNet20s, and to sample 32 private models for each shape of noise.

    Neither's cost depends on the values, so the replicas are random numbers.
    """
    fields = {"data": {"dataset": "digits"}, "model": {"kind": "resnet20"}, "replicas": {"count": 128}}
    untrained = new_trainer(*load(fields)).ensemble()
    theta = np.random.default_rng(0).standard_normal(untrained.replicas.parameters.shape, dtype=np.float32)
    ensemble = Ensemble(untrained.learner, dataclasses.replace(untrained.replicas, parameters=theta))
    start = time.perf_counter()
    measure_stability(theta)
    for entry in NOISES:
        mechanism = calibrate(ensemble, entry)
        for _ in mechanism.sample(mechanism.scoring_rows(32), SeededRandomness(0, "noise")):
            pass
        del mechanism  # or two would be alive at once, as they are in no job
    return time.perf_counter() - start, peak_memory()


def main() -> None:
    print("| model | base | 10 × rows | 10 × replicas | 10 × epochs |\n|---|---|---|---|---|")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for model, (rows, count, epochs) in BASES.items():
            sizes = [
                (rows, count, epochs),
                (10 * rows, count, epochs),
                (rows, 10 * count, epochs),
                (rows, count, 10 * epochs),
            ]
            results = (pool.submit(experiment, model, *size).result() for size in sizes)
            print(f"| {model} |", *(f"{seconds:.2f} s, {size / 1e6:.0f} MB |" for seconds, size in results), flush=True)
        seconds, peak = pool.submit(measures_and_noise).result()
    print(f"\nMeasures and noise for 128 ResNet20s: {seconds:.1f} s, in a process that peaks at {peak / 1e9:.2f} GB.")


if __name__ == "__main__":
    main()
