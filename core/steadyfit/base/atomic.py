"""Files that appear whole or not at all."""

import errno
import glob
import io
import os
import shutil
from pathlib import Path
from typing import IO
from uuid import uuid4

# Left free on the disk, up to a twentieth of it, so that a database beside the files can still record the failure.
_RESERVE_BYTES = 2**28
_CHUNK_BYTES = 2**20


def write_atomically(path: Path, content: bytes | IO[bytes]) -> None:
    """Write bytes, or all of an open file, to `path`, so that no reader and no crash ever finds a part there."""
    source = io.BytesIO(content) if isinstance(content, bytes) else content
    size = source.seek(0, os.SEEK_END)
    source.seek(0)
    path.parent.mkdir(parents=True, exist_ok=True)
    disk = shutil.disk_usage(path.parent)
    if disk.total and disk.free - size < min(_RESERVE_BYTES, disk.total // 20):
        raise OSError(errno.ENOSPC, f"No room for {size:,} bytes", str(path.parent))
    partial = path.with_name(f".{path.name}.{uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            shutil.copyfileobj(source, file, _CHUNK_BYTES)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial(path: Path) -> None:
    """Remove the temporary files that a killed process left while it was writing to `path`."""
    for partial in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        partial.unlink(missing_ok=True)
