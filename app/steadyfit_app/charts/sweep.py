"""Where each experiment ended, against the value that was varied."""

from collections.abc import Iterator, Sequence
from typing import Any

from steadyfit.tasks.metrics import Metric
from steadyfit_app.charts.curves import TITLES
from steadyfit_app.charts.labels import (
    budget_text,
    in_order,
    is_number,
    level_text,
    noise_text,
    value_text,
    values_text,
)
from steadyfit_app.charts.lines import NAME, varied_columns
from steadyfit_app.charts.runs import Run
from steadyfit_app.charts.scores import axis_title, baseline_layers, baseline_words, drawn, wide_axis
from steadyfit_app.charts.selection import Selection
from steadyfit_app.charts.style import (
    COLOURS,
    IN_A_ROW,
    Figure,
    Json,
    blank,
    colour,
    figures,
    logarithmic,
    number,
    spans_decades,
)
from steadyfit_app.metric_columns import score_of

_MOST_ROWS = 3


def final_measures(selection: Selection) -> Figure:
    """A row of panels for each varied field. Its lines join the experiments that differ in that field alone."""
    columns = varied_columns(selection)
    if not columns:
        return blank("These experiments differ in no field.")
    if not any(run.final for run in selection.runs):
        return blank("No experiment has finished training.")
    if selection.metric not in selection.metrics:
        return blank(selection.why_no_scores())
    words: dict[str, list[str]] = {}
    notes = [*_notes(selection, columns[_MOST_ROWS:])]
    axes = [*_axes(selection, notes)]
    rows = [_row(selection, axes, column, f"row{place}", words) for place, column in enumerate(columns[:_MOST_ROWS])]
    view = {"vconcat": rows, "resolve": {"scale": {"color": "independent"}}}
    return Figure(view, [*dict.fromkeys(notes)], words)


def _axes(selection: Selection, notes: list[str]) -> Iterator[Json]:
    """Yield the axis of each measure that any run has, and append to `notes` what a reader must know of it."""
    metric = selection.metric
    points = [_measures(run, metric) for run in selection.runs if run.final]
    deviations = [point["percent_deviation"] for point in points]
    is_log = spans_decades(deviations) and min(deviations) > 0
    scale = logarithmic(deviations) if is_log else {"scale": {"domain": [0, max(deviations) or 1], "nice": True}}
    yield number("percent_deviation", TITLES["percent_deviation"], **scale)
    for measure, title in {
        metric.name: axis_title(metric),
        "privatized": axis_title(metric, "Privatized test"),
    }.items():
        if known := [point[measure] for point in points if point[measure] is not None]:
            known += selection.baselines
            yield number(measure, title, **wide_axis(known, metric, notes) or _linear(known, metric))


def _row(selection: Selection, axes: Sequence[Json], column: str, name: str, words: dict[str, list[str]]) -> Json:
    """Return a panel for each of the `axes` against `column`, and add the labels that they look up to `words`."""
    order = in_order([values[column] for values in selection.values])
    is_numeric = all(map(is_number, order))
    others = [other for other in varied_columns(selection) if other != column]
    rest = [values_text({other: values[other] for other in others}) for values in selection.values]
    groups = {text: place for place, text in enumerate(dict.fromkeys(rest))}
    # Seeds share a colour, but no line.
    lines = [value_text([each for other, each in values.items() if other != column]) for values in selection.values]
    places = [values[column] if is_numeric else order.index(values[column]) for values in selection.values]
    points: list[Json] = [
        {"name": label, "colour": groups[group], "line": line, "value": place} | measures
        for run, label, group, line, place in zip(selection.runs, selection.labels, rest, lines, places, strict=True)
        if (measures := _measures(run, selection.metric))
    ]
    words |= {f"{name}_lines": [*groups], f"{name}_values": [*map(value_text, order)]}
    hue = colour(f"{name}_lines", [*groups], None, 3 * IN_A_ROW["width"], "circle") if others else {"value": COLOURS[0]}
    panels: list[Json] = []
    for axis in axes:
        if is_numeric:
            panel = _against_numbers(axis, column, order, len(set(lines)) > len(COLOURS))
        else:
            panel = _against_words(axis, column, order, None if panels else f"{name}_values")
        tooltip = [NAME, figures(axis["field"], axis["title"])]
        panel["encoding"] |= {"color": hue, "detail": {"field": "line"}, "tooltip": tooltip}
        if axis["field"] != "percent_deviation":
            size = {side: panel.pop(side) for side in ("width", "height")}
            panel = size | {"layer": [*baseline_layers(selection.baselines, "y" if is_numeric else "x", axis), panel]}
        panels.append(panel)
    return {"data": {"values": points}, "hconcat": panels}


