"""The commands that work on trained replicas: privatizations, privacy curves, baselines, audits and releases."""

from pathlib import Path
from typing import Annotated, Any

import typer

import steadyfit
from steadyfit.client.bodies import without_none
from steadyfit.client.saving import check_writable
from steadyfit_cli.commands.arguments import (
    AsJson,
    Budget,
    Experiment,
    Overwrite,
    Protects,
    Shape,
    Wait,
    connected,
    number_of_nats,
)
from steadyfit_cli.commands.showing import announce_and_follow, print_outcome, report_queued
from steadyfit_cli.terminal import note
from steadyfit_cli.wording import short

_BUDGETS = "Repeat it for each. Left out, the powers of two from 1/4096 to 1/2."
_INHERITED = "Left out, the experiment's."

Privatized = Annotated[
    str, typer.Argument(metavar="ID", help="A privatization, or an experiment: the options choose among several.")
]
Draws = Annotated[int | None, typer.Option(help="Noised models whose metrics are averaged.")]


def privatize(
    id: Experiment,
    budget: Budget = None,
    protects: Protects = None,
    shape: Shape = None,
    draws: Draws = None,
    wait: Wait = True,
    as_json: AsJson = False,
) -> None:
    """Try another budget or shape of noise on the stored replicas, without training again."""
    with connected() as client:
        entry = without_none(budget=budget, protects=protects, shape=shape, draws=draws)
        report_queued(client, client.privatize(id, **entry), wait, as_json)


def privacy_curve(
    id: Experiment,
    budget: Annotated[list[float] | None, typer.Option(parser=number_of_nats, metavar="NATS", help=_BUDGETS)] = None,
    protects: Protects = None,
    shape: Shape = None,
    draws: Draws = None,
    wait: Wait = True,
    as_json: AsJson = False,
) -> None:
    """Measure the noised models at many budgets."""
    with connected() as client:
        entry = without_none(protects=protects, shape=shape, draws=draws)
        report_queued(client, client.submit_privacy_curve(id, budgets=budget or None, **entry), wait, as_json)


def dp_baseline(
    id: Experiment,
    budget: Budget = None,
    delta: Annotated[float | None, typer.Option(help="The delta at which epsilon is stated.")] = None,
    max_norm: Annotated[float | None, typer.Option(help="Each row's gradient is clipped to this.")] = None,
    epochs: Annotated[int | None, typer.Option(help=_INHERITED)] = None,
    learning_rate: Annotated[float | None, typer.Option(help=_INHERITED)] = None,
    momentum: Annotated[float | None, typer.Option(help=_INHERITED)] = None,
    weight_decay: Annotated[float | None, typer.Option(help=_INHERITED)] = None,
    batch_size: Annotated[int | None, typer.Option(help=f"0 is the whole pool. {_INHERITED}")] = None,
    runs: Annotated[int | None, typer.Option(help="Trainings whose metrics are averaged.")] = None,
    wait: Wait = True,
    as_json: AsJson = False,
) -> None:
    """Train the same model with DP-SGD, at the membership bound that a budget gives."""
    settings: dict[str, Any] = without_none(budget=budget, delta=delta, max_norm=max_norm, runs=runs)
    settings |= without_none(epochs=epochs, learning_rate=learning_rate, momentum=momentum, weight_decay=weight_decay)
    if batch_size is not None:
        settings["batch_size"] = batch_size or None
    with connected() as client:
        report_queued(client, client.submit_dp_baseline(id, **settings), wait, as_json)


def audit(
    id: Privatized,
    budget: Budget = None,
    protects: Protects = None,
    shape: Shape = None,
    targets: Annotated[int | None, typer.Option(help="Fresh models to attack. More give narrower intervals.")] = None,
    wait: Wait = True,
    as_json: AsJson = False,
) -> None:
    """Attack a privatization. The exit status is 6 if the attack does better than the bound."""
    with connected() as client:
        privatization = client.privatization(id, budget=budget, protects=protects, shape=shape)
        report_queued(client, client.audit(privatization, targets=targets), wait, as_json)


def release(
    id: Privatized,
    budget: Budget = None,
    protects: Protects = None,
    shape: Shape = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Also download the model to here.")] = None,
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
        made = client.release(client.privatization(id, budget=budget, protects=protects, shape=shape))
        if output is None:
            report_queued(client, made, wait, as_json)
            return
        try:
            made = announce_and_follow(client, made, as_json)
            if made.status == "succeeded":  # before it is shown, which `| head` would cut short
                _save(client, made.id, output, overwrite)
        except (steadyfit.UnreachableError, steadyfit.DownloadError, steadyfit.InputError, OSError):
            note(f"The budget is spent, so do not release again. Use `steadyfit download {made.id}`.")
            raise
        print_outcome(client, made, as_json)


def download(
    id: Annotated[str, typer.Argument(metavar="ID", help="A release: its id, or the start of that.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Left out, release-ID.safetensors.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Save a release's model for `steadyfit.load_release`, and check its hash."""
    with connected() as client:
        _save(client, id, output or Path(f"release-{short(id)}.safetensors"), overwrite)


def _save(client: "steadyfit.Client", release_id: str, path: Path, overwrite: bool) -> None:
    note(f"Wrote {client.download_release(release_id, path, overwrite=overwrite)}")
