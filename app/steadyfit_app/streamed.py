"""Answer with a list of any length, as JSON or as a CSV file, without holding it in memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from steadyfit.base.csv_text import csv_lines
from steadyfit_app.csv_files import attachment

_CHUNK_BYTES = 2**18


def streamed_page(items: Iterable[object]) -> StreamingResponse:
    """Return all the items as the JSON of one `Page`."""
    listed = (b"," * (position > 0) + to_json(item, inf_nan_mode="null") for position, item in enumerate(items))
    pieces = chain([b'{"items":['], listed, [b'],"next":null}'])
    return StreamingResponse(_chunks(pieces), media_type="application/json")


def streamed_csv(filename: str, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> StreamingResponse:
    """Return what `csv_file` does."""
    lines = chain([columns], ([row[column] for column in columns] for row in rows))
    pieces = (csv_lines([line]).encode() for line in lines)
    return StreamingResponse(_chunks(pieces), headers=attachment(filename), media_type="text/csv")


def _chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Join small pieces, since each chunk is handed from a thread to the event loop."""
    chunk = bytearray()
    for piece in pieces:
        chunk += piece
        if len(chunk) >= _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)
