"""Round numbers to the 15 digits that a spreadsheet keeps. NumPy writes 7.4 as 7.400000000000000355e+00.

The results are exactly those of Python's format `.14e`, which is slow and so takes only the doubtful cases.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steadyfit.base.arrays import Floats, Mask

_EXACT_POWERS = np.array([float(10**exponent) for exponent in range(23)])


def rounded(numbers: Floats) -> Floats:
    """Return the float nearest to each number's first 15 digits."""
    digits, powers, is_doubtful = _scaled(numbers)
    result: Floats = np.copysign(digits / powers, numbers)
    result[is_doubtful] = [float(f"{number:.14e}") for number in numbers[is_doubtful].tolist()]
    return result


def rounded_digits(numbers: Floats) -> pa.Array:
    """Return each number's first 15 digits as text, with no sign, point or exponent, and perhaps one more zero."""
    digits, _, is_doubtful = _scaled(numbers)
    written = [f"{number:.14e}".partition("e")[0].replace(".", "") for number in np.abs(numbers[is_doubtful]).tolist()]
    texts = pa.array(digits.astype(np.int64)).cast(pa.large_string())
    return pc.replace_with_mask(texts, pa.array(is_doubtful), pa.array(written, pa.large_string()))


def _scaled(numbers: Floats) -> tuple[Floats, Floats, Mask]:
    """Return the digits as a whole number, the power of ten that gave them, and a mask of where they may be wrong.

    The product's own rounding can land on a half, but cannot cross one.
    """
    with np.errstate(all="ignore"):
        powers = _EXACT_POWERS.take((14 - np.floor(np.log10(np.abs(numbers)))).astype(np.int64), mode="clip")
        scaled = np.abs(numbers) * powers
        is_sure = (scaled > 1e14) & (scaled < 1e15) & (scaled - np.floor(scaled) != 0.5)
    return np.where(is_sure, np.rint(scaled), 0), powers, ~is_sure
