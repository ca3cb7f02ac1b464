"""Read a page as a person would: a chart's values come from where its lines lie against its axes' labels."""

import math
from fractions import Fraction

import pytest

MARKUP = "<img src=x onerror=alert(1)> </textarea> {{7*7}} \"a\" & 'b'"

_PIXELS = 1.5  # ticks are drawn on whole ones
_GEOMETRY = """svg => {
    const place = (node, x = 0, y = 0) => {
        const point = new DOMPoint(x, y).matrixTransform(node.getCTM());
        return [point.x, point.y];
    };
    const axis = name => {
        const guide = svg.querySelector(`.role-axis[aria-label^="${name}-axis"]`);
        const labels = [...guide.querySelectorAll(".role-axis-label text")].map(label => label.textContent);
        return [...guide.querySelectorAll(".role-axis-tick line")].map((tick, at) => [labels[at], place(tick)]);
    };
    const corners = path =>
        [...path.getAttribute("d").matchAll(/[ML]([^,]+),([^LZ]+)/g)].map(m => place(path, m[1], m[2]));
    const marks = kind => [...svg.querySelectorAll(`.role-mark.mark-${kind} path`)];
    return {
        axes: [axis("X"), axis("Y")],
        lines: marks("line").map(corners),
        dots: marks("symbol").filter(dot => dot.getAttribute("opacity") !== "0").map(dot => place(dot)),
    };
}"""


def id_of(path):
    return path.rpartition("/")[2]


def plotted(page, chart, log=""):
    """The lines and dots of its first panel, as (x, y). `log` names the logarithmic axes."""
    seen = page.locator(f"#chart-{chart} svg").evaluate(_GEOMETRY)

    def value(point, index):
        there, back = (math.log, math.exp) if "xy"[index] in log else (float, float)
        ticks = [(there(Fraction(label.replace(",", ""))), at[index]) for label, at in seen["axes"][index]]
        (first, start), (last, end) = ticks[0], ticks[-1]
        step = (last - first) / (end - start)
        read = first + step * (point[index] - start)
        return pytest.approx(back(read), abs=abs(back(read + _PIXELS * step) - back(read)))

    def values(points):
        return [(value(point, 0), value(point, 1)) for point in points]

    return {"lines": [*map(values, seen["lines"])], "dots": values(seen["dots"])}


def curve(api, path, measure):
    factor = 100 if measure == "accuracy" else 1
    return [(point["epoch"], factor * point[measure]) for point in api.get(f"{path}/curves")["items"]]


def downloaded(page, link):
    with page.expect_download() as download:
        link.click()
    return download.value.path().read_bytes()
