"""Infer a table's schema, which `everyone` takes as public.

What is inferred from private rows leaves with no noise. So each rule here is coarse: it goes by what many rows show,
and keeps a column however few values it has, which a single record would otherwise give away by bringing it back.
"""

from collections import defaultdict
from collections.abc import Mapping
from itertools import chain
from statistics import NormalDist
from typing import Literal

import numpy as np

from steadyfit.base.arrays import Floats, Indices, Mask
from steadyfit.base.errors import DataError
from steadyfit.data.files import Part
from steadyfit.data.raw import RawColumns
from steadyfit.data.tables.categories import find_categories, missing_categories
from steadyfit.data.tables.cells import DATE, Cells, plain_spelling
from steadyfit.data.tables.dates import are_dates, find_parts, missing_dates, read_trend, shown_order
from steadyfit.data.tables.identifiers import codes_among_numbers, is_named_as_an_id, whole_numbers
from steadyfit.data.tables.inference import declared_categories
from steadyfit.data.tables.labels import read_labels
from steadyfit.data.tables.numbers import missing_numbers, read_numbers
from steadyfit.data.tables.raw_columns import read_raw
from steadyfit.data.tables.roles import Roles
from steadyfit.data.tables.rounding import is_constant
from steadyfit.data.tables.table import Table
from steadyfit.data.tables.units import amounts_of, likely_numbers, shown_unit
from steadyfit.spec.columns import SECONDS, Column, Feature
from steadyfit.spec.dates import CYCLES, DateOrder
from steadyfit.spec.schema import MAX_DEPTH, SchemaColumn, TableSchema
from steadyfit.spec.tables import Declaration, Mark

# Fewer rows than this decide neither a column's kind, nor its decimal mark, its unit or the order in its dates.
_MANY_ROWS = 10
_USUAL_CODE_PAGE = "cp1252"


def read_with_schema(
    tables: Mapping[Part, Table], roles: Roles, label: Column
) -> tuple[TableSchema, dict[Part, RawColumns]]:
    """Return the schema of an upload's tables, and their cells; or a schema with a `fault`, and no cells."""
    table, public = tables["file"], tables.get("public_file")
    named = [column for column in range(table.width) if not table.header or table.header[column]]
    places = sorted({*named, *roles.declared_columns} - {roles.label, roles.person})
    target = None if label.categories else roles.declared(roles.label)
    is_declared = all(_is_declared(roles.declared(place)) for place in places) and bool(not target or target.decimal)
    schema = TableSchema(
        columns=(),
        label=_label(public or table, roles.place(public or table, roles.label), label),
        width=max(roles.label, *named, *places) + 1,  # a remark beside the table must not widen it
        has_header=bool(table.header),
        is_public=bool(public) or (is_declared and "categories" not in label.from_private_rows),
    )
    try:
        _check_code_page(table)
        _check_start(table)
        if target:
            shown = None if public else _shown_mark(table.columns[roles.label], target)
            _check_mark(table, roles.label, target, target.decimal or shown)
        found = (
            infer_schema_columns(
                table, place, roles.declared(place), (public, roles.place(public, place)) if public else None
            )
            for place in places
        )
        if not (columns := tuple(chain(*found))):
            raise DataError("Every column numbers the rows, or holds free text. Declare the kind of one.")
        located = [(each, [roles.place(each, column.position - 1) for column in columns]) for each in tables.values()]
        raw = dict(zip(tables, read_raw(located, columns), strict=True))
    except DataError as error:  # the other guarantees can do without
        return schema.model_copy(update={"fault": str(error)}), {}
    return schema.model_copy(update={"columns": columns}), raw


