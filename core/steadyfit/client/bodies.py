"""Turn what a caller passes into JSON for the service."""

import datetime
import json
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from steadyfit.base.errors import FieldError, SpecError
from steadyfit.data.frames import is_frame

if TYPE_CHECKING:
    import pandas as pd

    from steadyfit.spec.experiment import Spec

FilePath: TypeAlias = str | os.PathLike[str]
FileOrFrame: TypeAlias = "FilePath | pd.DataFrame"
SpecSource: TypeAlias = "Spec | Mapping[str, Any] | FilePath"


def fields_of(source: SpecSource) -> dict[str, Any]:
    """Return a spec's or a sweep's fields, unchecked: the service checks them, and may be newer than this client."""
    fields: object = source
    if isinstance(source, str | os.PathLike):
        from steadyfit.spec.reading import read_fields

        fields = read_fields(source)
    plain = json.loads(as_json(fields))
    if not isinstance(plain, dict):
        raise SpecError([FieldError((), "Write the spec as a mapping of fields, as in `data: {dataset: digits}`.")])
    return plain


def is_sweep(fields: Mapping[str, Any]) -> bool:
    """Tell whether these are the fields of a sweep, and not of one spec."""
    return "grid" in fields or "base" in fields


def without_none(**fields: Any) -> dict[str, Any]:
    """Return the keyword arguments that are not None, as a dict."""
    return {name: value for name, value in fields.items() if value is not None}


def as_json(value: object) -> str:
    """Return the value as JSON, or raise `SpecError`. NaN is sent as it is, so that the service names its field."""
    try:
        return json.dumps(value, default=_plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise SpecError([FieldError((), f"This cannot be sent as JSON: {error}.")]) from None


def _plain(value: Any) -> object:
    """Convert a value that `json` does not know to one that it does."""
    match value:
        case Mapping():
            return dict(value)
        case range():
            return list(value)
        case os.PathLike():
            return os.fspath(value)
        case datetime.date():  # as YAML reads 2024-01-31
            return value.isoformat()
        case _ if is_frame(value):
            raise TypeError("it holds a data frame. Send that with `upload`, and put the data set's name in the spec")
        case _ if hasattr(value, "model_dump"):
            return value.model_dump(mode="json")
        case _ if hasattr(value, "tolist"):  # numpy's and pandas'
            return value.tolist()
        case _:
            raise TypeError(f"it holds a {type(value).__name__}. Use numbers, text, lists and mappings")
