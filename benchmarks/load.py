"""Put the service under three loads: a large sweep, idle event streams and a long curve. Each figure has its target.

Set STEADYFIT_HOME to an empty folder, and for Postgres STEADYFIT_DATABASE_URL and STEADYFIT_BROKER_URL to an empty
database and an unused Redis. The long curve's points are copies of a real one, each with metrics, as in regression.
Usage: load.py [sweep] [streams] [curve]. With no argument it measures all three.
"""

import itertools
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import httpx
import psutil
from processes import STEADYFIT, peak_megabytes, serving, until
from sqlalchemy import insert, update

import steadyfit
from steadyfit_store.indexing import reindex
from steadyfit_store.settings import Settings
from steadyfit_store.store import Store
from steadyfit_store.tables import CurvePointRow, ExperimentRow, JobRow

POINTS, ENTRIES, STREAMS, IDLE_SECONDS, CURVE_POINTS = 1000, 18, 100, 20, 200_000
DIGITS: dict[str, Any] = {"data": {"dataset": "digits"}}
MANY_ENTRIES = DIGITS | {"privacy": [{"budget": 2.0**-power} for power in range(ENTRIES)]}
# What is queued for a GPU stays as it is, on a machine that has none.
UNTAKEN = {"queue": "gpu"}


def report(figure: str, target: str, is_met: bool) -> None:
    """Print a figure beside its target."""
    print(f"{figure} (target: {target}; {'met' if is_met else 'MISSED'})", flush=True)


@contextmanager
def settled_service() -> Iterator[tuple[psutil.Process, httpx.Client]]:
    """Start a service, and wait for its embedded worker if it has one, which takes a core while it starts."""
    with serving() as (api, http):
        http.timeout = httpx.Timeout(600)
        if not Settings().broker_url:
            until(lambda: http.get("/v1/workers").json()["items"])
        yield api, http


def among_others(http: httpx.Client, name: str, send: Callable[[], httpx.Response]) -> httpx.Response:
    """Send a request while three other users read, edit and submit, and report the longest that any of them waited."""
    own = http.post("/v1/experiments", json=DIGITS, params=UNTAKEN).raise_for_status().headers["location"]
    notes, is_over = map(str, itertools.count()), threading.Event()
    others: list[Callable[[], httpx.Response]] = [
        lambda: http.get("/v1/experiments", params={"limit": 20}),
        lambda: http.patch(own, json={"notes": next(notes)}),
        lambda: http.post("/v1/experiments", json=DIGITS | {"privacy": []}, params=UNTAKEN),
    ]

    def repeat(request: Callable[[], httpx.Response]) -> list[httpx.Response]:
        answers = [request()]
        while not is_over.wait(0.2):
            answers.append(request())
        return answers

    with ThreadPoolExecutor(len(others)) as users:
        running = [users.submit(repeat, request) for request in others]
        try:
            response = send().raise_for_status()
        finally:
            is_over.set()
        answers = [answer for user in running for answer in user.result()]
    longest, failed = max(each.elapsed.total_seconds() for each in answers), sum(each.is_error for each in answers)
    figure = f"{name} took {response.elapsed.total_seconds():.1f} s. Of {len(answers)} other requests, {failed} failed"
    report(f"{figure}, and the longest took {longest:.2f} s", "none fails or waits 2 s", not failed and longest < 2)
    return response


def sweep() -> None:
    """Submit, cancel, retry and delete the large sweep, among other requests."""
    body = {"base": MANY_ENTRIES, "grid": {"seed": list(range(POINTS))}}
    with settled_service() as (_, http):
        name = f"Submitting {POINTS:,} points of {ENTRIES} entries"
        path = among_others(http, name, lambda: http.post("/v1/sweeps", json=body)).headers["location"]
        rows = len(http.get(f"{path}/table").json()["items"])
        report(f"Its table has {rows:,} rows", f"all {POINTS * ENTRIES:,}", rows == POINTS * ENTRIES)
        among_others(http, "Cancelling it", lambda: http.post(f"{path}/cancel"))
        among_others(http, "Retrying it", lambda: http.post(f"{path}/retry"))
        among_others(http, "Deleting it", lambda: http.delete(path))


def share_of_a_core(api: psutil.Process) -> float:
    """Return the share of one core that the process uses over `IDLE_SECONDS`."""
    before, start = sum(api.cpu_times()[:2]), time.perf_counter()
    time.sleep(IDLE_SECONDS)
    return float(sum(api.cpu_times()[:2]) - before) / (time.perf_counter() - start)


