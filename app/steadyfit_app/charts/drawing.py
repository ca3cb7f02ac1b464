"""Specs into pictures. The renderer holds a JavaScript engine of hundreds of megabytes, so it runs apart, and ends."""

import base64
import json
import logging
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from typing import Literal

from steadyfit_app.charts.style import Json, without_hover
from steadyfit_app.problems import Refusal

log = logging.getLogger(__name__)

_RENDERER = "steadyfit_app.charts.renderer"
_SECONDS = 120


def pictures(specs: Sequence[Json], format: Literal["svg", "png"]) -> list[bytes]:
    return _render(format, specs) if specs else []


@cache
def browser_script() -> bytes:
    """Vega for the browser, of the version that draws the pictures."""
    return _render("js", [])[0]


def _render(format: str, specs: Sequence[Json]) -> list[bytes]:
    request = json.dumps({"format": format, "specs": [*map(without_hover, specs)]}).encode()
    return [base64.b64decode(file) for file in json.loads(run_module(_RENDERER, request))]


def run_module(module: str, request: bytes) -> bytes:
    """What it writes, in a process of its own, when it reads this."""
    command = (sys.executable, "-P", "-m", module)
    try:
        return subprocess.run(command, input=request, capture_output=True, timeout=_SECONDS, check=True).stdout
    except (OSError, subprocess.SubprocessError) as error:
        said = getattr(error, "stderr", None) or b""
        log.error("Drawing failed: %s %s", error, said[-2000:].decode(errors="replace"))
        detail = "The charts could not be drawn; the service's log has the cause. Try again, or with fewer experiments."
        raise Refusal(503, "drawing_failed", detail) from None
