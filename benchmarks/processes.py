"""The product's commands as processes, for the benchmarks that go through the service."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

STEADYFIT = [sys.executable, "-m", "steadyfit_cli"]


@contextmanager
def started(*arguments: str, **environment: str) -> Iterator[psutil.Process]:
    """Run a steadyfit command, with these further environment variables, for as long as the block lasts."""
    with subprocess.Popen(
        [*STEADYFIT, *arguments], env=os.environ | environment, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    ) as process:
        try:
            yield psutil.Process(process.pid)
        finally:
            process.terminate()


@contextmanager
def serving(**environment: str) -> Iterator[tuple[psutil.Process, httpx.Client]]:
    """Run `steadyfit serve` on a free port, and provide its process and an HTTP client once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (
        started("serve", "--port", str(port), **environment) as api,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http,
    ):
        until(lambda: _answers(api, http), 0.1)
        yield api, http


def until(condition: Callable[[], object], pause: float = 0.5) -> None:
    """Poll the condition, `pause` seconds apart, until it holds."""
    while not condition():
        time.sleep(pause)


def _answers(api: psutil.Process, http: httpx.Client) -> bool:
    if api.status() == psutil.STATUS_ZOMBIE:
        sys.exit("The service did not start. Run `steadyfit doctor`.")
    try:
        return http.get("/health").is_success
    except httpx.TransportError:
        return False


def peak_memory(pid: int | str = "self") -> int:
    """Return a process's peak resident memory in bytes. `ru_maxrss` would count its parent's too.

    Raises `OSError` or `ValueError` if it has ended.
    """
    [line] = (line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) * 1024


def peak_megabytes(process: psutil.Process) -> float:
    """Return another process's `peak_memory` in megabytes."""
    return peak_memory(process.pid) / 1e6
