"""A tree net's hierarchy: nested lists of classes."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from steadyfit.base.messages import did_you_mean

# Each member is a class, by label or by number, or a hierarchy of its own.
Hierarchy = tuple[Any, ...]

_MAX_DEPTH = 4
_VEHICLES = (("airplane", "ship"), ("automobile", "truck"))
_ANIMALS = (("bird", ("cat", "dog")), ("frog", ("deer", "horse")))


def as_hierarchy(nested: object, depth: int = 1) -> Hierarchy:
    """Convert nested lists to nested tuples. Raises `ValueError` if they do not form a hierarchy."""
    if not isinstance(nested, list | tuple) or len(nested) < 2:
        raise ValueError(
            "Write a list of two or more branches, each a class or such a list, as in [[cat, dog], ship]. "
            "A class that is alone in its branch needs no list."
        )
    if depth > _MAX_DEPTH:
        raise ValueError(f"Nest the lists at most {_MAX_DEPTH} deep.")
    if not all(isinstance(branch, list | tuple | str) or type(branch) is int for branch in nested):
        raise ValueError("Name each class by its label or its number. Put a label such as true or 1.5 in quotes.")
    return tuple(branch if isinstance(branch, str | int) else as_hierarchy(branch, depth + 1) for branch in nested)


def leaves(branch: Any) -> list[Any]:
    """Return all the classes under a branch, from left to right."""
    return [leaf for part in branch for leaf in leaves(part)] if isinstance(branch, tuple) else [branch]


def default_hierarchy(labels: Sequence[str], levels: int) -> Hierarchy:
    """Return vehicles and animals for CIFAR-10's classes, and for any others an even split in their order."""
    if sorted(labels) == sorted(leaves((_VEHICLES, _ANIMALS))):
        groups = (_VEHICLES, _ANIMALS)
        return groups if levels == 4 else tuple(tuple(sorted(leaves(group))) for group in groups)
    return _even_split(labels, levels)


def hierarchy_faults(hierarchy: Hierarchy, labels: Sequence[str], levels: int) -> Iterator[str]:
    """Yield a message for each fault: too many levels, or a class that is unknown, missing or repeated."""
    if _depth(hierarchy) > levels:
        yield f"A tree of {levels} levels is a list of groups of classes. Flatten the groups, or set `levels: 4`."
    named = Counter(_class_number(leaf, labels) for leaf in leaves(hierarchy))
    for leaf in [leaf for leaf in leaves(hierarchy) if _class_number(leaf, labels) is None][:1]:
        hint = did_you_mean(str(leaf), labels)
        yield f"The data set has no class {leaf!r}.{hint} Its classes are: {_listing(labels)}."
        return
    if missing := [label for number, label in enumerate(labels) if not named[number]]:
        yield f"The hierarchy misses these classes: {_listing(missing)}. Give each class one place."
    if repeated := [label for number, label in enumerate(labels) if named[number] > 1]:
        yield f"These classes have several places: {_listing(repeated)}. Give each class one place."


def numbered(hierarchy: Hierarchy, labels: Sequence[str]) -> Hierarchy:
    """Return the same hierarchy with each class replaced by its number."""
    return tuple(
        numbered(part, labels) if isinstance(part, tuple) else _class_number(part, labels) for part in hierarchy
    )


def _class_number(leaf: str | int, labels: Sequence[str]) -> int | None:
    """Return the number of the class that a leaf names by label or by position, or None if it names none."""
    if str(leaf) in labels:
        return labels.index(str(leaf))
    # Where the labels are numbers themselves, a number that is none of them is a mistake and not a position.
    by_position = isinstance(leaf, int) and not any(label.isdigit() for label in labels)
    return int(leaf) if by_position and leaf in range(len(labels)) else None


def _depth(branch: Any) -> int:
    return 1 + max(map(_depth, branch)) if isinstance(branch, tuple) else 0


def _even_split(labels: Sequence[str], levels: int) -> Hierarchy:
    if levels == 1 or len(labels) == 2:
        return tuple(labels)
    middle = math.ceil(len(labels) / 2)
    return tuple(
        half[0] if len(half) == 1 else _even_split(half, levels - 1) for half in (labels[:middle], labels[middle:])
    )


def _listing(labels: Sequence[str]) -> str:
    return ", ".join(labels[:20]) + (f" and {len(labels) - 20} more" if len(labels) > 20 else "")
