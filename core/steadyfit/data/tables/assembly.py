"""Build a data set from a table, and perhaps one of test rows and one of public rows."""

import dataclasses
from collections.abc import Sequence
from typing import IO

import numpy as np

from steadyfit.base.arrays import Array, Indices
from steadyfit.base.errors import DataError
from steadyfit.base.hashing import content_hash
from steadyfit.data.dataset import Dataset, Examples, named_arrays
from steadyfit.data.files import Files, Part, check_unpacked, naming_file
from steadyfit.data.overlap import check_public_rows, notes_on_test_rows
from steadyfit.data.splits import hold_out_persons, hold_out_test, strata
from steadyfit.data.tables.cells import quoted
from steadyfit.data.tables.encoding import EncodingReport, encode, locate, with_shown_orders
from steadyfit.data.tables.fingerprint import identify
from steadyfit.data.tables.header import HeaderHints
from steadyfit.data.tables.labels import check_for_rare_classes, read_labels, read_persons
from steadyfit.data.tables.layout import refuse_units_row
from steadyfit.data.tables.notes import notes_on_columns
from steadyfit.data.tables.reading import read_table
from steadyfit.data.tables.respelling import respell_categories
from steadyfit.data.tables.roles import Roles
from steadyfit.data.tables.schema import read_with_schema
from steadyfit.data.tables.table import Table
from steadyfit.data.tables.target import read_target
from steadyfit.data.tables.units import shown_unit
from steadyfit.data.targets import check_target_declaration, scale_arrays, target_scale
from steadyfit.spec.columns import Column, Feature
from steadyfit.spec.dataset_info import DatasetInfo, TargetScale
from steadyfit.spec.tables import TableOptions


def read_tables(files: Files, options: TableOptions, max_bytes: float) -> Dataset:
    """Read and encode the tables as a data set of float32 features [n, features]. Raises `DataError`.

    Encodings are fitted on the public rows if there are any, and else on the training rows.
    """
    names = [name for name in (options.label, options.person, *options.columns) if name]
    table = read_table(files["file"], HeaderHints(names, options.header), max_bytes)
    roles = Roles(table, options)
    refuse_units_row(table)
    tables = {
        part: table if part == "file" else _read_other_file(part, file, table, options, max_bytes)
        for part, file in files.items()
    }

    public = tables.get("public_file")
    name, declared = quoted(table.name(roles.label)), roles.declared(roles.label)
    persons = _persons(tables, roles)
    y: dict[Part, Array] = {}
    reports: dict[int, list[tuple[Part, EncodingReport]]] = {}
    if options.task == "regression":
        check_target_declaration(name, declared)
        unit = shown_unit(table, roles.label)
        for part, each in tables.items():
            y[part], report = read_target(each, roles.place(each, roles.label), declared, unit)
            reports.setdefault(roles.label + 1, []).append((part, report))
    else:
        if public is None:  # otherwise the classes are those of the public rows
            check_for_rare_classes(table, roles.label, declared, persons)
        label = roles.infer_column(roles.label, public, np.arange(len(public or table)))
        y = {part: read_labels(each, roles.place(each, roles.label), label) for part, each in tables.items()}
    kept, held_out = (np.arange(len(table)), None) if "test_file" in tables else _split(y["file"], persons)
    target = None
    if options.task == "regression":
        target = target_scale(name, declared, y["file"][kept], y.get("public_file"))
        label = _target_column(table, roles, target)
    fitted_on = np.arange(len(public)) if public else kept
    columns = [label if at == roles.label else roles.infer_column(at, public, fitted_on) for at in roles.columns]
    features = [feature for column in columns for feature in column.features]
    if not features:
        reasons = " ".join(f"{quoted(column.name)}: {column.note}" for column in columns[:5] if column.note)
        raise DataError(f"No column is left to learn from. {reasons}".strip())
    size = 4 * sum(map(len, tables.values())) * sum(feature.width for feature in features)
    check_unpacked(size, max_bytes, "The table's features")

    if (other := tables.get("test_file")) is not None:
        places = locate(other, features, table.width, by_name=bool(table.header))
        tables["test_file"] = respell_categories(other, features, places)
    schema, raw = read_with_schema(tables, roles, label)
    rows: dict[Part, Examples] = {}
    for part, each in tables.items():
        places = locate(each, features, table.width, by_name=bool(table.header))
        x, found = encode(each, with_shown_orders(each, _with_declared_marks(features, roles), places), places)
        rows[part] = Examples(x, y[part], raw.get(part))
        # A date's first part reports for all.
        by_position = {one.position: report for one, report in reversed([*zip(features, found, strict=True)])}
        for position, report in by_position.items():
            reports.setdefault(position, []).append((part, report))
    check_public_rows(rows["file"], rows.get("public_file"))
    train = rows["file"] if held_out is None else rows["file"].take(kept)
    test = rows["test_file"] if held_out is None else rows["file"].take(held_out)
    train_persons = None if persons is None else np.unique(persons[kept], return_inverse=True)[1]
    person_arrays = {} if train_persons is None else {"persons": train_persons}
    lineage, cell_hashes = identify(table, public, kept, person_arrays)
    if lineage.content == lineage.public_content:
        raise DataError("`public_file` is the same table as `file`, and a row cannot be both public and private.")
    notes = [_prefixed(part, note) for part, each in tables.items() for note in each.notes]
    notes += notes_on_columns(table, columns, roles)
    notes += notes_on_test_rows(train, test) if held_out is None else []
    info = DatasetInfo(
        are_classes_checked=True,
        sha256=content_hash(named_arrays(train, test, rows.get("public_file")) | person_arrays | scale_arrays(target)),
        train_rows=len(train),
        test_rows=len(test),
        public_rows=len(public) if public else 0,
        shape=train.x.shape[1:],
        classes=len(label.categories or ()),
        labels=label.categories,
        persons=None if train_persons is None else int(train_persons.max()) + 1,
        columns=tuple(_with_reports(column, reports.get(column.position, ())) for column in columns),
        header=bool(table.header),
        notes=tuple(notes),
        lineage=lineage,
        target=target,
        table_schema=schema,
    )
    if held_out is None:
        return Dataset(info, train, test, rows.get("public_file"), persons=train_persons, cell_hashes=cell_hashes)
    test_persons = None if persons is None else np.unique(persons[held_out], return_inverse=True)[1]
    return Dataset(
        info, train, test, rows.get("public_file"), kept, train_persons, test_persons, cell_hashes=cell_hashes
    )


