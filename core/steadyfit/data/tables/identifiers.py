"""Tell ids and codes from measurements. Each rule goes by many rows, so that `everyone` can use it too."""

import re

import numpy as np

from steadyfit.base.arrays import Array, Mask
from steadyfit.data.tables.cells import Cells
from steadyfit.data.tables.units import amounts_of

ID_NAME = r"(^|[ _.-])(?i:id)$|[a-z]I[dD]$"
# What R and pandas call the row names that they read back from a file.
_ROW_NAMES = r"(?i:row[._ ]?(names?|id|num|number))|rn|X?\.\.\.\d+|Unnamed(: |\.\.)\d+(\.\d+)*|level_0"
# These are names of features too.
_MAYBE_ROW_NAMES = r"X(\.\d+|\.[xy]|_?\d+)?|x|x1|V1|Var\.?1|Column1|\.?(?i:row|index)"
_CODE = r"^([A-Z][\w./ -]*\d[A-Z]*|\d{4,}[A-Z]{1,2}|\d[\w/-]*[-/_]\w*[A-Z]\w*)$"
_IN_WORDS = r"^[A-Z][a-z]+\.? \d{1,3}$"


def whole_numbers(cells: Cells) -> Array | None:
    """Return the distinct whole numbers in the rows' order, or None unless nearly all values are such or their copies.

    R names the copies of row 896 as 896.1, 896.2 and so on.
    """
    is_whole = cells.shaped(r"^[0-9]{1,19}(\.0)?$")
    if 2 * np.count_nonzero(is_whole) < len(cells.values):
        return None
    whole = [text.removesuffix(".0") for text in cells.values.filter(is_whole).to_pylist()]
    known, with_suffix = set(whole), cells.values.filter(cells.shaped(r"^[0-9]+\.[1-9]$")).to_pylist()
    copies = sum(text[:-2] in known for text in with_suffix)
    return np.array([*map(int, whole)], np.uint64) if len(whole) + copies >= 0.9 * len(cells.values) else None


def is_named_as_an_id(name: str, numbers: Array) -> bool:
    """Tell whether a column's name shows that its distinct whole `numbers`, in the rows' order, are ids or row names.

    Under a name such as X they must also mostly rise, or lie so close that chance would have repeated one.
    """
    if re.search(ID_NAME, name) or re.fullmatch(_ROW_NAMES, name):
        return True
    if not re.fullmatch(_MAYBE_ROW_NAMES, name):
        return False
    return bool((numbers[1:] > numbers[:-1]).mean() >= 0.9 or np.median(np.diff(np.sort(numbers))) <= len(numbers) / 15)


def codes_among_numbers(cells: Cells, present: Mask) -> Mask:
    """Return a mask of the values such as A/5 21171 or 85123A, or of none unless they are most of the text."""
    if not np.count_nonzero(coded := present & cells.shaped(_CODE)):
        return coded
    text = present & ~amounts_of(cells).bare.numeric
    codes = text & coded & ~cells.shaped(_IN_WORDS)
    return codes if 2 * np.count_nonzero(codes) > np.count_nonzero(text) else np.zeros(len(codes), bool)
