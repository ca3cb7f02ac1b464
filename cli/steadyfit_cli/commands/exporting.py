"""The commands `export` and `report`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import steadyfit
from steadyfit.client.answers import Answer, Answers, ResultRows, kind_of
from steadyfit.client.saving import check_writable, saving
from steadyfit_cli.commands.arguments import Overwrite, Runs, connected
from steadyfit_cli.terminal import note, print_csv

What = Literal[
    "table",
    "curves",
    "spectrum",
    "budget",
    "deviation",
    "percent_deviation",
    "accuracy",
    "sweep",
    "roc",
    "calibration",
    "predictions",
    "attack",
    "replicas",
]

_CHART = (".svg", ".png", ".json")
_SUFFIXES: dict[What, tuple[str, ...]] = {
    "table": (".csv",),
    **dict.fromkeys(("curves", "spectrum", "budget"), (".csv", *_CHART)),
    **dict.fromkeys(
        ("deviation", "percent_deviation", "accuracy", "sweep", "roc", "calibration", "predictions", "attack"), _CHART
    ),
    "replicas": (".safetensors",),
}
_WHAT = "table is CSV; curves, spectrum and budget are CSV or a chart; replicas is safetensors; the rest are charts."
_OUTPUT = (
    "Its ending chooses the format: .csv, .svg, .png, .json (Vega-Lite) or .safetensors. Left out, CSV is printed."
)
_METRIC = "Such as auc: the only one in the table, or the one that the charts budget and sweep show."
_LAB_ONLY = "It carries no noise, and must not leave the lab."


def export(
    what: Annotated[What, typer.Argument(metavar="WHAT", help=_WHAT)],
    ids: Runs,
    output: Annotated[Path | None, typer.Option("--output", "-o", help=_OUTPUT)] = None,
    metric: Annotated[str | None, typer.Option(help=_METRIC)] = None,
    overwrite: Overwrite = False,
) -> None:
    """Save results as CSV, a chart as SVG or PNG, or an experiment's replicas."""
    with connected() as client:
        suffix = output.suffix.lower() if output else ".csv"
        if suffix not in _SUFFIXES[what]:
            raise steadyfit.InputError(f"For {what}, give --output a name that ends in {' or '.join(_SUFFIXES[what])}.")
        if metric is not None and not (what == "table" or (what in ("budget", "sweep") and suffix in _CHART)):
            raise steadyfit.InputError("--metric is for the table, and the charts budget and sweep. Leave it out.")
        if output is None:
            print_csv(_rows(client, what, ids, metric).to_csv())
            return
        check_writable(output, overwrite)
        if what == "replicas":
            if len(ids) > 1:
                raise steadyfit.InputError("A file holds the replicas of one experiment. Give one id.")
            client.download_replicas(ids[0], output, overwrite=overwrite)
        elif suffix in _CHART:
            client.download_chart(what, ids, output, metric=metric, overwrite=overwrite)
        else:
            text = _rows(client, what, ids, metric).to_csv()
            with saving(output, overwrite) as file:
                file.write(text.encode())
    note(f"Wrote {output}. {_LAB_ONLY}")


def report(
    ids: Runs,
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")] = Path("report.html"),
    overwrite: Overwrite = False,
) -> None:
    """Write experiments or a sweep, with their charts and guarantees, as one HTML file that needs nothing else."""
    with connected() as client:
        client.download_report(ids, output, overwrite=overwrite)
    note(f"Wrote {output}. {_LAB_ONLY}")


def _rows(client: "steadyfit.Client", what: What, ids: list[str], metric: str | None) -> Answers:
    """Fetch the rows of a CSV export. Raises `RefusedError` if there are none yet."""
    if what == "table":
        rows = client.compare(*ids, metric=metric)
    elif what == "curves":
        rows = client.curves(*ids)
    elif what == "budget":
        rows = Answers(each for experiment in _experiments(client, ids) for each in client.privatizations(experiment))
    else:
        rows = ResultRows(
            Answer({"experiment_id": each.id, "epoch": each.summary.epoch, "index": index, "eigenvalue": value})
            for each in _experiments(client, ids)
            if each.summary
            for index, value in enumerate(client.eigenvalues(each, epoch=each.summary.epoch), start=1)
        )
    if not rows:
        raise steadyfit.RefusedError("There is nothing of that to export yet. See `steadyfit show`.")
    return rows


def _experiments(client: "steadyfit.Client", ids: list[str]) -> list[Answer]:
    """Return the experiments that `ids` name, each once, with a sweep standing for its own."""
    found = [
        each
        for work in map(client.get, ids)
        for each in (client.experiments(f"sweep_id={work.id}")[::-1] if kind_of(work) == "sweeps" else [work])
    ]
    if any(kind_of(each) != "experiments" for each in found):
        raise steadyfit.InputError("Give experiments or sweeps.")
    return list({each.id: each for each in found}.values())
