"""Time the page of a sweep of 1,000 in Chromium: until its table shows, has all its rows, and has its charts.

Set STEADYFIT_HOME to an empty folder, and put `chromium` on the PATH. One experiment is really run, with two budgets
and 76 curve points; the sweep's experiments are copies of it, with other settings and results.
"""

import itertools
import random
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import closing
from typing import Any

from playwright.sync_api import Browser, sync_playwright
from processes import STEADYFIT, serving, until
from sqlalchemy import insert, select, update

import steadyfit
from steadyfit.spec.experiment import Spec
from steadyfit_store.indexing import reindex
from steadyfit_store.settings import Settings
from steadyfit_store.store import Store
from steadyfit_store.sweep_plans import SweepPlan
from steadyfit_store.sweeps import experiment_ids
from steadyfit_store.tables import CurvePointRow, ExperimentRow, JobRow, PrivatizationRow

GRID = {
    "learning_rate": [step / 50 for step in range(1, 11)],
    "weight_decay": [step / 100 for step in range(10)],
    "momentum": [step / 20 for step in range(9, 19)],
}
SPEC = {
    "data": {"dataset": "digits", "validation_size": 200},
    "training": {"epochs": 75},
    "privacy": [{"budget": 1 / 16}, {"budget": 1 / 1024}],
}
REPEATS = 5
# Each gives the milliseconds since the navigation began, once a frame has been painted with what it waits for.
PAINTED = """async () => {
    do await new Promise(requestAnimationFrame); while (!(%s));
    await new Promise((resolve) => setTimeout(resolve));
    return performance.now();
}"""
STAGES = {
    "first rows": "document.querySelector('#table tbody tr')?.checkVisibility()",
    "all rows": "document.querySelector('#table tbody tr:nth-child(1000)')?.checkVisibility()",
    "charts": "document.querySelector('.chart') && !document.querySelector('.chart:empty')",
}


def fill(store: Store) -> str:
    """Store the finished sweep, with random deviations and accuracies, and return its id."""
    result, source, points = steadyfit.run(SPEC), random.Random(0), []
    for values in itertools.product(*GRID.values()):
        fields = result.spec.model_dump()
        fields["training"] |= dict(zip(GRID, values, strict=True))
        points.append((values, Spec.model_validate(fields)))
    curve: list[dict[str, Any]] = [point.model_dump() | {"eigenvalues": result.eigenvalues} for point in result.curves]
    plan = SweepPlan(store.database, "1,000 recipes", [f"training.{name}" for name in GRID], points)
    with store.database.writing() as session:
        plan.store(session)
        ids = session.scalars(experiment_ids(plan.id)).all()
        for own in ids:
            factor, scaled = source.uniform(0.8, 1), ("deviation", "percent_deviation", "accuracy")
            rows = [row | {name: factor * row[name] for name in scaled} | {"experiment_id": own} for row in curve]
            session.execute(insert(CurvePointRow), rows)
            stored = session.scalars(select(PrivatizationRow).filter_by(experiment_id=own).order_by("number"))
            for row, done in zip(stored, result.privatizations, strict=True):
                scores = {name: source.uniform(0.5, 0.9) for name in ("accuracy", "validation_accuracy")}
                row.result = done.model_dump(mode="json") | scores
        session.execute(update(ExperimentRow).values(round_deviations=[result.curves[-1].deviation]))
        session.execute(update(JobRow).values(status="succeeded", finished_at=JobRow.created_at))
        reindex(session, ids)
    return plan.id


def visit(browser: Browser, address: str) -> list[float]:
    """Open the page with an empty cache, and return the seconds until each stage."""
    with closing(browser.new_context(viewport={"width": 1300, "height": 800})) as context:
        page = context.new_page()
        page.goto(address, wait_until="commit")
        return [page.evaluate(PAINTED % condition) / 1000 for condition in STAGES.values()]


def main() -> None:
    program = shutil.which("chromium") or sys.exit("Put chromium on the PATH.")
    subprocess.run([*STEADYFIT, "migrate"], check=True)
    store = Store(Settings())
    with closing(store.database):
        sweep = fill(store)
    with serving() as (api, http), sync_playwright() as playwright:
        if not store.settings.broker_url:  # the embedded worker takes a core while it starts
            until(lambda: http.get("/v1/workers").json()["items"])
        before = api.memory_info().rss
        with closing(playwright.chromium.launch(executable_path=program)) as browser:
            visits = [visit(browser, str(http.base_url.join(f"/ui/sweeps/{sweep}"))) for _ in range(REPEATS)]
        for name, times in zip(STAGES, zip(*visits, strict=True), strict=True):
            print(f"{name}: {statistics.median(times):.2f} s, of {', '.join(f'{each:.2f}' for each in times)}")
        print(f"The API: {before / 1e6:.0f} MB before, {api.memory_info().rss / 1e6:.0f} MB after")
        start = time.perf_counter()
        report = http.get("/v1/report", params={"sweep": sweep}, timeout=150).raise_for_status()
        print(f"report: {time.perf_counter() - start:.1f} s, {len(report.content) / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
