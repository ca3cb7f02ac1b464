"""The charts by name."""

from typing import Literal, assert_never

from steadyfit_app.charts.attack import attack
from steadyfit_app.charts.budget import budget
from steadyfit_app.charts.curves import curve_metric, curves, row_column
from steadyfit_app.charts.diagnostics import calibration, predictions, roc
from steadyfit_app.charts.lines import varied_columns
from steadyfit_app.charts.scores import heading
from steadyfit_app.charts.selection import Selection
from steadyfit_app.charts.spectrum import spectrum
from steadyfit_app.charts.style import Figure
from steadyfit_app.charts.sweep import final_measures

Chart = Literal[
    "curves",
    "deviation",
    "percent_deviation",
    "accuracy",
    "spectrum",
    "budget",
    "sweep",
    "roc",
    "calibration",
    "predictions",
    "attack",
]


def headings(selection: Selection) -> dict[Chart, str]:
    """Return each chart's heading, which names the metric that it shows of this selection."""
    return {
        "curves": f"Deviation and {curve_metric(selection).label} by epoch",
        "deviation": "Deviation",
        "percent_deviation": "Percent deviation",
        "accuracy": heading(curve_metric(selection)),
        "spectrum": "Spectrum",
        "budget": f"{heading(selection.metric)} against {'ε' if selection.is_by_epsilon else 'budget'}",
        "sweep": "Results against what was varied",
        "roc": "ROC curve",
        "calibration": "Calibration",
        "predictions": "Predicted against true values",
        "attack": "The audit's ROC curve",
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
        case "roc":
            return roc(selection)
        case "calibration":
            return calibration(selection)
        case "predictions":
            return predictions(selection)
        case "attack":
            return attack(selection)
        case _:
            assert_never(chart)


def figures_of(selection: Selection) -> dict[Chart, Figure]:
    """Return the charts that the selection's page and report show, in order."""
    of_a_sweep: list[Chart] = ["sweep"] if selection.sweep and varied_columns(selection) else []
    by_epoch: list[Chart] = ["curves"] if row_column(selection) else ["deviation", "percent_deviation", "accuracy"]
    charts: list[Chart] = [*of_a_sweep, *by_epoch, "spectrum", "budget"]
    if selection.is_single:
        charts += ["predictions"] if selection.runs[0].dataset.task == "regression" else ["roc", "calibration"]
        charts += (
            ["attack"] if any(each.with_noise and each.with_noise.roc for each in selection.runs[0].audits) else []
        )
    return {chart: figure(chart, selection) for chart in charts}
