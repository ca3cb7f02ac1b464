"""Time the embedded service: a sweep beside the same specs by `steadyfit.run`, and one default experiment.

Needs cifar10-imagenet-features.npz in STEADYFIT_DATA_DIR.
"""

import itertools
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import httpx
from processes import serving, until

import steadyfit

REPEATS = 3
DATASET = "cifar10-imagenet-features"
SIZES, DECAYS = [2500, 5000, 10_000, 20_000], [0, 0.001, 0.01, 0.1]


def spec(size: int, decay: float) -> dict[str, Any]:
    """Return the spec of one point of the sweep."""
    replicas = {"count": 8, "sampling": {"kind": "removal", "size": size, "removed": 100}}
    return {"data": {"dataset": DATASET}, "replicas": replicas, "training": {"weight_decay": decay}}


def finish(http: httpx.Client, route: str, body: dict[str, Any], pause: float) -> tuple[float, str]:
    """Submit an experiment or a sweep, and return the seconds until its result, and its path."""
    start, path = time.perf_counter(), http.post(route, json=body).raise_for_status().headers["location"]
    until(lambda: http.get(path).json()["status"] not in ("queued", "running"), pause)
    seconds = time.perf_counter() - start
    if error := http.get(path).json()["error"]:
        sys.exit(error["detail"])
    return seconds, path


def through_http(http: httpx.Client) -> tuple[float, list[float]]:
    """Run the sweep through the service, and return its seconds and each experiment's deviation."""
    grid = {"replicas.sampling.size": SIZES, "training.weight_decay": DECAYS}
    seconds, path = finish(http, "/v1/sweeps", {"base": spec(SIZES[0], 0), "grid": grid}, 0.5)
    members = (http.get(f"/v1/experiments/{member['id']}").json() for member in http.get(path).json()["experiments"])
    return seconds, [member["summary"]["deviation"] for member in members]


def in_process() -> tuple[float, list[float]]:
    """Run the same specs with `steadyfit.run`, and return the seconds and each one's deviation."""
    start = time.perf_counter()
    deviations = [steadyfit.run(spec(*point)).summary.deviation for point in itertools.product(SIZES, DECAYS)]
    return time.perf_counter() - start, deviations


def main() -> None:
    digits = {"data": {"dataset": "digits"}}
    steadyfit.run(digits)  # so that neither side's time includes imports
    with tempfile.TemporaryDirectory() as home, serving(STEADYFIT_HOME=home) as (_, http):
        with Path(os.environ["STEADYFIT_DATA_DIR"], f"{DATASET}.npz").open("rb") as file:
            http.post("/v1/datasets", data={"name": DATASET}, files={"file": file}).raise_for_status()
        _, *times = (finish(http, "/v1/experiments", digits, 0.05)[0] for _ in range(8))
        print(f"A default digits experiment: {statistics.median(times):.2f} s, at most {max(times):.2f}", flush=True)
        repeats = [(through_http(http), in_process()) for _ in range(REPEATS)]
    served, direct = (statistics.median(seconds for seconds, _ in side) for side in zip(*repeats, strict=True))
    print(f"The sweep: {served:.1f} s through HTTP and {direct:.1f} s in one process, so {served / direct:.2f} times.")
    if any(ours != theirs for (_, ours), (_, theirs) in repeats):
        sys.exit("The two sides did not reach the same deviations.")


if __name__ == "__main__":
    main()
