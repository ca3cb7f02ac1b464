"""Time filtered pages among 10,000 experiments, over HTTP, and weigh the idle API.

Set STEADYFIT_HOME to an empty folder, and for Postgres STEADYFIT_DATABASE_URL and STEADYFIT_BROKER_URL to an empty
database and an unused Redis. One experiment is really run; the others are copies of it, with other settings and
results.
"""

import random
import statistics
import subprocess
import time
import uuid
from contextlib import closing

import httpx
from processes import STEADYFIT, serving, until
from sqlalchemy import insert, text, update

import steadyfit
from steadyfit.spec.experiment import Spec
from steadyfit_store.experiments import add_experiment
from steadyfit_store.indexing import reindex
from steadyfit_store.settings import Settings
from steadyfit_store.store import Store
from steadyfit_store.tables import CurvePointRow, ExperimentRow, JobRow, PrivatizationRow

EXPERIMENTS, FAILED, REPEATS = 10_000, 500, 21
PAGES: dict[str, tuple[list[str], str | None]] = {
    "newest": ([], None),
    "a number": (["training.weight_decay>=0.01"], None),
    "a tag and a status": (["tags=tag7", "status=succeeded"], None),
    "part of a name": (["name~RUN 12"], None),
    "none passes": (["summary.accuracy>2"], None),
    "two numbers, sorted": (["replicas.count>=32", "summary.accuracy>0.5"], "-privatized.accuracy"),
    "all, sorted by name": ([], "name"),
    "failed": (["status=failed"], None),
    "not a tag, sorted with ties": (["tags!=tag7"], "replicas.count"),
    "few pass, sorted": (["summary.accuracy>0.99", "replicas.count=8"], "name"),
}


def fill(store: Store) -> None:
    """Store the finished experiments, with random settings, tags and accuracies."""
    result, source = steadyfit.run({"data": {"dataset": "digits"}, "training": {"epochs": 10}}), random.Random(0)
    ids = [uuid.uuid4().hex for _ in range(EXPERIMENTS)]
    with store.database.writing() as session:
        for number, own in enumerate(ids):
            fields = result.spec.model_copy(update={"name": f"run {number}", "seed": number}).model_dump()
            fields["training"]["weight_decay"] = source.choice([0, 1e-4, 1e-3, 1e-2, 1e-1])
            fields["replicas"]["count"] = source.choice([8, 16, 32, 128])
            add_experiment(session, own, Spec.model_validate(fields))
            session.execute(update(ExperimentRow).filter_by(id=own).values(tags=[f"tag{number % 20}"]))
            rest = {"experiment_id": own, "eigenvalues": result.eigenvalues, "accuracy": source.random()}
            session.execute(insert(CurvePointRow), [point.model_dump() | rest for point in result.curves])
            privatized = result.privatizations[0].model_dump(mode="json") | {"accuracy": source.random()}
            session.execute(update(PrivatizationRow).filter_by(experiment_id=own).values(result=privatized))
        session.execute(update(JobRow).values(status="succeeded", finished_at=JobRow.created_at))
        failure = {"status": "failed", "error_code": "diverged", "error_detail": "Lower the learning rate."}
        session.execute(update(JobRow).where(JobRow.owner_id.in_(source.sample(ids, FAILED))).values(failure))
        reindex(session, ids)
    if store.database.engine.dialect.name == "postgresql":  # autovacuum would have done this by now
        with store.database.engine.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
            connection.execute(text("VACUUM ANALYZE"))


def time_page(http: httpx.Client, filters: list[str], sort: str | None) -> str:
    """Request one page repeatedly, and return its size, its median time and its longest, in words."""
    times, query = [], {"filter": filters, **({"sort": sort} if sort else {})}
    for _ in range(REPEATS):
        start = time.perf_counter()
        answer = http.get("/v1/experiments", params=query).raise_for_status()
        times.append(1000 * (time.perf_counter() - start))
    return f"{len(answer.json()['items'])} experiments in {statistics.median(times):.0f} ms, at most {max(times):.0f}"


def main() -> None:
    subprocess.run([*STEADYFIT, "migrate"], check=True)
    store = Store(Settings())
    with closing(store.database):
        fill(store)
    with serving() as (api, http):
        if not store.settings.broker_url:  # the embedded worker takes a core while it starts
            until(lambda: http.get("/v1/workers").json()["items"])
        print(f"Idle: {api.memory_info().rss / 1e6:.0f} MB")
        for name, (filters, sort) in PAGES.items():
            print(f"{name}: {time_page(http, filters, sort)}")
        for path in ("/ui/parts", "/openapi.json"):
            http.get(path).raise_for_status()
        http.post("/v1/experiments", json={"data": {"dataset": "digits"}}).raise_for_status()
        print(
            f"Idle after those, the web list, Swagger's document and a submission: {api.memory_info().rss / 1e6:.0f} MB"
        )


if __name__ == "__main__":
    main()
