"""Time one training through the embedded service on two threads and two cores: alone, and beside one busy process.

Needs Linux, and cifar10-imagenet-features.npz in STEADYFIT_DATA_DIR. Set OMP_WAIT_POLICY=ACTIVE to see threads spin.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import httpx
from processes import serving, until

REPEATS = 3
DATASET = "cifar10-imagenet-features"
SPEC = {
    "data": {"dataset": DATASET},
    "replicas": {"count": 8, "sampling": {"kind": "removal", "size": 10_000, "removed": 100}},
    "training": {"weight_decay": 0.01},
    "privacy": [],
}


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


def main() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])  # every process started here inherits it
    alone, beside = [], []
    with tempfile.TemporaryDirectory() as home, serving(STEADYFIT_HOME=home, OMP_NUM_THREADS="2") as (_, http):
        with Path(os.environ["STEADYFIT_DATA_DIR"], f"{DATASET}.npz").open("rb") as file:
            http.post("/v1/datasets", data={"name": DATASET}, files={"file": file}).raise_for_status()
        time_training(http)  # the first waits for the worker's imports
        for _ in range(REPEATS):
            alone.append(time_training(http))
            with busy_process():
                beside.append(time_training(http))
            print(f"{alone[-1]:.1f} s alone, {beside[-1]:.1f} s beside a busy process", flush=True)
    print(f"The medians' ratio: {statistics.median(beside) / statistics.median(alone):.2f}")


if __name__ == "__main__":
    main()
