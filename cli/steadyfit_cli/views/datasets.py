"""Print data sets, how their columns were read, and their ledgers."""

from collections.abc import Sequence

from steadyfit.client.answers import Answer
from steadyfit_cli.tables import print_table
from steadyfit_cli.terminal import heading, print_facts, say
from steadyfit_cli.views.privacy import print_releases
from steadyfit_cli.wording import local_time, nats, total_nats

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
            "ledger": "; ".join(map(_joined, dataset.get("joined", ()))),
        }
    print_facts(facts)
    if dataset.columns:
        _print_columns(dataset.columns)
    if dataset.notes:
        heading("Notes")
    for note in dataset.notes:
        say(note, bullet="- ")


def print_ledger(ledger: Answer) -> None:
    """Print what a data set's releases have spent, its caps, and the releases themselves."""
    facts = {"spent": f"{total_nats(ledger.spent)} nats", "cap": _cap("cap", ledger.cap)}
    if "epsilon" in ledger:  # an older service has none
        unit = f", for each {ledger.unit}" * bool(ledger.unit)
        facts["epsilon"] = f"{ledger.epsilon:.7g} at delta {ledger.delta:g}{unit}" if ledger.delta else "0"
        facts["epsilon cap"] = _cap("epsilon_cap", ledger.epsilon_cap)
        facts["data sets"] = _first_few(ledger.datasets) if len(ledger.datasets) > 1 else ""
    print_facts(facts)
    if ledger.get("not_covered"):
        heading("Not covered by epsilon")
        for point in ledger.not_covered:
            say(point, bullet="- ")
    if ledger.totals:
        heading("Totals")
        print_table(
            [
                {name.replace("_", " "): value for name, value in total.items()} | {"budget": total_nats(total.budget)}
                for total in ledger.totals
            ]
        )
    if ledger.releases:
        heading("Releases")
        print_releases(ledger.releases)
    if ledger.get("cap_changes"):
        heading("Changes of the caps")
        print_table([_cap_change(change) for change in ledger.cap_changes])
    if ledger.public_uses:
        heading("Rows that a release gave no protection")
        print_table([{"release": use.release_id, "rows": use.rows} for use in ledger.public_uses])
    print()
    say(ledger.note)


def _cap(field: str, value: float | None) -> str:
    return "none" if value is None else nats(value) if field == "cap" else f"{value:g}"


def _cap_change(change: Answer) -> dict[str, object]:
    return {
        "changed": local_time(change.changed_at),
        "by": change.changed_by,
        "data set": change.dataset,
        "what": change.field.replace("_", " "),
        "from": _cap(change.field, change.previous),
        "to": _cap(change.field, change.value),
    }


def _joined(joined: Answer) -> str:
    """Say whose ledger an upload joined, and why."""
    whose = f"{'the deleted ' * joined.is_deleted}{joined.dataset}" if joined.dataset else "a deleted data set"
    if joined.reason == "shared_rows":
        return f"shared with {whose}, since {joined.share:.0%} of one's rows are in the other"
    return f"shared with {whose}, which {'it continues' if joined.reason == 'continues' else 'has the same content'}"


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
            "* Its kind, scale or categories come from private rows. A PAC release gives those no protection, unless "
            "you upload with --columns or --public-file. `steadyfit publish` finds scales and categories privately."
        )


def _reading(column: Answer) -> str:
    """Describe a column's encoding: its categories, its scale, or why it is ignored."""
    if column.categories:
        return _first_few(column.categories)
    if parts := column.get("parts"):
        return ", ".join(parts)
    if column.mean is None:
        return column.note or ""
    unit = f", in {column.unit}" if column.get("unit") else ""
    return f"mean {column.mean:.6g}, std {column.std:.6g}{unit}" + ", a flag if missing" * bool(column.flags_missing)


def _shape(dataset: Answer) -> str | None:
    return "x".join(map(str, dataset.shape)) if dataset.shape else None


def _first_few(names: Sequence[str]) -> str:
    rest = len(names) - _MAX_NAMES
    return ", ".join(names[:_MAX_NAMES]) + f" and {rest} more" * (rest > 0)
