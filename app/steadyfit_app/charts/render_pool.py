"""Render charts, pages and reports so that they neither hold up the API nor leave it large.

Reading a thousand experiments takes a second of Python and tens of megabytes that a process never gets back. So a large
selection is read and rendered by a subprocess.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Annotated

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import URL

from steadyfit_app.charts.drawing import browser_script, draw_in_subprocess
from steadyfit_app.charts.selection import Selection, SelectionRequest, count_experiments, read_selection
from steadyfit_app.context import Service
from steadyfit_store.database import Database

MOST_READ_HERE = 64
_THREADS = 2

Renderer = Callable[[Selection], bytes]


class RenderPool:
    """Chooses where each rendering runs, and limits how many subprocesses there are at once."""

    def __init__(self, service: Service) -> None:
        self._service = service
        # Threads of its own, so that a queue of exports holds up no other request.
        self._threads = ThreadPoolExecutor(_THREADS, "render")
        self._script: Future[bytes] | None = None

    async def is_large(self, request: SelectionRequest) -> bool:
        """Return whether the selection is too large to read whole in this process, or refuse with a 404."""
        return await run_in_threadpool(count_experiments, self._service.store.database, request) > MOST_READ_HERE

    async def render(self, request: SelectionRequest, render: Renderer, *, draws_images: bool) -> bytes:
        """Read the selected experiments, and return what `render` makes of them.

        `render` must be picklable, since it may run in a subprocess. `draws_images` says that it starts one itself.
        """
        store = self._service.store
        if await self.is_large(request):
            job = partial(_connect_and_render, store.settings.database(), request, render)
            return await asyncio.wrap_future(self._threads.submit(draw_in_subprocess, job))
        if draws_images:
            return await asyncio.wrap_future(self._threads.submit(_read_and_render, store.database, request, render))
        return await run_in_threadpool(_read_and_render, store.database, request, render)

    async def script(self) -> bytes:
        """Return Vega for the browser. It is served without a token, so all requests share one subprocess."""
        if self._script is None or (self._script.done() and self._script.exception()):
            self._script = self._threads.submit(browser_script)
        return await asyncio.shield(asyncio.wrap_future(self._script))


def _read_and_render(database: Database, request: SelectionRequest, render: Renderer) -> bytes:
    return render(read_selection(database, request))


def _connect_and_render(url: URL, request: SelectionRequest, render: Renderer) -> bytes:
    with closing(Database(url, waits_when_frozen=False)) as database:
        return _read_and_render(database, request, render)


async def _render_pool(request: Request) -> RenderPool:
    render_pool: RenderPool = request.app.state.render_pool
    return render_pool


TheRenderPool = Annotated[RenderPool, Depends(_render_pool)]
