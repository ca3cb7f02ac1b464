"""How a command ends when it fails."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

import typer

import steadyfit


@contextmanager
def explained() -> Iterator[None]:
    """End with the error's message and no traceback: status 2 for a bad spec, else 1."""
    try:
        yield
    except (steadyfit.SteadyfitError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(2 if isinstance(error, steadyfit.SpecError) else 1) from None


def quoted(error: BaseException | None) -> str:
    """A library's first line, without passwords. One that has an @ in it is taken in part for the host, and named."""
    words = str(error).strip().partition("\n")[0]
    for name in ("STEADYFIT_DATABASE_URL", "STEADYFIT_BROKER_URL"):
        if url := re.match(r"[^:]*://[^:]*:(?P<password>.*)@", os.environ.get(name, "")):
            for piece in filter(None, re.split(r"[@:/?#]", url["password"])):
                words = re.sub(rf"(?<!\w)({re.escape(piece)}|{re.escape(unquote(piece))})(?!\w)", "***", words)
    return words
