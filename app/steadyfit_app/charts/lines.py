"""A line for each experiment: which colour it has, and what it is called."""

from collections.abc import Sequence
from dataclasses import dataclass

from steadyfit_app.charts.labels import in_order, value_text, values_text
from steadyfit_app.charts.selection import Selection
from steadyfit_app.charts.style import COLOURS, Json, colour, hover

NAME = {"field": "name", "type": "nominal", "title": "Experiment"}
_MOST_POINTS_WITH_TOOLTIPS = 3_000


@dataclass(frozen=True)
class Lines:
    """The colours, names and legend of a chart's lines, one for each run."""

    rows: list[Json]
    """For each run: its `line`, `colour` and `name`."""
    legend: list[str]
    legend_title: str | None
    panels: int = 1
    """How many panels the lines are spread over."""

    @property
    def is_crowded(self) -> bool:
        """Whether a panel has more lines than there are colours."""
        return len(self.rows) > self.panels * len(COLOURS)

    def notes(self) -> list[str]:
        """Return what a reader must be told about the colours."""
        is_shared = len(self.rows) > self.panels * len(self.legend)
        return ["Experiments of one colour differ in the other varied fields."] if is_shared else []

    def encoding(self, legend_width: int | None = None) -> Json:
        """Return the Vega-Lite encoding of the colours, with a legend of up to `legend_width` pixels."""
        if len(self.rows) == 1 and not self.legend_title:
            return {"color": {"value": COLOURS[0]}}
        by_colour = colour("legend", self.legend, self.legend_title, legend_width)
        return {"color": by_colour, "detail": {"field": "line", "type": "nominal"}}

    def layers(self, points: int, tooltip: list[Json], *, dotted: bool) -> list[Json]:
        """Return the lines' layers, with a tooltip for each point if they are few, and otherwise for each line."""
        line = {"type": "line", "clip": True} | ({"strokeWidth": 1, "opacity": 0.7} if self.is_crowded else {})
        if points > _MOST_POINTS_WITH_TOOLTIPS:
            return [{"mark": line, "encoding": {"tooltip": [NAME]}}]
        dots = [{"mark": {"type": "point", "size": 24}}] if dotted else []
        return [{"mark": line}, *dots, hover([NAME, *tooltip])]


def lines_of(selection: Selection, by: Sequence[str] = ()) -> Lines:
    """Assign colours: runs that agree in the columns `by` share one.

    Without `by`, each run has its own, unless they are too many, in which case the last varied column decides.
    """
    names = [
        f"{label} (diverged)" if run.has_diverged else label
        for run, label in zip(selection.runs, selection.labels, strict=True)
    ]
    if not by and len(names) > len(COLOURS):
        by = varied_columns(selection)[-1:]
    if len(by) == 1:
        order = in_order([values[by[0]] for values in selection.values])
        colours, legend = [order.index(values[by[0]]) for values in selection.values], [*map(value_text, order)]
    else:
        texts = [values_text({column: values[column] for column in by}) for values in selection.values] if by else names
        legend = [*dict.fromkeys(texts)]
        colours = [*map(legend.index, texts)]
    rows = [{"line": line, "colour": colours[line], "name": name} for line, name in enumerate(names)]
    return Lines(rows, legend, by[0] if len(by) == 1 else None)


def varied_columns(selection: Selection) -> list[str]:
    """Return the columns that take more than one value. The seed counts only if nothing else does."""
    varied = [column for column in selection.columns if len(in_order([own[column] for own in selection.values])) > 1]
    return [column for column in varied if column != "seed"] or varied
