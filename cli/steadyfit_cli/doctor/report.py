"""Print one line for each check, whatever becomes of it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait

from steadyfit.base.errors import SteadyfitError
from steadyfit_cli.errors import quoted

_TIMEOUT_SECONDS = 30


class CheckFailure(SteadyfitError):
    """A check found something that stops steadyfit from working. The message has the cause and the remedy."""


class CheckWarning(SteadyfitError):
    """A check found something that works, but may not be what was meant."""


class Report:
    """Runs checks and prints their verdicts. `is_healthy` stays true until one fails."""

    def __init__(self) -> None:
        self.is_healthy = True

    def check(self, name: str, check: Callable[[], str], *, may_be_slow: bool = False) -> bool:
        """Run a check, print its verdict, and tell whether it passed. It has a time limit unless it `may_be_slow`."""
        outcome = _in_the_background(check)
        try:
            if not wait([outcome], None if may_be_slow else _TIMEOUT_SECONDS).done:
                raise CheckFailure(
                    f"No answer in {_TIMEOUT_SECONDS} s. See whether its server or disk is frozen or locked."
                )
            verdict, words = "ok", outcome.result()
        except CheckWarning as warning:
            verdict, words = "warning", str(warning)
        except SteadyfitError as error:
            verdict, words = "FAULT", str(error)
        except Exception as error:
            verdict, words = "FAULT", f"The check failed with {type(error).__name__}: {quoted(error)}"
        _print(verdict, name, words)
        self.is_healthy &= verdict != "FAULT"
        return verdict != "FAULT"

    def skip(self, reason: str, *names: str) -> None:
        """Print that these checks were skipped, and why."""
        for name in names:
            _print("skipped", name, reason)


def _in_the_background(check: Callable[[], str]) -> Future[str]:
    """Run a check on a daemon thread. An executor's threads would keep the process from ending if the check hung."""
    outcome: Future[str] = Future()

    def run() -> None:
        try:
            outcome.set_result(check())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def _print(verdict: str, name: str, words: str) -> None:
    print(f"{verdict:8} {name:10} {' '.join(words.split())}", flush=True)
