"""The product's own commands as real processes, and the HTTP calls that tests make to them."""

import json
import os
import subprocess
import sys
from contextlib import suppress

import httpx
import psutil
import pytest

from tests.support.servers import eventually, free_port

STEADYFIT = (sys.executable, "-P", "-m", "steadyfit_cli")


def strict_json(response):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(response.text, parse_constant=refuse)


class Api:
    """Over an HTTP client, whether it reaches a real port or an app in this process."""

    def __init__(self, http):
        self.http = http

    def get(self, path, **params):
        response = self.http.get(path, params=params)
        assert response.status_code == 200, response.text
        return strict_json(response)

    def post(self, path, body=None, status=202):
        response = self.http.post(path, json=body)
        assert response.status_code == status, response.text
        return strict_json(response)

    def submit(self, spec):
        """The new experiment's path."""
        return "/v1/experiments/" + self.post("/v1/experiments", spec)["id"]

    def upload(self, name, content, **fields):
        files = {"file": content} | {key: value for key, value in fields.items() if isinstance(value, bytes)}
        form = {key: value for key, value in fields.items() if key not in files}
        return self.http.post("/v1/datasets", data={"name": name, **form}, files=files)

    def finished(self, path, seconds=600):
        eventually(lambda: self.get(path)["status"] not in ("queued", "running"), seconds, pause=0.2)
        shown = self.get(path)
        if path.startswith("/v1/experiments/"):  # whatever happened to it, the list's copy has kept up
            assert self.get("/v1/experiments", filter=f"id={shown['id']}")["items"] == [shown]
        return shown

    def epoch(self, path):
        summary = self.get(path)["summary"]
        return summary["epoch"] if summary else -1

    def results(self, path):
        """In the layout of `steadyfit run --json`."""
        experiment = self.finished(path)
        assert experiment["status"] == "succeeded", experiment["error"]
        return {
            "summary": experiment["summary"],
            "curves": self.get(f"{path}/curves")["items"],
            "eigenvalues": self.get(f"{path}/eigenvalues")["eigenvalues"],
            "privatizations": self.get(f"{path}/privatizations")["items"],
        }


def assert_same_results(actual, expected):
    """`expected` is a `steadyfit.Result`."""
    assert_has_fields(actual["summary"], expected.summary)
    assert actual["eigenvalues"] == pytest.approx(expected.eigenvalues, rel=1e-4)
    for name in ("curves", "privatizations"):
        for item, wanted in zip(actual[name], getattr(expected, name), strict=True):
            assert_has_fields(item, wanted)


def assert_has_fields(item, record):
    def about(name, value):
        is_numeric = isinstance(value, float | list | dict) and name != "warnings"
        return pytest.approx(value, rel=1e-5, abs=1e-7 if name == "metrics_std" else None) if is_numeric else value

    fields = {name: about(name, value) for name, value in record if name != "spending"}
    assert {name: item[name] for name in fields} == fields


class Deployment:
    def __init__(self, folder, command=STEADYFIT, **settings):
        self._folder, self._command, self._processes = folder, command, []
        self.home = folder / "home"
        settings = {"home": self.home, **settings}
        self.environment = os.environ | {f"STEADYFIT_{name.upper()}": str(value) for name, value in settings.items()}
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.api = Api(httpx.Client(base_url=self.url, timeout=60, trust_env=False))

    def start(self, *arguments):
        with (self._folder / "log").open("a") as log:
            process = subprocess.Popen(
                [*self._command, *arguments],
                env=self.environment,
                cwd=self._folder,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        self._processes.append(process)
        return process

    def serve(self):
        process = self.start("serve", "--port", str(self.port))

        def ready():
            assert process.poll() is None, self.log
            return self.api.http.get("/health").is_success

        eventually(ready, ignoring=httpx.TransportError)
        return process

    @property
    def log(self):
        return (self._folder / "log").read_text()

    def alive(self):
        return [psutil.Process(process.pid) for process in self._processes if process.poll() is None]

    def close(self):
        self.api.http.close()
        family = [kin for process in self.alive() for kin in (process, *process.children(recursive=True))]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for process in self._processes:
            process.wait()
        if self._processes:
            # pytest shows this if the test has failed.
            print(*(line for line in self.log.splitlines() if '"status": 200' not in line), sep="\n")


def job_processes(worker):
    """The processes of a worker's running jobs: the children of its fork server."""
    return [job for child in psutil.Process(worker.pid).children() for job in child.children()]


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def problem(response, status):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    document = strict_json(response)
    assert document["status"] == status
    return document
