"""Categories and classes, of which one may be spelled in several ways."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from steadyfit.base.arrays import Indices, Mask
from steadyfit.data.tables.cells import MISSING, Cells, fold, shown, tidy
from steadyfit.data.tables.table import Table

ABSENT, UNKNOWN = -1, -2


def no_category(cells: Cells, missing: tuple[str, ...]) -> Mask:
    declared = {fold(tidy(text)) for text in missing}
    return cells.among([*MISSING, *(text for text in cells.texts if declared and fold(text) in declared)])


def match_categories(cells: Cells, categories: Sequence[str], missing: tuple[str, ...]) -> Indices:
    """For each distinct value its place among `categories`, or `ABSENT`, or `UNKNOWN`."""
    exact, alike = {text: place for place, text in enumerate(categories)}, dict[str, int]()
    for text, place in exact.items():
        alike[fold(text)] = UNKNOWN if fold(text) in alike else place
    places = [
        exact.get(text, ABSENT if is_absent else alike.get(fold(text), UNKNOWN))
        for text, is_absent in zip(cells.texts, no_category(cells, missing), strict=True)
    ]
    return np.array(places, dtype=np.int64)


def find_categories(table: Table, column: int, counts: Indices) -> tuple[tuple[str, ...], str | None]:
    """The values that have a count, sorted, each in its commonest spelling; and a note if some had several."""
    cells, spellings = table.columns[column], defaultdict(list)
    for code in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
        spellings[fold(cells.texts[code])].append(cells.texts[code])
    are_words = any(re.search(r"[^\W\d_]{3}", key) for key in spellings)
    merged = [(first, other) for first, *others in spellings.values() for other in others]
    for first, other in merged:
        differs_in_case = first.lower() == other.lower()
        # In codes, such as the genotypes AA and Aa, the case has a meaning.
        if differs_in_case and not (are_words and _is_plainly_cased(first) and _is_plainly_cased(other)):
            table.refuse(
                column,
                cells.among([other]),
                f"differs from {shown(first)} only in case. In `columns`, list the column's `categories`: with both "
                "if they differ, or with one if they are the same.",
            )
    note = "; ".join(f"{shown(other)} was read as {shown(first)}" for first, other in merged[:5])
    keys = sorted(spellings, key=_by_value if all(map(_is_float, spellings)) else lambda key: (0.0, key))
    return tuple(spellings[key][0] for key in keys), f"{note}{' and so on' * (len(merged) > 5)}." if note else None


def _is_plainly_cased(text: str) -> bool:
    return all(word in (word.lower(), word.upper(), word.capitalize()) for word in re.findall(r"[^\W\d_]+", text))


def _is_float(key: str) -> bool:
    return bool(re.fullmatch(r"[+-]?[0-9]+(\.[0-9]+)?", key))


def _by_value(key: str) -> tuple[float, str]:
    return float(key), key
