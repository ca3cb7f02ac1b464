"""Sweeps, and experiments side by side."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from steadyfit.base.messages import field_names
from steadyfit.client.answers import Answer
from steadyfit_cli.tables import print_table
from steadyfit_cli.terminal import print_facts, say
from steadyfit_cli.views.caveats import are_alike, print_caveats, protection
from steadyfit_cli.views.metrics import BASELINE, Baselines, default_metric, score_of
from steadyfit_cli.views.warnings import WARNINGS_HEADER, Footnotes
from steadyfit_cli.views.work import status_facts
from steadyfit_cli.wording import figure, local_time, score, setting, short

_OWN_HEADERS = (
    "id",
    "rank",
    "status",
    "shape",
    "protects",
    "accuracy",
    "deviation",
    "noised",
    "clean",
    "pareto",
    BASELINE,
    WARNINGS_HEADER,
)


def print_sweep(sweep: Answer) -> None:
    """Print a sweep that comes with its `table`, as `show --json` gives it, by the sweep's own metric."""
    print_facts(status_facts(sweep) | {"experiments": tally(sweep)})
    print()
    print_comparison(sweep.table, sweep.metric)


def print_sweeps(sweeps: Sequence[Answer]) -> None:
    """Print a row for each sweep."""
    print_table(
        [
            {
                "id": short(sweep.id),
                "name": sweep.name or f"({', '.join(sweep.columns)})",
                "status": sweep.status,
                "experiments": tally(sweep),
                "created": local_time(sweep.created_at),
            }
            for sweep in sweeps
        ]
    )


def tally(sweep: Answer) -> str:
    """Count a sweep's experiments by status, as in "2 succeeded, 1 failed"."""
    return ", ".join(f"{count} {status}" for status, count in sweep.counts.items() if count)


def print_comparison(rows: Sequence[Answer], asked: str | None) -> None:
    """Print `Client.compare`'s rows by a metric, or else by each task's default. What all share is said once, below."""
    metrics = [asked or default_metric([row]) for row in rows]
    pairs = list(zip(rows, metrics, strict=True))
    baselines = Baselines([(metric, score_of(row, metric, "baseline_")) for row, metric in pairs])
    footnotes = Footnotes((short(row.experiment_id), row.warnings) for row in rows)
    varied = [*takewhile(lambda column: column != "experiment_id", rows[0])]
    privatized = [row for row in rows if row.protects]
    is_alike, shapes = are_alike(privatized), {row.shape for row in privatized}
    is_named = len({row.name for row in rows}) > 1 and "case" not in varied
    is_done = all(row.status == "succeeded" for row in rows)
    print_table(
        [
            {"id": short(row.experiment_id), "name": row.name if is_named else None}
            | settings_of(row, varied)
            | {"status": None if is_done else row.error_code or row.status, BASELINE: baseline}
            | dict.fromkeys(metrics)
            | {
                metric: score_of(row, metric),
                "deviation": figure(row.get("deviation")),
                "protects": protection(row) if row.protects and not is_alike else None,
                "shape": row.shape if len(shapes) > 1 else None,
                "noised": score_of(row, metric, "privatized_"),
                "noised validation": score_of(row, metric, "privatized_validation_"),
                WARNINGS_HEADER: footnotes.marks(row.warnings),
            }
            for (row, metric), baseline in zip(pairs, baselines.cells, strict=True)
        ]
    )
    baselines.print_common()
    footnotes.print()
    print_caveats(privatized, has_restarts=any(row.get("round") for row in privatized))


def print_ranking(rows: Sequence[Answer]) -> None:
    """Print `Client.ranking`'s rows, whose scores are all on the validation rows."""
    metric = rows[0].metric
    baselines = Baselines([(metric, score(metric, row.baseline_validation_score)) for row in rows])
    footnotes = Footnotes((short(row.experiment_id), row.warnings) for row in rows)
    say(f"By {metric} on the validation rows, best first.")
    varied = [*takewhile(lambda column: column != "rank", rows[0])]
    has_shapes = len({row.shape for row in rows if row.shape}) > 1
    print_table(
        [
            {"id": short(row.experiment_id), "rank": row.rank}
            | settings_of(row, varied)
            | {
                "status": None if row.status == "succeeded" else row.status,
                "shape": row.shape if has_shapes else None,
                "noised": score(metric, row.privatized_validation_score),
                "clean": score(metric, row.validation_score),
                BASELINE: baseline,
                "deviation": figure(row.deviation),
                "pareto": "yes" if row.pareto else None,
                WARNINGS_HEADER: footnotes.marks(row.warnings),
            }
            for row, baseline in zip(rows, baselines.cells, strict=True)
        ]
    )
    baselines.print_common()
    footnotes.print()
    print_caveats(rows)


def settings_of(row: Mapping[str, Any], fields: Sequence[str]) -> dict[str, object]:
    """Each under the last word of its path, if that is enough to tell what it is."""
    return dict(zip(field_names(fields, _OWN_HEADERS), (setting(row[field]) for field in fields), strict=True))
