"""Check this machine's settings, home folder and torch."""

import os
import shutil
import stat
import tempfile
import threading
from difflib import get_close_matches
from pathlib import Path

from pydantic import ValidationError

from steadyfit.base.messages import gigabytes
from steadyfit_cli.doctor.report import CheckFailure, CheckWarning
from steadyfit_store.artifacts import is_disk_full
from steadyfit_store.settings import Settings
from steadyfit_worker.machine import find_gpus, try_torch

_PREFIX = "STEADYFIT_"
_MIN_FREE_BYTES = 10**9


def check_settings() -> str:
    """Check that the STEADYFIT_ variables are valid, and warn of one that seems to be misspelled."""
    try:
        settings = Settings()
    except ValidationError as failure:
        faults = (f"{_PREFIX}{str(error['loc'][0]).upper()}: {error['msg']}." for error in failure.errors())
        raise CheckFailure(" ".join(faults)) from None
    warnings = []
    for name in sorted(name.removeprefix(_PREFIX).lower() for name in os.environ if name.startswith(_PREFIX)):
        if name not in Settings.model_fields and (near := get_close_matches(name, list(Settings.model_fields), 1, 0.8)):
            warnings.append(f"{_PREFIX}{name.upper()} is ignored. Did you mean {_PREFIX}{near[0].upper()}?")
    if settings.data_dir and not settings.data_dir.is_dir():
        warnings.append(f"{settings.data_dir} is no folder, so nothing is found there. Correct STEADYFIT_DATA_DIR.")
    if warnings:
        raise CheckWarning(" ".join(warnings))
    return "A lab, since there is a broker." if settings.broker_url else "The embedded service."


def check_home(settings: Settings) -> str:
    """Check the folder STEADYFIT_HOME."""
    return check_folder(settings.home, "STEADYFIT_HOME")


def check_folder(folder: Path, variable: str) -> str:
    """Check that a folder is writable, has room, and is closed to other users. `variable` is its setting.

    One that is yet to be made is judged by the folder that it will be made in.
    """
    try:
        there = next(each for each in (folder, *folder.parents) if each.exists())
        tempfile.TemporaryFile(dir=there).close()
    except OSError as error:
        remedy = "Make room" if is_disk_full(error) else "Make it a folder of this user's"
        raise CheckFailure(
            f"{folder} cannot be written to: {error.strerror}. {remedy}, or change {variable}."
        ) from None
    faults, free = [], shutil.disk_usage(there).free
    if free < _MIN_FREE_BYTES:
        faults.append(f"The disk of {folder} has only {gigabytes(free)} free. Make room, or change {variable}.")
    if there == folder and _is_open_to_all(folder):
        exposed = f"{folder} is for private data, and every user of this machine can enter it. Run `chmod 700` on it."
        if not faults and not any(folder.iterdir()):
            raise CheckWarning(exposed)
        faults.append(exposed)
    if faults:
        raise CheckFailure(" ".join(faults))
    return f"{folder} {'is writable' if there == folder else 'will be made on first use'}, with {gigabytes(free)} free."


def _is_open_to_all(folder: Path) -> bool:
    """Tell whether every user of the machine may enter the folder and all those above it."""
    real = folder.resolve()
    return os.name == "posix" and all(each.stat().st_mode & stat.S_IXOTH for each in (real, *real.parents))


def check_torch() -> str:
    """Check that torch loads, and computes on the device that jobs would use, as a starting worker does."""
    try:
        settings = Settings()
    except ValidationError:  # the check of the settings has said so
        settings = Settings.model_construct()
    gpus, found = find_gpus(settings, threading.Event()), try_torch(threading.Event())
    words = "{versions[torch]} computes on {device} ({device_name}) with {threads} thread(s).".format(**found)
    if gpus.is_fault:
        raise CheckWarning(f"{words} It cannot use the GPU: {gpus.reason}.")
    return words
