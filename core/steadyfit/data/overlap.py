"""Whether rows that are said to be public are the private ones."""

from collections import Counter

from steadyfit.data.dataset import Rows
from steadyfit.errors import DataError


def check_public_rows(private: Rows, public: Rows | None) -> None:
    """Different people have equal rows by chance, about as often as the private rows have twins among themselves."""
    if public is None:
        return
    counts = Counter(hash(row.tobytes()) for row in private.x)
    chance = sum(count for count in counts.values() if count > 1) / len(private)
    shared = sum(hash(row.tobytes()) in counts for row in public.x)
    if shared >= 10 and chance < 0.8 and shared / len(public) > (1 + chance) / 2:
        raise DataError(
            f"{shared:,} of the {len(public):,} rows of `public_file` are in `file` too, and a row cannot be both "
            "public and private. Take them out of `file`."
        )
