"""A curve and its privatizations, whether a service or `steadyfit run` measured them."""

from collections.abc import Sequence

from steadyfit.base.messages import epsilon_text
from steadyfit.client.answers import Answer
from steadyfit_cli.tables import print_table
from steadyfit_cli.terminal import heading, say
from steadyfit_cli.views.metrics import (
    Scored,
    baseline_and_replicas,
    default_metric,
    print_scores,
    score_of,
    with_spread,
)
from steadyfit_cli.wording import bound, figure, nats

_CURVE_ROWS = 10
_EIGENVALUES = 5
_WHOLE_GUARANTEES = 3


def print_curve(name: str | None, curve: Sequence[Answer]) -> None:
    """Print about ten evenly spaced points of a curve, and the last."""
    heading(name or "Stability")
    step, metric = max((len(curve) - 1) // _CURVE_ROWS, 1), default_metric(curve)
    print_table(
        [
            {
                "epoch": point.epoch,
                "deviation": figure(point.deviation),
                "% of norm": figure(point.percent_deviation),
                "sqrt eig. sum": figure(point.sqrt_eigenvalue_sum),
                "loss": figure(point.train_loss),
                metric: score_of(point, metric),
                "validation": score_of(point, metric, "validation_"),
            }
            for point in [*curve[:-1:step], *curve[-1:]]
        ]
    )


def print_results(name: str | None, results: Answer) -> None:
    """Print an experiment that comes with its `curves`, `eigenvalues` and `privatizations`, as a `Result` does."""
    curve = results.curves
    print_curve(name, curve)
    print()
    if curve[-1].round:
        rounds = ", ".join(f"{each:.4g}" for each in {point.round: point.deviation for point in curve}.values())
        say(f"Deviation of each round: {rounds}; their sum is {curve[-1].total_deviation:.4g}")
    say("Largest eigenvalues: " + ", ".join(f"{value:.4g}" for value in results.eigenvalues[:_EIGENVALUES]))
    print_privatizations(results.privatizations, results)


def print_privatizations(entries: Sequence[Answer], experiment: Answer) -> None:
    """Print an experiment's privatizations, then all their metrics beside its own, and then their guarantees."""
    numbered, metric = dict(enumerate(entries, start=1)), default_metric([*entries, experiment.summary])
    if entries:
        heading(f"Privatized {metric}")
    print_table(
        [
            {
                "": number,
                "protects": entry.protects,
                **_size(entry),
                metric: with_spread(entry, metric) or (None if entry.guarantee else entry.status),
                "validation": score_of(entry, metric, "validation_"),
                "noise": figure(entry.noise_norm),
                "max guess": bound(entry.membership_bound),
            }
            for number, entry in numbered.items()
        ]
    )
    noised = [Scored(f"noised {number}", entry.metrics, entry.warnings) for number, entry in numbered.items()]
    print_scores([*baseline_and_replicas(experiment, entries), *noised])
    _print_guarantees(numbered)


def _size(entry: Answer) -> dict[str, str | None]:
    """Return the cells that say how private an entry is: its ε and δ, or else its noise's shape and budget."""
    if entry.get("epsilon"):
        return {"shape": None, "budget": None, "epsilon": epsilon_text(entry.epsilon), "delta": f"{entry.delta:g}"}
    return {"shape": entry.shape, "budget": nats(entry.budget), "epsilon": None, "delta": None}


def _print_guarantees(numbered: dict[int, Answer]) -> None:
    """Print each privatization's guarantee under its number; of many, only the first of each kind."""
    done = {number: entry for number, entry in numbered.items() if entry.guarantee}
    firsts = {entry.protects: number for number, entry in reversed(done.items())}.values()
    chosen = sorted(done if len(done) <= _WHOLE_GUARANTEES else firsts)
    for number in chosen:
        print()
        say(done[number].guarantee, bullet=f"{number}. ")
    if len(chosen) < len(done):
        print()
        say("The others of the same kind leave out the same. With --json, each has its own guarantee.")
