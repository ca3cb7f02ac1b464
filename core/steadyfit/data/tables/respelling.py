"""Rewrite the cells of new rows as the training table spelled them, so that no row changes how another is read."""

import dataclasses
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from steadyfit.base.arrays import Mask
from steadyfit.data.tables.categories import UNKNOWN, match_categories
from steadyfit.data.tables.cells import Cells, match_key, plain_spelling
from steadyfit.data.tables.numbers import missing_numbers
from steadyfit.data.tables.table import Table
from steadyfit.data.tables.typed import FrameColumns
from steadyfit.data.tables.units import amounts_of
from steadyfit.spec.columns import Feature
from steadyfit.spec.schema import EncodedColumn
from steadyfit.spec.tables import Mark

_BOOLEANS = {"true": "1", "false": "0"}


def respell_categories(table: Table, features: Sequence[Feature | EncodedColumn], places: Sequence[int]) -> Table:
    """Return the table with each unknown value replaced by the one category that a library may have turned into it.

    pandas reads True as 1.0 if the column has gaps, and 007 as 7.
    """
    columns = {}
    for feature, place in zip(features, places, strict=True):
        if feature.kind != "category" or feature.part or not feature.categories:
            continue
        cells = table.columns[place]
        unknown = match_categories(cells, feature.categories, feature.missing) == UNKNOWN
        if unknown.any():
            by_key: dict[str, str | None] = {}
            for category in feature.categories:
                key = typed_key(category)
                by_key[key] = None if key in by_key else category
            texts = [
                (is_unknown and by_key.get(typed_key(text))) or text
                for text, is_unknown in zip(cells.texts, unknown, strict=True)
            ]
            columns[place] = Cells(pa.array(texts, pa.large_string()), cells.codes)
    return _with_columns(table, columns)


def respell_numbers(table: Table, features: Sequence[Feature | EncodedColumn], places: Sequence[int]) -> Table:
    """Return the table with booleans as 1 and 0, and with numbers that no other cell can give another meaning.

    A number such as 7,672 is read with the stored decimal mark. Raises `DataError` if other cells contradict that.
    """
    columns, frame = {}, table.columns if isinstance(table.columns, FrameColumns) else None
    for feature, place in zip(features, places, strict=True):
        if feature.kind != "number" or (frame is not None and frame.holds_numbers(place)):
            continue
        cells = table.columns[place]
        present, bare = ~missing_numbers(cells, feature.missing), amounts_of(cells, feature.decimal).bare
        points, commas = bare.numbers["."] & present, bare.numbers[","] & present
        unclear, rewritten = points & commas & bare.matching("[.,]"), cells.matching("(?i)^(true|false)$") & present
        # With no stored mark, a file is read by its own, as in an upload.
        if feature.decimal or frame is not None or not unclear.any():
            _check_mark(table, place, unclear, feature.decimal, {".": points & ~commas, ",": commas & ~points})
            rewritten |= unclear | (commas & ~points)
        if rewritten.any():
            has_comma = ((commas & ~points) | (unclear & (feature.decimal == ",")))[rewritten]
            texts = map(_with_point, cells.values.filter(rewritten).to_pylist(), has_comma)
            values = pc.replace_with_mask(cells.values, pa.array(rewritten), pa.array(texts, pa.large_string()))
            columns[place] = Cells(values, cells.codes)
    return _with_columns(table, columns)


def _check_mark(table: Table, column: int, unclear: Mask, decimal: Mark | None, proofs: dict[Mark, Mask]) -> None:
    """Refuse the `unclear` values if the rows seem to have another mark. `proofs` are the values that show each."""
    if not unclear.any():
        return
    shown = {mark for mark, values in proofs.items() if values.any()}
    if not isinstance(table.columns, FrameColumns):
        shown = shown or (set() if decimal in table.marks else table.marks)
    elif table.columns.mixes_types(column):  # numbers that came as numbers show nothing of the text beside them
        shown -= {"."}
    if decimal is None:
        doubtful = unclear if "," in shown else unclear & amounts_of(table.columns[column]).may_have_thousands
        table.refuse(column, doubtful, "may have a decimal mark or a mark between thousands. Give it as a number.")
    elif shown - {decimal}:
        table.refuse(
            column,
            unclear,
            f"can be read in two ways: the model was trained on numbers with the decimal mark {decimal!r}, and others "
            "here have another. Write it without a mark between thousands, and any decimals with one more 0.",
        )


def _with_point(text: str, has_comma: bool) -> str:
    """Return a boolean or a number, which keeps its unit, in a spelling that only a decimal point can have."""
    if text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]

    def rewrite(number: re.Match[str]) -> str:
        whole, _, decimals = number[0].partition("," if has_comma else ".")
        return f"{re.sub(r'[^0-9]', '', whole)}.{decimals}0000"

    return re.sub(r"(?:[0-9]|[.,](?=[0-9]))(?:[0-9.,'’]| (?=[0-9]))*", rewrite, text, count=1)


def typed_key(text: str) -> str:
    """Return the key that a text shares with what it becomes as a boolean, a number or a time."""
    key = match_key(plain_spelling(re.sub(r"^([+-]?)0+(?=[0-9]+(\.[0-9]*)?$)", r"\1", text)))
    return _BOOLEANS.get(key, key)


def _with_columns(table: Table, columns: dict[int, Cells]) -> Table:
    if not columns:
        return table
    if isinstance(table.columns, FrameColumns):
        return dataclasses.replace(table, columns=table.columns.with_cells(columns))
    return dataclasses.replace(table, columns=[columns.get(at, cells) for at, cells in enumerate(table.columns)])
