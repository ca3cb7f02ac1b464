"""A database that is there, but does not serve."""

from contextlib import ExitStack

import pytest
from sqlalchemy import func, select

from steadyfit_store import liveness
from steadyfit_store.database import OUTAGE
from tests.app.test_monitoring import scrape
from tests.support.data import digits
from tests.support.deployment import problem

on_postgres = pytest.mark.parametrize(
    "empty_settings", [pytest.param("postgres", marks=pytest.mark.servers)], indirect=True
)


@pytest.fixture(autouse=True)
def _probing_often(monkeypatch):
    monkeypatch.setattr(liveness, "_SECONDS_BETWEEN_PROBES", 0.1)


def test_with_every_connection_taken_a_request_gets_503_and_a_scrape_says_only_that(api, store, monkeypatch):
    monkeypatch.setattr(store.database.engine.pool, "_timeout", 0.01)
    with ExitStack() as held:
        for _ in range(15):  # SQLAlchemy's five, and ten of overflow
            held.enter_context(store.database.engine.connect())
        for response in (api.http.get("/health"), api.http.post("/v1/experiments", json=digits())):
            assert problem(response, 503)["code"] == "database_unavailable"
        assert scrape(api.http) == {("database_up",): 0}
    assert scrape(api.http)["database_up",] == 1


@on_postgres
def test_a_frozen_postgres_is_an_outage_until_it_wakes(api, store, postgres):
    with ExitStack() as freeze:
        with pytest.raises(OUTAGE, match="neither this statement"), store.database.writing() as session:  # noqa: PT012
            session.execute(select(1))
            api.get("/health")  # leaves an idle connection in the pool
            freeze.enter_context(postgres.frozen())
            session.execute(select(1))
        assert problem(api.http.get("/v1/experiments"), 503)["code"] == "database_unavailable"
    assert api.get(api.submit(digits()))["status"] == "queued"


@on_postgres
def test_a_statement_that_outlasts_many_probes_is_not_cut_off(store):
    with store.database.reading() as session:
        assert session.execute(select(1, func.pg_sleep(1))).one()[0] == 1
