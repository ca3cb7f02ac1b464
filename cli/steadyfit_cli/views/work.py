"""What the views of all kinds of work have in common."""

import re

from steadyfit.client.answers import Answer, kind_of, noun
from steadyfit_cli.wording import local_time


def status_facts(work: Answer) -> dict[str, object]:
    """Return the facts that head the view of any work: its id, name, status, error and times."""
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
    """Rewrite the routes and Python arguments that a message names as this program's commands and options."""
    message = re.sub(r"GET /v1/(fields|datasets|presets|sweeps|releases|workers)(?![\w/])", r"`steadyfit \1`", message)
    message = re.sub(r"protects=(\w+)&budget=", r"--protects \1 --budget ", message)
    message = re.sub(r"protects=\w+&epsilon=([^&]+)&delta=", r"--epsilon \1 --delta ", message)
    return message.replace("pass overwrite=True", "add --overwrite")
