"""ROC curves, calibration curves and predicted against true values: the replicas beside the noised models."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from steadyfit.spec.tables import TaskName
from steadyfit.tasks.diagnostics import Diagnostics
from steadyfit_app.charts.labels import noise_text, one_line, shortened
from steadyfit_app.charts.runs import MOST_DIAGNOSED_RUNS, Run
from steadyfit_app.charts.selection import Selection
from steadyfit_app.charts.style import ALONE, MUTED, Figure, Json, blank, colour, figures, hover, number

_NAME = {"field": "name", "type": "nominal", "title": "Models"}
_FRACTION = {"scale": {"domain": [0, 1]}}
_SIZE, _PANEL_SIZE, _PANELS_IN_A_ROW = ALONE | {"height": 320}, {"width": 300, "height": 280}, 4
_PROBLEMS = {
    "overflow": "their outputs overflow",
    "one_class": "the test rows hold one class",
    None: "they were stored by an earlier version, which did not measure this",
}


class Series(NamedTuple):
    """An experiment's replicas, or the noised models of one of its privatizations."""

    name: str
    run: Run
    diagnostics: Diagnostics | None
    """None if an earlier version stored them."""


def series_of(selection: Selection, task: TaskName) -> list[Series]:
    """Return the replicas of each trained run of this task whose diagnostics were read, and then its noised models."""
    series = []
    for run, label in zip(selection.runs, selection.labels, strict=True):
        if run.diagnostics and run.dataset.task == task:
            prefix = "" if selection.is_single else f"{label}: "
            names = {each.id: f"privatized ({noise_text(each)})" for each in run.privatizations}
            series += [Series(prefix + names.get(id, "clean"), run, own) for id, own in run.diagnostics.items()]
    return series


def roc(selection: Selection) -> Figure:
    """Return the chart of the true against the false positive rate, as the threshold falls."""
    x, y = "false_positive_rate", "true_positive_rate"

    def points(diagnostics: Diagnostics) -> list[Json]:
        if not (curve := diagnostics.roc):
            return []
        rates = zip([0.0, *curve.false_positive_rates], [0.0, *curve.true_positive_rates], strict=True)
        return [{x: false, y: true} for false, true in rates]

    axes = [number(x, "False positive rate", **_FRACTION), number(y, "True positive rate (recall)", **_FRACTION)]
    layers = [{"mark": "line"}, hover([_NAME, *(figures(axis["field"], axis["title"]) for axis in axes)])]
    series = series_of(selection, "classification")
    notes = [*_classes(series, "The positive class is {}.", "Each class against the rest, averaged.")]
    return _figure(selection, "classification", points, axes, layers, [*notes, "The diagonal is the baseline."])


def calibration(selection: Selection) -> Figure:
    """Return the chart of how often a class occurs against the probability that the models gave it."""

    def points(diagnostics: Diagnostics) -> list[Json]:
        return [each.model_dump() | {"rows": each.count / diagnostics.models} for each in diagnostics.calibration]

    axes = [number("probability", "Predicted probability", **_FRACTION), number("observed", "Observed", **_FRACTION)]
    tooltip = [_NAME, figures("probability", "Predicted"), figures("observed", "Observed"), figures("rows", "Rows")]
    size = number("rows", "Rows", scale={"type": "sqrt", "range": [8, 220]}, legend=None)
    layers: list[Json] = [{"mark": "line"}, {"mark": "point", "encoding": {"size": size, "tooltip": tooltip}}]
    series = series_of(selection, "classification")
    notes = [
        *_classes(series, "The probability of {}.", "The probability of the predicted class."),
        "On the diagonal, a class occurs as often as predicted. A larger dot holds more rows.",
    ]
    return _figure(selection, "classification", points, axes, layers, notes)


def predictions(selection: Selection) -> Figure:
    """Return predicted against true values for a sample of the test rows, with a panel for each series."""

    def points(diagnostics: Diagnostics) -> list[Json]:
        return [each.model_dump() for each in diagnostics.predicted_values]

    settings = {"scale": {"zero": False}, "axis": {"format": ",.6~g", "labelOverlap": True, "tickCount": 4}}
    axes = [number("true", "True value", **settings), number("predicted", "Predicted value", **settings)]
    tooltip = [_NAME, *(number(axis["field"], axis["title"], format=",.7~g") for axis in axes)]
    layers = [{"mark": {"type": "point", "size": 18, "opacity": 0.55}, "encoding": {"tooltip": tooltip}}]
    found = [each.diagnostics for each in series_of(selection, "regression") if each.diagnostics]
    notes = ["On the diagonal, a prediction is exact. Each dot is one model's prediction for one test row."]
    if sampled := [len(own.predicted_values) for own in found if 0 < len(own.predicted_values) < own.rows]:
        notes.append(f"Only {max(sampled)} evenly spaced rows are drawn.")
    figure = _figure(selection, "regression", points, axes, layers, notes)
    return figure if figure.blank else _in_panels(figure)