def _measures(run: Run, metric: Metric) -> Json:
    """Return a run's last deviation and its clean and privatized scores, or nothing if it is not trained."""
    if not run.final:
        return {}
    results = {metric.name: run.final, "privatized": run.privatized}
    scores = {name: drawn(score_of(result, metric).mean, metric) for name, result in results.items()}
    return {"percent_deviation": run.final.percent_deviation} | scores


def _linear(values: Sequence[float], metric: Metric) -> Json:
    """Return a scale that spans these values of the metric with a margin, so that a tiny difference looks tiny."""
    if metric.is_percentage:
        return {"scale": {"domain": [max(min(values) - 0.25, 0), min(max(values) + 0.25, 100)], "nice": True}}
    margin = max(map(abs, values)) / 400 or 1
    return {"scale": {"domain": [min(values) - margin, max(values) + margin], "nice": True}}


def _against_numbers(measure: Json, column: str, order: Sequence[float], is_crowded: bool) -> Json:
    """Return a panel of lines, with the values `order` of a numeric `column` along its x axis."""
    positive = [value for value in order if value > 0]
    scale: Json = {"nice": False, "padding": 12}
    axis: Json = {"format": ".6~g", "labelOverlap": "greedy"}
    if len(positive) > 1 and positive[-1] >= 20 * positive[0] and not _is_even(order):
        # With a 0 among them, the scale turns linear below the smallest positive value.
        scale |= {"type": "log"} if order[0] > 0 else {"type": "symlog", "constant": positive[0] / 4}
        ticks = [0, *logarithmic(positive)["axis"]["values"]]
        axis |= {"values": [t for t in ticks if order[0] <= t <= order[-1] and not 0 < t < positive[0]]}
    if len(order) <= 8:
        axis |= {"values": order}
    x = number("value", column, scale=scale | {"domain": [order[0], order[-1]]}, axis=axis | {"tickCount": 8})
    width, size = (1, 14) if is_crowded else (2, 45)
    marks = [{"type": "line", "strokeWidth": width}, {"type": "point", "size": size}]
    return IN_A_ROW | {"encoding": {"x": x, "y": measure}, "layer": [{"mark": mark} for mark in marks]}


def _is_even(order: Sequence[float]) -> bool:
    """Whether the values fill their range, as 1, 2, … 50 do and 1, 10, 100 do not."""
    return order[len(order) // 2] > order[-1] / 3


def _against_words(measure: Json, column: str, order: Sequence[Any], words: str | None) -> Json:
    """Return a panel of dots. Words are long, so they go down the side of the row's first panel."""
    labels = {"labelExpr": f"{words}[datum.value]", "labelLimit": 260, "labelOverlap": True, "title": column}
    y = {"field": "value", "type": "ordinal", "scale": {"domain": [*range(len(order))]}}
    y["axis"] = {"grid": True, "ticks": bool(words)} | (labels if words else {"labels": False, "title": None})
    size = {"width": 270, "height": min(max(26 * len(order), 80), 600)}
    return size | {"encoding": {"x": measure, "y": y}, "mark": {"type": "point", "size": 60}}


def _notes(selection: Selection, left_out: Sequence[str]) -> Iterator[str]:
    """Yield how to read the chart, and what it leaves out."""
    runs, metric = selection.runs, selection.metric
    yield "At the last epoch."
    if selection.baselines:
        yield f"Dotted: the baseline of {baseline_words(metric)}."
    if lacking := sum(score_of(run.final, metric).mean is None for run in runs if run.final):
        yield f"With no {metric.label}: {lacking} of the {len(runs)} experiments."
    entries = {(each.protects, each.shape, each.budget, each.delta): each for run in runs if (each := run.privatized)}
    if len(entries) == 1:
        [only] = entries.values()
        by_budget = f"{only.shape} noise for {only.protects}, at {budget_text(only.budget)} nats"
        yield f"Privatized: {noise_text(only) if only.epsilon else by_budget}."
    elif entries and selection.level:
        yield f"Privatized: {level_text(selection.level)}, by the best shape on validation rows, or else the first."
    elif entries:
        yield "Privatized: by each one's first privacy entry. These differ, and so do the guarantees."
    if selection.level and (lacking := sum(not run.privatized for run in runs if run.final)):
        yield f"With no result at {level_text(selection.level)}: {lacking} of the {len(runs)} experiments."
    if any(run.privatized and run.experiment.spec.training.restarts for run in runs):
        yield "With restarts, that budget is a sum over rounds, and bounds nothing."
    if unfinished := sum(not run.final for run in runs):
        yield f"Not drawn, with training unfinished: {unfinished} of the {len(runs)} experiments."
    if left_out:
        yield f"Also varied: {', '.join(left_out)}."
