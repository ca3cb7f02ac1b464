"""The API on a real port, in a thread of this process, and a browser. Jobs run when a test calls `work`."""

import shutil
import socket
import threading
from functools import partial

import httpx
import pytest
import uvicorn

from steadyfit_store.settings import Settings
from tests.support.browser import chromium, watched_page
from tests.support.deployment import Api
from tests.support.service import app_for
from tests.support.workers import drain_here


@pytest.fixture
def empty_settings(tmp_path, _sqlite_template):
    settings = Settings(home=tmp_path / "home")
    shutil.copy(_sqlite_template, settings.database().database)
    return settings


# Not for the session: while Playwright runs, no other test in this thread can start an event loop.
@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def url(store):
    server = uvicorn.Server(uvicorn.Config(app_for(store), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.fixture
def api(url):
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
        yield Api(http)


@pytest.fixture
def page(browser, url):
    with watched_page(browser, url) as page:
        yield page


@pytest.fixture
def work(store):
    return partial(drain_here, store)
