"""Headless Chromium, which may reach one server and must have nothing to complain of."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

_MILLISECONDS = 60_000


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs chromium on the PATH")
    expect.set_options(timeout=_MILLISECONDS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
        yield browser
        browser.close()


@contextmanager
def watched_page(browser, url):
    """Its `asked` lists every request. Its `complaints`, from the console, must be empty at the end."""
    context = browser.new_context(base_url=url, viewport={"width": 1300, "height": 800})
    context.set_default_timeout(_MILLISECONDS)
    context.route(lambda asked: not asked.startswith(url), lambda route: route.abort())
    page = context.new_page()
    page.asked, page.complaints = [], []
    page.on("request", lambda request: page.asked.append(request.url))
    page.on("console", lambda line: line.type in ("error", "warning") and page.complaints.append(line.text))
    page.on("pageerror", lambda error: page.complaints.append(str(error)))
    page.on("dialog", lambda dialog: page.complaints.append(dialog.message) or dialog.dismiss())
    try:
        yield page
    finally:
        context.close()
    assert [asked for asked in page.asked if not asked.startswith((url, "data:"))] == []
    assert page.complaints == [], page.complaints


def excuse(page, status):
    """Chromium logs each refused request. Take those with this status off the complaints; there must be one."""
    rest = [text for text in page.complaints if f"responded with a status of {status}" not in text]
    assert rest != page.complaints
    page.complaints[:] = rest
