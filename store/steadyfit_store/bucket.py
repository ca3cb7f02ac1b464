"""Artifacts on an S3-compatible server. The standard AWS_* variables give its address and the credentials."""

import asyncio
import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import aiohttp
from botocore import exceptions as boto
from s3fs import S3FileSystem

from steadyfit_store.artifacts import Artifacts, StorageRefusedError, StorageUnavailableError

_CONNECT_SECONDS = 3
_SILENT_SECONDS = 10
_SLOWEST_BYTES_A_SECOND = 2**19
_PART_BYTES = 2**24
_CREDENTIALS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
_RENEW = f"Renew AWS_SESSION_TOKEN with {_CREDENTIALS}, and restart; or use keys that do not expire"
# By default botocore adds CRC32 headers and trailers, which older servers refuse, or store as part of the file.
_CHECKSUMS = {"request_checksum_calculation": "when_required", "response_checksum_validation": "when_required"}
_NO_ANSWER = (boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError, aiohttp.ClientError, OSError)


def _path_of(file: IO[bytes]) -> Path:
    """Return a path at which an open file, which may have no name, can be read from its start."""
    number = file.fileno()  # which puts a spooled file on the disk
    file.seek(0)
    return Path(file.name if isinstance(file.name, str) else f"/dev/fd/{number}")


class _S3Files(S3FileSystem):  # type: ignore[misc]
    retries = 1  # it is for the caller to wait: a job does, and a request does not

    @staticmethod
    def close_session(loop: asyncio.AbstractEventLoop, client: Any) -> None:
        """Close the client on its own event loop. s3fs takes whichever is running, which may be the API's."""
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(client.__aexit__(None, None, None), loop).result(0.1)


class Bucket(Artifacts):
    """Artifacts at `s3://bucket/prefix`. Its connections do not survive a fork. `local` downloads into `spool`."""

    def __init__(self, url: str, spool: Path) -> None:
        timeouts = {"connect_timeout": _CONNECT_SECONDS, "read_timeout": _SILENT_SECONDS}
        files = _S3Files(
            skip_instance_cache=True,
            use_listings_cache=False,  # other processes write too
            max_concurrency=4,
            config_kwargs={**timeouts, **_CHECKSUMS, "retries": {"total_max_attempts": 1}},
        )
        super().__init__(files, url.removeprefix("s3://"), url)
        self._spool = spool

    def put(self, key: str, content: bytes | IO[bytes]) -> None:
        size = len(content) if isinstance(content, bytes) else content.seek(0, os.SEEK_END)
        # The read timeout starts only when all is sent, which it never is to a server that has frozen.
        seconds = _SILENT_SECONDS + size / _SLOWEST_BYTES_A_SECOND
        with self._translating_errors():
            if isinstance(content, bytes):
                self._files.pipe_file(self._path(key), content, chunksize=_PART_BYTES, timeout=seconds)
            else:  # one part at a time, so that no more is in memory
                source = str(_path_of(content))
                self._files.put_file(source, self._path(key), chunksize=_PART_BYTES, max_concurrency=1, timeout=seconds)

    @contextmanager
    def local(self, key: str) -> Iterator[Path]:
        # A file with no name, so that a job that is killed leaves no private data behind.
        with tempfile.TemporaryFile(dir=self._spool) as file:
            file.writelines(self.chunks(key, range(self.size(key))))
            yield _path_of(file)

    def discard(self, key: str) -> None:
        # One by one, since s3fs does not report the files that a bulk deletion leaves.
        with self._translating_errors():
            for path in self._files.find(self._path(key)):
                self._files.rm_file(path)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        """Turn the libraries' errors into ours, without their text, which may quote a key or a password."""
        try:
            yield
        except (boto.BotoCoreError, boto.ClientError, aiohttp.ClientError, OSError, ValueError) as error:
            refusal = error if isinstance(error, boto.ClientError) else error.__cause__
            if isinstance(refusal, boto.ClientError):
                status = refusal.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
                raise self._error_for_response(status, refusal.response["Error"].get("Code") or str(status)) from None
            if isinstance(error, FileNotFoundError):
                raise
            raise self._error_without_response(error) from None
        except RuntimeError as error:  # botocore has no class for credentials that are past their stated end
            if "credentials are still expired" not in str(error):
                raise
            raise self._refused("the credentials have expired", _RENEW) from None

    def _error_for_response(self, status: int, code: str) -> Exception:
        """Return our error for the HTTP status and the S3 error code that the server answered with."""
        if status == 507 or "Quota" in code or "StorageFull" in code:
            return OSError(errno.ENOSPC, f"No room on the server ({code})", self.place)
        if status == 501:
            remedy = "Upgrade it, or check that AWS_ENDPOINT_URL names its S3 port and not another service or a proxy"
            return self._refused(f"the server does not implement a request that is needed ({code})", remedy)
        if code in ("ExpiredToken", "TokenRefreshRequired", "InvalidToken"):
            return self._refused(f"the session token has expired or is not valid ({code})", _RENEW)
        if code == "RequestTimeTooSkewed":
            return self._refused("this machine's clock and the server's are far apart", "Set both to the right time")
        if status >= 500 or status in (408, 429) or code == "RequestTimeout":
            return StorageUnavailableError(
                f"The server of {self.place} is failing ({code}). See its log, and whether it has room."
            )
        if code == "NoSuchBucket":
            return self._refused("there is no such bucket", "Create it, or correct STEADYFIT_ARTIFACTS_URL")
        if status == 404:
            return FileNotFoundError(errno.ENOENT, "Not found. Check AWS_ENDPOINT_URL", self.place)
        if status in (401, 403):
            remedy = f"Check {_CREDENTIALS}, that they have not expired, and that they may list, read, write and delete"
            return self._refused(f"the server refused the credentials ({code})", remedy)
        # The answer to a HEAD request has no body, so there an expired token is a bare 400.
        remedy = "Check AWS_ENDPOINT_URL and AWS_DEFAULT_REGION, and that any AWS_SESSION_TOKEN has not expired"
        return self._refused(f"the server answered {code}", remedy)

    def _error_without_response(self, error: Exception) -> Exception:
        """Return our error for a request that could not be made, or that got no answer."""
        if isinstance(error, boto.NoCredentialsError | boto.PartialCredentialsError):
            return self._refused("there are no credentials", f"Set {_CREDENTIALS}")
        if isinstance(error, boto.SSLError):
            return self._refused("TLS failed", "Check the scheme of AWS_ENDPOINT_URL, and AWS_CA_BUNDLE")
        if isinstance(error, _NO_ANSWER):
            return StorageUnavailableError(
                f"The server of {self.place} is not answering ({type(error).__name__}). Start it, or check "
                "AWS_ENDPOINT_URL."
            )
        remedy = "Check the AWS_* variables, and that AWS_ENDPOINT_URL has the form https://HOST:PORT"
        return self._refused(f"no request could be made ({type(error).__name__})", remedy)

    def _refused(self, cause: str, remedy: str) -> StorageRefusedError:
        return StorageRefusedError(f"The artifacts in {self.place} cannot be used: {cause}. {remedy}.")