def infer_schema_columns(
    table: Table, column: int, declared: Declaration, public: tuple[Table, int] | None = None
) -> list[SchemaColumn]:
    """Return a column's entries in the schema: one, one for each part of a date, or none. Raises `DataError`.

    `public` is the table of public rows with the column's place in it, which then settles all that it can.
    """
    source, place = public or (table, column)
    kind = declared.known_kind or _kind(source, place, declared)
    entry = SchemaColumn(name=table.name(column), position=column + 1, kind="category", missing=declared.missing)
    if kind == "category":
        categories = declared_categories(entry.name, declared)
        if public and not categories:
            cells = source.columns[place]
            categories = find_categories(source, place, cells.counts() * ~missing_categories(cells, entry.missing))[0]
        return [entry.model_copy(update={"categories": tuple(dict.fromkeys(map(plain_spelling, categories))) or None})]
    if kind == "date":
        order = declared.order or shown_order(source.columns[place], _MANY_ROWS)
        return date_entries(entry, source, place, order, is_public=bool(public))
    if kind != "number":
        return []
    decimal = declared.decimal or _shown_mark(source.columns[place], declared)
    _check_mark(table, column, declared, decimal)
    unit, knots = shown_unit(source, place, _MANY_ROWS), None
    if declared.mean is not None and declared.std:
        knots = _normal_knots(NormalDist(declared.mean, declared.std))
    elif public:
        knots = _median_knots(read_numbers(source, place, declared.missing, decimal, unit)[0])
    found = {"kind": kind, "decimal": decimal, "unit": unit, "knots_by_level": knots, "range": declared.range}
    return [entry.model_copy(update=found)]


def date_entries(
    entry: SchemaColumn, table: Table, column: int, order: DateOrder | None, *, is_public: bool = False
) -> list[SchemaColumn]:
    """Return `entry` as each part of the dates in a column. Only the trend's knots are left to be learnt."""
    entries, entry = [], entry.model_copy(update={"order": order})
    for part in find_parts(table, column, entry.missing, order):
        if part == "trend":
            knots = _median_knots(read_trend(table, column, entry.missing, order)) if is_public else None
            entries.append(entry.model_copy(update={"kind": "date", "knots_by_level": knots}))
        else:
            entries.append(entry.model_copy(update={"kind": "category", "part": part, "categories": CYCLES[part]}))
    return entries


def _is_declared(declared: Declaration) -> bool:
    """Tell whether the rows have no say in how a column is read."""
    return declared.known_kind in ("category", "ignored") or declared.decimal is not None


def _kind(table: Table, column: int, declared: Declaration) -> Literal["number", "category", "date", "ignored"]:
    cells = table.columns[column]
    present = ~missing_numbers(cells, declared.missing)
    distinct, filled = np.count_nonzero(present), cells.rows_with(present)
    if filled < _MANY_ROWS:  # as a category, a value that so few rows have is not kept
        return "category"
    if column in table.ticks_per_second:
        return "number"
    has_codes = cells.rows_with(codes_among_numbers(cells, present)) >= _MANY_ROWS
    if cells.is_plain or (
        not has_codes and _are_many_and_most(cells, likely_numbers(table, column, present, _MANY_ROWS), present)
    ):
        return "ignored" if distinct >= max(0.9 * len(table), 20) and _is_an_id(table, column) else "number"
    if _are_many_and_most(cells, are_dates(cells), ~missing_dates(cells, declared.missing)):
        return "date"
    is_free_text = distinct > max(filled / 2, 10)
    return "ignored" if is_free_text or _are_many_and_most(cells, cells.shaped(DATE), present) else "category"


def _are_many_and_most(cells: Cells, these: Mask, present: Mask) -> bool:
    return cells.is_mostly(these, present) and cells.rows_with(these & present) >= _MANY_ROWS


def _is_an_id(table: Table, column: int) -> bool:
    """Tell whether nearly distinct numbers are ids: whole, and named as ids or row names or else mostly consecutive."""
    if (numbers := whole_numbers(table.columns[column])) is None:
        return False
    return is_named_as_an_id(table.name(column), numbers) or bool((np.diff(np.sort(numbers)) == 1).mean() >= 0.9)


def _rows_by_mark(cells: Cells, among: Mask) -> dict[Mark, int]:
    """Count, for each decimal mark, the rows among these values whose number can be read with that mark alone."""
    are_either = cells.numbers["."] & cells.numbers[","]
    return {mark: cells.rows_with(among & fits & ~are_either) for mark, fits in cells.numbers.items()}


