"""Find and match categories and classes, each of which may be spelled in several ways."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from steadyfit.base.arrays import Indices, Mask
from steadyfit.data.tables.cells import MISSING, Cells, match_key, quoted, tidy
from steadyfit.data.tables.table import Table

ABSENT, UNKNOWN = -1, -2


def missing_categories(cells: Cells, missing: tuple[str, ...]) -> Mask:
    """Return a mask of the distinct values that mean "missing": the usual marks, and those declared."""
    declared = {match_key(tidy(text)) for text in missing}
    return cells.among_words(MISSING, [text for text in cells.texts if match_key(text) in declared] if declared else ())


def match_categories(cells: Cells, categories: Sequence[str], missing: tuple[str, ...]) -> Indices:
    """Return for each distinct value its index in `categories`, or `ABSENT` if it is missing, or `UNKNOWN`."""
    exact, alike = {text: place for place, text in enumerate(categories)}, dict[str, int]()
    for text, place in exact.items():
        alike[match_key(text)] = UNKNOWN if match_key(text) in alike else place
    places = [
        exact.get(text, ABSENT if is_absent else alike.get(match_key(text), UNKNOWN))
        for text, is_absent in zip(cells.texts, missing_categories(cells, missing), strict=True)
    ]
    return np.array(places, dtype=np.int64)


def find_categories(table: Table, column: int, counts: Indices) -> tuple[tuple[str, ...], str | None]:
    """Return the values whose count is not 0, sorted, each in its commonest spelling; and a note on merged ones."""
    cells, spellings = table.columns[column], defaultdict(list)
    for code in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
        spellings[match_key(cells.texts[code])].append(cells.texts[code])
    are_words = _are_words(spellings)
    merged = [(first, other) for first, *others in spellings.values() for other in others]
    for first, other in merged:
        if _case_has_a_meaning(first, other, are_words):
            table.refuse(
                column,
                cells.among([other]),
                f"differs from {quoted(first)} only in case. In `columns`, list the column's `categories`: with both "
                "if they differ, or with one if they are the same.",
            )
    note = "; ".join(f"{quoted(other)} was read as {quoted(first)}" for first, other in merged[:5])
    keys = sorted(spellings, key=_by_value if all(map(_is_float, spellings)) else lambda key: (0.0, key))
    return tuple(spellings[key][0] for key in keys), f"{note}{' and so on' * (len(merged) > 5)}." if note else None


def merge_spellings(texts: Iterable[str]) -> tuple[str, ...]:
    """Return the categories that these spellings stand for, sorted, each spelled as the first in the alphabet."""
    spellings = defaultdict(list)
    for text in sorted(texts):
        spellings[match_key(text)].append(text)
    are_words, categories = _are_words(spellings), list[str]()
    for first, *others in spellings.values():
        are_distinct = any(_case_has_a_meaning(first, other, are_words) for other in others)
        categories += [first, *others] if are_distinct else [first]
    return tuple(sorted(categories))


def _are_words(keys: Iterable[str]) -> bool:
    return any(re.search(r"[^\W\d_]{3}", key) for key in keys)


def _case_has_a_meaning(first: str, other: str, are_words: bool) -> bool:
    """Tell whether two spellings differ in case as codes do, such as the genotypes AA and Aa."""
    return first.lower() == other.lower() and not (are_words and _is_plainly_cased(first) and _is_plainly_cased(other))


def _is_plainly_cased(text: str) -> bool:
    """Tell whether each word is in lower case, in upper case, or capitalized."""
    return all(word in (word.lower(), word.upper(), word.capitalize()) for word in re.findall(r"[^\W\d_]+", text))


def _is_float(key: str) -> bool:
    return bool(re.fullmatch(r"[+-]?[0-9]+(\.[0-9]+)?", key))


def _by_value(key: str) -> tuple[float, str]:
    return float(key), key