def streams() -> None:
    """Hold a stream open on each of many waiting experiments, and then check that every one still follows its own."""
    body = {"base": MANY_ENTRIES, "grid": {"seed": list(range(STREAMS))}}
    with settled_service() as (api, http), ExitStack() as stack:
        queued = http.post("/v1/sweeps", json=body, params=UNTAKEN).raise_for_status().json()
        followers = stack.enter_context(httpx.Client(base_url=http.base_url, timeout=120, trust_env=False))
        paths = [f"/v1/experiments/{each['id']}/events" for each in queued["experiments"]]
        opened = [stack.enter_context(followers.stream("GET", path)).raise_for_status() for path in paths]
        time.sleep(1)
        share = share_of_a_core(api)
        report(f"With {STREAMS} idle streams, the API uses {share:.1%} of a core", "under 10%", share < 0.1)
        http.post(f"/v1/sweeps/{queued['id']}/cancel").raise_for_status()
        told = sum(b'"status":"cancelled"' in stream.read() for stream in opened)
        report(f"{told} of them then told of the cancellation", "all", told == STREAMS)


def store_long_curve(experiment_id: str) -> None:
    """Make the experiment a finished one, with a point for each of its epochs."""
    result, store = steadyfit.run(DIGITS), Store(Settings())
    point = result.summary.model_dump() | {"experiment_id": experiment_id, "eigenvalues": result.eigenvalues}
    with closing(store.database):
        for start in range(0, CURVE_POINTS, 10_000):
            with store.database.writing() as session:
                rows = [point | {"epoch": epoch} for epoch in range(start, start + 10_000)]
                session.connection().execute(insert(CurvePointRow), rows)
        with store.database.writing() as session:
            ended = {"status": "succeeded", "finished_at": JobRow.created_at}
            session.execute(update(JobRow).filter_by(owner_id=experiment_id).values(ended))
            deviations = [result.summary.deviation]
            session.execute(update(ExperimentRow).filter_by(id=experiment_id).values(round_deviations=deviations))
            reindex(session, [experiment_id])


def curve() -> None:
    """Read the long curve by every route that has it, and submit one that is past the limit."""
    spec = DIGITS | {"training": {"epochs": CURVE_POINTS - 1}, "privacy": []}
    with settled_service() as (api, http):
        queued = http.post("/v1/sweeps", json={"base": spec, "grid": {"seed": [0]}}, params=UNTAKEN).json()
        own, its_sweep = queued["experiments"][0]["id"], queued["id"]
        store_long_curve(own)
        print(f"Before any curve is read, the API has peaked at {peak_megabytes(api):.0f} MB")
        for name, path in {
            "its events": f"/v1/experiments/{own}/events",
            "its page": f"/ui/parts/experiments/{own}",
            "its sweep's page": f"/ui/parts/sweeps/{its_sweep}",
            "its chart": f"/v1/charts/curves?experiment={own}",
            "its report": f"/v1/report?experiment={own}",
            "JSON": f"/v1/experiments/{own}/curves",
            "CSV": f"/v1/experiments/{own}/curves?format=csv",
            "its sweep's JSON": f"/v1/sweeps/{its_sweep}/curves",
            "its sweep's CSV": f"/v1/sweeps/{its_sweep}/curves?format=csv",
        }.items():
            answer, peak = http.get(path).raise_for_status(), peak_megabytes(api)
            served = f"{len(answer.content) / 1e6:.1f} MB in {answer.elapsed.total_seconds():.1f} s"
            figure = f"{CURVE_POINTS:,} points, {name}: {served}, and the API's peak so far is {peak:.0f} MB"
            report(figure, "under 300 MB", peak < 300)
        answer = http.post("/v1/experiments", json=spec | {"replicas": {"count": 4096}}, params=UNTAKEN)
        figure = f"The same of 4,096 replicas: {answer.status_code} in {answer.elapsed.total_seconds():.2f} s"
        report(figure, "refused", answer.status_code == 422)


def main(*names: str) -> None:
    loads = {"sweep": sweep, "streams": streams, "curve": curve}
    if not set(names) <= set(loads):
        sys.exit(f"Choose among {', '.join(loads)}.")
    subprocess.run([*STEADYFIT, "migrate"], check=True)
    for name in names or loads:
        loads[name]()


if __name__ == "__main__":
    main(*sys.argv[1:])
