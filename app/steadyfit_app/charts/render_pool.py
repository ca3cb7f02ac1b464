"""Where a chart, a page or a report is made, so that it neither holds up the API nor leaves it large.

Reading a thousand experiments takes a second of Python and tens of megabytes that a process never gets back. So many
are read by a process that then ends: this module, run as a program.
"""

import asyncio
import pickle
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Annotated

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool

from steadyfit_app.charts.drawing import browser_script, run_module
from steadyfit_app.charts.selection import Selection, SelectionRequest, count_experiments, read_selection
from steadyfit_app.context import Service
from steadyfit_store.database import Database

MOST_READ_HERE = 64
_AT_ONCE = 2

Maker = Callable[[Selection], bytes]


class RenderPool:
    def __init__(self, service: Service) -> None:
        self._service = service
        # Threads of its own, so that a queue of exports holds up no other request.
        self._threads = ThreadPoolExecutor(_AT_ONCE, "render")
        self._script: Future[bytes] | None = None

    async def make(self, asked: SelectionRequest, maker: Maker, *, has_pictures: bool) -> bytes:
        """`maker` must be something that pickle can name."""
        store = self._service.store
        if await run_in_threadpool(count_experiments, store.database, asked) > MOST_READ_HERE:
            order = pickle.dumps((store.settings.database(), asked, maker))
            return await asyncio.wrap_future(self._threads.submit(run_module, __name__, order))
        if has_pictures:
            return await asyncio.wrap_future(self._threads.submit(_make, store.database, asked, maker))
        return await run_in_threadpool(_make, store.database, asked, maker)

    async def script(self) -> bytes:
        """Anyone may ask for it, so all who do wait for the same one."""
        if self._script is None or (self._script.done() and self._script.exception()):
            self._script = self._threads.submit(browser_script)
        return await asyncio.shield(asyncio.wrap_future(self._script))


def _make(database: Database, asked: SelectionRequest, maker: Maker) -> bytes:
    return maker(read_selection(database, asked))


async def _render_pool(request: Request) -> RenderPool:
    render_pool: RenderPool = request.app.state.render_pool
    return render_pool


TheRenderPool = Annotated[RenderPool, Depends(_render_pool)]

if __name__ == "__main__":
    url, asked, maker = pickle.load(sys.stdin.buffer)
    with closing(Database(url, patient=False)) as database:
        sys.stdout.buffer.write(_make(database, asked, maker))
