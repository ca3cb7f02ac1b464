"""Where a table starts among a file's first rows, and whether that row names the columns."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from steadyfit.base.errors import DataError
from steadyfit.data.tables.cells import NO_NUMBER, fold, is_number
from steadyfit.data.tables.table import name_key

Row = Sequence[str]
_MOST_TITLE_ROWS = 100


@dataclass(frozen=True)
class Expectation:
    """What is known of a file's header before it is read."""

    names: Collection[str] = ()
    """Names that it would hold."""
    header: bool | None = None
    """Whether there is one, if the user said so."""
    if_unclear: bool | None = None
    """Whether to assume one, if the rows do not tell. None asks the user."""

    def found_in(self, row: Row) -> int:
        keys = {name_key(name) for name in self.names if not is_number(name)}
        return len(keys & {name_key(cell) for cell in as_names(row)})


def as_names(row: Row) -> list[str]:
    """NumPy writes a header as a comment, and pandas makes up a name for a column that has none."""
    names = [re.sub(r"^# ", "", row[0]), *row[1:]]
    return ["" if re.fullmatch(r"Unnamed: \d+", name) else name for name in names]


def find_start(rows: Sequence[Row], numbers: Sequence[int], expected: Expectation) -> tuple[int, bool]:
    """The place of the table's first row among these tidy ones, none of them blank, and whether it is a header."""
    filled = [sum(map(bool, row)) for row in rows]
    usual = Counter(reversed(filled)).most_common(1)[0][0]

    def is_title(at: int) -> bool:
        text = next(filter(None, rows[at]))
        is_lone = filled[at] == 1 and not is_number(text)
        return filled[at] < usual and (is_lone or text.startswith("#"))

    first = next(at for at in range(len(rows)) if not is_title(at))
    if expected.header is False:
        return first, False
    if (named := _row_with_names(rows, filled, expected)) is not None:
        return named, True
    # Only a header shows that the sparse rows above it are no data.
    full = next(at for at in range(first, len(rows)) if 2 * filled[at] > usual)
    verdict = _is_header(rows[full], rows[full + 1 :])
    if expected.header:
        return full if verdict else first, True
    if verdict is None and (verdict := expected.if_unclear) is None:
        if len(rows) == 1:
            raise DataError("The file has only one row. Save the table with its rows.")
        if usual == 1:  # no table at all, which is the better thing to be told
            return first, False
        raise DataError(
            f"It is not clear whether row {numbers[full]} names the columns or holds data. Set `header` to true or "
            "false."
        )
    return full if verdict else first, verdict


def _row_with_names(rows: Sequence[Row], filled: Sequence[int], expected: Expectation) -> int | None:
    """A word that comes again in its column is a value, unless its whole row does."""
    scores = [(expected.found_in(row), count) for row, count in zip(rows[:_MOST_TITLE_ROWS], filled, strict=False)]
    found = [score[0] for score in scores]
    if not any(found):
        return None
    at = scores.index(max(scores))
    again = sum(count == found[at] and rows[other] != rows[at] for other, count in enumerate(found) if other > at)
    is_below_data = filled[:at].count(max(filled)) > 2
    return None if again > 1 or is_below_data else at


def _is_header(row: Row, below: Sequence[Row]) -> bool | None:
    """Each column has a say: a name is unlike the values under it."""
    names = [cell for cell in row if cell]
    if len(names) > 2 and names in ([str(n) for n in range(start, start + len(names))] for start in (0, 1)):
        return None  # pandas numbers its columns so
    votes: Counter[str] = Counter()
    for column, cell in enumerate(row):
        values = [other[column] for other in below if column < len(other) and other[column] not in NO_NUMBER]
        if not values or cell in NO_NUMBER:
            continue
        if 2 * sum(map(is_number, values)) > len(values):
            votes["number" if is_number(cell) else "name over numbers"] += 1
        elif fold(cell) in (known := set(map(fold, values))):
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
