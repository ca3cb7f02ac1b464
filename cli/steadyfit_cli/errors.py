"""How a command ends when it fails."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from urllib.parse import unquote

import typer

import steadyfit
from steadyfit_cli.terminal import shown
from steadyfit_cli.views.work import with_commands


class Status(IntEnum):
    """Scripts rely on these."""

    FAILED = 1
    BAD_INPUT = 2
    REFUSED = 3
    UNREACHABLE = 4
    TIMED_OUT = 5
    BOUND_EXCEEDED = 6


_STATUSES = {
    (steadyfit.SpecError, steadyfit.DataError, steadyfit.InputError): Status.BAD_INPUT,
    (steadyfit.RefusedError,): Status.REFUSED,
    (steadyfit.UnreachableError,): Status.UNREACHABLE,
    (steadyfit.WaitTimeoutError,): Status.TIMED_OUT,
}


@contextmanager
def explained() -> Iterator[None]:
    """End with the error's message and status, and no traceback."""
    try:
        yield
    except BrokenPipeError:  # as after `| head`. Typer ends quietly
        raise
    except (steadyfit.SteadyfitError, OSError) as error:
        print(f"Error: {shown(with_commands(str(error)))}", file=sys.stderr)
        statuses = (status for kinds, status in _STATUSES.items() if isinstance(error, kinds))
        raise typer.Exit(next(statuses, Status.FAILED)) from None


def quoted(error: BaseException | None) -> str:
    """A library's first line, without passwords. One that has an @ in it is taken in part for the host, and named."""
    words = str(error).strip().partition("\n")[0]
    for name in ("STEADYFIT_DATABASE_URL", "STEADYFIT_BROKER_URL"):
        if url := re.match(r"[^:]*://[^:]*:(?P<password>.*)@", os.environ.get(name, "")):
            for piece in filter(None, re.split(r"[@:/?#]", url["password"])):
                words = re.sub(rf"(?<!\w)({re.escape(piece)}|{re.escape(unquote(piece))})(?!\w)", "***", words)
    return words
