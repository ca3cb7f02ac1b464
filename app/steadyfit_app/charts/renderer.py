"""The process that draws. It reads one request as JSON from its input, and writes a JSON list of base64 files."""

import base64
import json
import sys
from typing import Any

import vl_convert

_PIXELS_AN_INCH = 216


def _files(format: str, specs: list[dict[str, Any]]) -> list[bytes]:
    if format == "js":
        return [vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;").encode()]
    # With no base URL allowed, a spec can fetch nothing.
    pictures = [vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]) for spec in specs]
    return [svg.encode() if format == "svg" else vl_convert.svg_to_png(svg, ppi=_PIXELS_AN_INCH) for svg in pictures]


if __name__ == "__main__":
    json.dump([base64.b64encode(file).decode() for file in _files(**json.load(sys.stdin))], sys.stdout)
