import gc
import os
import shutil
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

collect_ignore = ["gpu"]  # core/test_devices.py runs those, in a process of their own

DATA_DIR = os.environ.get("STEADYFIT_DATA_DIR")
SLOW_TO_START = ("s3", "service", "browser", "work")


def pytest_configure():
    # torch and its kin bring a million objects, and by default the collector walks them many times while they load.
    gc.set_threshold(50_000)
    # Tests that watch torch's operations see only their own thread's. core/test_threads.py asks for more.
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.hookimpl(tryfirst=True)  # before -m and xdist read the marks
def pytest_collection_modifyitems(items):
    """Mark tests by the fixtures that they use. Those that share a server go to one process, so it starts only once."""
    for item in items:
        if "work_here" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
        if shared := next((name for name in SLOW_TO_START if name in item.fixturenames), None):
            item.add_marker(pytest.mark.servers)
            if not item.get_closest_marker("xdist_group"):
                item.add_marker(pytest.mark.xdist_group(shared))


def pytest_collection_finish():
    gc.freeze()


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


@pytest.fixture(scope="session")
def _sqlite_template(tmp_path_factory):
    url = Settings(home=tmp_path_factory.mktemp("template")).database()
    migrate(url)
    return url.database


@pytest.fixture(scope="session")
def _postgres_template(postgres):
    migrate(Settings(database_url=postgres.new_database("migrated")).database())
    return "migrated"


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.servers)])
def empty_settings(request, tmp_path):
    """Settings with a new database of each kind, unless a mark from `tests.support.databases` chooses one.

    For a test that uses `store`, the database is a copy of one that has been migrated. Otherwise it has no tables.
    """
    home, needs_tables = tmp_path / "home", "store" in request.fixturenames
    if request.param == "postgres":
        template = request.getfixturevalue("_postgres_template") if needs_tables else "template1"
        return Settings(home=home, database_url=request.getfixturevalue("postgres").new_database(template=template))
    settings = Settings(home=home)
    if needs_tables:
        shutil.copy(request.getfixturevalue("_sqlite_template"), settings.database().database)
    return settings


@pytest.fixture
def store(empty_settings):
    migrate(empty_settings.database())  # a copy needs nothing, but a module may have settings of its own
    store = Store(empty_settings)
    with closing(store.database):
        yield store


@pytest.fixture
def smooth_activations(monkeypatch):
    """SiLU for ReLU. Rounding tips a ReLU that is at its kink, on one processor and not on another, and training then
    drifts from its float64 reference by a hundredth of its way and more.
    """
    from torch.nn import functional

    monkeypatch.setattr(functional, "relu", functional.silu)
