"""Print text to a terminal. Nothing that a user wrote can act as markup or as a control sequence there."""

import json
import re
import sys
from collections.abc import Mapping

from rich.console import Console
from rich.table import Table
from rich.text import Text

# Control characters but the newline, line separators, what reorders text, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_WIDEST_PARAGRAPH = 100


def escape_controls(text: str) -> str:
    """Return the text with backslash escapes for the characters that could steer a terminal. Newlines stay."""
    return _UNSAFE.sub(lambda unsafe: ascii(unsafe[0])[1:-1], text)


def one_line(text: str) -> str:
    """Return the text with its control characters and its newlines escaped."""
    return escape_controls(text).replace("\n", "\\n")


def console(*, stderr: bool = False) -> Console:
    """Return a console that reads no markup or emoji codes in what it prints."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(paragraph: str, bullet: str = "") -> None:
    """Print a paragraph, wrapped to the terminal and indented under `bullet`."""
    out = console()
    for line in Text(escape_controls(paragraph)).wrap(out, max(min(out.width, _WIDEST_PARAGRAPH) - len(bullet), 1)):
        print(bullet + line.plain.rstrip())
        bullet = " " * len(bullet)


def heading(title: str) -> None:
    """Print a bold title after a blank line."""
    console().print(Text(f"\n{one_line(title)}", style="bold"))


def note(message: str) -> None:
    """Print a message on standard error, where it stays out of what a script captures."""
    console(stderr=True).print(escape_controls(message), soft_wrap=True)


def print_facts(facts: Mapping[str, object]) -> None:
    """Print names and values in two columns. Values that are None or empty are left out."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in facts.items():
        if value not in (None, ""):
            grid.add_row(name, Text(escape_controls(str(value))))
    console().print(grid)


def print_csv(text: str) -> None:
    """Print CSV: to a terminal with its control characters escaped, and else as the bytes that a file would have."""
    if sys.stdout.isatty():
        print(escape_controls(text.replace("\r\n", "\n")), end="")
    else:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()


def print_json(value: object) -> None:
    """Print a value as one line of JSON."""
    print(json.dumps(value))
