"""Draw Vega-Lite specs as images in a subprocess, and answer 503 if that fails."""

import logging
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Literal, TypeVar

from steadyfit_app.charts import renderer
from steadyfit_app.charts.style import Json, without_hover
from steadyfit_app.problems import Refusal
from steadyfit_app.subprocesses import SubprocessError, call_in_subprocess

log = logging.getLogger(__name__)

T = TypeVar("T")
_TIMEOUT_SECONDS = 120


def draw_images(specs: Sequence[Json], format: Literal["svg", "png"]) -> list[bytes]:
    """Return an image file for each spec, without the layers that only a pointer brings up."""
    return draw_in_subprocess(partial(renderer.convert, [*map(without_hover, specs)], format)) if specs else []


@cache
def browser_script() -> bytes:
    """Return Vega for the browser, of the version that draws the images."""
    return draw_in_subprocess(renderer.bundle_vega)


def draw_in_subprocess(draw: Callable[[], T]) -> T:
    """Return what `draw` returns in a process of its own. If that fails or hangs, log why and refuse the request."""
    try:
        return call_in_subprocess(draw, _TIMEOUT_SECONDS)
    except SubprocessError as error:
        log.error("Drawing failed: %s", error)
        detail = "The charts could not be drawn; the service's log has the cause. Try again, or with fewer experiments."
        raise Refusal(503, "drawing_failed", detail) from None
