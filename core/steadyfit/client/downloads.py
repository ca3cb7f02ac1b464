"""Download files from the service, so that each appears whole or not at all."""

import hashlib
from pathlib import Path
from typing import Any

from steadyfit.base.errors import DownloadError
from steadyfit.client.bodies import FilePath, without_none
from steadyfit.client.connection import Connection
from steadyfit.client.problems import Interrupted, with_code
from steadyfit.client.retries import with_retries
from steadyfit.client.saving import saving

# A report of a large sweep is drawn before its first byte is sent.
_READ_TIMEOUT_SECONDS = 600


def download(
    connection: Connection, route: str, path: FilePath, overwrite: bool, sha256: str | None = None, **params: Any
) -> Path:
    """Save what `route` answers at `path`, and return the path. With `sha256`, keep the file only if it matches.

    A download that is cut off goes on where it stopped, if the route allows that, for as long as it makes progress.
    """

    def fetch() -> None:
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={file.tell()}-"} if file.tell() else {})
        with connection.stream(
            "GET", route, _READ_TIMEOUT_SECONDS, params=without_none(**params), headers=headers
        ) as response:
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
            raise with_code(DownloadError(reason), "hash_mismatch")
    return Path(path).expanduser()
