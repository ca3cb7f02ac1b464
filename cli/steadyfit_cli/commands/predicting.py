"""The command `predict`, which needs no service."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

import steadyfit
from steadyfit.client.saving import check_writable, saving
from steadyfit_cli.commands.arguments import Overwrite
from steadyfit_cli.errors import explained
from steadyfit_cli.terminal import note, print_csv

_FILE = "A CSV, TSV, Parquet or xlsx table; an image, or a folder of them; or arrays in an .npy or .npz file."
_THRESHOLD = "With two classes, predict the second wherever its probability is at least this."


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A release's file.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help=_FILE)],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Left out, the CSV is printed.")] = None,
    threshold: Annotated[float | None, typer.Option(help=_THRESHOLD)] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a CSV of a released model's predictions and probabilities, with a line for each row of FILE."""
    with explained():
        if output:
            check_writable(output, overwrite)
        from steadyfit.releases.prediction_files import predictions_csv

        released = steadyfit.load_release(model)
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            text = predictions_csv(released, file, threshold)
        for warning in caught or ():
            note(f"Warning: {warning.message}")
        if output is None:
            print_csv(text)
            return
        with saving(output, overwrite) as saved:
            saved.write(text.encode())
    note(f"Wrote {output}")