def _in_panels(figure: Figure) -> Figure:
    """Return the figure with each colour in a panel of its own, since clouds of dots would hide one another."""
    header = {"title": None, "labelExpr": "legend[datum.value]", "labelFontSize": 12, "labelLimit": 340}
    view = {
        "data": figure.view["data"],
        "facet": {"field": "colour", "type": "ordinal", "header": header},
        "columns": _PANELS_IN_A_ROW,
        "spec": _PANEL_SIZE | {"encoding": figure.view["encoding"], "layer": figure.view["layer"]},
        "resolve": {"scale": {"y": "independent"}},  # heavy noise would squash the clean panel
    }
    return replace(figure, view=view)


def positive_class(run: Run) -> str:
    """Return the name of the second of two classes, which thresholds and the ROC curve are about, in quotes."""
    return f"“{shortened(one_line(run.dataset.class_names[1]))}”"


def _figure(
    selection: Selection,
    task: TaskName,
    points: Callable[[Diagnostics], list[Json]],
    axes: Sequence[Json],
    layers: Sequence[Json],
    notes: Sequence[str],
) -> Figure:
    """Return a chart with a colour for each series, whose `points` the `layers` draw over the diagonal."""
    if all(run.dataset.task != task for run in selection.runs):
        other = "`predictions`" if task == "classification" else "`roc` or `calibration`"
        return blank(f"This chart is for {task}. Ask for {other}.")
    series = [(each, points(each.diagnostics) if each.diagnostics else []) for each in series_of(selection, task)]
    shown, missing = [(each, own) for each, own in series if own], [each for each, own in series if not own]
    if not shown:
        reasons = " and ".join(dict.fromkeys(map(_reason, missing)))
        return blank(f"The models are not drawn, since {reasons}." if missing else "Training has not finished.")
    rows: list[Json] = [
        {"colour": place, "name": each.name} | point for place, (each, own) in enumerate(shown) for point in own
    ]
    names, (x, y) = [each.name for each, _ in shown], axes
    across: list[float] = [row[x["field"]] for row in rows]
    ends = x["scale"].get("domain") or [min(across), max(across)]
    diagonal = {
        "data": {"values": [{x["field"]: end, y["field"]: end} for end in ends]},
        "mark": {"type": "line", "strokeDash": [1, 3], "strokeWidth": 1.5, "strokeCap": "round", "color": MUTED},
    }
    by_series = colour("legend", names, None, None) | ({"legend": None} if task == "regression" else {})
    view = {
        "data": {"values": rows},
        "encoding": {"x": x, "y": y},
        "layer": [diagonal, {"encoding": {"color": by_series}, "layer": layers}],
    }
    counts = sorted({each.diagnostics.models for each, _ in shown if each.diagnostics})
    how_many = f"Each colour is from {' or '.join(map(str, counts))} model{'s' * (counts != [1])}, on the test rows."
    return Figure(_SIZE | view, [*notes, how_many, *_left_out(selection, task, missing)], {"legend": names})


def _reason(series: Series) -> str:
    """Return why nothing is drawn of a series."""
    return _PROBLEMS[series.diagnostics.problem if series.diagnostics else None]


def _classes(series: Sequence[Series], of_two: str, of_more: str) -> Iterator[str]:
    """Yield once each note that applies: `of_two` with the name of a positive class, or `of_more`."""
    runs = [each.run for each in series]
    yield from dict.fromkeys(of_two.format(positive_class(r)) if r.dataset.classes == 2 else of_more for r in runs)


def _left_out(selection: Selection, task: TaskName, missing: Sequence[Series]) -> Iterator[str]:
    """Yield a note on each kind of thing that the chart does not draw."""
    for each in missing:
        yield f"Models not drawn, since {_reason(each)}: {each.name}."
    runs = [run for run in selection.runs if run.diagnostics and run.dataset.task == task]
    if len(runs) < len(selection.runs):
        yield (
            f"Of the {len(selection.runs)} experiments, only those of the first {MOST_DIAGNOSED_RUNS} that have been "
            f"trained for {task} are drawn."
        )
    if others := sum(bool(p.guarantee) and p.id not in run.diagnostics for run in runs for p in run.privatizations):
        yield f"Other privatizations, not drawn: {others}."
