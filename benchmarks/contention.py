"""Time one linear training on two cores: on one thread and on two, and alone and beside one busy process.

Needs Linux, and cifar10-imagenet-features.npz in STEADYFIT_DATA_DIR.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import torch
from processes import serving, until

import steadyfit

REPEATS = 5
DATASET = "cifar10-imagenet-features"
SPEC: dict[str, Any] = {
    "data": {"dataset": DATASET},
    "replicas": {"count": 8, "sampling": {"kind": "removal", "size": 10_000, "removed": 100}},
    "training": {"epochs": 100, "weight_decay": 0.01},
    "privacy": [],
}
HALVES = SPEC | {"replicas": {"count": 16}, "training": {"epochs": 30, "weight_decay": 0.01}}


@contextmanager
def busy_process() -> Iterator[None]:
    """Keep one core busy for as long as the block lasts."""
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def time_training(http: httpx.Client) -> float:
    """Return the seconds from the job's start to its end, as the experiment records them."""
    path = http.post("/v1/experiments", json=SPEC).raise_for_status().headers["location"]
    until(lambda: http.get(path).json()["finished_at"])
    experiment = http.get(path).json()
    if error := experiment["error"]:
        sys.exit(error["detail"])
    start, end = (datetime.fromisoformat(experiment[name]) for name in ("started_at", "finished_at"))
    return (end - start).total_seconds()


def time_here(threads: int, spec: dict[str, Any] = SPEC) -> float:
    """Return the seconds from the first epoch of `steadyfit.run` to its last, with the libraries' default settings."""
    times: list[float] = []
    torch.set_num_threads(threads)
    steadyfit.run(spec, on_progress=lambda now: times.append(time.perf_counter()) if now.stage == "training" else None)
    return times[-1] - times[0]


def beside_busy(measure: Callable[[], float]) -> float:
    with busy_process():
        return measure()


def compare(name: str, first: Callable[[], float], second: Callable[[], float]) -> None:
    """Time the two in turns, and print their medians."""
    first()  # it may wait for imports
    turns = [(first(), second()) for _ in range(REPEATS)]
    one, other = map(statistics.median, zip(*turns, strict=True))
    ratios = [b / a for a, b in turns]
    print(f"| {name} | {one:.2f} | {other:.2f} | {other / one:.1f} ({min(ratios):.1f}–{max(ratios):.1f}) |", flush=True)


def main() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])  # every thread and process started here inherits it
    print("| case | two threads alone, s | that case, s | ratio |\n|---|---|---|---|")
    here = partial(time_here, 2)
    compare("one thread", here, partial(time_here, 1))
    compare("one thread, 16 halves", partial(time_here, 2, HALVES), partial(time_here, 1, HALVES))
    compare("beside a busy process", here, partial(beside_busy, here))
    with tempfile.TemporaryDirectory() as home, serving(STEADYFIT_HOME=home, OMP_NUM_THREADS="2") as (_, http):
        with Path(os.environ["STEADYFIT_DATA_DIR"], f"{DATASET}.npz").open("rb") as file:
            http.post("/v1/datasets", data={"name": DATASET}, files={"file": file}).raise_for_status()
        served = partial(time_training, http)
        compare("beside a busy process, through the service", served, partial(beside_busy, served))


if __name__ == "__main__":
    main()
