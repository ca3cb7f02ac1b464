"""Find an experiment, a sweep or other work by its id, the start of its id, or its name."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from steadyfit.base.errors import InputError, RefusedError
from steadyfit.base.messages import printable
from steadyfit.client.answers import Answer, Kind, kind_of, noun
from steadyfit.client.connection import Connection, path_of
from steadyfit.client.problems import with_code

Reference: TypeAlias = str | Answer

RUNS: tuple[Kind, ...] = ("experiments", "sweeps")
WORK: tuple[Kind, ...] = (*RUNS, "releases", "privatizations", "audits", "dp-baselines", "privacy-curves")

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_PREFIX = re.compile(r"[0-9a-f][0-9a-f-]{3,}")
_MAX_CHOICES = 20
_LONGEST_NAME = 200


def route_of(work: Answer, *rest: str) -> str:
    """Return the URL path of the work that an answer describes, with `rest` appended."""
    return path_of(kind_of(work) or "", work, *rest)


def locate(connection: Connection, reference: Reference, kinds: Sequence[Kind]) -> Answer:
    """Return the one resource of these `kinds` that `reference` names, or raise an error that lists the choices.

    An answer that knows its kind is returned as it is, so it may be out of date.
    """
    wanted = " or ".join(map(noun, kinds if len(kinds) < len(WORK) else RUNS))
    if isinstance(reference, Answer) and kind_of(reference) in kinds:
        return reference
    text: Any = reference.get("id") if isinstance(reference, dict) else reference
    if not (isinstance(text, str) and text):
        raise InputError(f"Give the id or name of the {wanted}, or the service's answer about it.")
    order = sorted(WORK, key=lambda kind: kind not in kinds)
    found = _by_id(connection, text, order) if _ID.fullmatch(text) else []
    found = found or _by_prefix_or_name(connection, text, [kind for kind in order if kind in (*kinds, *RUNS)])
    fitting = [each for each in found if kind_of(each) in kinds]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        lines = [f"{each.id}  {noun(kind_of(each))}, {each.status}, made {each.created_at[:16]}" for each in fitting]
        raise ambiguous(f"{text!r} could mean any of these. Give more of the id:", lines)
    if found:
        hint = " Its ranking, or `steadyfit best`, names an experiment." if kind_of(found[0]) == "sweeps" else ""
        raise InputError(f"{text!r} is one of the {noun(kind_of(found[0]))}s, and this takes one {wanted}.{hint}")
    raise RefusedError(f"There is no {wanted} {text!r}. Give an id, its first 4 or more characters, or a whole name.")


def ambiguous(question: str, choices: Sequence[str]) -> Exception:
    """Return the error for a reference that fits several things, with a line for each choice."""
    rest = ["and more"] * (len(choices) > _MAX_CHOICES)
    return with_code(InputError("\n  ".join([question, *choices[:_MAX_CHOICES], *rest])), "ambiguous")


def _by_id(connection: Connection, text: str, kinds: Sequence[Kind]) -> list[Answer]:
    """Look for the id among each kind in turn, and return a list of one resource or none.

    A `release` token is refused all other kinds, which matters only if the id is no release's.
    """
    forbidden = None
    for kind in kinds:
        try:
            return [connection.get(path_of(kind, text), kind)]
        except RefusedError as error:
            if error.code not in ("not_found", "forbidden"):
                raise
            forbidden = error if error.code == "forbidden" else forbidden
    if forbidden and kinds[0] != "releases":
        raise forbidden
    return []


def _by_prefix_or_name(connection: Connection, text: str, kinds: Sequence[Kind]) -> list[Answer]:
    """Return the resources whose name is `text`, or whose id starts with it."""
    prefix = text if _PREFIX.fullmatch(text) else None
    found: list[Answer] = []
    # A `release` token may list nothing but releases.
    with _ignoring(*["forbidden"] * ("releases" in kinds and prefix is not None)):
        found += connection.items("/v1/sweeps", "sweeps")
        if printable(text) == text and len(quoted := json.dumps(text, ensure_ascii=False)) <= 3 * _LONGEST_NAME:
            found += connection.items("/v1/experiments", "experiments", _MAX_CHOICES + 1, filter=f"name={quoted}")
        if prefix:
            found += connection.items("/v1/experiments", "experiments", filter=f"id~{prefix}")
    if "releases" in kinds and prefix:
        found += connection.items("/v1/releases", "releases")
    matching = [each for each in found if each.get("name") == text or (prefix and each.id.startswith(prefix))]
    unique = list({each.id: each for each in matching}.values())
    if len(unique) == 1 and kind_of(unique[0]) == "sweeps":  # a list's entry lacks the sweep's experiments
        return [connection.get(route_of(unique[0]), "sweeps")]
    return unique


@contextmanager
def _ignoring(*codes: str) -> Iterator[None]:
    """Suppress a `RefusedError` that has one of these codes."""
    try:
        yield
    except RefusedError as error:
        if error.code not in codes:
            raise
