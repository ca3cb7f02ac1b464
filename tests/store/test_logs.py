"""In real interpreters, since the log's configuration is the whole process's."""

import json
import os
import pty
import subprocess
import sys
from datetime import datetime, timedelta

import pytest

TOKEN = "steadyfit_" + "aB3-_" * 8 + "xyz"
FORGERY = 'x\n{"level": "error"}\r\x1b[2J\u2028\ud800'
SCRIPT = f"""
import logging, threading, warnings
from steadyfit_store.logs import about, configure_logs
configure_logs(job_id=7)
log = logging.getLogger("steadyfit_worker.test")
with about(experiment_id="e"):
    log.info("Name: %s", {FORGERY!a})
log.warning("redis://:p@s/s@host:1/0 password=sesame {TOKEN} in steadyfit_worker")
logging.getLogger("celery.app.trace").info("Task succeeded")
warnings.warn("careful")
thread = threading.Thread(target=lambda: 1 / 0)
thread.start()
thread.join()
raise ValueError("postgresql://me:sesame@host/name " + {FORGERY!a})
"""


@pytest.mark.slow
def test_each_event_is_one_json_line_with_its_fields_and_no_secret():
    text = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True).stderr
    named, secret, warned, in_thread, uncaught = lines = [json.loads(line) for line in text.splitlines()]
    assert datetime.fromisoformat(named.pop("time")).utcoffset() == timedelta(0)
    assert named == {
        "level": "info",
        "logger": "steadyfit_worker.test",
        "message": f"Name: {FORGERY}",
        "job_id": 7,
        "experiment_id": "e",
    }
    assert [(line["job_id"], "experiment_id" in line) for line in lines[1:]] == [(7, False)] * 4
    assert secret["message"] == "redis://***@host:1/0 password=*** *** in steadyfit_worker"
    assert "UserWarning: careful" in warned["message"]
    assert "ZeroDivisionError" in in_thread["traceback"]
    assert "ValueError: postgresql://***@host/name" in uncaught["traceback"]


@pytest.mark.slow
def test_a_terminal_gets_readable_lines_that_no_text_can_forge():
    screen, terminal = pty.openpty()
    subprocess.run([sys.executable, "-c", SCRIPT], stderr=terminal)
    os.write(terminal, b"END\n")
    with os.fdopen(screen, newline="") as shown:
        lines = [line.removesuffix("\r\n") for line in iter(shown.readline, "END\r\n")]
    os.close(terminal)
    assert lines[0].endswith(
        r'info    Name: x\n{"level": "error"}\r\x1b[2J\u2028\ud800 [steadyfit_worker.test] job_id=7 experiment_id=e'
    )
    assert len([line for line in lines if not line.startswith("    ")]) == 5
    assert all(line.isprintable() and "sesame" not in line for line in lines)
