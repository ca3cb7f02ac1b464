"""Specs into pictures. The renderer holds a JavaScript engine of hundreds of megabytes, so it runs apart, and ends."""

import asyncio
import base64
import json
import logging
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Annotated, Literal

from fastapi import Depends, Request

from steadyfit_app.charts.style import Json, without_hover
from steadyfit_app.problems import Refusal

log = logging.getLogger(__name__)

_COMMAND = (sys.executable, "-P", "-m", "steadyfit_app.charts.renderer")
_AT_ONCE, _SECONDS = 2, 120


class Drawing:
    def __init__(self) -> None:
        # Threads of its own, so that a queue of exports holds up no other request.
        self._threads = ThreadPoolExecutor(_AT_ONCE, "drawing")
        self._script: Future[list[bytes]] | None = None

    async def pictures(self, specs: Sequence[Json], format: Literal["svg", "png"]) -> list[bytes]:
        return await asyncio.wrap_future(self._threads.submit(_render, format, specs))

    async def script(self) -> bytes:
        """Vega for the browser, of the version that draws the pictures. It is made once."""
        if self._script is None or (self._script.done() and self._script.exception()):
            self._script = self._threads.submit(_render, "js", [])
        return (await asyncio.shield(asyncio.wrap_future(self._script)))[0]


def _render(format: str, specs: Sequence[Json]) -> list[bytes]:
    request = json.dumps({"format": format, "specs": [*map(without_hover, specs)]}).encode()
    try:
        answer = subprocess.run(_COMMAND, input=request, capture_output=True, timeout=_SECONDS, check=True).stdout
    except (OSError, subprocess.SubprocessError) as error:
        said = getattr(error, "stderr", None) or b""
        log.error("The charts' renderer failed: %s %s", error, said[-2000:].decode(errors="replace"))
        detail = "The charts could not be drawn; the service's log has the cause. Try again, or with fewer experiments."
        raise Refusal(503, "drawing_failed", detail) from None
    return [base64.b64decode(file) for file in json.loads(answer)]


async def _drawing(request: Request) -> Drawing:
    drawing: Drawing = request.app.state.drawing
    return drawing


TheDrawing = Annotated[Drawing, Depends(_drawing)]
