"""Detect public or test rows that are copies of the private training rows."""

from collections import Counter

from steadyfit.base.errors import DataError
from steadyfit.data.dataset import Examples


def check_public_rows(private: Examples, public: Examples | None) -> None:
    """Raise `DataError` if most public rows are also private ones, or the other way round."""
    if public is None:
        return
    for some, others, name, other_name in (
        (public, private, "public_file", "file"),
        (private, public, "file", "public_file"),
    ):
        if shared := _count_overlap(some, others):
            raise DataError(
                f"{shared:,} of the {len(some):,} rows of `{name}` are in `{other_name}` too, and a row cannot be both "
                f"public and private. Take them out of `{other_name}`."
            )


def notes_on_test_rows(train: Examples, test: Examples) -> list[str]:
    """Return a warning, in a list, if most test rows are also training rows or the other way round."""
    effect = "test errors will be too small" if train.y.dtype.kind == "f" else "test accuracy will be too high"
    if shared := _count_overlap(test, train):
        return [f"{shared:,} of the {len(test):,} test rows are training rows too, so {effect}."]
    if shared := _count_overlap(train, test):
        return [f"{shared:,} of the {len(train):,} training rows are test rows too, so {effect}."]
    return []


def _count_overlap(some: Examples, others: Examples) -> int:
    """Count the rows of `some` that are in `others`, if that is most of them and more than chance; else return 0.

    Different people have equal rows about as often as `others` have duplicates among themselves. Each of `others`
    matches one row only, or a few public rows would seem to hold a whole table of few distinct ones.
    """
    counts = Counter(hash(row.tobytes()) for row in others.x)
    chance = sum(count for count in counts.values() if count > 1) / len(others)
    shared = (Counter(hash(row.tobytes()) for row in some.x) & counts).total()
    return shared if shared >= 10 and chance < 0.8 and shared / len(some) > (1 + chance) / 2 else 0
