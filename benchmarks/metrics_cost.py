"""How much the metrics other than accuracy slow a default experiment by `steadyfit.run`, in a warm process.

Needs bank.csv in STEADYFIT_DATA_DIR.
"""

import statistics
import time
from typing import Any
from unittest.mock import patch

import steadyfit
from steadyfit.tasks.metrics import ACCURACY, METRICS

TRIALS = 60
DATA: dict[str, dict[str, Any]] = {"digits": {}, "bank": {"read": {"label": "y"}}}


def seconds(dataset: str) -> float:
    start = time.perf_counter()
    steadyfit.run({"data": {"dataset": dataset, **DATA[dataset]}})
    return time.perf_counter() - start


def main() -> None:
    print("| data | accuracy alone | every metric | ratio |\n|---|---|---|---|")
    for dataset in DATA:
        seconds(dataset)
        alone, every = [], []
        for _ in range(TRIALS):
            with patch.dict(METRICS, {ACCURACY.name: ACCURACY}, clear=True):
                alone.append(seconds(dataset))
            every.append(seconds(dataset))
        ratio = statistics.median(ours / theirs for ours, theirs in zip(every, alone, strict=True))
        print(f"| {dataset} | {statistics.median(alone):.3f} s | {statistics.median(every):.3f} s | {ratio:.2f} |")


if __name__ == "__main__":
    main()
