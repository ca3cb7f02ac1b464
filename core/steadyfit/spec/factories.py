"""Where a `custom` model's code comes from: the caller of the library, or an installed package. No torch here.

A spec gives only a name, so it can run no code that the operator has not installed for this.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.metadata import EntryPoints, entry_points

from steadyfit.base.errors import FieldError, SpecError
from steadyfit.base.messages import did_you_mean

# Returns an `nn.Module`, which is checked when it is called.
Factory = Callable[..., object]

_GROUP = "steadyfit.models"
_given: ContextVar[Factory | None] = ContextVar("factory", default=None)


@contextmanager
def using_factory(factory: Factory | None) -> Iterator[None]:
    """Within this block, build a `custom` model of any name with `factory`. None leaves it to the entry points."""
    token = _given.set(factory)
    try:
        yield
    finally:
        _given.reset(token)


def name_errors(name: str) -> list[FieldError]:
    """Return an error if no factory was given and not exactly one installed package offers the model `name`."""
    found = _installed().select(name=name)
    if _given.get() is not None or len(found) == 1:
        return []
    if found:
        targets = " and ".join(entry.value for entry in found)
        return [FieldError(("model", "name"), f"Several packages offer {name!r}: {targets}. Uninstall all but one.")]
    names = sorted(_installed().names)
    reason = (
        f"No model {name!r} is installed here.{did_you_mean(name, names)} Installed: {', '.join(names) or 'none'}. "
        f"Install a package with that name among its `{_GROUP}` entry points and restart the service, or in Python "
        "pass the factory as `model=`."
    )
    return [FieldError(("model", "name"), reason)]


def find_factory(name: str) -> Factory:
    """Return the factory that the caller gave, or else the installed one of this name.

    Raises `SpecError`, or whatever importing the factory raises.
    """
    if errors := name_errors(name):
        raise SpecError(errors)
    given = _given.get()
    return _installed()[name].load() if given is None else given


@cache
def _installed() -> EntryPoints:
    return entry_points(group=_GROUP)
