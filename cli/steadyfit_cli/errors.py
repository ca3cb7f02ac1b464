"""How a command ends when it fails."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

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
