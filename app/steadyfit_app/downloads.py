"""Stream stored files as responses, whole or from where a client resumes."""

import re
from itertools import chain
from typing import Annotated

from fastapi import Depends, Request
from fastapi.responses import StreamingResponse

from steadyfit_app.context import TheService
from steadyfit_app.csv_files import attachment

# What a client sends to resume. Any other Range may be ignored, and is.
_RANGE = re.compile(r"bytes=([0-9]{1,18})-([0-9]{0,18})")


class _Download:
    """A dependency that streams an artifact. Call it outside any transaction, since it waits for the storage."""

    def __init__(self, request: Request, service: TheService) -> None:
        self._range, self._artifacts = _RANGE.fullmatch(request.headers.get("range", "")), service.store.artifacts

    def __call__(self, key: str, filename: str, media_type: str = "application/octet-stream") -> StreamingResponse:
        size = self._artifacts.size(key)
        part = range(int(self._range[1]), min(int(self._range[2] or size) + 1, size)) if self._range else None
        span = part or range(size)
        headers = {
            "Content-Length": str(len(span)),
            **attachment(filename),
            "Accept-Ranges": "bytes",
        }
        if part:
            headers["Content-Range"] = f"bytes {part[0]}-{part[-1]}/{size}"
        chunks = self._artifacts.chunks(key, span)
        first = next(chunks, b"")  # while a failure can still be answered with its status
        return StreamingResponse(chain([first], chunks), 206 if part else 200, headers, media_type)


Download = Annotated[_Download, Depends()]
