"""Find where a table starts among a file's first rows, and whether that row names the columns."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import filterfalse

from steadyfit.base.errors import DataError
from steadyfit.base.messages import listed
from steadyfit.data.tables.cells import NO_NUMBER, is_number, is_plain_number, match_key, quoted
from steadyfit.data.tables.table import name_key
from steadyfit.data.tables.units import is_amount

Row = Sequence[str]
_MAX_TITLE_ROWS = 100


@dataclass(frozen=True)
class HeaderHints:
    """What is known of a file's header before it is read."""

    names: Collection[str] = ()
    """The names that a header would hold."""
    header: bool | None = None
    """Whether there is a header, if the user said so."""
    if_unclear: bool | None = None
    """Whether to assume a header, if the rows do not tell. None asks the user."""

    def found_in(self, row: Row) -> int:
        """Count the expected names that this row holds."""
        keys = {name_key(name) for name in self.names if not is_number(name)}
        cells = set(as_names(row))
        if all(key.strip("0123456789. ") for key in keys):  # so that no number has one of these keys
            cells = {*filterfalse(is_plain_number, cells)}
        return len(keys.intersection(map(name_key, cells)))


def as_names(row: Row) -> list[str]:
    """Return a header row as column names, without NumPy's comment sign or pandas' "Unnamed: 0"."""
    names = [re.sub(r"^# ", "", row[0]), *row[1:]]
    return ["" if name[:1] == "U" and re.fullmatch(r"Unnamed: \d+", name) else name for name in names]


def find_start(rows: Sequence[Row], numbers: Sequence[int], hints: HeaderHints) -> tuple[int, bool]:
    """Return the index of the table's first row among `rows`, and whether that row is a header.

    The rows are tidy and none is blank. `numbers` are their numbers in the file, for messages.
    """
    filled = [sum(map(bool, row)) for row in rows]
    usual = Counter(reversed(filled)).most_common(1)[0][0]

    def is_title(at: int) -> bool:
        text = next(filter(None, rows[at]))
        is_lone = filled[at] == 1 and not is_number(text)
        return filled[at] < usual and (is_lone or text.startswith("#"))

    first = next(at for at in range(len(rows)) if not is_title(at))
    if hints.header is False:
        return first, False
    if (named := _row_with_names(rows, filled, hints)) is not None:
        return named, True
    # Only a header shows that the sparse rows above it are no data.
    full = next(at for at in range(first, len(rows)) if 2 * filled[at] > usual)
    verdict = _is_header(rows[full], rows[full + 1 :])
    if hints.header:
        return full if verdict else first, True
    if verdict is None and (verdict := hints.if_unclear) is None:
        if len(rows) == 1:
            raise DataError("The file has only one row. Save the table with its rows.")
        if usual == 1:  # no table at all, which is the better thing to be told
            return first, False
        raise DataError(
            f"It is not clear whether row {numbers[full]} names the columns or holds data. It has "
            f"{listed([*map(quoted, rows[full])], 5)}. Set `header` to true if these are names, and otherwise to false."
        )
    return full if verdict else first, verdict


def _row_with_names(rows: Sequence[Row], filled: Sequence[int], hints: HeaderHints) -> int | None:
    """Return the index of the row that holds the most expected names, or None if that row seems to be data.

    A word that comes again in its column is a value, unless its whole row does.
    """
    scores = [(hints.found_in(row), count) for row, count in zip(rows[:_MAX_TITLE_ROWS], filled, strict=False)]
    found = [score[0] for score in scores]
    if not any(found):
        return None
    best = [at for at, count in enumerate(found) if count == max(found)]
    if len(best) == 2 and [bool(_is_header(rows[at], rows[at + 1 :])) for at in best] == [True, False]:
        best.pop()  # a row that has a name as its value
    at = max(best, key=lambda each: scores[each])
    again = sum(count == found[at] and rows[other] != rows[at] for other, count in enumerate(found) if other > at)
    is_below_data = filled[:at].count(max(filled)) > 2
    return None if again > 1 or is_below_data else at


def _is_header(row: Row, below: Sequence[Row]) -> bool | None:
    """Tell whether `row` is a header, or return None if unclear. Each column votes: a name is unlike its values."""
    names = [cell for cell in row if cell]
    if len(names) > 2 and names in ([str(n) for n in range(start, start + len(names))] for start in (0, 1)):
        return None  # pandas numbers its columns so
    votes: Counter[str] = Counter()
    for column, cell in enumerate(row):
        values = [other[column] for other in below if column < len(other) and other[column] not in NO_NUMBER]
        if not values or cell in NO_NUMBER:
            continue
        if 2 * sum(map(is_amount, values)) > len(values):
            votes["number" if is_amount(cell) else "name over numbers"] += 1
        elif match_key(cell) in (known := set(map(match_key, values))):
            votes["known word"] += 1
        elif 2 * len(known) <= len(values):
            votes["new word"] += 1
    as_data = votes["number"] + votes["known word"]
    if not as_data:
        return True if votes else None
    is_plain_data = not votes["name over numbers"] and (
        not votes["new word"] or votes["known word"] > votes["new word"]
    )
    return False if is_plain_data else None
