"""Call a function in a new interpreter, so that its libraries, its memory and its crash stay out of the API.

The call and its result travel as pickles that steadyfit itself has written; a user's file is only bytes inside one.
`multiprocessing` would do the same, but leaves a resource tracker running beside the API, imports the main program
again in each child, and puts the working directory on the child's path.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class SubprocessError(RuntimeError):
    """The process gave no result. The message says why, and quotes the end of what it printed."""

    def __init__(self, cause: Exception) -> None:
        printed = getattr(cause, "stderr", None) or b""
        super().__init__(f"{cause}\n{printed[-4000:].decode(errors='replace')}")
        self.signal = max(-getattr(cause, "returncode", 0), 0)
        """The number of the signal that ended it, or 0 if it failed, ran out of time or could not start."""


def call_in_subprocess(function: Callable[[], T], seconds: float | None = None) -> T:
    """Return what `function` returns in a process of its own, which is killed after `seconds`.

    It must be a module's function, or a `functools.partial` of one. Any failure is raised as `SubprocessError`.
    """
    command = (sys.executable, "-P", "-m", __name__)  # with -P, no file in the working directory can shadow a library
    try:
        ended = subprocess.run(command, input=pickle.dumps(function), capture_output=True, timeout=seconds, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        raise SubprocessError(error) from None
    result: T = pickle.loads(ended.stdout)
    return result


def _answer_the_call() -> None:
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as to_the_caller:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints must never be unpickled
        function = pickle.load(sys.stdin.buffer)
        pickle.dump(function(), to_the_caller)


if __name__ == "__main__":
    _answer_the_call()
