"""The eigenvalues of the replicas' covariance, on a log scale."""

from collections.abc import Iterator, Sequence

from steadyfit_app.charts.lines import lines_of
from steadyfit_app.charts.runs import Run, stride
from steadyfit_app.charts.selection import Selection
from steadyfit_app.charts.style import ALONE, Figure, Json, blank, figures, logarithmic, number, whole_axis

_RANK, _EIGENVALUE = "Rank of the eigenvalue", "Eigenvalue of the covariance"


def spectrum(selection: Selection) -> Figure:
    """Return the chart of each run's latest eigenvalues against their rank."""
    lines = lines_of(selection)
    measured = [(row, run) for row, run in zip(lines.rows, selection.runs, strict=True) if run.eigenvalues]
    if not measured:
        return blank("Nothing has been measured.")
    drawn = [(row, run) for row, run in measured if not run.has_diverged] or measured
    rows = [row | _columns(run.eigenvalues, len(drawn)) for row, run in drawn]
    if not (values := [value for row in rows for value in row["eigenvalue"]]):
        return blank("Every eigenvalue is 0: the replicas are all the same.")
    last = max(len(run.eigenvalues) for _, run in drawn)
    encoding = {
        "x": number("rank", _RANK, scale={"domain": [0.5, last + 0.5], "nice": False}, axis=whole_axis(last)),
        "y": number("eigenvalue", _EIGENVALUE, **logarithmic(values)),
    }
    is_dotted = last == 1 or (last < 64 and not lines.is_crowded)
    view = {
        "data": {"values": rows},
        "transform": [{"flatten": ["rank", "eigenvalue"]}],
        "encoding": encoding | lines.encoding(),
        "layer": lines.layers(len(values), [number("rank", "Rank"), figures("eigenvalue", "Value")], dotted=is_dotted),
    }
    notes = [*_notes([run for _, run in drawn], len(measured) - len(drawn)), *lines.notes()]
    return Figure(ALONE | view, notes, {"legend": lines.legend})


def _columns(eigenvalues: Sequence[float], lines: int) -> Json:
    """Return a run's positive eigenvalues and their ranks, thinned out if the chart has many `lines`."""
    positive = sum(value > 0 for value in eigenvalues)  # they descend
    ranks = sorted({*range(1, positive, stride(positive, lines)), positive} - {0})
    return {"rank": ranks, "eigenvalue": [eigenvalues[rank - 1] for rank in ranks]}


def _notes(runs: Sequence[Run], diverged: int) -> Iterator[str]:
    """Yield the epoch that the eigenvalues are from, and what is left out."""
    epochs = {run.curve[-1].epoch for run in runs}
    first, last = min(epochs), max(epochs)
    yield f"At epoch {last}." if first == last else f"At each one's latest epoch: {first} to {last}."
    if zeros := sum(value <= 0 for run in runs for value in run.eigenvalues):
        yield f"Eigenvalues of 0 have no place on a log scale: {zeros} left out."
    if any(stride(len(run.eigenvalues), len(runs)) > 1 for run in runs):
        yield "Only evenly spaced ranks are drawn."
    if diverged:
        yield f"Not drawn: {diverged} that diverged."
