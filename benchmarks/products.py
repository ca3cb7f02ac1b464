"""Time whole linear trainings with and without the oneDNN operator of `training/products.py`, on one thread.

Needs cifar10-imagenet-features.npz in STEADYFIT_DATA_DIR, and an AMD processor with AVX-512.
"""

import statistics
import sys
import time
from typing import Any
from unittest.mock import patch

import steadyfit
from steadyfit.base.devices import use_threads
from steadyfit.training import products

REPEATS = 3
DATASET = "cifar10-imagenet-features"
CASES: dict[str, dict[str, Any]] = {
    "8 replicas, 100 of 10,000 rows removed": {
        "replicas": {"count": 8, "sampling": {"kind": "removal", "size": 10_000, "removed": 100}},
        "training": {"epochs": 75},
    },
    "32 halves of 50,000 rows": {"replicas": {"count": 32, "sampling": {"kind": "halves"}}, "training": {"epochs": 10}},
}


def train(case: dict[str, Any], *, with_onednn: bool) -> tuple[float, float]:
    """Return the seconds that `steadyfit.run` takes, loading and measuring included, and the final deviation."""
    with patch.object(products, "_prefers_onednn", lambda: with_onednn):
        start = time.perf_counter()
        result = steadyfit.run({"data": {"dataset": DATASET}, "privacy": [], **case})
    return time.perf_counter() - start, result.summary.deviation


def main() -> None:
    if not products._prefers_onednn():
        sys.exit("This machine does not use the operator.")
    use_threads(1)
    steadyfit.run({"data": {"dataset": "digits"}})  # so that no time includes imports
    for name, case in CASES.items():
        pairs = [(train(case, with_onednn=True), train(case, with_onednn=False)) for _ in range(REPEATS)]
        ours, plain = (statistics.median(seconds for seconds, _ in side) for side in zip(*pairs, strict=True))
        (_, deviation), (_, plain_deviation) = pairs[0]
        print(f"{name}: {ours:.2f} s with it and {plain:.2f} s without, so {plain / ours:.2f} times.")
        print(f"  The deviations differ by {abs(plain_deviation / deviation - 1):.1e} of their size.", flush=True)


if __name__ == "__main__":
    main()
