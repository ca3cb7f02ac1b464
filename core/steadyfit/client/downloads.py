"""Files from the service, which appear whole or not at all."""

import hashlib
from pathlib import Path
from typing import Any

from steadyfit.base.errors import DownloadError
from steadyfit.client.bodies import FilePath, given
from steadyfit.client.connection import Connection
from steadyfit.client.problems import Interrupted, coded
from steadyfit.client.retries import with_retries
from steadyfit.client.saving import saving

# A report of a large sweep is drawn before its first byte is sent.
_SILENCE_SECONDS = 600


def download(
    connection: Connection, route: str, path: FilePath, overwrite: bool, sha256: str | None = None, **params: Any
) -> Path:
    """One that is cut off goes on where it stopped, if the route allows that."""

    def fetch() -> None:
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={file.tell()}-"} if file.tell() else {})
        with connection.stream("GET", route, _SILENCE_SECONDS, params=given(**params), headers=headers) as response:
            if response.status_code != 206:
                file.seek(0)
                file.truncate()
            for chunk in response.iter_bytes():
                file.write(chunk)

    with saving(path, overwrite) as file:
        while True:
            received = file.tell()
            try:
                with_retries(fetch)
                break
            except Interrupted:
                if file.tell() <= received:
                    raise
        file.seek(0)
        if sha256 and hashlib.file_digest(file, "sha256").hexdigest() != sha256:
            reason = "The file does not have the release's hash, so it was not kept. Try again."
            raise coded(DownloadError(reason), "hash_mismatch")
    return Path(path).expanduser()
