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
    rows: list[Json]
    """For each run: its `line`, `colour` and `name`."""
    legend: list[str]
    legend_title: str | None
    panels: int = 1
    """Among how many the lines are shared out."""

    @property
    def is_crowded(self) -> bool:
        return len(self.rows) > self.panels * len(COLOURS)

    def notes(self) -> list[str]:
        is_shared = len(self.rows) > self.panels * len(self.legend)
        return ["Experiments of one colour differ in the other varied fields."] if is_shared else []

    def encoding(self, room: int | None = None) -> Json:
        if len(self.rows) == 1 and not self.legend_title:
            return {"color": {"value": COLOURS[0]}}
        by_colour = colour("legend", self.legend, self.legend_title, room)
        return {"color": by_colour, "detail": {"field": "line", "type": "nominal"}}

    def layers(self, points: int, tooltip: list[Json], *, dotted: bool) -> list[Json]:
        """The lines, with their tooltips: of each point if they are few, and otherwise of the line's name."""
        line = {"type": "line", "clip": True} | ({"strokeWidth": 1, "opacity": 0.7} if self.is_crowded else {})
        if points > _MOST_POINTS_WITH_TOOLTIPS:
            return [{"mark": line, "encoding": {"tooltip": [NAME]}}]
        dots = [{"mark": {"type": "point", "size": 24}}] if dotted else []
        return [{"mark": line}, *dots, hover([NAME, *tooltip])]


def lines_of(subject: Selection, by: Sequence[str] = ()) -> Lines:
    """Those that agree in the columns `by` share a colour. Without any, each has its own, unless they are too many."""
    names = [
        f"{label} (diverged)" if run.has_diverged else label
        for run, label in zip(subject.runs, subject.labels, strict=True)
    ]
    if not by and len(names) > len(COLOURS):
        by = telling_columns(subject)[-1:]
    if len(by) == 1:
        order = in_order([values[by[0]] for values in subject.values])
        colours, legend = [order.index(values[by[0]]) for values in subject.values], [*map(value_text, order)]
    else:
        texts = [values_text({column: values[column] for column in by}) for values in subject.values] if by else names
        legend = [*dict.fromkeys(texts)]
        colours = [*map(legend.index, texts)]
    rows = [{"line": line, "colour": colours[line], "name": name} for line, name in enumerate(names)]
    return Lines(rows, legend, by[0] if len(by) == 1 else None)


def telling_columns(subject: Selection) -> list[str]:
    """Those that take more than one value. The seed counts only if nothing else does."""
    varied = [column for column in subject.columns if len(in_order([own[column] for own in subject.values])) > 1]
    return [column for column in varied if column != "seed"] or varied
