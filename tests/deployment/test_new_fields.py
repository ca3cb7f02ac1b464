"""A later version with more fields and no new migration: a copy of the source, edited, and run as real processes."""

import ast
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select, update

import steadyfit
import steadyfit_store
from steadyfit.stability.results import CurvePoint
from steadyfit_app.context import Service
from steadyfit_app.experiments import lists
from steadyfit_app.main import create_app
from steadyfit_store.experiments import store_points
from steadyfit_store.indexing import copy_format
from steadyfit_store.schema import SchemaError, migrate
from steadyfit_store.tables import ExperimentSummaryRow
from tests.support.data import digits
from tests.support.deployment import Api, Deployment, problem
from tests.support.workers import drain_here

LIST = "/v1/experiments"
SPEC = digits(training={"epochs": 2}, privacy=[{"budget": 1, "draws": 2}])


@pytest.fixture
def earlier(store):
    """The API of this version, in this process."""
    with TestClient(create_app(Service(store)), "http://127.0.0.1") as http:
        yield Api(http)


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    for package in (steadyfit, steadyfit_store):
        shutil.copytree(Path(package.__file__).parent, folder / package.__name__)
    shutil.copytree(Path(__file__).parents[2] / "migrations", folder / "steadyfit_store/migrations", dirs_exist_ok=True)
    return folder


def add_field(file, model, declaration):
    text = file.read_text()
    [end] = [node.end_lineno for node in ast.parse(text).body if getattr(node, "name", None) == model]
    lines = text.splitlines()
    file.write_text("\n".join([*lines[:end], f"    {declaration}", *lines[end:], ""]))


def formats(store):
    with store.database.reading() as session:
        return set(session.scalars(select(ExperimentSummaryRow.format)))


@pytest.mark.servers
def test_lists_show_and_find_new_fields_while_an_earlier_worker_still_writes(earlier, store, source, redis, tmp_path):
    trained = earlier.submit(SPEC)
    drain_here(store)
    queued, point = earlier.submit(SPEC), CurvePoint(**earlier.get(trained)["summary"])
    add_field(source / "steadyfit/spec/experiment.py", "Spec", "patience: int = 3")
    add_field(source / "steadyfit_store/summaries.py", "Privatized", 'grade: str = "good"')
    url = {"database_url": store.settings.database_url} if store.settings.database_url else {}

    def assert_lists_agree():
        found = later.api.get(LIST, filter="patience=3")["items"]
        assert found == [later.api.get(queued), later.api.get(trained)]
        assert [each["spec"]["patience"] for each in found] == [3, 3]

    with closing(Deployment(tmp_path, broker_url=redis.url, **url)) as later:
        later.environment["PYTHONPATH"] = str(source)
        later.serve()
        [rebuilt] = formats(store)  # at the start, before any list
        assert rebuilt != copy_format()
        assert_lists_agree()
        assert later.api.get(LIST, filter="privatized.grade=good")["items"] == [later.api.get(trained)]

        with store.database.writing() as session:
            store_points(session, queued.rpartition("/")[2], [(point, [1.0])])
        assert formats(store) == {rebuilt, ""}
        assert_lists_agree()
        drain_here(store)
        assert_lists_agree()
        assert len(later.api.get(LIST, filter="privatized.grade=good")["items"]) == 2

        earlier.get(LIST)
        assert formats(store) == {copy_format()}
        assert [process.wait(120) for process in [later.start("migrate") for _ in range(2)]] == [0, 0]
        assert formats(store) == {rebuilt}
        later.api.submit(SPEC)

    with pytest.raises(SchemaError, match=r"`spec\.patience` .* Upgrade steadyfit"):
        migrate(store.settings.database())
    assert "Upgrade steadyfit" in problem(earlier.http.get(LIST), 503)["detail"]


@pytest.mark.slow
def test_the_format_is_the_same_in_every_process_until_a_default_changes(source, monkeypatch):
    def format_of_the_source():
        code = "from steadyfit_store.indexing import copy_format; print(copy_format())"
        return subprocess.check_output([sys.executable, "-P", "-c", code], text=True).strip()

    monkeypatch.setenv("PYTHONPATH", str(source))
    file, seen = source / "steadyfit/spec/experiment.py", [format_of_the_source()]
    assert seen == [copy_format()]
    unchanged = file.read_text()
    for default in (3, 40):  # no schema shows a computed default
        file.write_text(unchanged)
        add_field(file, "Spec", f"patience: int = Field(default_factory=lambda: {default})")
        seen.append(format_of_the_source())
    assert len(set(seen)) == 3


def test_a_copy_that_turns_stale_during_a_request_is_not_shown(earlier, store, monkeypatch):
    path, rebuild = earlier.submit(SPEC), lists.rebuild_stale_copies

    def rebuild_and_be_overwritten(database):
        rebuild(database)
        with database.writing() as session:
            session.execute(update(ExperimentSummaryRow).values(overview='{"name":"stale"}', format=""))

    monkeypatch.setattr(lists, "rebuild_stale_copies", rebuild_and_be_overwritten)
    assert earlier.get(LIST)["items"] == [earlier.get(path)]
