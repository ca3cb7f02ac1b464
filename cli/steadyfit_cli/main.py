"""The commands. Each imports what it needs when it runs, so that `--help` and bad input answer at once."""

import io
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

import steadyfit
from steadyfit.client.answers import Answer
from steadyfit_cli import tokens
from steadyfit_cli.commands.menu import add_commands
from steadyfit_cli.errors import explained
from steadyfit_cli.terminal import note
from steadyfit_cli.views.measures import print_curve, print_results
from steadyfit_worker.threads import let_idle_threads_sleep

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(tokens.app, name="token")
add_commands(app)


def _print_version(is_given: bool) -> None:
    if is_given:
        print(steadyfit.__version__)
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Private machine learning by stability.

    Most commands talk to the service at STEADYFIT_URL, by default http://127.0.0.1:8000, with STEADYFIT_TOKEN.
    """
    let_idle_threads_sleep()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a character that the terminal lacks must not lose a run's results
        sys.stdout.reconfigure(errors="replace")


@app.command()
def run(
    spec_file: Annotated[Path, typer.Argument(help="A spec in YAML or JSON.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON, and nothing else.")] = False,
) -> None:
    """Run a spec in this process, with no service."""
    from steadyfit_cli.display import progress_bar

    with explained():
        spec = steadyfit.load_spec(spec_file)
        try:
            with progress_bar(quiet=as_json) as on_progress:
                result = steadyfit.run(spec, on_progress=on_progress)
        except steadyfit.DivergedError as error:
            if not as_json:
                print_curve(spec.name, [Answer(point.model_dump()) for point in error.curves])
            raise
    if as_json:
        shown, internal = {"summary", "curves", "eigenvalues", "privatizations"}, {"__all__": {"spending"}}
        sys.stdout.write(result.model_dump_json(include=shown, exclude={"privatizations": internal}) + "\n")
    else:
        print_results(spec.name, Answer(result.model_dump()))
    if as_json or not sys.stdout.isatty():  # on a terminal, they have just been seen below the metrics
        noised = (warning for entry in result.privatizations for warning in entry.warnings)
        for warning in dict.fromkeys([*result.warnings, *noised]):
            note(f"Warning: {warning}")


@app.command()
def reproduce(
    name: Annotated[
        str | None, typer.Argument(help="A preset, such as weight-decay, or a section, such as 4.3. Left out, all.")
    ] = None,
    scale: Annotated[
        Literal["paper", "small", "tiny"],
        typer.Option(
            help="`small` suits a laptop, networks at `paper` want a GPU, and `tiny` only shows that all runs."
        ),
    ] = "small",
    dataset: Annotated[str | None, typer.Option(help="A data set to use in place of CIFAR-10, as in a spec.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the specs, figures and curves as JSON.")] = False,
) -> None:
    """Run the paper's experiments in this process, and print our figures beside the paper's."""
    from steadyfit_cli import reproduction

    with explained():
        if not reproduction.reproduce(name, scale, dataset, as_json):
            raise typer.Exit(1)


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on. Any but loopback takes tokens.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 8000,
) -> None:
    """Serve the API. Without STEADYFIT_BROKER_URL, also migrate the database and run a worker."""
    from steadyfit_cli import services

    with explained():
        services.serve(host, port)


@app.command()
def worker() -> None:
    """Run a Celery worker for the lab deployment: one for each GPU."""
    from steadyfit_cli import services

    with explained():
        services.work()


@app.command()
def migrate() -> None:
    """Create the database's tables, or upgrade them to this version."""
    from steadyfit_cli import services

    with explained():
        services.upgrade()
    print("The database is up to date.")


@app.command()
def doctor() -> None:
    """Check the deployment that the environment's settings describe, and change nothing. Status 1 on any fault."""
    from steadyfit_cli.doctor.examination import examine

    if not examine():
        raise typer.Exit(1)
