"""Turn the bytes of a user's file into text."""

import io
import re
from collections.abc import Sequence
from itertools import islice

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
# A few accents fit several Latin code pages about as well, and most such files are Western.
_PRIOR_WEIGHTS: dict[str | None, float] = {"cp1252": 1.5}
_SAMPLE_LINES = 2000


class NotTextError(ValueError):
    """The bytes are binary data, or text in an encoding that was not offered."""


def open_text(content: bytes, encodings: Sequence[str]) -> io.TextIOWrapper:
    """Open `content` in the one of `encodings` that chardet finds likeliest.

    The stream's `encoding` names the choice. Line ends are left as they are. Raises `NotTextError`, or a
    `UnicodeDecodeError` with the position of the first byte that does not fit.
    """
    # chardet weighs only its first 16 KB, where a table's digits would drown the few words that tell. A wrong guess
    # would give the table another ledger. UTF-16 and UTF-32, which have NULs, cannot be cut into cells as bytes.
    sample = content if b"\0" in content[:1000] else b" ".join(dict.fromkeys(non_ascii_cells(content)))
    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=max(len(sample), 1),
        include_encodings=encodings,
        no_match_encoding=encodings[0],
        prefer_superset=False,
        compat_names=False,
    )
    encoding = max(guesses, key=lambda guess: guess["confidence"] * _PRIOR_WEIGHTS.get(guess["encoding"], 1))[
        "encoding"
    ]
    if encoding is None:
        raise NotTextError
    content.decode(encoding)  # the stream would fail only midway, with a position within its buffer
    return io.TextIOWrapper(io.BytesIO(content), encoding, newline="")


def non_ascii_cells(content: bytes) -> list[bytes]:
    """Return the cells that are not ASCII, from the first lines that have any."""
    lines = islice((line for line in io.BytesIO(content) if not line.isascii()), _SAMPLE_LINES)
    return [cell for line in lines for cell in re.split(rb'[\t\r\n",;]', line) if not cell.isascii()]


def line_of(error: UnicodeDecodeError) -> int:
    """Return the number, from 1, of the line that could not be decoded."""
    return error.object.count(b"\n", 0, error.start) + 1
