"""Work that a worker repeats for as long as it lives."""

import logging
import threading
from collections.abc import Callable

from steadyfit_store.artifacts import StorageUnavailableError
from steadyfit_store.database import OUTAGE

log = logging.getLogger(__name__)


def start_repeating(step: Callable[[], None], seconds: float, stopping: threading.Event) -> threading.Thread:
    """Call `step` in a thread, `seconds` apart, until `stopping` is set. No error ends the loop."""

    def repeat() -> None:
        while not stopping.is_set():
            try:
                step()
            except OUTAGE as error:
                log.warning("The database is not answering: %s", error.orig)
                stopping.wait(1)
            except StorageUnavailableError as error:
                log.warning("%s", error)
                stopping.wait(1)
            except Exception:
                log.exception("Unexpected error; trying again")
                stopping.wait(1)
            stopping.wait(seconds)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    return thread
