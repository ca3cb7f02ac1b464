"""Where each experiment ended, against the value that was varied."""

from collections.abc import Iterator, Sequence
from typing import Any

from steadyfit_app.charts.curves import TITLES, percent
from steadyfit_app.charts.labels import budget_text, in_order, is_number, value_text, values_text
from steadyfit_app.charts.lines import NAME, telling_columns
from steadyfit_app.charts.runs import Run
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

_MOST_ROWS = 3
_TITLES = {
    "percent_deviation": TITLES["percent_deviation"],
    "accuracy": TITLES["accuracy"],
    "privatized": "Privatized test accuracy (%)",
}


def final_measures(subject: Selection) -> Figure:
    """A row of panels for each varied field. Its lines join the experiments that differ in that field alone."""
    columns = telling_columns(subject)
    if not columns:
        return blank("These experiments differ in no field.")
    if not any(run.final for run in subject.runs):
        return blank("No experiment has finished training.")
    words: dict[str, list[str]] = {}
    rows = [_row(subject, column, f"row{place}", words) for place, column in enumerate(columns[:_MOST_ROWS])]
    view = {"vconcat": rows, "resolve": {"scale": {"color": "independent"}}}
    return Figure(view, [*_notes(subject.runs, columns[_MOST_ROWS:])], words)


def _row(subject: Selection, column: str, name: str, words: dict[str, list[str]]) -> Json:
    """Adds the labels that it looks up to `words`."""
    order = in_order([values[column] for values in subject.values])
    is_numeric = all(map(is_number, order))
    others = [other for other in telling_columns(subject) if other != column]
    rest = [values_text({other: values[other] for other in others}) for values in subject.values]
    groups = {text: place for place, text in enumerate(dict.fromkeys(rest))}
    # Seeds share a colour, but no line.
    lines = [value_text([each for other, each in values.items() if other != column]) for values in subject.values]
    places = [values[column] if is_numeric else order.index(values[column]) for values in subject.values]
    points: list[Json] = [
        {"name": label, "colour": groups[group], "line": line, "value": place} | measures
        for run, label, group, line, place in zip(subject.runs, subject.labels, rest, lines, places, strict=True)
        if (measures := _measures(run))
    ]
    words |= {f"{name}_lines": [*groups], f"{name}_values": [*map(value_text, order)]}
    hue = colour(f"{name}_lines", [*groups], None, 3 * IN_A_ROW["width"], "circle") if others else {"value": COLOURS[0]}
    panels: list[Json] = []
    for measure, title in _TITLES.items():
        if known := [point[measure] for point in points if point[measure] is not None]:
            is_deviation = measure == "percent_deviation"
            is_log = is_deviation and spans_decades(known) and min(known) > 0
            axis = number(measure, title, **logarithmic(known) if is_log else _linear(known, is_deviation))
            if is_numeric:
                panel = _against_numbers(axis, column, order, len(set(lines)) > len(COLOURS))
            else:
                panel = _against_words(axis, column, order, None if panels else f"{name}_values")
            panel["encoding"] |= {"color": hue, "detail": {"field": "line"}, "tooltip": [NAME, figures(measure, title)]}
            panels.append(panel)
    return {"data": {"values": points}, "hconcat": panels}


def _measures(run: Run) -> Json:
    if not run.final:
        return {}
    accuracies = {"accuracy": run.final.accuracy, "privatized": run.privatized.accuracy if run.privatized else None}
    return {"percent_deviation": run.final.percent_deviation} | {k: percent(v) for k, v in accuracies.items()}


def _linear(values: Sequence[float], from_zero: bool) -> Json:
    if from_zero:
        return {"scale": {"domain": [0, max(values) or 1], "nice": True}}
    return {"scale": {"domain": [max(min(values) - 0.25, 0), min(max(values) + 0.25, 100)], "nice": True}}


def _against_numbers(measure: Json, column: str, order: Sequence[float], is_crowded: bool) -> Json:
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
    """Words are long, so they go down the side of the row's first panel."""
    labels = {"labelExpr": f"{words}[datum.value]", "labelLimit": 260, "labelOverlap": True, "title": column}
    y = {"field": "value", "type": "ordinal", "scale": {"domain": [*range(len(order))]}}
    y["axis"] = {"grid": True, "ticks": bool(words)} | (labels if words else {"labels": False, "title": None})
    size = {"width": 270, "height": min(max(26 * len(order), 80), 600)}
    return size | {"encoding": {"x": measure, "y": y}, "mark": {"type": "point", "size": 60}}


def _notes(runs: Sequence[Run], left_out: Sequence[str]) -> Iterator[str]:
    yield "At the last epoch."
    entries = {(each.protects, each.shape, each.budget) for run in runs if (each := run.privatized)}
    if len(entries) == 1:
        [(protects, shape, budget)] = entries
        yield f"Privatized: {shape} noise that protects the {protects}, at {budget_text(budget)} nats."
    elif entries:
        yield "Privatized: by each one's first privacy entry. These differ, and so do the guarantees."
    if any(run.privatized and run.experiment.spec.training.restarts for run in runs):
        yield "With restarts, that budget is a sum over rounds, and bounds nothing."
    if unfinished := sum(not run.final for run in runs):
        yield f"Not drawn, with training unfinished: {unfinished} of the {len(runs)} experiments."
    if left_out:
        yield f"Also varied: {', '.join(left_out)}."
