"""The calls to vl-convert, whose JavaScript engine takes hundreds of megabytes. Only a subprocess may make them.

The API imports this module to name its functions, so they import the library themselves.
"""

from collections.abc import Sequence
from typing import Any, Literal

_PIXELS_AN_INCH = 216


def convert(specs: Sequence[dict[str, Any]], format: Literal["svg", "png"]) -> list[bytes]:
    """Return an image file for each Vega-Lite spec."""
    import vl_convert

    # With no base URL allowed, a spec can fetch nothing.
    images = [vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]) for spec in specs]
    return [svg.encode() if format == "svg" else vl_convert.svg_to_png(svg, ppi=_PIXELS_AN_INCH) for svg in images]


def bundle_vega() -> bytes:
    """Return Vega for the browser as one script, of the version that `convert` uses."""
    import vl_convert

    return vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;").encode()
