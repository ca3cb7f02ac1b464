"""The warnings of a table's rows, as footnotes. Many rows have the same warning but for its details."""

import re
from collections.abc import Iterable, Iterator, Sequence
from string import ascii_lowercase

from steadyfit_cli.terminal import say

WARNINGS_HEADER = "warn"
_MOST_FOOTNOTES = 10
_OTHERS = "*"


class Footnotes:
    """Gives each kind of warning a letter for the table, and prints the kind once below it."""

    def __init__(self, rows: Iterable[tuple[str, Sequence[str]]]) -> None:
        """`rows` has each row's name and its warnings."""
        self._kinds: dict[str, list[tuple[str, str]]] = {}
        for name, warnings in rows:
            for warning in warnings:
                self._kinds.setdefault(_kind(warning), []).append((name, warning))
        self._letters = dict(zip(self._kinds, ascii_lowercase[:_MOST_FOOTNOTES], strict=False))

    def marks(self, warnings: Sequence[str]) -> str | None:
        """Return the cell of a row that has these warnings."""
        return "".join(sorted({self._letters.get(_kind(warning), _OTHERS) for warning in warnings})) or None

    def paragraphs(self) -> Iterator[str]:
        """Yield the footnotes. Where the rows' details differ, a footnote has those of the first, and names it."""
        for kind, letter in self._letters.items():
            (name, first), *others = self._kinds[kind]
            whose = f", as for {name}" if any(warning != first for _, warning in others) else ""
            yield f"Warning {letter}{whose}: {first}"
        if len(self._kinds) > len(self._letters):
            yield f"Warning {_OTHERS}: There are others. --json gives them all."

    def print(self) -> None:
        """Print the footnotes after a blank line, if there are any."""
        if self._kinds:
            print()
        for paragraph in self.paragraphs():
            say(paragraph)


def _kind(warning: str) -> str:
    """Return what warnings of one kind share: the first clause, without its figures and its plural endings."""
    return re.sub(r"[\d.]+|s\b", "", re.split(r"[,:] ", warning)[0])
