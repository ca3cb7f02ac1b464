"""An audit's ROC curve on log axes, under the curve that the guarantee allows."""

from steadyfit_app.charts.labels import noise_text
from steadyfit_app.charts.selection import Selection
from steadyfit_app.charts.style import ALONE, MUTED, Figure, Json, blank, colour, figures, hover, number

_NAME = {"field": "name", "type": "nominal", "title": "Curve"}


def attack(selection: Selection) -> Figure:
    """Return the chart of the latest audit of the first experiment that has one."""
    drawable = ((run, each) for run in selection.runs for each in run.audits[::-1] if each.with_noise)
    run, audit = next(((run, each) for run, each in drawable if each.with_noise.roc), (None, None))
    if run is None or audit is None:
        return blank("No audit has measured a curve.")
    curves = {"with noise": audit.with_noise.roc, "without noise": audit.without_noise.roc}
    least = audit.with_noise.roc[0].fpr
    if audit.allowed_roc:
        curves["the most that the guarantee allows"] = [point for point in audit.allowed_roc if point.fpr >= least]
    rows: list[Json] = [
        {"colour": place, "name": name, "fpr": point.fpr, "tpr": point.tpr}
        for place, (name, points) in enumerate(curves.items())
        for point in points
        if point.tpr > 0
    ]
    scale = {"type": "log", "domain": [min(least, *(row["tpr"] for row in rows)), 1], "nice": False}
    axis = {"values": [1e-4, 1e-3, 0.01, 0.1, 1], "tickCount": 100, "format": ".2~%"}
    x, y = (
        number("fpr", "Others accused", scale=scale, axis=axis),
        number("tpr", "Members found", scale=scale, axis=axis),
    )
    chance = {
        "data": {"values": [{"fpr": end, "tpr": end} for end in (least, 1)]},
        "mark": {"type": "line", "strokeDash": [1, 3], "strokeWidth": 1.5, "strokeCap": "round", "color": MUTED},
    }
    layers = [{"mark": "line"}, hover([_NAME, figures("fpr", "Others accused"), figures("tpr", "Members found")])]
    lines = {"encoding": {"color": colour("legend", [*curves], None, None)}, "layer": layers}
    view = {"data": {"values": rows}, "encoding": {"x": x, "y": y}, "layer": [chance, lines]}
    privatization = next(each for each in run.privatizations if each.id == audit.privatization_id)
    notes = [f"The strongest attack of the latest audit, on {noise_text(privatization)}. The diagonal is chance."]
    notes.append("Each point is a mean over the targets, and those on the left rest on few records.")
    return Figure(ALONE | {"height": 320} | view, notes, {"legend": [*curves]})
