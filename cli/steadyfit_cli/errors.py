"""Turn errors into messages and exit statuses."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from urllib.parse import unquote

import typer

import steadyfit
from steadyfit_cli.terminal import escape_controls
from steadyfit_cli.views.work import with_commands


class Status(IntEnum):
    """The exit statuses. Scripts rely on these numbers."""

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
    """End the command with an error's message and exit status, and no traceback."""
    try:
        yield
    except BrokenPipeError:  # as after `| head`. Typer ends quietly
        raise
    except (steadyfit.SteadyfitError, OSError) as error:
        print(f"Error: {escape_controls(with_commands(str(error)))}", file=sys.stderr)
        statuses = (status for kinds, status in _STATUSES.items() if isinstance(error, kinds))
        raise typer.Exit(next(statuses, Status.FAILED)) from None


def quoted(error: BaseException | None) -> str:
    """Return the first line of a library's error, with the database's and the broker's passwords masked.

    Each piece of a password is masked by itself: a library takes what follows an @ in one for the host, and names it.
    """
    words = str(error).strip().partition("\n")[0]
    for name in ("STEADYFIT_DATABASE_URL", "STEADYFIT_BROKER_URL"):
        if url := re.match(r"[^:]*://[^:]*:(?P<password>.*)@", os.environ.get(name, "")):
            for piece in filter(None, re.split(r"[@:/?#]", url["password"])):
                words = re.sub(rf"(?<!\w)({re.escape(piece)}|{re.escape(unquote(piece))})(?!\w)", "***", words)
    return words
