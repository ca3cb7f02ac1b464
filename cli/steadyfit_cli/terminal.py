"""Text for a terminal. Nothing that a user wrote can act as markup or as a control sequence there."""

import json
import re
from collections.abc import Mapping

from rich.console import Console
from rich.table import Table
from rich.text import Text

# Control characters but the newline, line separators, what reorders text, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_WIDEST_PARAGRAPH = 100


def shown(text: str) -> str:
    return _UNSAFE.sub(lambda unsafe: ascii(unsafe[0])[1:-1], text)


def one_line(text: str) -> str:
    return shown(text).replace("\n", "\\n")


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(paragraph: str, bullet: str = "") -> None:
    out = console()
    for line in Text(shown(paragraph)).wrap(out, max(min(out.width, _WIDEST_PARAGRAPH) - len(bullet), 1)):
        print(bullet + line.plain.rstrip())
        bullet = " " * len(bullet)


def heading(title: str) -> None:
    console().print(Text(f"\n{one_line(title)}", style="bold"))


def note(message: str) -> None:
    """On standard error, where it stays out of what a script captures."""
    console(stderr=True).print(shown(message), soft_wrap=True)


def print_facts(facts: Mapping[str, object]) -> None:
    """Those that are None or empty are left out."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in facts.items():
        if value not in (None, ""):
            grid.add_row(name, Text(shown(str(value))))
    console().print(grid)


def print_json(value: object) -> None:
    print(json.dumps(value))
