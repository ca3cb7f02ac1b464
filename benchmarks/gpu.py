"""Time the engines beside a plain loop on the same device, with no network and no data files, for `make gpu-check`.

These are cases of engines.py on random rows of the same shapes, since the time does not depend on the values.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import vmap_engine
from engines import CASES, compare_all, on

from steadyfit.base.arrays import Array

NAMES = ["removal", "16 halves", "128 halves", "groups of 400", "ResNet20, GroupNorm", "ResNet20, BatchNorm"]


def write(path: Path, x: Array, test_rows: int) -> None:
    y = np.arange(len(x)) % 10
    np.savez(path, x_train=x[test_rows:], y_train=y[test_rows:], x_test=x[:test_rows], y_test=y[:test_rows])


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, random = Path(name), np.random.default_rng(0)
        os.environ.update(STEADYFIT_DATA_DIR=name, STEADYFIT_HOME=str(folder / "home"))
        write(folder / "random-cifar10.npz", random.integers(256, size=(6000, 3, 32, 32), dtype=np.uint8), 1000)
        write(
            folder / "random-cifar10-imagenet-features.npz", random.standard_normal((60_000, 512), np.float32), 10_000
        )
        cases = {name: on(f"random-{CASES[name].spec['data']['dataset']}", CASES[name]) for name in NAMES}
        compare_all(cases, 2)
    vmap_engine.main()


if __name__ == "__main__":
    main()
