"""The look that all charts share, and the pieces that they are made of.

Users' words go into a spec only as data or as a parameter's value: never as a field's name or into an expression.
"""

import math
import textwrap
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from steadyfit_app.charts.labels import shortened

Json = dict[str, Any]

ALONE, IN_A_ROW = {"width": 480, "height": 270}, {"width": 340, "height": 230}
INK, MUTED = "#1f2933", "#616e7c"
# Okabe and Ito's colours, which colour-blind readers tell apart, without their yellow; then five of Tol's.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#332288", "#882255", "#999933", "#44aa99", "#777777", "#000000"),
)
_PRIVACY_WARNING = "This chart depends on private data, and no guarantee covers it."
_HOVER_MARK = {"type": "point", "opacity": 0, "size": 160, "clip": True}
_CONFIG = {
    "font": "Helvetica, Arial, 'Liberation Sans', sans-serif",
    "view": {"stroke": None},
    "mark": {"aria": False},
    "line": {"strokeWidth": 2, "strokeJoin": "round"},
    "point": {"filled": True, "opacity": 1, "size": 45},
    "axis": {
        **{"labelFontSize": 11, "labelColor": INK, "labelFlush": False, "labelSeparation": 6},
        **{"titleFontSize": 12, "titleFontWeight": "normal", "titleColor": INK, "titlePadding": 8},
        **{"gridColor": "#eceff3", "domainColor": MUTED, "tickColor": MUTED, "tickSize": 4, "tickCount": 6},
    },
    "legend": {
        **{"orient": "bottom", "direction": "horizontal", "columnPadding": 18, "rowPadding": 4, "offset": 14},
        **{"labelFontSize": 12, "labelColor": INK, "labelLimit": 0, "symbolOpacity": 1, "symbolStrokeWidth": 2.5},
        **{"titleFontSize": 12, "titleColor": INK, "titleLimit": 480, "layout": {"bottom": {"direction": "vertical"}}},
    },
    "title": {"anchor": "start", "fontSize": 14, "color": INK, "subtitleColor": MUTED, "subtitleFontSize": 11},
    "concat": {"spacing": 26},
}


@dataclass(frozen=True)
class Figure:
    """A chart: its Vega-Lite view, with the notes and the labels that go with it."""

    view: Json
    notes: Sequence[str] = ()
    """How to read it, and what it leaves out."""
    words: dict[str, list[str]] = field(default_factory=dict)
    """Lists that legends and axes look their labels up in."""

    blank: str | None = None
    """Why there is nothing to draw, if that is so."""

    @property
    def is_wide(self) -> bool:
        """Whether it has several panels."""
        return "width" not in self.view

    def spec(self) -> Json:
        """Return the whole Vega-Lite spec, as a page embeds it."""
        params = [{"name": name, "value": [*map(shortened, words)]} for name, words in self.words.items()]
        frame = {"$schema": "https://vega.github.io/schema/vega-lite/v6.json", "background": "white", "padding": 8}
        return frame | {"config": _CONFIG, "params": params} | self.view

    def standalone(self, title: str) -> Json:
        """Return the spec for an export, with the title and the notes that a page would put around it."""
        notes = textwrap.wrap(" ".join([*self.notes, _PRIVACY_WARNING]), 200 if self.is_wide else 100)
        return self.spec() | {"title": {"text": shortened(title), "subtitle": notes, "offset": 14}}


def blank(message: str) -> Figure:
    """Return a figure that shows only a message about why there is nothing to draw."""
    mark = {"type": "text", "text": message, "fontSize": 13, "color": MUTED}
    return Figure({"width": ALONE["width"], "height": 80, "data": {"values": [{}]}, "mark": mark}, blank=message)


def number(name: str, title: str, **settings: Any) -> Json:
    """Return the encoding of a numeric field."""
    return {"field": name, "type": "quantitative", "title": title, **settings}


def figures(name: str, title: str) -> Json:
    """Return a line of a tooltip, which shows a number to five significant digits."""
    return number(name, title, format=".5~g")


def whole_axis(largest: int) -> Json:
    """Return an axis with ticks at whole numbers only."""
    return {"format": "d", "tickCount": min(max(largest, 1), 6), "tickMinStep": 1}


def logarithmic(values: Sequence[float]) -> Json:
    """Return a log scale and axis for these positive values: ticks at powers of ten, and at 2 and 5 if few."""
    least, most = min(values), max(values)
    low, high = math.floor(math.log10(least)) - 1, math.ceil(math.log10(most)) + 1
    mantissas = (1, 2, 5) if most < 100 * least else (1,)
    ticks = [float(f"{mantissa}e{power}") for power in range(low, high + 1) for mantissa in mantissas]
    ticks = ticks[bisect_left(ticks, least) - 1 : bisect_right(ticks, most) + 1]
    format = ".6~g" if ticks[0] >= 1e-4 and ticks[-1] <= 1e4 else ".0e"
    return {
        "scale": {"type": "log", "domain": [ticks[0], ticks[-1]], "nice": False},
        "axis": {"values": ticks[:: math.ceil(len(ticks) / 9)], "tickCount": 100, "format": format},
    }


def spans_decades(values: Sequence[float]) -> bool:
    """Return whether a linear scale would squash some of these values to nothing."""
    positive = [value for value in values if value > 0]
    return bool(positive) and max(positive) > 100 * min(positive)


def colour(words: str, labels: Sequence[str], title: str | None, room: int | None, symbol: str = "stroke") -> Json:
    """Return the encoding of the field `colour`, which is a position in `labels`.

    `words` is the key of those labels in `Figure.words`. The legend fills `room` pixels, or else the width of the
    chart, which a page fits to its window.
    """
    count = len(labels)
    is_few = count <= len(COLOURS)
    shown = [*range(count)] if is_few else [round(step * (count - 1) / 7) for step in range(8)]
    widest = max(len(shortened(labels[position])) for position in shown)
    legend = {"title": title, "values": shown, "labelExpr": f"{words}[datum.value]", "symbolType": symbol}
    scale = {"range": COLOURS[:count]} if is_few else {"scheme": {"name": "viridis", "extent": [0, 0.92]}}
    return {
        "field": "colour",
        "type": "ordinal",
        "scale": {"domain": [*range(count)], **scale},
        "legend": legend | {"columns": legend_columns(widest, room)},
    }


def legend_columns(letters: int, room: int | None = None) -> Json:
    """Return an expression for how many labels of so many letters fit into `room` pixels, or the chart's width."""
    return {"expr": f"max(floor({room or 'width'} / {6 * letters + 40}), 1)"}


def hover(tooltip: Sequence[Json]) -> Json:
    """Return a layer of invisible points that carry the tooltips."""
    return {"mark": _HOVER_MARK, "encoding": {"tooltip": tooltip}}


def without_hover(spec: Any) -> Any:
    """Return the spec without the `hover` layers, which would only make an image file larger."""
    if isinstance(spec, dict):
        return {key: value if key == "data" else without_hover(value) for key, value in spec.items()}
    if isinstance(spec, list):
        return [
            without_hover(each) for each in spec if not (isinstance(each, dict) and each.get("mark") == _HOVER_MARK)
        ]
    return spec
