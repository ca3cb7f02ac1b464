"""A metric of the privatized models against budget or ε, beside its clean value, DP-SGD's and the baseline's."""

import math
from collections.abc import Iterator, Sequence

from steadyfit.base.messages import epsilon_text
from steadyfit.baselines.report import ROWS_ONLY
from steadyfit.spec.privacy import MIN_EPSILON
from steadyfit.tasks.metrics import ACCURACY, Metric
from steadyfit_app.charts.labels import budget_text
from steadyfit_app.charts.lines import NAME, Lines, lines_of
from steadyfit_app.charts.runs import Run
from steadyfit_app.charts.scores import axis_title, baseline_layers, baseline_words, drawn, wide_axis
from steadyfit_app.charts.selection import Selection
from steadyfit_app.charts.style import ALONE, COLOURS, MUTED, Figure, Json, blank, figures, legend_columns, number
from steadyfit_app.metric_columns import score_of

_BUDGET = "Budget (nats); smaller is more private"
_EPSILON = "ε; smaller is more private"
_SHAPES = ("circle", "square", "triangle-up", "diamond", "triangle-down", "cross", "triangle-right", "triangle-left")
_DP = "DP-SGD"


def budget(selection: Selection) -> Figure:
    """Return the chart of the selection's metric for every finished privatization and DP baseline.

    It is against ε if all privatizations have one, and otherwise against the budget in nats.
    """
    lines, metric, baselines = lines_of(selection), selection.metric, selection.baselines
    points = [row | p for row, run in zip(lines.rows, selection.runs, strict=True) for p in _points(run, metric)]
    if not points:
        has_finished = any(each.guarantee for run in selection.runs for each in run.privatizations)
        return blank(selection.why_no_scores() if has_finished else "No privatization has finished.")
    kinds = sorted(dict.fromkeys(point["kind"] for point in points), key=lambda kind: kind.startswith(_DP))
    size, axis = ("epsilon", _EPSILON) if selection.is_by_epsilon else ("budget", _BUDGET)
    ticks = _ticks([point[size] for point in points])
    scale = {"type": "log", "base": 2, "domain": [ticks[0] / 1.3, ticks[-1] * 1.3], "nice": False}
    place = f"round(log(datum.value / {ticks[0]}) / log({ticks[1] / ticks[0]}))"
    x = number(size, axis, scale=scale, axis={"values": ticks, "tickCount": 300, "labelExpr": f"ticks[{place}]"})
    values = [*baselines, *(p[key] for p in points for key in (metric.name, "clean") if p.get(key) is not None)]
    title, notes = axis_title(metric), [*_notes(selection, lines, kinds)]
    wide = wide_axis(values, metric, notes)
    y = number(metric.name, title, **wide or {"scale": {"zero": False, "padding": 8}})
    if wide:  # a bar may reach beyond such a scale
        y["scale"]["clamp"] = True
    colour, shape = _by_kind(selection, lines, kinds)
    how_private = figures(size, "ε" if selection.is_by_epsilon else "Budget")
    tooltip = [NAME, {"field": "kind", "title": "Noise"}, how_private, figures(metric.name, title)]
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
        layers = [_clean(points, metric, y, {"value": MUTED} if selection.is_single else colour), *layers]
        layers.insert(1, {"mark": {"type": "rule", "opacity": 0.55}, "encoding": spread})
    if not (selection.is_by_epsilon or lines.is_crowded) and any("label" in point for point in points):
        layers.append(_epsilon_labels(x, y))
    layers += baseline_layers(baselines, "y", y)
    text = "{:.4g}".format if selection.is_by_epsilon else budget_text
    words = {"legend": lines.legend, "ticks": [text(t) if 2**-16 <= t < 1e5 else f"{t:.1e}" for t in ticks]}
    return Figure(ALONE | {"data": {"values": points}, "layer": layers}, notes, words)


def _points(run: Run, metric: Metric) -> Iterator[Json]:
    """Yield a point for each of the run's privatizations and DP comparisons that has the metric."""
    least, most = (0, 1) if metric.is_percentage else (0 if metric.is_loss else -math.inf, math.inf)

    def point(kind: str, budget: float, result: object) -> Json | None:
        mean, std, _ = score_of(result, metric)
        if mean is None or std is None:
            return None
        values = {metric.name: mean, "low": max(mean - std, least), "high": min(mean + std, most)}
        return {"kind": kind, "budget": budget} | {key: drawn(value, metric) for key, value in values.items()}

    summed = ", summed over rounds" if run.experiment.spec.training.restarts else ""
    for each in run.privatizations:
        detail = f"δ = {each.delta:g}" if each.delta else f"{each.shape}{summed}"
        if found := point(f"{each.protects}, {detail}", each.budget, each):
            clean = each.clean_accuracy if metric is ACCURACY else (each.clean_metrics or {}).get(metric.name)
            proved = {"epsilon": each.epsilon, "label": f"ε = {epsilon_text(each.epsilon)}"} if each.epsilon else {}
            yield found | proved | {"clean": drawn(clean, metric)}
    for baseline in run.baselines:
        for dp in baseline.comparisons:
            if found := point(f"{_DP}, {dp.matched} match", baseline.settings.budget, dp):
                yield found | {"epsilon": max(dp.epsilon, MIN_EPSILON)}  # the axis is logarithmic


