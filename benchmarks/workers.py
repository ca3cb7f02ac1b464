"""Time a ResNet20 experiment on one and on two one-thread Celery workers, and time a cancel.

Set STEADYFIT_DATABASE_URL and STEADYFIT_BROKER_URL to an empty database and an unused Redis. This starts the rest.
"""

import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import datetime
from typing import Any

import httpx
import psutil
from processes import STEADYFIT, serving, started, until

REPEATS = 3
# Asking costs the API and Postgres time on the cores that the workers need.
POLL_SECONDS = 5
SPEC: dict[str, Any] = {
    "data": {"dataset": "cifar10", "pool_size": 1000, "test_size": 500, "augment": ["crop", "flip"]},
    "model": {"kind": "resnet20"},
    "replicas": {"count": 8},
    "training": {"epochs": 10, "batch_size": 128},
    "privacy": [],
}
ONE_THREAD = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}


def submit(http: httpx.Client) -> str:
    """Submit the spec, and return the experiment's path."""
    return http.post("/v1/experiments", json=SPEC).raise_for_status().headers["location"]


def time_experiment(http: httpx.Client) -> tuple[float, str]:
    """Return the seconds from submission to result, as the experiment records them, and its curve."""
    path = submit(http)
    until(lambda: http.get(path).json()["finished_at"], POLL_SECONDS)
    experiment = http.get(path).json()
    if error := experiment["error"]:
        sys.exit(error["detail"])
    start, end = (datetime.fromisoformat(experiment[name]) for name in ("created_at", "finished_at"))
    return (end - start).total_seconds(), http.get(f"{path}/curves").text


def time_cancel(http: httpx.Client, workers: list[psutil.Process]) -> float:
    """Return the seconds from a cancel until no job's process, a child of a worker's fork server, is left."""
    path = submit(http)
    until(lambda: http.get(path).json()["summary"])
    jobs = [job for worker in workers for child in worker.children() for job in child.children()]
    assert len(jobs) == len(workers)
    start = time.perf_counter()
    http.post(f"{path}/cancel").raise_for_status()
    until(lambda: not any(job.is_running() for job in jobs), 0.01)
    return time.perf_counter() - start


def main() -> None:
    subprocess.run([*STEADYFIT, "migrate"], check=True)
    times: dict[int, list[float]] = {1: [], 2: []}
    curves, cancels = set(), []
    with serving() as (_, http):
        for count in [1, 2] * REPEATS:
            with ExitStack() as stack:
                workers = [stack.enter_context(started("worker", **ONE_THREAD)) for _ in range(count)]
                until(lambda: len(http.get("/v1/workers").json()["items"]) == count)  # noqa: B023
                seconds, curve = time_experiment(http)
                times[count].append(seconds)
                curves.add(curve)
                if count == 2:
                    cancels.append(time_cancel(http, workers))
            print(f"{count} worker(s): {seconds:.1f} s", flush=True)
    one, two = (statistics.median(times[count]) for count in (1, 2))
    print(f"Medians: {one:.1f} s and {two:.1f} s, so {one / two:.2f} times as fast.")
    print(f"All curves are the same to the last digit: {len(curves) == 1}.")
    print(f"A cancel freed both workers' CPUs in at most {max(cancels):.2f} s.")


if __name__ == "__main__":
    main()
