"""`make demo`: start the embedded service, run digits.yaml through HTTP, and keep serving."""

import json
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx

import steadyfit
from steadyfit.base.folders import Folders
from steadyfit_cli.display import progress_bar
from steadyfit_cli.views.measures import print_results


def main() -> None:
    port, log = free_port(), Folders().under_home("logs") / "demo.log"
    url = f"http://127.0.0.1:{port}"
    print(f"Starting the service; its log is {log}", flush=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with log.open("w") as output:
        command = [sys.executable, "-P", "-m", "steadyfit_cli", "serve", "--port", str(port)]
        service = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        with suppress(KeyboardInterrupt), httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
            wait_until_ready(http, service, log)
            run_experiment(http)
            print(f"Still serving; Ctrl-C stops it. Web pages: {url}/ui  Swagger UI: {url}/docs", flush=True)
            if service.wait():
                sys.exit(f"The service has stopped; see {log}")
    finally:
        service.terminate()
        service.wait()


def free_port() -> int:
    """8000, or any other port if that is taken."""
    try:
        probe = socket.create_server(("127.0.0.1", 8000))
    except OSError:
        probe = socket.create_server(("127.0.0.1", 0))
    with probe:
        return int(probe.getsockname()[1])


def wait_until_ready(http: httpx.Client, service: subprocess.Popen[bytes], log: Path) -> None:
    while service.poll() is None:
        with suppress(httpx.TransportError):
            if http.get("/health").is_success:
                return
        time.sleep(0.1)
    sys.exit(f"The service did not start:\n{log.read_text()}")


def run_experiment(http: httpx.Client) -> None:
    spec = steadyfit.load_spec(Path(__file__).with_name("digits.yaml"))
    experiment = http.post("/v1/experiments", json=spec.model_dump()).raise_for_status().json()
    path = f"/v1/experiments/{experiment['id']}"
    print(f"Submitted {http.base_url.join(path)}", flush=True)

    with progress_bar() as show, http.stream("GET", f"{path}/events") as events:
        for line in events.iter_lines():
            if line.startswith("data:"):
                experiment = json.loads(line.removeprefix("data:"))
                done = experiment["summary"]["epoch"] if experiment["summary"] else 0
                show(steadyfit.Progress(stage="training", done=done, total=spec.training.epochs))
    if experiment["status"] != "succeeded":
        sys.exit(f"The experiment did not succeed: {experiment['error']}")

    def read(name: str) -> Any:
        return http.get(f"{path}/{name}").raise_for_status().json()

    results = {name: read(name)["items"] for name in ("curves", "privatizations")} | read("eigenvalues")
    print_results(spec.name, steadyfit.Answer(experiment | results))


if __name__ == "__main__":
    main()
