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


def figure(chart: Chart, selection: Selection) -> Figure:
    """Return the named chart of the selected experiments."""
    match chart:
        case "curves":
            return curves(selection, ["deviation", "percent_deviation", "accuracy"])
        case "deviation" | "percent_deviation" | "accuracy":
            return curves(selection, [chart])
        case "spectrum":
            return spectrum(selection)
        case "budget":
            return budget(selection)
        case "sweep":
            return final_measures(selection)
        case _:
            assert_never(chart)


def figures_of(selection: Selection) -> dict[Chart, Figure]:
    """Return the charts that the selection's page and report show, in order."""
    of_a_sweep: list[Chart] = ["sweep"] if selection.sweep and telling_columns(selection) else []
    by_epoch: list[Chart] = ["curves"] if row_column(selection) else ["deviation", "percent_deviation", "accuracy"]
    charts: list[Chart] = [*of_a_sweep, *by_epoch, "spectrum", "budget"]
    return {chart: figure(chart, selection) for chart in charts}
