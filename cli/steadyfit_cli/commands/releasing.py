"""The commands `release`, `download` and `withdraw`."""

from pathlib import Path
from typing import Annotated

import typer

import steadyfit
from steadyfit.client.answers import Answer
from steadyfit.client.release_files import check_scorecard, file_named
from steadyfit.client.saving import check_writable
from steadyfit_cli.commands.arguments import (
    AsJson,
    Budget,
    Delta,
    Epsilon,
    Overwrite,
    Protects,
    Shape,
    Wait,
    connected,
)
from steadyfit_cli.commands.privacy import Privatized
from steadyfit_cli.commands.showing import announce_and_follow, print_outcome, report_queued
from steadyfit_cli.terminal import note, print_json
from steadyfit_cli.wording import short

ENDINGS = "A name in .onnx gets ONNX, in .csv the scorecard, in .html the model card, and any other safetensors."

Release = Annotated[str, typer.Argument(metavar="ID", help="A release: its id, or the start of that.")]


def release(
    id: Privatized,
    budget: Budget = None,
    epsilon: Epsilon = None,
    delta: Delta = None,
    protects: Protects = None,
    shape: Shape = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help=f"Also download it. {ENDINGS}")] = None,
    overwrite: Overwrite = False,
    wait: Wait = True,
    as_json: AsJson = False,
) -> None:
    """Make a noised model that may leave the lab. Each release spends its budget again."""
    with connected() as client:
        if output and not wait:
            raise steadyfit.InputError(
                "--output takes waiting. Leave out --no-wait, or use `steadyfit download` later."
            )
        if output:
            check_writable(output, overwrite)  # before any budget is spent
        chosen = client.privatization(id, budget=budget, epsilon=epsilon, delta=delta, protects=protects, shape=shape)
        if output and file_named(output) == "csv":
            spec = client.get(chosen.experiment_id).spec
            check_scorecard(output, spec, client.dataset(spec.data.dataset))
        for warning in chosen.warnings:
            note(f"Warning: {warning}")
        if output is None:
            report_queued(client, client.release(chosen), wait, as_json)
        else:
            print_outcome(client, release_and_save(client, chosen, output, overwrite, as_json), as_json)


def release_and_save(
    client: "steadyfit.Client", privatization: Answer, path: Path, overwrite: bool, quiet: bool
) -> Answer:
    """Release a privatization, and return the release's final state. If it succeeded, its model is at `path`."""
    check_writable(path, overwrite)
    made = client.release(privatization)
    try:
        made = announce_and_follow(client, made, quiet)
        if made.status == "succeeded":  # before it is shown, which `| head` would cut short
            note(f"Wrote {client.download_release(made, path, overwrite=overwrite)}")
    except (steadyfit.SteadyfitError, OSError) as error:
        as_safetensors = getattr(error, "code", None) == "not_exportable" or file_named(path) == "safetensors"
        option = "" if as_safetensors else f" -o model{path.suffix.lower()}"
        note(f"The budget is spent, so do not release again. Use `steadyfit download {made.id}{option}`.")
        raise
    return made


def download(
    id: Release,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help=f"{ENDINGS} Left out, release-ID.safetensors.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Save a release: for `steadyfit.load_release`, as ONNX, as a scorecard or as a model card. It spends nothing."""
    path = output or Path(f"release-{short(id)}.safetensors")
    with connected() as client:
        note(f"Wrote {client.download_release(id, path, overwrite=overwrite)}")


def withdraw(
    id: Release,
    reason: Annotated[str, typer.Option(help="Why. It is kept in the ledger, and partners do not see it.")],
    as_json: AsJson = False,
) -> None:
    """Serve a release no more, for good. Its budget stays spent."""
    with connected() as client:
        withdrawn = client.withdraw(id, reason)
    if as_json:
        print_json(withdrawn)
    else:
        note(f"Withdrew the release {withdrawn.id}. Its budget stays spent, and copies that are out still work.")
