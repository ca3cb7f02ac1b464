"""Write a user's files: each appears whole or not at all, and replaces another only when asked to."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedRandom
from pathlib import Path
from uuid import uuid4

from steadyfit.base.errors import InputError
from steadyfit.client.bodies import FilePath


@contextmanager
def saving(path: FilePath, overwrite: bool) -> Iterator[BufferedRandom]:
    """Yield a temporary file, which is moved to `path` if the block ends without an error."""
    partial = check_writable(path, overwrite).with_name(f".{uuid4().hex}.partial")
    try:
        with partial.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(check_writable(path, overwrite))  # another program may have made it meanwhile
    finally:
        partial.unlink(missing_ok=True)


def check_writable(path: FilePath, overwrite: bool) -> Path:
    """Return the absolute path, or raise `InputError` if no file may be written there."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is a folder or a device. Give the name of a file.")
    if target.exists() and not overwrite:
        error = InputError(f"{path} exists. Choose another name, or pass overwrite=True.")
        error.code = "file_exists"
        raise error
    if not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
        raise InputError(f"Cannot write {path}: its folder is missing or read-only. Choose another place.")
    return target
