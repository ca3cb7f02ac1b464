"""Progress and results for a terminal."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import rich.progress
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from steadyfit.privacy.guarantees import bound_percent
from steadyfit.results import CurvePoint, OnProgress, Privatization, Progress, round_deviations

_CURVE_ROWS = 10
_EIGENVALUES = 5


@contextmanager
def progress_bar(*, quiet: bool = False, title: str | None = None) -> Iterator[OnProgress]:
    """One bar for each stage, on standard error. With a `title`, only that stays once the work is done."""
    console = Console(stderr=True, quiet=quiet)
    if title:
        console.print(Text(title))
    columns = (*rich.progress.Progress.get_default_columns(), rich.progress.MofNCompleteColumn())
    with rich.progress.Progress(*columns, console=console, transient=bool(title)) as bars:
        tasks: dict[str, rich.progress.TaskID] = {}

        def show(progress: Progress) -> None:
            if progress.stage not in tasks:
                tasks[progress.stage] = bars.add_task(progress.stage)
            bars.update(tasks[progress.stage], completed=progress.done, total=progress.total or None)

        yield show


def print_curve(name: str | None, curve: Sequence[CurvePoint]) -> None:
    """About ten evenly spaced points, and the last."""
    validated = any(point.validation_accuracy is not None for point in curve)
    headers = ["epoch", "deviation", "% of norm", "sqrt eig. sum", "loss", "accuracy"] + ["validation"] * validated
    table = new_table(headers, name or "Stability")
    step = max((len(curve) - 1) // _CURVE_ROWS, 1)
    for point in [*curve[:-1:step], *curve[-1:]]:
        measures = (point.deviation, point.percent_deviation, point.sqrt_eigenvalue_sum, point.train_loss)
        cells = [str(point.epoch), *(f"{value:.4g}" for value in measures), _percent(point.accuracy)]
        table.add_row(*cells, *[_percent(point.validation_accuracy)] * validated)
    Console().print(table)


def print_results(
    name: str | None,
    curve: Sequence[CurvePoint],
    eigenvalues: Sequence[float],
    privatizations: Sequence[Privatization],
) -> None:
    print_curve(name, curve)
    if curve[-1].round:
        rounds = ", ".join(f"{deviation:.4g}" for deviation in round_deviations(curve))
        print(f"Deviation of each round: {rounds}; their sum is {curve[-1].total_deviation:.4g}")
    print("Largest eigenvalues:", ", ".join(f"{value:.4g}" for value in eigenvalues[:_EIGENVALUES]), end="\n\n")
    if not privatizations:
        return
    table = new_table(["", "protects", "shape", "budget", "accuracy", "noise", "max guess"], "Privatized accuracy")
    for number, entry in enumerate(privatizations, start=1):
        accuracy = f"{_percent(entry.accuracy)} +/- {100 * entry.accuracy_std:.2f}"
        if entry.validation_accuracy is not None:
            accuracy += f"\nvalidation {_percent(entry.validation_accuracy)}"
        bound = "-" if entry.membership_bound is None else bound_percent(entry.membership_bound)
        table.add_row(
            str(number),
            entry.protects,
            entry.shape,
            f"{entry.budget:.5g}",
            accuracy,
            f"{entry.noise_norm:.4g}",
            bound,
        )
    console = Console()
    console.print(table)
    for number, entry in enumerate(privatizations, start=1):
        print(
            textwrap.fill(f"{number}. {entry.guarantee}", min(console.width, 100), subsequent_indent="   "),
            end="\n\n",
        )


def new_table(headers: Sequence[str], title: str = "") -> Table:
    table = Table(title=Text(title, style="bold"), box=box.SIMPLE_HEAD)  # as Text, a name is never read as markup
    for header in headers:
        table.add_column(header, justify="right", overflow="fold")
    return table


def _percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.2%}"
