"""Sweeps, and experiments side by side."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from steadyfit.base.messages import field_names
from steadyfit.client.answers import Answer
from steadyfit_cli.tables import print_table
from steadyfit_cli.terminal import print_facts
from steadyfit_cli.views.caveats import are_alike, print_caveats, protection
from steadyfit_cli.views.work import standing
from steadyfit_cli.wording import figure, local_time, percent, setting, short

_OWN_HEADERS = ("id", "rank", "status", "shape", "protects", "accuracy", "deviation", "noised", "pareto")


def print_sweep(sweep: Answer) -> None:
    """It has its `table`, as `show --json` gives it."""
    print_facts(standing(sweep) | {"experiments": tally(sweep)})
    print()
    print_comparison(sweep.table)


def print_sweeps(sweeps: Sequence[Answer]) -> None:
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
    return ", ".join(f"{count} {status}" for status, count in sweep.counts.items() if count)


def print_comparison(rows: Sequence[Answer]) -> None:
    """What all rows have in common is said once, below."""
    varied = [*takewhile(lambda column: column != "experiment_id", rows[0])]
    privatized = [row for row in rows if row.protects]
    is_alike, shapes = are_alike(privatized), {row.shape for row in privatized}
    is_named = len({row.name for row in rows}) > 1 and "case" not in varied
    is_done = all(row.status == "succeeded" for row in rows)
    print_table(
        [
            {"id": short(row.experiment_id), "name": row.name if is_named else None}
            | settings_of(row, varied)
            | {
                "status": None if is_done else row.error_code or row.status,
                "accuracy": percent(row.get("accuracy")),
                "deviation": figure(row.get("deviation")),
                "protects": protection(row) if row.protects and not is_alike else None,
                "shape": row.shape if len(shapes) > 1 else None,
                "noised": percent(row.privatized_accuracy),
                "noised validation": percent(row.privatized_validation_accuracy),
            }
            for row in rows
        ]
    )
    print_caveats(privatized, has_restarts=any(row.get("round") for row in privatized))


def print_ranking(rows: Sequence[Answer]) -> None:
    varied = [*takewhile(lambda column: column != "rank", rows[0])]
    has_shapes = len({row.shape for row in rows if row.shape}) > 1
    print_table(
        [
            {"id": short(row.experiment_id), "rank": row.rank}
            | settings_of(row, varied)
            | {
                "status": None if row.status == "succeeded" else row.status,
                "shape": row.shape if has_shapes else None,
                "noised validation": percent(row.privatized_validation_accuracy),
                "clean validation": percent(row.validation_accuracy),
                "deviation": figure(row.deviation),
                "pareto": "yes" if row.pareto else None,
            }
            for row in rows
        ]
    )
    print_caveats(rows)


def settings_of(row: Mapping[str, Any], fields: Sequence[str]) -> dict[str, object]:
    """Each under the last word of its path, if that is enough to tell what it is."""
    return dict(zip(field_names(fields, _OWN_HEADERS), (setting(row[field]) for field in fields), strict=True))
