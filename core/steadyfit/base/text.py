"""Turn the bytes of a user's file into text."""

import io
from collections.abc import Sequence

import chardet

UNICODE = ("utf-8", "ascii", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
# What Windows programs save where they save no Unicode. Each further candidate is one more way to guess wrong.
CODE_PAGES = (
    "cp1252",
    "cp1250",
    "cp1251",
    "cp1253",
    "cp1254",
    "cp1255",
    "cp1256",
    "cp932",
    "gb18030",
    "cp949",
    "cp950",
)


class NotTextError(ValueError):
    """The bytes are binary data, or text in an encoding that was not offered."""


def open_text(content: bytes, encodings: Sequence[str]) -> io.TextIOWrapper:
    """Open `content` in the one of `encodings` that fits it best, or in the first if nothing tells them apart.

    The stream's `encoding` names the choice. Line ends are left as they are. Raises `NotTextError`, or a
    `UnicodeDecodeError` with the position of the first byte that does not fit.
    """
    encoding = chardet.detect(
        content,
        max_bytes=max(len(content), 1),
        include_encodings=encodings,
        no_match_encoding=encodings[0],
        prefer_superset=False,
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise NotTextError
    content.decode(encoding)  # the stream would fail only midway, with a position within its buffer
    return io.TextIOWrapper(io.BytesIO(content), encoding, newline="")


def line_of(error: UnicodeDecodeError) -> int:
    """Return the number, from 1, of the line that could not be decoded."""
    return error.object.count(b"\n", 0, error.start) + 1
