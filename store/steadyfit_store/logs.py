"""The log on stderr: one JSON object a line, or readable lines on a terminal. Modules write to it with `logging`."""

import logging
import re
import sys
import threading
from contextlib import AbstractContextManager
from typing import Any

from structlog import contextvars, processors, stdlib
from structlog.typing import EventDict

log = logging.getLogger(__name__)

# Of all others only warnings are kept: Celery, for one, has two lines for each wake-up.
_LOGGED_AT_INFO = ("steadyfit_app", "steadyfit_cli", "steadyfit_store", "steadyfit_worker", "uvicorn.error")
# These bring a handler of their own, which writes plain text.
_WITH_OWN_HANDLER = ("huggingface_hub", "torch")
_LEADING_KEYS = ("time", "level", "logger", "message")
_SECRET = re.compile(
    r"""(?<=://) \S{1,300} (?=@)                                    # a URL's user and password
      | steadyfit_[\w-]{43,}                                        # a token
      | (?: (?<=password=) | (?<=signature=) | (?<=credential=) | (?<=token=) ) [^\s&]+""",
    re.VERBOSE | re.IGNORECASE,
)


def configure_logs(**fields: object) -> None:
    """Set up logging, once in each process. Every line that it writes, in any thread, gets these fields."""

    def arrange(_: Any, __: str, entry: EventDict) -> EventDict:
        entry["message"] = entry.pop("event").rstrip()
        if "exception" in entry:
            entry["traceback"] = entry.pop("exception")
        ordered = {name: entry[name] for name in _LEADING_KEYS} | fields | dict(entry)
        return {name: _SECRET.sub("***", v) if isinstance(v, str) else v for name, v in ordered.items()}

    steps: list[Any] = [
        contextvars.merge_contextvars,
        processors.TimeStamper("iso", key="time"),
        stdlib.add_log_level,
        stdlib.add_logger_name,
        processors.format_exc_info,
        stdlib.ProcessorFormatter.remove_processors_meta,
        arrange,
        _format_for_terminal if sys.stderr.isatty() else processors.JSONRenderer(),
    ]
    handler = logging.StreamHandler()
    handler.setFormatter(stdlib.ProcessorFormatter(processors=steps))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for name in _LOGGED_AT_INFO:
        logging.getLogger(name).setLevel(logging.INFO)
    for name in _WITH_OWN_HANDLER:
        logging.getLogger(name).handlers.clear()
        logging.getLogger(name).propagate = True
    logging.captureWarnings(True)
    sys.excepthook = lambda _, error, __: log.critical("Unexpected error", exc_info=error)
    threading.excepthook = lambda failure: log.critical("Unexpected error in a thread", exc_info=failure.exc_value)


def about(**fields: object) -> AbstractContextManager[None]:
    """Add these fields to the lines that this thread or task logs within the block."""
    return contextvars.bound_contextvars(**fields)


def _format_for_terminal(_: Any, __: str, entry: EventDict) -> str:
    time, level, logger, message = (entry.pop(name) for name in _LEADING_KEYS)
    traceback = entry.pop("traceback", "")
    fields = "".join(f" {name}={value}" for name, value in entry.items())
    head = _escaped(f"{time[:19]}Z {level:<7} {message} [{logger}]{fields}")
    # Indented, since an error's text may be a user's, and must not pass for a line of its own.
    return "\n".join([head, *(f"    {_escaped(line)}" for line in traceback.splitlines())])


def _escaped(text: str) -> str:
    """Return the text with each unprintable character written as an escape sequence."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
