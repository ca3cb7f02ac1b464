"""Charts of deviation, and of accuracy or R², against epoch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median
from typing import Literal

from steadyfit.tasks.metrics import Metric, metrics_of
from steadyfit_app.charts.labels import in_order, shortened, value_text
from steadyfit_app.charts.lines import Lines, lines_of, varied_columns
from steadyfit_app.charts.runs import Run
from steadyfit_app.charts.scores import axis_title, drawn, wide_axis
from steadyfit_app.charts.selection import Selection
from steadyfit_app.charts.style import (
    ALONE,
    IN_A_ROW,
    Figure,
    Json,
    blank,
    figures,
    logarithmic,
    number,
    spans_decades,
    whole_axis,
)

Measure = Literal["deviation", "percent_deviation", "accuracy"]
TITLES: dict[Measure, str] = {
    "deviation": "Deviation (L2 distance to the mean)",
    "percent_deviation": "Percent deviation (% of the mean norm)",
}
_FIELDS = ("epoch", "deviation", "percent_deviation", "total_deviation")
_MOST_ROWS = 6
_DASHED = {"type": "line", "strokeDash": [5, 3], "strokeWidth": 1.5, "clip": True}


def curves(selection: Selection, measures: Sequence[Measure]) -> Figure:
    """Return a panel for each measure, side by side. A grid has such a row for each value of its first field."""
    if not any(run.curve for run in selection.runs):
        return blank("Nothing has been measured.")
    is_alone, notes = len(measures) == 1, [*_notes(selection)]
    last = _last_epoch(selection.runs)
    if cut := sum(run.curve[-1].epoch > last for run in selection.runs if run.curve):
        notes.append(f"Drawn only to epoch {last}. {cut} cancelled or failed run(s) went on far longer.")
        selection = replace(selection, runs=[_cut(run, last) for run in selection.runs])
    if column := None if is_alone else row_column(selection):
        order = in_order([values[column] for values in selection.values])
        lines = replace(lines_of(selection, varied_columns(selection)[1:]), panels=len(order))
    else:
        lines = lines_of(selection)
    size, legend_width = (ALONE, None) if is_alone else (IN_A_ROW, IN_A_ROW["width"] * len(measures))
    panels = [size | _panel(selection, lines, measure, last, legend_width, notes) for measure in measures]
    metric = curve_metric(selection)
    rows = [row | _columns(run, metric) for row, run in zip(lines.rows, selection.runs, strict=True)]
    view: Json = panels[0] if is_alone else {"hconcat": panels}
    if column:
        rows = [row | {"row": order.index(values[column])} for row, values in zip(rows, selection.values, strict=True)]
        stack = [view | _grid_row(place, f"{column} = {value_text(value)}") for place, value in enumerate(order)]
        view = {"vconcat": stack, "resolve": {"scale": {"color": "independent"}}}
    view = view | {"transform": [{"flatten": [*_FIELDS, *_score_fields(metric)]}, *view.get("transform", ())]}
    return Figure({"data": {"values": rows}} | view, [*notes, *lines.notes()], {"legend": lines.legend})


def _last_epoch(runs: Sequence[Run]) -> int:
    """Return where the axis of epochs ends.

    It fits the runs that have trained or still may. One that stopped early counts by the epoch that it reached, and
    not at all if that would leave the others less than half of the axis.
    """
    measured = [run for run in runs if run.curve]
    planned = [run.experiment.spec.training.epochs for run in measured if run.final or not run.experiment.error]
    reached = [run.curve[-1].epoch for run in measured]
    return max(1, *planned, *(epoch for epoch in reached if not planned or epoch <= 2 * max(planned)))


def _cut(run: Run, last: int) -> Run:
    """Return the run with its curve up to the first point at or after epoch `last`, so that its line meets the edge."""
    return replace(run, curve=run.curve[: sum(point.epoch < last for point in run.curve) + 1])


def row_column(selection: Selection) -> str | None:
    """Return the field whose values become rows of panels, or None.

    It is the first that a sweep varies, if there are others and it has few enough values.
    """
    columns = varied_columns(selection) if selection.sweep else []
    is_grid = len(columns) > 1 and len(in_order([values[columns[0]] for values in selection.values])) <= _MOST_ROWS
    return columns[0] if is_grid else None


def _grid_row(row: int, title: str) -> Json:
    """Return the filter and the title of one row of panels."""
    return {"transform": [{"filter": f"datum.row == {row}"}], "title": {"text": shortened(title), "fontSize": 13}}


def curve_metric(selection: Selection) -> Metric:
    """Return the metric that is drawn against epoch: a task's first. Among tasks, `selection.metric` decides."""
    metric = selection.metric if selection.metric in selection.metrics else selection.metrics[0]
    return metrics_of(metric.task)[0]


def _score_fields(metric: Metric) -> tuple[str, str, str]:
    """Return the names that a chart's data gives to the parts of the metric's `Score`."""
    return metric.name, f"{metric.name}_std", f"validation_{metric.name}"


def _columns(run: Run, metric: Metric) -> Json:
    """Return a run's curve as one list for each field. The scores are null if its task does not have the metric."""
    plain, has_metric = {name: [getattr(point, name) for point in run.curve] for name in _FIELDS}, metric in run.metrics
    return plain | {
        name: [drawn(point.score[part], metric) if has_metric else None for point in run.curve]
        for part, name in enumerate(_score_fields(metric))
    }


