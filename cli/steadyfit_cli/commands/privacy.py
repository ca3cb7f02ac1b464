"""The commands that work on trained replicas: privatizations, privacy curves, baselines and audits."""

from typing import Annotated, Any

import typer

from steadyfit.client.bodies import without_none
from steadyfit_cli.commands.arguments import (
    AsJson,
    Budget,
    Delta,
    Epsilon,
    Experiment,
    Protects,
    Shape,
    Wait,
    connected,
    number_of_nats,
)
from steadyfit_cli.commands.showing import report_queued

_BUDGETS = "Repeat it for each. Left out, the powers of two from 1/4096 to 1/2."
_EPSILONS = "For `everyone`. Repeat it for each. Left out, the powers of two from 1/4 to 8."
_INHERITED = "Left out, the experiment's."

Privatized = Annotated[
    str, typer.Argument(metavar="ID", help="A privatization, or an experiment: the options choose among several.")
]
Draws = Annotated[int | None, typer.Option(help="Noised models whose metrics are averaged.")]


def privatize(
    id: Experiment,
    budget: Budget = None,
    epsilon: Epsilon = None,
    delta: Delta = None,
    protects: Protects = None,
    shape: Shape = None,
    draws: Draws = None,
    wait: Wait = True,
    as_json: AsJson = False,
) -> None:
    """Try another budget, epsilon or shape of noise, without training the replicas again."""
    with connected() as client:
        entry = without_none(budget=budget, epsilon=epsilon, delta=delta, protects=protects, shape=shape, draws=draws)
        report_queued(client, client.privatize(id, **entry), wait, as_json)


def privacy_curve(
    id: Experiment,
    budget: Annotated[list[float] | None, typer.Option(parser=number_of_nats, metavar="NATS", help=_BUDGETS)] = None,
    epsilon: Annotated[list[float] | None, typer.Option(help=_EPSILONS)] = None,
    delta: Delta = None,
    protects: Protects = None,
    shape: Shape = None,
    draws: Draws = None,
    wait: Wait = True,
    as_json: AsJson = False,
) -> None:
    """Measure the noised models at many budgets or epsilons."""
    with connected() as client:
        entry = without_none(delta=delta, protects=protects, shape=shape, draws=draws)
        curve = client.submit_privacy_curve(id, budgets=budget or None, epsilons=epsilon or None, **entry)
        report_queued(client, curve, wait, as_json)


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
    epsilon: Epsilon = None,
    delta: Delta = None,
    protects: Protects = None,
    shape: Shape = None,
    targets: Annotated[int | None, typer.Option(help="Fresh models to attack. More give narrower intervals.")] = None,
    canaries: Annotated[int | None, typer.Option(help="Records to plant that stand out; 0 for none.")] = None,
    wait: Wait = True,
    as_json: AsJson = False,
) -> None:
    """Attack a privatization. The exit status is 6 if the attack does better than the bound."""
    with connected() as client:
        privatization = client.privatization(
            id, budget=budget, epsilon=epsilon, delta=delta, protects=protects, shape=shape
        )
        report_queued(client, client.audit(privatization, targets=targets, canaries=canaries), wait, as_json)
