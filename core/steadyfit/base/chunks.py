"""Go through a long sequence a part at a time."""

from collections.abc import Iterator
from typing import Protocol, Self, TypeVar


class _Sliceable(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, part: slice, /) -> Self: ...


_Sequence = TypeVar("_Sequence", bound=_Sliceable)


def chunked(sequence: _Sequence, size: int) -> Iterator[_Sequence]:
    """Yield consecutive slices of `size` items. The last may be shorter."""
    return (sequence[start : start + size] for start in range(0, len(sequence), size))
