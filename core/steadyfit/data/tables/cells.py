"""A column's cells as tidy text, whatever the format. Released models read rows by these rules: never change them."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import InitVar, dataclass, field
from decimal import Context
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steadyfit.base.arrays import Array, Floats, Indices, Mask
from steadyfit.data.tables.value_pool import ValuePool
from steadyfit.spec.tables import Mark

_SHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
MISSING = ("", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "<NA>", "\\N", *_SHEET_ERRORS)
# Among categories these may be meant, as in `+` and `-`.
NO_NUMBER = (*MISSING, "-", "--", "–", "—", ".", "na", "Na", "n.a.", "N.A.", "NAN", "Nan", "-nan", "Null", "none")
NUMBER: dict[Mark, str] = {
    ".": r"^[+-]?(([0-9]+|[1-9][0-9]{0,2}([, '’][0-9]{3})+)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?$",
    ",": r"^[+-]?(([0-9]+|[1-9][0-9]{0,2}([. '’][0-9]{3})+)(,[0-9]*)?|,[0-9]+)([eE][+-]?[0-9]+)?$",
}
_EITHER_NUMBER = "|".join(NUMBER.values())
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAYS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d{2,4}",
    rf"\d\d?[ -]{_MONTH}[ -]\d+",
    rf"{_MONTH} \d+, \d+",
)
DATE = rf"^(({'|'.join(_DAYS)})([T ]\d.*)?|\d\d?:\d\d(:\d\d(\.\d+)?)?)$"
_PLAIN_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]{0,99})(\.[0-9]{0,99}|,[0-9]{1,2})?(e[+-]?[0-9]{1,3})?")
_PADDED_TIME = re.compile(r"((?:\d{4}-\d\d-\d\d|\d+ days) \d\d:\d\d:\d\d)(\.\d+)?")
_PLAIN_DECIMAL = r"^-?[0-9]{1,30}(\.[0-9]+)?(e-[0-9]{1,3})?$"
_UNTIDY = r"[^ -~]|^ | $|  "
# Columns share a pool until it has so many values. More would save no calls, and no longer fit the processor's cache.
_POOL_VALUES = 2**17
_INVISIBLE = str.maketrans({"\0": None, "\ufeff": None, "\u200b": None, "\u00ad": None, "\u2212": "-"})


def tidy(text: str) -> str:
    """Return the text in NFC, with single spaces and no invisible characters, so that what looks the same is equal."""
    if text.isascii() and "\0" not in text:
        return " ".join(text.split())
    return " ".join(unicodedata.normalize("NFC", text.translate(_INVISIBLE)).split())


def match_key(text: str) -> str:
    """Return the key under which spellings of tidy text match: without case, a final stop, or a number's notation."""
    folded = unicodedata.normalize("NFKC", text).casefold().replace("’", "'").replace("–", "-")
    if _PLAIN_NUMBER.fullmatch(folded):
        exact = Context(prec=200)
        return format(exact.normalize(exact.create_decimal(folded.replace(",", "."))), "f")
    return folded.removesuffix(".") or folded


def is_plain_number(text: str) -> bool:
    """Tell whether tidy text is a number whose `match_key` is only digits, a sign and a point."""
    return _PLAIN_NUMBER.fullmatch(text) is not None


def plain_spelling(text: str) -> str:
    """Return a number or a time without the zeros and the exponent that a writer adds for other rows' sake.

    One missing value makes pandas write every 7 of a column as 7.0, and one time of day gives each date a 00:00:00.
    """
    if _PLAIN_NUMBER.fullmatch(text) and "." in text:
        return match_key(text)
    if time := _PADDED_TIME.fullmatch(text):
        return f"{time[1]}{(time[2] or '').rstrip('0').rstrip('.')}".removesuffix(" 00:00:00")
    return text


def is_number(text: str) -> bool:
    """Tell whether the text is a number with either decimal mark."""
    return any(re.match(pattern, text) for pattern in NUMBER.values())


def quoted(text: str) -> str:
    """Quote a cell for a message, cut to 40 characters."""
    return repr(text if len(text) <= 40 else f"{text[:40]}…")


