import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest

import steadyfit
from tests.support.deployment import has_ended
from tests.support.servers import eventually

pytestmark = pytest.mark.servers

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_demo_shows_results_keeps_serving_and_stops_on_ctrl_c(tmp_path):
    output = tmp_path / "output"
    with output.open("w") as file:
        environment = os.environ | {"STEADYFIT_HOME": str(tmp_path / "home")}
        demo = subprocess.Popen(
            [sys.executable, EXAMPLES / "demo.py"], env=environment, stdout=file, stderr=file, start_new_session=True
        )
    try:
        address = eventually(lambda: re.search(r"Swagger UI: (\S+)\n", output.read_text()))[1]
        assert "swagger-ui" in httpx.get(address, trust_env=False).text
        family = psutil.Process(demo.pid).children(recursive=True)
    finally:
        os.killpg(demo.pid, signal.SIGINT)
        status = demo.wait(120)
    assert status == 0
    assert f"{steadyfit.run(EXAMPLES / 'digits.yaml').privatizations[0].accuracy:.2%}" in output.read_text()
    assert "Traceback" not in output.read_text()
    eventually(lambda: all(map(has_ended, family)))
