"""The charts by name."""

from typing import Literal, assert_never

from steadyfit_app.charts.budget import budget
from steadyfit_app.charts.curves import curves, row_column
from steadyfit_app.charts.lines import telling_columns
from steadyfit_app.charts.selection import Selection
from steadyfit_app.charts.spectrum import spectrum
from steadyfit_app.charts.style import Figure
from steadyfit_app.charts.sweep import final_measures

Chart = Literal["curves", "deviation", "percent_deviation", "accuracy", "spectrum", "budget", "sweep"]
HEADINGS: dict[Chart, str] = {
    "curves": "Deviation and accuracy by epoch",
    "deviation": "Deviation",
    "percent_deviation": "Percent deviation",
    "accuracy": "Accuracy",
    "spectrum": "Spectrum",
    "budget": "Accuracy against budget",
    "sweep": "Results against what was varied",
}


def figure(chart: Chart, subject: Selection) -> Figure:
    match chart:
        case "curves":
            return curves(subject, ["deviation", "percent_deviation", "accuracy"])
        case "deviation" | "percent_deviation" | "accuracy":
            return curves(subject, [chart])
        case "spectrum":
            return spectrum(subject)
        case "budget":
            return budget(subject)
        case "sweep":
            return final_measures(subject)
        case _:
            assert_never(chart)


def figures_of(subject: Selection) -> dict[Chart, Figure]:
    """Those that its page and its report show, in order."""
    of_a_sweep: list[Chart] = ["sweep"] if subject.sweep and telling_columns(subject) else []
    by_epoch: list[Chart] = ["curves"] if row_column(subject) else ["deviation", "percent_deviation", "accuracy"]
    charts: list[Chart] = [*of_a_sweep, *by_epoch, "spectrum", "budget"]
    return {chart: figure(chart, subject) for chart in charts}
