"""Regular expressions, in RE2's syntax, for the spellings that steadyfit reads as one category."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from steadyfit.data.tables.cells import MISSING, match_key, tidy
from steadyfit.data.tables.respelling import typed_key
from steadyfit.exports.terms import Text

_SPACE = r"[\t-\r\x1c-\x1f\x85\pZ]"
_MARGIN = r"[\t-\r\x1c-\x1f\x85\pZ\x00\xad\x{200b}\x{feff}]*"
# What `tidy` makes equal, and what `match_key` does besides.
_SAME = {" ": f"{_SPACE}+", "-": "[-−]"}
_ALIKE = {**_SAME, "-": "[-−–]", "'": "['’]"}
_NUMBER = re.compile(r"(-?)(0|[1-9][0-9]{0,99})(?:\.([0-9]{0,98}[1-9]))?")
_TIME = re.compile(r"(?:\d{4}-\d\d-\d\d|\d+ days)( \d\d:\d\d:\d\d(\.\d+)?)?", re.ASCII)
_NOTHING = r"[^\x00-\x{10ffff}]"


@dataclass(frozen=True)
class CategoryPatterns:
    """A cell is the Nth category if all of it matches the Nth of `categories`, unless it matches `missing`."""

    categories: list[str]
    missing: str | None
    """None if no category could be taken for a missing value, as `none` could for `None`."""


def category_patterns(column: Text, categories: Sequence[str]) -> CategoryPatterns:
    """Return a pattern for each category, and at least one. They never match what steadyfit would not."""
    keys = [match_key(category) for category in categories]
    taken = Counter([*keys, *(match_key(tidy(text)) for text in column.missing)])
    typed = Counter(typed_key(tidy(text)) for text in [*categories, *column.missing])
    patterns = []
    for category, key in zip(categories, keys, strict=True):
        own = [_alike(category, key) if taken[key] == 1 else _literal(category, _SAME)]
        if column.drops_padding:
            own += _padded(category)
        if column.respells and typed[typed_key(category)] == 1:
            own += _retyped(typed_key(category))
        patterns.append(_whole(own))
    marks = [_literal(mark, _SAME) for mark in MISSING if mark not in categories and match_key(mark) in keys]
    return CategoryPatterns(patterns or [_NOTHING], _whole(marks) if marks else None)


def _padded(category: str) -> list[str]:
    """Return patterns for a number or a time with the zeros that `plain_spelling` drops."""
    literal = _literal(category, _SAME)
    if _NUMBER.fullmatch(category):
        return [literal + ("0*" if "." in category else r"\.0*")]
    if time := _TIME.fullmatch(category):
        midnight = "" if time[1] else _literal(" 00:00:00", _SAME)
        return [literal + midnight + ("0*" if time[2] else r"(\.0+)?")]
    return []


def _retyped(key: str) -> list[str]:
    """Return patterns for the booleans, the numbers with or without leading zeros, or the times of a `typed_key`."""
    if number := _NUMBER.fullmatch(key):
        sign, whole, decimals = number.groups("")
        with_zeros = (_SAME["-"] if sign else r"\+?") + f"0+{whole}" + (rf"\.{decimals}0*" if decimals else r"(\.0*)?")
        booleans = {"1": ["(?i:true)"], "0": ["(?i:false)"]}.get(key, [])
        return [_alike(key, key), with_zeros, *booleans]
    return [_literal(key, _SAME), *_padded(key)] if _TIME.fullmatch(key) else []


def _alike(category: str, key: str) -> str:
    """Return a pattern for the category in any case, with or without a final stop, and in a number's notations."""
    texts = [stem + stop for stem in (key, category.removesuffix(".")) for stop in ("", ".")]
    patterns = [_literal(category, _SAME), *(_literal(text, _ALIKE) for text in texts if match_key(tidy(text)) == key)]
    if number := _NUMBER.fullmatch(key):
        patterns += _notations(*number.groups(""))
    return f"(?i:{'|'.join(dict.fromkeys(patterns))})"


def _notations(sign: str, whole: str, decimals: str) -> list[str]:
    """Return patterns for a number with a plus sign, trailing zeros, a decimal comma, or as in 1e+05."""
    start = (_ALIKE["-"] if sign else r"\+?") + whole
    patterns = [start + (rf"\.{decimals}0*" if decimals else r"(\.0*)?")]
    if len(decimals) <= 2:  # with three digits, the comma may part thousands
        patterns.append(f"{start},{decimals}0{{{int(not decimals)},{2 - len(decimals)}}}")
    digits = (whole + decimals).strip("0")
    if digits:
        power = Decimal(f"{whole}.{decimals}").adjusted()
        mantissa = digits[0] + (rf"\.{digits[1:]}0*" if digits[1:] else r"(\.0*)?")
        exponent = (_ALIKE["-"] if power < 0 else r"\+?") + f"0{{0,{3 - len(str(abs(power)))}}}{abs(power)}"
        patterns.append(f"{start.removesuffix(whole)}{mantissa}e{exponent}")
    return patterns


def _literal(text: str, equals: dict[str, str]) -> str:
    """Return a pattern for the text, with each accent composed or not, and with `equals` for some characters."""
    parts = []
    for character in text:
        forms = dict.fromkeys([character, unicodedata.normalize("NFD", character)])
        either = "|".join("".join(map(_escaped, form)) for form in forms)
        parts.append(equals.get(character, either if len(forms) == 1 else f"({either})"))
    return "".join(parts)


def _escaped(character: str) -> str:
    return character if character.isalnum() else rf"\x{{{ord(character):x}}}"


def _whole(patterns: Iterable[str]) -> str:
    return f"{_MARGIN}({'|'.join(patterns)}){_MARGIN}"