def _read_other_file(part: Part, file: IO[bytes], first: Table, options: TableOptions, max_bytes: float) -> Table:
    """Read the test or public table, whose header would repeat that of the `first`."""
    hints = HeaderHints([name for name in first.header or () if name], options.header, if_unclear=False)
    with naming_file(part):
        return dataclasses.replace(read_table(file, hints, max_bytes), source=part)


def _with_declared_marks(features: Sequence[Feature], roles: Roles) -> list[Feature]:
    """Return the features without inferred decimal marks, since each of an upload's files may have its own."""
    return [each.model_copy(update={"decimal": roles.declared(each.position - 1).decimal}) for each in features]


def _target_column(table: Table, roles: Roles, scale: TargetScale) -> Column:
    """Return the label column of a regression, which has a scale in place of classes."""
    declared = roles.declared(roles.label)
    return Column(
        name=table.name(roles.label),
        position=roles.label + 1,
        kind="label",
        mean=scale.mean,
        std=scale.std,
        missing=declared.missing,
        decimal=declared.decimal,
        from_private_rows=("scale",) if scale.is_from_private_rows else (),
    )


def _persons(tables: dict[Part, Table], roles: Roles) -> Indices | None:
    """Return each private row's person, numbered in order of appearance. None of them may be in another file."""
    if roles.person is None:
        return None
    table, numbers = tables["file"], dict[str, int]()
    missing = roles.declared(roles.person).missing
    own = [numbers.setdefault(key, len(numbers)) for key in read_persons(table, roles.person, missing)]
    for other in tables.values():
        # Rows from elsewhere need not name their persons.
        if other is not table and not (other.header and table.header and other.named(table.name(roles.person)) is None):
            column = roles.place(other, roles.person)
            other.refuse(
                column,
                np.array([key in numbers for key in read_persons(other, column, missing)]),
                "is a person who is in `file` too. Keep each person's rows in one file, and give different persons "
                "different ids.",
            )
    persons: Indices = np.array(own, dtype=np.int64)[table.columns[roles.person].codes]
    return persons


def _split(y: Array, persons: Indices | None) -> tuple[Indices, Indices]:
    """Return training and test row numbers, with each person's rows on one side."""
    train, test = hold_out_test(strata(y)) if persons is None else hold_out_persons(strata(y), persons)
    if not len(test):
        units = "rows" if persons is None else "persons"
        lacks = "The table lacks" if y.dtype.kind == "f" else "No class has"
        raise DataError(f"{lacks} the three {units} that a test split needs. Add {units}, or send a `test_file`.")
    return train, test


def _with_reports(column: Column, reports: Sequence[tuple[Part, EncodingReport]]) -> Column:
    """Return the column with its counts of missing and unknown values, and its notes, from all files."""
    notes = [column.note, *(_prefixed(part, report.note) for part, report in reports if report.note)]
    found = {
        "missing_rows": sum(report.missing_rows for _, report in reports),
        "unknown_rows": sum(report.unknown_rows for _, report in reports),
        "note": " ".join(filter(None, notes)) or None,
    }
    return column.model_copy(update=found)


def _prefixed(part: Part, note: str) -> str:
    """Put the file's role before a note, unless it is the main file."""
    return note if part == "file" else f"{part}: {note}"
