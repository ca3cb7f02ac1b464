import shutil
import sqlite3
import tempfile
import threading
from contextlib import closing
from pathlib import Path

import pytest

from steadyfit_cli.doctor import report, servers
from steadyfit_store.schema import migrate
from steadyfit_store.settings import Settings
from steadyfit_store.store import Store
from steadyfit_store.tokens import create_token, revoke_token
from tests.cli.test_commands import command
from tests.support.data import digits
from tests.support.s3 import aim_at
from tests.support.servers import free_port
from tests.support.service import fill, serving
from tests.support.workers import live_worker

CHECKS = ["settings", "home", "database", "broker", "artifacts", "files", "releases", "workers", "queue", "tokens"]


def doctor(faults, **settings):
    """Each check's line, once it is sure that exactly these found a fault."""
    done = command("doctor", **{name: str(value) for name, value in settings.items()})
    lines = {line.split()[1]: line for line in done.output.splitlines()}
    assert list(lines) == [*CHECKS, "torch"]
    assert [name for name, line in lines.items() if line.startswith("FAULT")] == faults, done.output
    assert done.exit_code == (1 if faults else 0)
    assert "secret" not in done.output
    return lines


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_fresh_laptop_is_healthy_and_stays_fresh(tmp_path):
    assert "computes on" in doctor([], home=tmp_path / "home")["torch"]
    lines = doctor([], home=tmp_path, databse_url="x")
    assert "Did you mean STEADYFIT_DATABASE_URL?" in lines["settings"]
    assert contents(tmp_path) == {}


@pytest.mark.slow
def test_lost_and_changed_files_and_stuck_jobs_are_named(tmp_path):
    settings = Settings(home=tmp_path)
    migrate(settings.database())
    with serving(settings) as (api, store):
        experiment, release = fill(api, store)
    before = contents(tmp_path)
    lines = doctor([], home=tmp_path)
    assert ("All 3 " in lines["files"], "All 1 " in lines["releases"], "open" in lines["tokens"]) == (True,) * 3
    assert contents(tmp_path) == before

    [replicas], [model] = (tmp_path.rglob(f"*{name}.safetensors") for name in ("replicas", "model"))
    replicas.unlink()
    model.write_bytes(model.read_bytes()[::-1])
    with serving(settings) as (api, store):
        live_worker(store, "small", threads=1)
        live_worker(store, "large", threads=2)
        api.submit(digits())
        stuck = api.post("/v1/experiments?queue=gpu", digits())["id"]
        with store.database.writing() as session:
            revoke_token(session, create_token(session, "", "lab")[0].id)
    lines = doctor(["files", "releases", "queue", "tokens"], home=tmp_path)
    assert experiment.rpartition("/")[2] in lines["files"]
    assert release.rpartition("/")[2] in lines["releases"]
    assert all(words in lines["queue"] for words in ("2 of 4", stuck, "a GPU"))
    assert lines["workers"].startswith("warning")


def test_a_database_that_is_old_or_damaged_is_left_as_it_is(tmp_path):
    file = tmp_path / "steadyfit.db"
    migrate(Settings(home=tmp_path).database())
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '0001'")
    for content, words in [(file.read_bytes(), "steadyfit migrate"), (b"no database " * 100, "not a database")]:
        file.write_bytes(content)
        assert words in doctor(["database"], home=tmp_path)["database"]
        assert contents(tmp_path) == {file: content}


def test_it_goes_on_past_every_fault_of_the_machine_and_its_servers(tmp_path, monkeypatch):
    nowhere = f"127.0.0.1:{free_port()}"
    aim_at(f"http://{nowhere}", monkeypatch)
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=10**8))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "99")
    lines = doctor(
        ["home", "database", "broker", "artifacts", "torch"],
        home=tmp_path,
        database_url=f"postgresql://me:secret@{nowhere}/db",
        broker_url=f"redis://:secret@{nowhere}/0",
        artifacts_url="s3://bucket",
    )
    assert "only 0.10 GB free" in lines["home"]
    assert "STEADYFIT_ARTIFACTS_URL" in doctor(["settings", "torch"], artifacts_url="s3://me:secret@bucket")["settings"]


def test_a_home_that_other_users_can_enter_is_a_fault_once_it_holds_anything():
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # pytest's own folders are closed to them
        home = Path(name)
        home.chmod(0o755)
        assert doctor([], home=home)["home"].startswith("warning")
        (home / "artifacts").mkdir()
        assert "chmod 700" in doctor(["home"], home=home)["home"]


def test_a_password_that_is_taken_for_the_host_is_not_quoted(monkeypatch):
    monkeypatch.setenv("STEADYFIT_DATABASE_URL", "postgresql://me:top@secret@127.0.0.1/db")
    assert report.quoted(OSError("no host 'secret@127.0.0.1'")) == "no host '***@127.0.0.1'"


def test_a_check_that_hangs_is_a_fault_and_the_rest_go_on(monkeypatch, capsys):
    never = threading.Event()
    monkeypatch.setattr(report, "_TIMEOUT_SECONDS", 0.01)
    found = report.Report()
    assert not found.check("database", never.wait)
    assert found.check("broker", lambda: servers.check_broker(Settings()), may_be_slow=True)
    never.set()
    assert (found.is_healthy, "No answer" in capsys.readouterr().out) == (False, True)


@pytest.mark.servers
@pytest.mark.xdist_group("s3")
def test_a_lab_needs_its_tables_and_workers_that_are_alike(tmp_path, postgres, redis, s3):
    lab = {"database_url": postgres.new_database(), "broker_url": redis.url, "artifacts_url": s3.new_url()}
    settings = Settings(home=tmp_path, **lab)
    assert "steadyfit migrate" in doctor(["database"], home=tmp_path, **lab)["database"]
    migrate(settings.database())
    assert doctor(["workers"], home=tmp_path, **lab)["tokens"].startswith("warning")
    store = Store(settings)
    with closing(store.database):
        with store.database.writing() as session:
            create_token(session, "", "lab")
        live_worker(store, "old", versions={"torch": "2.11"})
        assert all(line.startswith("ok") for line in doctor([], home=tmp_path, **lab).values())
        live_worker(store, "new", versions={"torch": "2.14"})
    assert "old has 2.11, new has 2.14" in doctor(["workers"], home=tmp_path, **lab)["workers"]
    assert s3.keys(lab["artifacts_url"]) == []
