"""Measure the figures in docs/reference/results.md through a running service, and print them as Markdown.

Usage: figures.py [URL]. Cases whose data set has not been uploaded are left out.
"""

import sys
from typing import Any

import httpx

BACKBONE = {"kind": "backbone", "model": "timm/resnet18.a1_in1k", "image_size": 128}
DECAYED = {"weight_decay": 0.01}
ENTRIES = [
    {"protects": "record", "budget": 1 / 128},
    {"protects": "record", "budget": 1 / 1024},
    {"protects": "replica", "budget": 1 / 128},
    {"protects": "subset", "budget": 1 / 128},
]


def halves(data: dict[str, Any], training: dict[str, Any]) -> dict[str, Any]:
    """Return a spec with the default replicas, and the privacy entries that the table has columns for."""
    return {"data": data, "training": training, "privacy": ENTRIES}


CASES = {
    "digits": halves({"dataset": "digits"}, {}),
    "raw pixels": halves({"dataset": "cifar10"}, {}),
    "backbone, 3,000 rows": halves(
        {"dataset": "cifar10", "pool_size": 3000, "test_size": 1000, "transforms": [BACKBONE]}, DECAYED
    ),
    "backbone": halves({"dataset": "cifar10", "public_size": 5000, "transforms": [BACKBONE]}, DECAYED),
    "ImageNet features": halves({"dataset": "cifar10-imagenet-features", "public_size": 5000}, DECAYED),
}


def measure(http: httpx.Client, spec: dict[str, Any]) -> list[str]:
    """Run a spec, and return its cells: the deviation, the accuracy, and each privatized accuracy."""
    path = http.post("/v1/experiments", json=spec).raise_for_status().headers["location"]
    http.get(f"{path}/events")  # the stream ends when the experiment does
    experiment = http.get(path).json()
    if experiment["status"] != "succeeded":
        sys.exit(f"{path} did not succeed: {experiment['error']}")
    summary, privatizations = experiment["summary"], http.get(f"{path}/privatizations").json()["items"]
    accuracies = [f"{result['accuracy']:.1%}" for result in (summary, *privatizations)]
    return [f"{summary['deviation']:.3g}", *accuracies]


def main(url: str = "http://127.0.0.1:8000") -> None:
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
        for name, spec in CASES.items():
            if http.get(f"/v1/datasets/{spec['data']['dataset']}").is_success:
                print("|", " | ".join([name, *measure(http, spec)]), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
