import os
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

from steadyfit_store.schema import migrate
from steadyfit_store.settings import Settings
from steadyfit_store.store import Store
from tests.support.s3 import S3, aim_at
from tests.support.servers import Postgres, Redis

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

DATA_DIR = os.environ.get("STEADYFIT_DATA_DIR")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"In CI a skip is a failure. {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    """No test sees the settings, or touches the home, of whoever runs it."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("STEADYFIT_")]:
            patch.delenv(name)
        patch.setenv("STEADYFIT_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """Gives the path of a file or folder in STEADYFIT_DATA_DIR, or skips."""

    def find(name):
        if not DATA_DIR or not (Path(DATA_DIR) / name).exists():
            pytest.skip(f"needs {name} in STEADYFIT_DATA_DIR")
        return Path(DATA_DIR).absolute() / name

    return find


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as server:
        yield server


@pytest.fixture
def redis():
    with closing(Redis()) as server:
        yield server


@pytest.fixture(scope="session")
def _s3_server():
    with closing(S3()) as server:
        yield server


@pytest.fixture
def s3(_s3_server, monkeypatch):
    aim_at(_s3_server.endpoint, monkeypatch)
    return _s3_server


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.servers)])
def empty_settings(request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    return Settings(home=tmp_path / "home", database_url=url)


@pytest.fixture
def store(empty_settings):
    migrate(empty_settings.database())
    store = Store(empty_settings)
    with closing(store.database):
        yield store
