"""Whether a release takes the columns of a table, and which. This module loads no table library."""

import math

from steadyfit.releases.file import Manifest
from steadyfit.spec.columns import Feature
from steadyfit.spec.schema import EncodedColumn


def is_table(manifest: Manifest) -> bool:
    """Tell whether the release takes named columns, and not arrays or images."""
    encoding = manifest.private_encoding
    if encoding is None:
        return manifest.encoding is not None
    # `auto` gives narrow arrays the encoding of a table without a header. Their label has a name, and not a position,
    # and the input's shape stays that of the array, where a table's is that of its features.
    was_an_array = not encoding.has_header and encoding.label.name != str(encoding.label.position)
    return not (was_an_array and math.prod(manifest.input_shape) == len(encoding.columns) != encoding.features)


def columns_of(manifest: Manifest) -> tuple[Feature | EncodedColumn, ...]:
    """Return the entries of the release's encoding, or none if it has no encoding. A date has one for each part."""
    if manifest.private_encoding:
        return manifest.private_encoding.columns
    return manifest.encoding.features if manifest.encoding else ()
