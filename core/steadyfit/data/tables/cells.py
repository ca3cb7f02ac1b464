"""A column's cells as tidy text, whatever the format. Released models read rows by these rules: never change them."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Context
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steadyfit.base.arrays import Array, Indices, Mask
from steadyfit.spec.tables import Mark

_SHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
MISSING = ("", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "<NA>", "\\N", *_SHEET_ERRORS)
# Among categories these may be meant, as in `+` and `-`.
NO_NUMBER = (*MISSING, "-", "--", "–", "—", ".", "na", "Na", "n.a.", "N.A.", "NAN", "Nan", "-nan", "Null", "none")
NUMBER: dict[Mark, str] = {
    ".": r"^[+-]?(([0-9]+|[1-9][0-9]{0,2}([, '’][0-9]{3})+)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?$",
    ",": r"^[+-]?(([0-9]+|[1-9][0-9]{0,2}([. '’][0-9]{3})+)(,[0-9]*)?|,[0-9]+)([eE][+-]?[0-9]+)?$",
}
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
_INVISIBLE = str.maketrans({"\0": None, "\ufeff": None, "\u200b": None, "\u00ad": None, "\u2212": "-"})


def tidy(text: str) -> str:
    """Return the text in NFC, with single spaces and no invisible characters, so that what looks the same is equal."""
    return " ".join(unicodedata.normalize("NFC", text.translate(_INVISIBLE)).split())


def match_key(text: str) -> str:
    """Return the key under which spellings of tidy text match: without case, a final stop, or a number's notation."""
    folded = unicodedata.normalize("NFKC", text).casefold().replace("’", "'").replace("–", "-")
    if _PLAIN_NUMBER.fullmatch(folded):
        exact = Context(prec=200)
        return format(exact.normalize(exact.create_decimal(folded.replace(",", "."))), "f")
    return folded.removesuffix(".") or folded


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


@dataclass(frozen=True)
class Cells:
    """A dictionary-encoded column: row i holds `values[codes[i]]`.

    The values are distinct and in order of appearance. Every mask here has one entry for each value, not each row.
    """

    values: pa.Array
    codes: Array
    parsed: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """What other modules have made of the values, so that they parse them once."""

    @classmethod
    def of(cls, parts: Iterable[pa.Array]) -> Self:
        """Build a column from chunks of text, with each value tidied and nulls made empty."""
        written = pa.chunked_array(parts, pa.large_string()).combine_chunks().fill_null("").dictionary_encode()
        values, codes = written.dictionary, written.indices.to_numpy()
        untidy = pc.match_substring_regex(values, r"[^ -~]|^ | $|  ")
        if not pc.any(untidy).as_py():
            return cls(values, codes)
        tidied = pa.array(map(tidy, values.filter(untidy).to_pylist()), pa.large_string())
        again = pc.replace_with_mask(values, untidy, tidied).dictionary_encode()
        return cls(again.dictionary, again.indices.to_numpy()[codes])

    @cached_property
    def texts(self) -> list[str]:
        texts: list[str] = self.values.to_pylist()
        return texts

    @cached_property
    def numbers(self) -> dict[Mark, Mask]:
        """For each decimal mark, a mask of the values that are numbers with that mark."""
        return {mark: self.matching(pattern) for mark, pattern in NUMBER.items()}

    @property
    def numeric(self) -> Mask:
        """A mask of the values that are numbers with either decimal mark."""
        return self.numbers["."] | self.numbers[","]

    @property
    def is_empty(self) -> bool:
        return bool(self.among([""]).all())

    def matching(self, pattern: str) -> Mask:
        """Return a mask of the values in which the regular expression is found."""
        return np.asarray(pc.match_substring_regex(self.values, pattern))

    def among(self, texts: Iterable[str]) -> Mask:
        """Return a mask of the values that are one of `texts`."""
        return np.asarray(pc.is_in(self.values, pa.array(texts, pa.large_string())))

    def counts(self, rows: Indices | None = None) -> Indices:
        """Count how many of these rows, or of all rows, hold each value."""
        return np.bincount(self.codes if rows is None else self.codes[rows], minlength=len(self.values))

    def is_mostly(self, these: Mask, present: Mask) -> bool:
        """Tell whether `these` values are most of those `present`, counted by rows or by distinct values.

        So 200 different numbers make a column of numbers, even if most rows say `no`.
        """
        counts, these = self.counts(), these & present
        return bool(2 * counts[these].sum() > counts[present].sum() or 2 * these.sum() > max(present.sum(), 4))

    def text(self, row: int) -> str:
        """Return the value in one row."""
        text: str = self.values[int(self.codes[row])].as_py()
        return text
