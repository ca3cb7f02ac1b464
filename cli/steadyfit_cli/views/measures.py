"""A curve and its privatizations, whether a service or `steadyfit run` measured them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from steadyfit.client.answers import Answer
from steadyfit_cli.tables import print_table
from steadyfit_cli.terminal import heading, say
from steadyfit_cli.wording import bound, figure, nats, percent, with_spread

if TYPE_CHECKING:
    from steadyfit.mechanisms.results import Privatization
    from steadyfit.stability.results import CurvePoint

_CURVE_ROWS = 10
_EIGENVALUES = 5
_WHOLE_GUARANTEES = 3


def print_curve(name: str | None, curve: Sequence["CurvePoint | Answer"]) -> None:
    """About ten evenly spaced points, and the last."""
    heading(name or "Stability")
    step = max((len(curve) - 1) // _CURVE_ROWS, 1)
    print_table(
        [
            {
                "epoch": point.epoch,
                "deviation": figure(point.deviation),
                "% of norm": figure(point.percent_deviation),
                "sqrt eig. sum": figure(point.sqrt_eigenvalue_sum),
                "loss": figure(point.train_loss),
                "accuracy": percent(point.accuracy),
                "validation": percent(point.validation_accuracy),
            }
            for point in [*curve[:-1:step], *curve[-1:]]
        ]
    )


def print_results(
    name: str | None,
    curve: Sequence["CurvePoint | Answer"],
    eigenvalues: Sequence[float],
    privatizations: Sequence["Privatization | Answer"],
) -> None:
    print_curve(name, curve)
    print()
    if curve[-1].round:
        rounds = ", ".join(f"{each:.4g}" for each in {point.round: point.deviation for point in curve}.values())
        say(f"Deviation of each round: {rounds}; their sum is {curve[-1].total_deviation:.4g}")
    say("Largest eigenvalues: " + ", ".join(f"{value:.4g}" for value in eigenvalues[:_EIGENVALUES]))
    print_privatizations(privatizations)


def print_privatizations(entries: Sequence["Privatization | Answer"]) -> None:
    """With their guarantees; if there are many, with that of the first of each kind."""
    if not entries:
        return
    heading("Privatized accuracy")
    numbered = dict(enumerate(entries, start=1))
    print_table(
        [
            {
                "": number,
                "protects": entry.protects,
                "shape": entry.shape,
                "budget": nats(entry.budget),
                "accuracy": with_spread(entry.accuracy, entry.accuracy_std) or getattr(entry, "status", None),
                "validation": percent(entry.validation_accuracy),
                "noise": figure(entry.noise_norm),
                "max guess": bound(entry.membership_bound),
            }
            for number, entry in numbered.items()
        ]
    )
    done = {number: entry for number, entry in numbered.items() if entry.guarantee}
    firsts = {entry.protects: number for number, entry in reversed(done.items())}.values()
    chosen = sorted(done if len(done) <= _WHOLE_GUARANTEES else firsts)
    for number in chosen:
        print()
        say(done[number].guarantee, bullet=f"{number}. ")
    if len(chosen) < len(done):
        print()
        say("The others of the same kind leave out the same. With --json, each has its own guarantee.")
