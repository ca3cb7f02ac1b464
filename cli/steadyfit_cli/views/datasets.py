"""Print data sets, how their columns were read, and their ledgers."""

from collections.abc import Sequence

from steadyfit.client.answers import Answer
from steadyfit_cli.tables import print_table
from steadyfit_cli.terminal import heading, print_facts, say
from steadyfit_cli.views.privacy import print_releases
from steadyfit_cli.wording import nats

_MAX_NAMES = 12


def print_datasets(datasets: Sequence[Answer]) -> None:
    """Print a table with a row for each data set."""
    print_table(
        [
            {
                "name": each.name,
                "status": None if each.status == "succeeded" else each.status,
                "kind": each.kind,
                "task": each.task if any(other.get("target") for other in datasets) else None,
                "shape": _shape(each),
                "classes": each.classes or None,
                "train": each.train_rows,
                "test": each.test_rows,
                "public": each.public_rows or None,
            }
            for each in datasets
        ]
    )


def print_dataset(dataset: Answer) -> None:
    """Print one data set's facts, its columns and its notes."""
    facts = {"data set": dataset.name, "status": dataset.status, "error": dataset.error and dataset.error.detail}
    if dataset.status == "succeeded":
        facts |= {
            "rows": f"{dataset.train_rows} training, {dataset.test_rows} test, {dataset.public_rows} public",
            "persons": dataset.persons,
            "header": {True: "a row names the columns", False: "none"}.get(dataset.header),
            "images" if dataset.kind == "images" else "features": _shape(dataset),
            "task": dataset.get("task"),
            **_label_facts(dataset),
            "sha256": dataset.sha256,
        }
    print_facts(facts)
    if dataset.columns:
        _print_columns(dataset.columns)
    if dataset.notes:
        heading("Notes")
    for note in dataset.notes:
        say(note, bullet="- ")


def print_ledger(ledger: Answer) -> None:
    """Print what a data set's releases have spent, its cap, and the releases themselves."""
    print_facts({"spent": f"{nats(ledger.spent)} nats", "cap": "none" if ledger.cap is None else nats(ledger.cap)})
    if ledger.totals:
        heading("Totals")
        print_table(
            [
                {name.replace("_", " "): value for name, value in total.items()} | {"budget": nats(total.budget)}
                for total in ledger.totals
            ]
        )
    if ledger.releases:
        heading("Releases")
        print_releases(ledger.releases)
    if ledger.public_uses:
        heading("Rows that a release gave no protection")
        print_table([{"release": use.release_id, "rows": use.rows} for use in ledger.public_uses])
    print()
    say(ledger.note)


def _label_facts(dataset: Answer) -> dict[str, object]:
    """Describe what is predicted: the classes, or the target's scale."""
    if target := dataset.get("target"):
        source = ", from private rows" * bool(target.is_from_private_rows)
        return {"target": f"mean {target.mean:.6g}, std {target.std:.6g}{source}"}
    return {"classes": f"{dataset.classes}: {_first_few(dataset.labels)}" if dataset.labels else dataset.classes}


def _print_columns(columns: Sequence[Answer]) -> None:
    heading("Columns")
    print_table(
        [
            {
                "": column.position,
                "name": column.name + "*" * bool(column.from_private_rows),
                "read as": column.kind,
                "with": _reading(column),
                "missing": column.missing_rows or None,
                "unknown": column.unknown_rows or None,
            }
            for column in columns
        ]
    )
    if any(column.from_private_rows for column in columns):
        print()
        say(
            "* Its kind, scale or categories come from private rows, and a release gives those no protection. "
            "To avoid that, upload with --columns or --public-file."
        )


def _reading(column: Answer) -> str:
    """Describe a column's encoding: its categories, its scale, or why it is ignored."""
    if column.categories:
        return _first_few(column.categories)
    if column.mean is None:
        return column.note or ""
    return f"mean {column.mean:.6g}, std {column.std:.6g}" + ", a flag if missing" * bool(column.flags_missing)


def _shape(dataset: Answer) -> str | None:
    return "x".join(map(str, dataset.shape)) if dataset.shape else None


def _first_few(names: Sequence[str]) -> str:
    rest = len(names) - _MAX_NAMES
    return ", ".join(names[:_MAX_NAMES]) + f" and {rest} more" * (rest > 0)