@dataclass
class Cells:
    """A dictionary-encoded column: row i holds `values[codes[i]]`.

    The values are distinct and in order of appearance. Every mask here has one entry for each value, not each row.
    """

    values: pa.Array
    codes: Array
    parsed: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """What other modules have made of the values, so that they parse them once."""
    shared: InitVar[tuple[ValuePool, slice] | None] = None
    pool: ValuePool = field(init=False, repr=False, compare=False)
    """Holds the values, perhaps beside those of other columns."""
    span: slice = field(init=False, repr=False, compare=False)
    """Where they are in it."""

    def __post_init__(self, shared: tuple[ValuePool, slice] | None) -> None:
        self.pool, self.span = shared or (ValuePool(self.values), slice(None))

    @classmethod
    def of(cls, parts: Iterable[pa.Array]) -> Self:
        """Build a column from chunks of text, with each value tidied and nulls made empty."""
        return cls._encoded(parts)._tidied()

    @classmethod
    def of_columns(cls, columns: Iterable[Iterable[pa.Array]]) -> list[Self]:
        """Return `of` each column. Neighbours share a pool, which makes a wide table quick."""
        found = []
        for group in _in_groups(map(cls._encoded, columns)):
            pooled = cls._pooled(group)
            found += cls._pooled([*map(cls._tidied, pooled)]) if pooled[0].pool.shaped(_UNTIDY).any() else pooled
        return found

    @classmethod
    def _encoded(cls, parts: Iterable[pa.Array]) -> Self:
        chunks = [*parts]
        text = pa.concat_arrays(chunks) if chunks else pa.array([], pa.large_string())
        written = (text.fill_null("") if text.null_count else text).dictionary_encode()
        return cls(written.dictionary, written.indices.to_numpy())

    @classmethod
    def _pooled(cls, columns: list[Self]) -> list[Self]:
        pool = ValuePool(pa.concat_arrays([each.values for each in columns]))
        bounds = pairwise(accumulate((len(each.values) for each in columns), initial=0))
        return [
            cls(pool.values.slice(start, stop - start), each.codes, shared=(pool, slice(start, stop)))
            for each, (start, stop) in zip(columns, bounds, strict=True)
        ]

    def _tidied(self) -> Self:
        if not (untidy := self.shaped(_UNTIDY)).any():
            return self
        tidied = pa.array(map(tidy, self.values.filter(untidy).to_pylist()), pa.large_string())
        again = pc.replace_with_mask(self.values, pa.array(untidy), tidied).dictionary_encode()
        return type(self)(again.dictionary, again.indices.to_numpy()[self.codes])

    @cached_property
    def texts(self) -> list[str]:
        texts: list[str] = self.values.to_pylist()
        return texts

    @cached_property
    def numbers(self) -> dict[Mark, Mask]:
        """For each decimal mark, a mask of the values that are numbers with that mark."""
        return {mark: self.shaped(pattern) for mark, pattern in NUMBER.items()}

    @cached_property
    def numeric(self) -> Mask:
        """A mask of the values that are numbers with either decimal mark."""
        return self.shaped(_EITHER_NUMBER)

    @cached_property
    def is_plain(self) -> bool:
        """Whether each value is a mark in `NO_NUMBER` or a number as in -12 or 3.25, and none is in doubt.

        1.234 is in doubt unless another value shows the point to be the decimal mark. Most rules need no applying to
        such a column, which saves most of a wide table's time.
        """
        is_plain = self.shaped(_PLAIN_DECIMAL)
        if np.count_nonzero(is_plain | self.among_words(NO_NUMBER)) < len(is_plain):
            return False
        shows_point = np.count_nonzero(is_plain & ~self.numbers[","])
        return bool(shows_point) or not np.count_nonzero(is_plain & self.shaped("[.,]"))

    @property
    def is_empty(self) -> bool:
        return bool(self.among_words(("",)).all())

    def floats(self, mark: Mark) -> Floats:
        """Return each value as a number with this decimal mark, or NaN if it is none. The array is read-only."""
        return self.pool.once(("floats", mark), lambda pool: _floats(pool, mark))[self.span]

    def matching(self, pattern: str) -> Mask:
        """Return a mask of the values in which the regular expression is found."""
        return np.asarray(pc.match_substring_regex(self.values, pattern))

    def shaped(self, pattern: str) -> Mask:
        """Return what `matching` does, quickly and read-only.

        The pattern must treat all digits alike, except that it may tell whether a run of digits starts with a 0.
        """
        return self.pool.shaped(pattern)[self.span]

    def among(self, texts: Iterable[str]) -> Mask:
        """Return a mask of the values that are one of `texts`."""
        return np.asarray(pc.is_in(self.values, pa.array(texts, pa.large_string())))

    def among_words(self, words: tuple[str, ...], more: Sequence[str] = ()) -> Mask:
        """Return `among` both lists, perhaps read-only. It is quick for `words`, which must hold no digit."""
        found = self.pool.among(words)[self.span]
        return found | self.among(more) if more else found

    def counts(self, rows: Indices | None = None) -> Indices:
        """Count how many of these rows, or of all rows, hold each value."""
        return np.bincount(self.codes if rows is None else self.codes[rows], minlength=len(self.values))

    def rows_with(self, values: Mask) -> int:
        """Count the rows that hold one of the masked values."""
        if (distinct := np.count_nonzero(values)) in (0, len(values)):
            return len(self.codes) if distinct else 0
        return int(np.count_nonzero(values.take(self.codes)))

    def is_mostly(self, these: Mask, present: Mask) -> bool:
        """Tell whether `these` values are most of those `present`, counted by rows or by distinct values.

        So 200 different numbers make a column of numbers, even if most rows say `no`.
        """
        if not (distinct := np.count_nonzero(these := these & present)):
            return False
        are_most_values = bool(distinct > 2 and 2 * distinct > np.count_nonzero(present))
        return are_most_values or 2 * self.rows_with(these) > self.rows_with(present)

    def text(self, row: int) -> str:
        """Return the value in one row."""
        text: str = self.values[int(self.codes[row])].as_py()
        return text


_Column = TypeVar("_Column", bound=Cells)


def _in_groups(columns: Iterable[_Column]) -> Iterator[list[_Column]]:
    """Yield the columns in order, in groups of about `_POOL_VALUES` values."""
    group, size = [], 0
    for column in columns:
        group.append(column)
        if (size := size + len(column.values)) >= _POOL_VALUES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _floats(pool: ValuePool, mark: Mark) -> Floats:
    is_number, thousands = pool.shaped(NUMBER[mark]), f"[{',' if mark == '.' else '.'} '’]"
    text = pool.values if is_number.all() else pool.values.filter(is_number)
    if (is_number & pool.shaped(thousands)).any():
        text = pc.replace_substring_regex(text, thousands, "")
    numbers = np.full(len(is_number), np.nan)
    numbers[is_number] = (pc.replace_substring(text, ",", ".") if mark == "," else text).cast(pa.float64()).to_numpy()
    numbers.flags.writeable = False
    return numbers