def _notes(selection: Selection) -> Iterator[str]:
    """Yield a note on the epochs, and one on the experiments, that are not drawn."""
    if any(run.is_thinned for run in selection.runs):
        yield "Only evenly spaced epochs and the latest are drawn; the CSV has all."
    if unmeasured := sum(not run.curve for run in selection.runs):
        yield f"Not drawn, with nothing measured: {unmeasured} of the {len(selection.runs)} experiments."


def _panel(
    selection: Selection, lines: Lines, measure: Measure, last: int, legend_width: int | None, notes: list[str]
) -> Json:
    """Return one measure's panel up to epoch `last`, and append to `notes` what a reader must know of it."""
    runs = selection.runs
    x = number("epoch", "Epoch", scale={"domain": [0, last], "nice": False}, axis=whole_axis(last))
    metric = curve_metric(selection)
    field, title = (metric.name, axis_title(metric)) if measure == "accuracy" else (measure, TITLES[measure])
    tooltip = [number("epoch", "Epoch"), figures(field, title)]
    is_short = max(len(run.curve) for run in runs) <= 12
    # Dots are not clipped, so one far off the scale would stretch the picture to reach it.
    is_within = not any(run.has_diverged or (run.curve and run.curve[-1].epoch > last) for run in runs)
    is_dotted = is_short and is_within and not lines.is_crowded
    layers = lines.layers(sum(len(run.curve) for run in runs), tooltip, dotted=is_dotted)
    transform: list[Json] = []
    if measure == "accuracy":
        y = number(field, title, **_score_axis(runs, metric, lines, notes))
        layers = [*_score_band(runs[0], metric, notes), *layers] if selection.is_single else layers
    else:
        has_rounds = measure == "deviation" and any(run.curve and run.curve[-1].round for run in runs)
        y, transform = _deviation_axis(runs, measure, "total_deviation" if has_rounds else measure, notes)
        if has_rounds:
            notes.append("Dashed deviation: the total over all rounds so far.")
            layers.insert(0, {"mark": _DASHED, "encoding": {"y": y | {"field": "total_deviation"}}})
    return {"transform": transform, "encoding": {"x": x, "y": y, **lines.encoding(legend_width)}, "layer": layers}


def _score_axis(runs: Sequence[Run], metric: Metric, lines: Lines, notes: list[str]) -> Json:
    """Return the scale of the metric's axis, and append to `notes` what it leaves out."""
    own = [run for run in runs if metric in run.metrics]
    if len(own) < len(runs):
        notes.append(f"Without {metric.label}, being of another task: {len(runs) - len(own)} of the experiments.")
    values = [value for run in own for point in run.curve if (value := drawn(point.score.mean, metric)) is not None]
    if values and (wide := wide_axis(values, metric, notes)):
        return wide
    is_shared = values and lines.panels > 1  # rows are compared by eye, so they share a scale
    return {"scale": {"zero": False} | ({"domain": [min(values), max(values)], "nice": True} if is_shared else {})}


def _score_band(run: Run, metric: Metric, notes: list[str]) -> Iterator[Json]:
    """Yield the layers beneath a single run's score: its spread, and its validation score if it has one."""
    notes.append("The band is ± one standard deviation across the replicas.")
    mean, std, validation = _score_fields(metric)
    low, high = f"datum.{mean} - datum.{std}", f"datum.{mean} + datum.{std}"
    if metric.is_percentage:
        low, high = f"max({low}, 0)", f"min({high}, 100)"
    yield {
        "transform": [{"calculate": low, "as": "low"}, {"calculate": high, "as": "high"}],
        "mark": {"type": "area", "opacity": 0.18},
        "encoding": {"y": number("low", axis_title(metric), stack=None), "y2": {"field": "high"}},
    }
    if run.curve[-1].score.validation is not None:
        notes.append(f"Dashed {metric.label}: on the validation rows.")
        yield {"mark": _DASHED, "encoding": {"y": number(validation, axis_title(metric))}}


def _deviation_axis(runs: Sequence[Run], measure: Measure, highest: str, notes: list[str]) -> tuple[Json, list[Json]]:
    """Return the y axis of a deviation, and the transforms that keep the data drawable on it.

    It fits the field `highest` of the runs that did not diverge, and is logarithmic if even those differ by orders of
    magnitude.
    """

    def positive(runs: Sequence[Run]) -> list[list[float]]:
        lines = ([getattr(point, name) for point in run.curve for name in {measure, highest}] for run in runs)
        return [kept for line in lines if (kept := [value for value in line if value > 0])]

    title, everything = TITLES[measure], positive(runs)
    fitted = positive([run for run in runs if not run.has_diverged]) or everything
    if not fitted:
        return number(measure, title, scale={"domain": [0, 1]}), []
    values, name = [value for line in fitted for value in line], measure.replace("_", " ")
    top = max(values)
    if spans_decades([*map(max, fitted), median(values)]):
        notes.append(f"The scale of {name} is logarithmic, so zeros are not drawn.")
        y, transform = number(measure, title, **logarithmic(values)), [{"filter": f"datum.{measure} > 0"}]
    else:
        y, transform = number(measure, title, scale={"domain": [0, top], "nice": True}, axis={"format": ".6~g"}), []
    if max(map(max, everything)) > top:
        notes.append(f"The scale of {name} fits the runs that did not diverge.")
        # A line that ends 1e30 pixels away is not drawn at all, so it is kept nearer, though well out of sight.
        far = 1000 * top
        transform += [{"calculate": f"min(datum.{each}, {far})", "as": each} for each in sorted({measure, highest})]
    return y, transform