def _ticks(budgets: Sequence[float]) -> list[float]:
    """At least three evenly spaced powers of two, which span the budgets."""
    low, high = math.floor(math.log2(min(budgets))), math.ceil(math.log2(max(budgets)))
    low, high = (low - 1, high + 1) if high - low < 2 else (low, high)
    step = math.ceil((high - low) / 11)
    return [2.0**power for power in range(low, high + step, step)]


def _by_kind(selection: Selection, lines: Lines, kinds: Sequence[str]) -> tuple[Json, Json]:
    """A shape for each kind of noise. The colour is the kind's too, unless it must tell experiments apart."""
    legend = {"title": None, "columns": legend_columns(max(map(len, kinds))), "symbolStrokeWidth": 0}
    by_kind = {"field": "kind", "type": "nominal", "legend": legend}
    shape = by_kind | {"scale": {"domain": kinds, "range": _SHAPES}}
    if selection.is_single:
        return by_kind | {"scale": {"domain": kinds, "range": COLOURS}}, shape
    return lines.encoding()["color"], shape


def _epsilon_labels(x: Json, y: Json) -> Json:
    """Return the layer that writes its ε above each differentially private point, on an axis in nats."""
    return {
        "transform": [{"filter": "isValid(datum.label)"}],
        "mark": {"type": "text", "dy": -10, "fontSize": 10, "color": MUTED},
        "encoding": {"x": x, "y": y, "text": {"field": "label"}},
    }


def _clean(points: Sequence[Json], metric: Metric, y: Json, colour: Json) -> Json:
    """Return the layer with a dashed rule at each run's score without noise."""
    rows = {point["line"]: point | {metric.name: point["clean"]} for point in points if "clean" in point}
    tooltip = [NAME, figures(metric.name, f"Without this noise{' (%)' * metric.is_percentage}")]
    return {
        "data": {"values": [{key: row[key] for key in ("colour", "name", metric.name)} for row in rows.values()]},
        "mark": {"type": "rule", "strokeDash": [5, 3], "strokeWidth": 1.2},
        "encoding": {"y": y, "color": colour, "tooltip": tooltip},
    }


def _notes(selection: Selection, lines: Lines, kinds: Sequence[str]) -> Iterator[str]:
    """Yield how to read the chart, and what it leaves out."""
    metric = selection.metric
    if not lines.is_crowded:
        yield "Dashed: without this noise. Bars: ± one standard deviation."
    if selection.baselines:
        yield f"Dotted: the baseline of {baseline_words(metric)}."
    finished = [each for run in selection.runs for each in run.privatizations if each.guarantee]
    if lacking := sum(score_of(each, metric).mean is None for each in finished):
        yield f"Not drawn, with no {metric.label}: {lacking} of the {len(finished)} privatizations."
    yield from lines.notes()
    if all(len({each.epsilon or each.budget for each in run.privatizations}) <= 1 for run in selection.runs):
        yield f"A privacy curve would add more {'values of ε' if selection.is_by_epsilon else 'budgets'}."
    if not selection.is_by_epsilon and any(each.epsilon for each in finished):
        yield "An ε stands at the budget that has the same bound on guessing membership."
    if len({kind.partition(",")[0] for kind in kinds} - {_DP}) > 1:
        yield "Each kind protects another secret, so equal budgets are not equal privacy."
    labels = [dp.label for run in selection.runs for baseline in run.baselines for dp in baseline.comparisons]
    if labels and selection.is_by_epsilon:
        is_for_rows = any(label.endswith(ROWS_ONLY) for label in labels)
        yield f"DP-SGD stands at its own ε, which does not count a table's encoding.{ROWS_ONLY * is_for_rows}"
    elif any(label.endswith(ROWS_ONLY) for label in labels):
        yield f"DP-SGD stands at the budget whose membership bound it matches.{ROWS_ONLY}"
    elif labels:
        yield "DP-SGD stands at the budget whose membership bound it matches; its guarantee is the stronger kind."
    if any(run.privatized and run.experiment.spec.training.restarts for run in selection.runs):
        yield "A budget that is summed over rounds is bookkeeping, and bounds nothing."
