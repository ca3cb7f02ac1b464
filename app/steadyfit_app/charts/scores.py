"""How the charts draw a metric: its unit, its axis and the baseline."""

from collections.abc import Iterable, Iterator, Sequence

from steadyfit.tasks.metrics import BASELINE_WORDS, Metric
from steadyfit_app.charts.style import MUTED, Json, figures, logarithmic, spans_decades

# R² has no lower bound, and one noised model at -1,000 would squash all the others into a line.
_LOWEST_DRAWN = -1


def heading(metric: Metric) -> str:
    """Return the metric's name as it begins a heading."""
    return metric.label[0].upper() + metric.label[1:]


def axis_title(metric: Metric, rows: str = "Test") -> str:
    """Return a title such as `Test accuracy (%)`, which for a loss says that less is better."""
    return f"{rows} {metric.label}{' (%)' * metric.is_percentage}{' (less is better)' * metric.is_loss}"


def drawn(value: float | None, metric: Metric) -> float | None:
    """Return a value in the unit of the metric's axis, and None for None."""
    return 100 * value if value is not None and metric.is_percentage else value


def wide_axis(values: Sequence[float], metric: Metric, notes: list[str]) -> Json | None:
    """Return the scale and axis for values that a plain scale would squash, and append to `notes` what it does.

    Return None if a plain scale will do.
    """
    if metric.is_loss and min(values) > 0 and spans_decades(values):
        notes.append(f"The scale of {metric.label} is logarithmic.")
        return logarithmic(values)
    if not metric.is_loss and min(values) < _LOWEST_DRAWN < max(values):
        notes.append(f"{heading(metric)} below {_LOWEST_DRAWN} is drawn at {_LOWEST_DRAWN}.")
        return {"scale": {"domain": [_LOWEST_DRAWN, max(values)], "nice": True, "clamp": True}}
    return None


def baseline_layers(values: Iterable[float], channel: str, axis: Json) -> Iterator[Json]:
    """Yield a layer with a dotted rule at each of the baseline's values, across the `channel` that has this `axis`."""
    if rows := [{axis["field"]: value} for value in values]:
        yield {
            "data": {"values": rows},
            "mark": {"type": "rule", "strokeDash": [1, 3], "strokeWidth": 2, "strokeCap": "round", "color": MUTED},
            "encoding": {channel: axis, "tooltip": [figures(axis["field"], "Baseline")]},
        }


def baseline_words(metric: Metric) -> str:
    """Return what the baseline of the metric's task does."""
    return BASELINE_WORDS[metric.task]