def _shown_mark(cells: Cells, declared: Declaration) -> Mark | None:
    # 7.0 shows no mark: one missing value makes pandas write a whole column of whole numbers so.
    amounts = amounts_of(cells)
    among = ~missing_numbers(cells, declared.missing) & ~cells.shaped(r"^-?\d+\.0$")
    if amounts.has_units:
        among &= amounts.units != SECONDS
    return next((mark for mark, rows in _rows_by_mark(amounts.bare, among).items() if rows >= _MANY_ROWS), None)


def _check_mark(table: Table, column: int, declared: Declaration, decimal: Mark | None) -> None:
    """Raise `DataError` if a cell such as 1.234 would be read by what a few other cells show, and not by the schema."""
    if decimal == "." and table.columns[column].is_plain:
        return
    present = ~missing_numbers(table.columns[column], declared.missing)
    amounts = amounts_of(table.columns[column], decimal)
    cells = amounts.bare
    unclear = present & cells.numbers["."] & cells.numbers[","] & cells.shaped("[.,]")
    if not np.count_nonzero(unclear):
        return
    may_be_comma = (unclear & amounts.may_have_thousands).any() or "," in table.marks
    mark = decimal or (None if may_be_comma else table.usual_mark)
    if mark is None or any(rows and other != mark for other, rows in _rows_by_mark(cells, present).items()):
        table.refuse(
            column,
            unclear,
            "may have a decimal mark or a mark between thousands, and under `everyone` other rows must not decide "
            'which. Write the column with one decimal mark, and give that as its `decimal` in `columns`: "." or ",".',
        )


def _check_code_page(table: Table) -> None:
    """Raise `DataError` unless the text is Unicode or in the one usual code page. One row's words can tip the guess."""
    if table.code_page not in (None, _USUAL_CODE_PAGE):
        raise table.error(
            f"The text's encoding was guessed to be {table.code_page}, and under `everyone` other rows must not decide "
            "how a cell is read. Save the file as CSV in UTF-8."
        )


def _check_start(table: Table) -> None:
    """Raise `DataError` if rows that may be data were taken for a title. One full row above would bring them back."""
    if table.has_cells_above and not table.header:
        raise table.error(
            f"The rows above row {table.row_numbers[0]} were skipped as a title, and under `everyone` other rows must "
            "not decide that. Delete them, or if they are data, put a row with the columns' names above them."
        )


def _normal_knots(normal: NormalDist) -> tuple[tuple[float, ...], ...]:
    """Return the knots by level of a column that is only known by its mean and standard deviation."""
    levels = (2**level for level in range(1, MAX_DEPTH + 1))
    return tuple(tuple(normal.inv_cdf(odd / parts) for odd in range(1, parts, 2)) for parts in levels)


def _median_knots(values: Floats) -> tuple[tuple[float, ...], ...] | None:
    """Return the knots by level of public values, or None if these do not vary."""
    sides, levels = [np.sort(values[~np.isnan(values)])], []
    if is_constant(sides[0]):
        return None
    for _ in range(MAX_DEPTH):
        split = [(side, float(side[len(side) // 2])) for side in sides if len(side)]
        levels.append(tuple(knot for _, knot in split))
        sides = [part for side, knot in split for part in (side[side < knot], side[side > knot])]
    return tuple(levels) if levels[1] else None


def _label(table: Table, column: int, label: Column) -> Feature:
    """Return the label without a target's scale, and with any classes of the private rows spelled by a fixed rule."""
    classes = label.categories
    if "categories" in label.from_private_rows:
        classes = _spell_classes(table.columns[column], read_labels(table, column, label))
    return Feature(name=label.name, position=label.position, kind="label", categories=classes)


def _spell_classes(cells: Cells, y: Indices) -> tuple[str, ...]:
    """Spell each class in the way that is first in the alphabet, of those that are no rarity within the class.

    The commonest spelling would tell which way a near tie went, and the first of all would show one record's typo.
    """
    spellings, counts = defaultdict(list), cells.counts()
    for code, row in zip(*np.unique(cells.codes, return_index=True), strict=True):
        spellings[y[row]].append((cells.texts[code], counts[code]))
    return tuple(
        min(text for text, count in own if 10 * count >= max(count for _, count in own))
        for _, own in sorted(spellings.items())
    )
