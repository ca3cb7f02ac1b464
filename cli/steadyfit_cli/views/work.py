"""What all work has in common."""

import re

from steadyfit.client.answers import Answer, kind_of, noun
from steadyfit_cli.wording import local_time


def standing(work: Answer) -> dict[str, object]:
    return {
        noun(kind_of(work)): work.id,
        "name": work.get("name"),
        "status": work.status,
        "waits for": work.waiting_for and with_commands(work.waiting_for),
        "error": work.error and f"{work.error.code}: {work.error.detail}",
        "created": local_time(work.created_at),
        "finished": local_time(work.finished_at),
    }


def with_commands(message: str) -> str:
    """The service and the library name routes and arguments, where here there are commands and options."""
    message = re.sub(r"GET /v1/(fields|datasets|presets|sweeps|releases|workers)(?![\w/])", r"`steadyfit \1`", message)
    message = re.sub(r"protects=(\w+)&budget=", r"--protects \1 --budget ", message)
    return message.replace("pass overwrite=True", "add --overwrite")
