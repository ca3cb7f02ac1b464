"""Read metrics out of results, and print them beside the baseline's. Their names come from the results themselves."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from steadyfit.client.answers import Answer
from steadyfit_cli.tables import print_table
from steadyfit_cli.terminal import heading, say
from steadyfit_cli.views.warnings import WARNINGS_HEADER, Footnotes
from steadyfit_cli.wording import score

_ACCURACY = "accuracy"
BASELINE = "baseline"


def metric_of(result: Answer | None, metric: str, prefix: str = "", suffix: str = "") -> float | None:
    """Return a metric from a result's field `{prefix}metrics{suffix}`, or from a row's column of that and the metric.

    Accuracy has fields of its own too, such as `validation_accuracy`, which results with null `metrics` still fill.
    """
    result, field = result or Answer(), f"{prefix}metrics{suffix}"
    value: float | None = (result.get(field) or {}).get(metric, result.get(f"{field}.{metric}"))
    return result.get(f"{prefix}{_ACCURACY}{suffix}") if value is None and metric == _ACCURACY else value


def score_of(result: Answer | None, metric: str, prefix: str = "") -> str | None:
    """Format what `metric_of` gives."""
    return score(metric, metric_of(result, metric, prefix))


def with_spread(result: Answer, metric: str) -> str | None:
    """Format a metric on the test rows with its standard deviation."""
    return score(metric, metric_of(result, metric), metric_of(result, metric, suffix="_std"))


def metrics_in(result: Answer | None) -> list[str]:
    """List the metrics that a result or a table's row has a value of, with its task's default first."""
    result = result or Answer()
    columns = [name.removeprefix("metrics.") for name in result if name.startswith("metrics.")]
    names = dict.fromkeys([_ACCURACY, *(result.get("metrics") or columns)])
    return [name for name in names if metric_of(result, name) is not None]


def default_metric(results: Iterable[Answer | None]) -> str:
    """Return the metric that shows when none is asked for: accuracy, or in regression the first that it has."""
    return next((name for result in results for name in metrics_in(result)), _ACCURACY)


class Baselines:
    """The baselines of a table's rows. If all are the same, that is said once below the table, and takes no column."""

    def __init__(self, scores: Sequence[tuple[str, str | None]]) -> None:
        """`scores` has each row's metric, and the baseline's formatted value of it."""
        self._distinct = {each for each in scores if each[1] is not None}
        self.cells = [value if len(self._distinct) > 1 else None for _, value in scores]

    def print_common(self) -> None:
        """Print the baseline that all rows share, if they do."""
        if len(self._distinct) == 1:
            [(metric, value)] = self._distinct
            print()
            say(f"The baseline, which ignores the features, has {metric} {value}.")


@dataclass(frozen=True)
class Scored:
    """One row of a table of all metrics: whose they are, their values on the test rows, and their warnings."""

    name: str
    metrics: Mapping[str, float | None] | None
    warnings: Sequence[str] = ()


def baseline_and_replicas(experiment: Answer, entries: Sequence[Answer] = ()) -> list[Scored]:
    """Return the rows that noised models are read against.

    An experiment that was stored without metrics takes them from its newer privatizations, the `entries`.
    """

    def of_entries(field: str) -> Answer | None:
        return next(filter(None, (entry.get(field) for entry in entries)), None)

    clean = (experiment.summary or {}).get("metrics") or of_entries("clean_metrics")
    return [
        Scored(BASELINE, experiment.get("baseline_metrics") or of_entries("baseline_metrics")),
        Scored("replicas", clean, experiment.warnings),
    ]


def print_scores(rows: Sequence[Scored]) -> None:
    """Print every metric of the rows that have any, and then the warnings of all rows."""
    measured = [row for row in rows if row.metrics]
    footnotes = Footnotes([(row.name, row.warnings) for row in rows])
    if measured:
        heading("Metrics on the test rows")
        print_table(
            [
                {"": row.name}
                | {name: score(name, value) for name, value in (row.metrics or {}).items()}
                | {WARNINGS_HEADER: footnotes.marks(row.warnings)}
                for row in measured
            ]
        )
    footnotes.print()
