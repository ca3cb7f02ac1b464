"""Privatized accuracy against budget, beside the accuracy without noise and that of DP-SGD."""

import math
from collections.abc import Iterator, Sequence

from steadyfit.baselines.report import ROWS_ONLY
from steadyfit_app.charts.curves import TITLES, percent
from steadyfit_app.charts.labels import budget_text
from steadyfit_app.charts.lines import NAME, Lines, lines_of
from steadyfit_app.charts.runs import Run
from steadyfit_app.charts.selection import Selection
from steadyfit_app.charts.style import ALONE, COLOURS, MUTED, Figure, Json, blank, figures, legend_columns, number

_BUDGET, _ACCURACY = "Budget (nats); smaller is more private", TITLES["accuracy"]
_SHAPES = ("circle", "square", "triangle-up", "diamond", "triangle-down", "cross", "triangle-right", "triangle-left")
_DP = "DP-SGD"


def budget(subject: Selection) -> Figure:
    lines = lines_of(subject)
    points = [row | point for row, run in zip(lines.rows, subject.runs, strict=True) for point in _points(run)]
    if not points:
        return blank("No privatization has finished.")
    kinds = sorted(dict.fromkeys(point["kind"] for point in points), key=lambda kind: kind.startswith(_DP))
    ticks = _ticks([point["budget"] for point in points])
    scale = {"type": "log", "base": 2, "domain": [ticks[0] / 1.3, ticks[-1] * 1.3], "nice": False}
    place = f"round(log(datum.value / {ticks[0]}) / log({ticks[1] / ticks[0]}))"
    x = number("budget", _BUDGET, scale=scale, axis={"values": ticks, "tickCount": 300, "labelExpr": f"ticks[{place}]"})
    y = number("accuracy", _ACCURACY, scale={"zero": False, "padding": 8})
    colour, shape = _by_kind(subject, lines, kinds)
    tooltip = [NAME, {"field": "kind", "title": "Noise"}, figures("budget", "Budget"), figures("accuracy", _ACCURACY)]
    detail = [{"field": "line", "type": "nominal"}, {"field": "kind", "type": "nominal"}]
    layers = [
        {
            "transform": [{"filter": "isValid(datum.clean)"}],
            "mark": {"type": "line", "strokeWidth": 1 if lines.is_crowded else 2},
            "encoding": {"x": x, "y": y, "color": colour, "detail": detail},
        },
        {"mark": "point", "encoding": {"x": x, "y": y, "color": colour, "shape": shape, "tooltip": tooltip}},
    ]
    if not lines.is_crowded:
        spread = {"x": x, "y": y | {"field": "low"}, "y2": {"field": "high"}, "color": colour}
        layers = [_clean(points, y, {"value": MUTED} if subject.is_single else colour), *layers]
        layers.insert(1, {"mark": {"type": "rule", "opacity": 0.55}, "encoding": spread})
    words = {"legend": lines.legend, "ticks": [budget_text(t) if 2**-16 <= t < 1e5 else f"{t:.1e}" for t in ticks]}
    return Figure(ALONE | {"data": {"values": points}, "layer": layers}, [*_notes(subject, lines, kinds)], words)


def _points(run: Run) -> Iterator[Json]:
    def point(kind: str, budget: float, accuracy: float, spread: float) -> Json:
        ends = {"low": percent(max(accuracy - spread, 0)), "high": percent(min(accuracy + spread, 1))}
        return {"kind": kind, "budget": budget, "accuracy": percent(accuracy), **ends}

    summed = ", summed over rounds" if run.experiment.spec.training.restarts else ""
    for each in run.privatizations:
        if each.accuracy is not None and each.accuracy_std is not None:
            kind = f"{each.protects}, {each.shape}{summed}"
            yield point(kind, each.budget, each.accuracy, each.accuracy_std) | {"clean": percent(each.clean_accuracy)}
    for baseline in run.baselines:
        for dp in baseline.comparisons:
            if dp.accuracy is not None and dp.accuracy_std is not None:
                yield point(f"{_DP}, {dp.matched} match", baseline.settings.budget, dp.accuracy, dp.accuracy_std)


def _ticks(budgets: Sequence[float]) -> list[float]:
    """At least three evenly spaced powers of two, which span the budgets."""
    low, high = math.floor(math.log2(min(budgets))), math.ceil(math.log2(max(budgets)))
    low, high = (low - 1, high + 1) if high - low < 2 else (low, high)
    step = math.ceil((high - low) / 11)
    return [2.0**power for power in range(low, high + step, step)]


def _by_kind(subject: Selection, lines: Lines, kinds: Sequence[str]) -> tuple[Json, Json]:
    """A shape for each kind of noise. The colour is the kind's too, unless it must tell experiments apart."""
    legend = {"title": None, "columns": legend_columns(max(map(len, kinds))), "symbolStrokeWidth": 0}
    by_kind = {"field": "kind", "type": "nominal", "legend": legend}
    shape = by_kind | {"scale": {"domain": kinds, "range": _SHAPES}}
    if subject.is_single:
        return by_kind | {"scale": {"domain": kinds, "range": COLOURS}}, shape
    return lines.encoding()["color"], shape


def _clean(points: Sequence[Json], y: Json, colour: Json) -> Json:
    rows = {point["line"]: point | {"accuracy": point["clean"]} for point in points if "clean" in point}
    return {
        "data": {"values": [{key: row[key] for key in ("colour", "name", "accuracy")} for row in rows.values()]},
        "mark": {"type": "rule", "strokeDash": [5, 3], "strokeWidth": 1.2},
        "encoding": {"y": y, "color": colour, "tooltip": [NAME, figures("accuracy", "Without this noise (%)")]},
    }


def _notes(subject: Selection, lines: Lines, kinds: Sequence[str]) -> Iterator[str]:
    if not lines.is_crowded:
        yield "Dashed: without this noise. Bars: ± one standard deviation."
    yield from lines.notes()
    if all(len({each.budget for each in run.privatizations}) <= 1 for run in subject.runs):
        yield "A privacy curve would add more budgets."
    if len({kind.partition(",")[0] for kind in kinds} - {_DP}) > 1:
        yield "Each kind protects another secret, so equal budgets are not equal privacy."
    labels = [dp.label for run in subject.runs for baseline in run.baselines for dp in baseline.comparisons]
    if any(label.endswith(ROWS_ONLY) for label in labels):
        yield f"DP-SGD stands at the budget whose membership bound it matches.{ROWS_ONLY}"
    elif labels:
        yield "DP-SGD stands at the budget whose membership bound it matches; its guarantee is the stronger kind."
    if any(run.privatized and run.experiment.spec.training.restarts for run in subject.runs):
        yield "A budget that is summed over rounds is bookkeeping, and bounds nothing."
