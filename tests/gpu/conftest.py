"""Checks of the GPU path, on a real card if there is one, and otherwise on a simulated device.

They need the core library alone, and no network. `make gpu-check` runs them, and so does `tests/core/test_devices.py`.
"""

import os
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
import torch

from tests.gpu.simulation import Simulation, simulated_gpu

IS_REAL = torch.cuda.is_available()


def pytest_report_header():
    return f"device: {torch.cuda.get_device_name() if IS_REAL else 'simulated'}, torch {torch.__version__}"


@pytest.fixture(scope="session", autouse=True)
def _gpu():
    with nullcontext() if IS_REAL else simulated_gpu():
        yield


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("STEADYFIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("STEADYFIT_HOME", str(tmp_path / "gpu"))


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    """Puts a table and some images where the specs name them."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    x = random.normal(size=(600, 3))
    np.savetxt("wards.csv", np.c_[x, x @ [1, 2, 3]], "%.3f", ",", header="age,pulse,weight,days", comments="")
    images, labels = random.integers(256, size=(24, 3, 8, 8), dtype=np.uint8), np.arange(24) % 2
    np.savez("shapes.npz", x_train=images, y_train=labels, x_test=images, y_test=labels)


@pytest.fixture
def on_cpu(tmp_path):
    """Gives a block in which steadyfit finds no GPU, and shares no cache with it."""

    @contextmanager
    def block():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("steadyfit.base.devices._has_gpu", lambda: False)
            patch.setenv("STEADYFIT_HOME", str(tmp_path / "cpu"))
            yield

    return block


@pytest.fixture
def limit_memory():
    """Gives a function that leaves the GPU only about so many more bytes, for the rest of the test."""

    def limit(spare):
        Simulation.largest = spare
        if IS_REAL:
            torch.cuda.empty_cache()
            total = torch.cuda.get_device_properties().total_memory
            torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + spare) / total)

    before = Simulation.largest
    yield limit
    Simulation.largest = before
    if IS_REAL:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.fixture(autouse=True)
def _smooth_activations(monkeypatch):
    """SiLU for ReLU, since rounding tips a ReLU that is at its kink on one device and not on the other."""
    monkeypatch.setattr(torch.nn.functional, "relu", torch.nn.functional.silu)
