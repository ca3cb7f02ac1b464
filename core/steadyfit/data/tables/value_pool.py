"""The distinct values of several columns, end to end, so that one call of Arrow answers a question for all of them."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steadyfit.base.arrays import Array, Mask

T = TypeVar("T")


class ValuePool:
    """Texts, with what has been found out about them. Every mask has one entry for each text, and is read-only.

    A text's *shape* is that text with a 1 for each digit, except for a 0 that starts a run of digits: -0.025 has the
    shape -0.011. A million numbers have only a few shapes, so testing those is far quicker.
    """

    def __init__(self, values: pa.Array) -> None:
        self.values = values
        self._found: dict[Hashable, Any] = {}

    def once(self, key: Hashable, compute: Callable[["ValuePool"], T]) -> T:
        """Return what `compute` makes of the pool, calling it only the first time that `key` is asked for."""
        if key not in self._found:
            self._found[key] = compute(self)
        found: T = self._found[key]
        return found

    def shaped(self, pattern: str) -> Mask:
        """Return a mask of the texts in whose shape the regular expression is found."""
        return self.once(pattern, lambda pool: pool._by_shape(lambda shapes: pc.match_substring_regex(shapes, pattern)))

    def among(self, words: tuple[str, ...]) -> Mask:
        """Return a mask of the texts that are one of `words`, none of which may hold a digit."""

        def are_words(shapes: pa.Array) -> pa.Array:
            return pc.is_in(shapes, pa.array(words, pa.large_string()))

        return self.once(words, lambda pool: pool._by_shape(are_words))

    def _by_shape(self, test: Callable[[pa.Array], pa.Array]) -> Mask:
        shapes, codes = self._shapes
        passes = np.asarray(test(shapes))
        mask: Mask = passes.take(codes) if passes.any() else np.zeros(len(codes), bool)
        mask.flags.writeable = False
        return mask

    @cached_property
    def _shapes(self) -> tuple[pa.Array, Array]:
        """The distinct shapes, and each text's index into them."""
        starts, text = utf8_of(self.values)
        is_digit = text - np.uint8(ord("0")) < 10
        follows_a_digit = np.zeros(len(text) + 1, bool)
        follows_a_digit[1:] = is_digit
        follows_a_digit[starts] = False
        becomes_one = is_digit & (follows_a_digit[:-1] | (text != ord("0")))
        shaped = text - (text - np.uint8(ord("1"))) * becomes_one
        shapes = pa.LargeStringArray.from_buffers(len(self.values), pa.py_buffer(starts), pa.py_buffer(shaped))
        encoded = shapes.dictionary_encode()
        return encoded.dictionary, encoded.indices.to_numpy().astype(np.min_scalar_type(len(encoded.dictionary)))


def utf8_of(texts: pa.Array) -> tuple[Array, Array]:
    """Return large strings without nulls as int64 offsets [texts + 1], and the uint8 that these point into."""
    if not len(texts):
        return np.zeros(1, np.int64), np.zeros(0, np.uint8)
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    return starts - starts[0], np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]]
