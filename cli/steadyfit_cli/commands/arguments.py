"""What the commands share: their common arguments, and the client."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Annotated, Literal

import typer

import steadyfit
from steadyfit.guarantees.catalog import GUARANTEES
from steadyfit_cli.errors import explained


def number_of_nats(text: str) -> float:
    """Parse a budget that is written as a decimal or as a fraction."""
    try:
        above, slash, below = text.partition("/")
        return float(Fraction(float(above)) / (Fraction(float(below)) if slash else 1))
    except (ValueError, ZeroDivisionError, OverflowError):
        raise typer.BadParameter(f"{text!r} is no number. Write it as in 0.01 or 1/128.") from None


_NAMED = "its id, the start of that, or its name"

Experiment = Annotated[str, typer.Argument(metavar="ID", help=f"An experiment: {_NAMED}.")]
Sweep = Annotated[str, typer.Argument(metavar="ID", help=f"A sweep: {_NAMED}.")]
Run = Annotated[str, typer.Argument(metavar="ID", help=f"An experiment or a sweep: {_NAMED}.")]
Runs = Annotated[list[str], typer.Argument(metavar="ID", help=f"Experiments or sweeps, each by {_NAMED}.")]
AnyWork = Annotated[str, typer.Argument(metavar="ID", help="An experiment, a sweep, a release, or any other work.")]

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of tables and progress.")]
Wait = Annotated[bool, typer.Option(help="Follow the work and show its results; or print only its id.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")]
Budget = Annotated[float | None, typer.Option(parser=number_of_nats, metavar="NATS", help="As in 0.01 or 1/128.")]
Epsilon = Annotated[float | None, typer.Option(help="For `everyone`, in place of --budget. Smaller is more private.")]
Delta = Annotated[float | None, typer.Option(help="For `everyone`, as in 1e-5.")]
Protects = Annotated[Literal[*GUARANTEES] | None, typer.Option(help="What the noise hides.")]  # type: ignore[valid-type]
Shape = Annotated[
    Literal["isotropic", "diagonal", "feature", "eigen"] | None, typer.Option(help="How the noise is spread.")
]
Metric = Annotated[
    str | None, typer.Option(help="Such as auc, log_loss or rmse. Left out, the sweep's own, or else accuracy or r2.")
]
Preset = Annotated[str | None, typer.Option(help="One of `steadyfit presets`.")]
Scale = Annotated[Literal["paper", "small", "tiny"] | None, typer.Option(help="The preset's size; left out, small.")]


@contextmanager
def connected() -> Iterator["steadyfit.Client"]:
    """Give a client of the service, and turn its errors into the command's message and exit status."""
    with explained(), steadyfit.Client() as client:
        yield client
