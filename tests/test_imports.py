"""What each kind of process loads. import-linter cannot see this, so real interpreters are asked."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow


def python(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.strip()


def test_the_api_the_supervisor_and_the_command_line_load_no_torch():
    code = """
import sys, steadyfit_cli.main, steadyfit_cli.services, steadyfit_cli.display
from steadyfit_app.main import create_app
create_app(None).openapi()
heavy = {"torch", "torchvision", "timm", "sklearn", "opacus", "s3fs", "pyarrow", "PIL", "alembic", "celery", "psycopg"}
print(sorted(heavy & sys.modules.keys()))
"""
    assert python(code) == "[]"


def test_the_fork_server_does_not_wake_cuda_which_would_break_it_for_every_job():
    code = """
import importlib, torch
calls = []
torch._C._cuda_getDeviceCount = torch._C._cuda_init = lambda: calls.append(1) or 0
from steadyfit_worker.processes import PRELOADED
for name in PRELOADED:
    importlib.import_module(name)
print(len(calls))
"""
    assert python(code) == "0"


def test_the_estimators_load_no_torch(tmp_path):
    code = f"""
import sys, numpy as np, pandas as pd
from steadyfit import PrivateClassifier, PrivateRegressor
x = np.random.default_rng(0).normal(size=(200, 101))
frame = pd.DataFrame({{"number": x[:, 0], "text": ["a", "b"] * 100, "day": pd.date_range("2024-01-01", periods=200)}})
for kind in (PrivateClassifier, PrivateRegressor):
    for rows in (frame, x):
        kind().fit(rows, x[:, 0] > 0).save({str(tmp_path / "model")!r})
        kind.load({str(tmp_path / "model")!r}).predict(rows)
        kind.load({str(tmp_path / "model")!r}).to_onnx({str(tmp_path / "model.onnx")!r})
print(sorted({{"torch", "sqlalchemy", "httpx"}} & sys.modules.keys()))
"""
    assert python(code) == "[]"


def test_asking_a_guarantee_loads_no_library():
    code = """
import sys, steadyfit.guarantees.catalog
print(sorted({"numpy", "pydantic", "torch"} & sys.modules.keys()))
"""
    assert python(code) == "[]"
