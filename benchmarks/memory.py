"""Hold the estimate of an experiment's memory against the peak of its jobs, on a running `steadyfit serve`.

Give it the service's process id. Start the service with an empty STEADYFIT_HOME, so that no cache helps.
"""

import sys
import time
from contextlib import suppress
from typing import Any

import httpx
import psutil

BRIEFLY = {"epochs": 2, "batch_size": 128}
FEW_ROWS = {"dataset": "cifar10", "pool_size": 256, "test_size": 128}
BACKBONE = {"kind": "backbone", "model": "timm/resnet18.a1_in1k", "image_size": 128}
PRIVACY = [{"protects": "replica", "draws": 2}]
CASES: dict[str, dict[str, Any]] = {
    "digits, linear": {"data": {"dataset": "digits"}},
    "CIFAR-10 pixels, linear": {"data": {"dataset": "cifar10"}, "training": {"epochs": 2}},
    "CIFAR-10 pixels, least squares": {
        "data": {"dataset": "cifar10", "pool_size": 10_000},
        "model": {"kind": "least_squares"},
        "replicas": {"count": 2},
    },
    "ResNet18 features, linear": {"data": FEW_ROWS | {"transforms": [BACKBONE]}},
    "CIFAR-10 pixels, auto": {
        "data": {"dataset": "cifar10", "transforms": [{"kind": "downsample"}]},
        "model": {"kind": "auto"},
        "replicas": {"count": 2},
    },
    "64 ResNet20s": {
        "data": FEW_ROWS | {"test_size": 16},
        "model": {"kind": "resnet20"},
        "replicas": {"count": 64},
        "training": BRIEFLY,
        "privacy": PRIVACY,
    },
    "8 VGG19s": {
        "data": FEW_ROWS,
        "model": {"kind": "vgg19"},
        "replicas": {"count": 8},
        "training": BRIEFLY | {"learning_rate": 0.01},
        "privacy": PRIVACY,
    },
}


def largest_job(service: psutil.Process) -> int:
    with suppress(psutil.NoSuchProcess):
        return max((job.memory_info().rss for child in service.children() for job in child.children()), default=0)
    return 0


def main() -> None:
    service = psutil.Process(int(sys.argv[1]))
    [port] = {c.laddr.port for c in service.net_connections() if c.laddr and c.status == psutil.CONN_LISTEN}
    print("| experiment | estimate, GB | peak, GB |\n|---|---|---|")
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
        for name, spec in CASES.items():
            path, peak = http.post("/v1/experiments", json=spec).raise_for_status().headers["location"], 0
            while not (experiment := http.get(path).json())["finished_at"]:
                for _ in range(20):
                    peak = max(peak, largest_job(service))
                    time.sleep(0.02)
            if experiment["error"]:
                sys.exit(experiment["error"]["detail"])
            print(f"| {name} | {experiment['memory'] / 1e9:.1f} | {peak / 1e9:.1f} |", flush=True)


if __name__ == "__main__":
    main()
