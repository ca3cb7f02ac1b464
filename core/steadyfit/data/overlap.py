"""Whether rows that are said to be public, or for a test, are the private ones."""

from collections import Counter

from steadyfit.base.errors import DataError
from steadyfit.data.dataset import Examples


def check_public_rows(private: Examples, public: Examples | None) -> None:
    if public is None:
        return
    for some, others, name, other_name in (
        (public, private, "public_file", "file"),
        (private, public, "file", "public_file"),
    ):
        if shared := _mostly_among(some, others):
            raise DataError(
                f"{shared:,} of the {len(some):,} rows of `{name}` are in `{other_name}` too, and a row cannot be both "
                f"public and private. Take them out of `{other_name}`."
            )


def notes_on_test_rows(train: Examples, test: Examples) -> list[str]:
    if shared := _mostly_among(test, train):
        return [f"{shared:,} of the {len(test):,} test rows are training rows too, so test accuracy will be too high."]
    if shared := _mostly_among(train, test):
        return [f"{shared:,} of the {len(train):,} training rows are test rows too, so test accuracy will be too high."]
    return []


def _mostly_among(some: Examples, others: Examples) -> int:
    """How many are, if that is most of them and no chance; else 0.

    Different people have equal rows about as often as `others` have twins among themselves. Each of `others`
    stands for one row only, or a few public rows would seem to hold a whole table of few distinct ones.
    """
    counts = Counter(hash(row.tobytes()) for row in others.x)
    chance = sum(count for count in counts.values() if count > 1) / len(others)
    shared = (Counter(hash(row.tobytes()) for row in some.x) & counts).total()
    return shared if shared >= 10 and chance < 0.8 and shared / len(some) > (1 + chance) / 2 else 0
