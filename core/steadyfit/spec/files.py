"""Specs from mappings, and from YAML and JSON files."""

import os

from pydantic import ValidationError

from steadyfit.base.errors import FieldError, SpecError
from steadyfit.spec.experiment import Spec
from steadyfit.spec.reading import read_fields


def parse_spec(fields: object) -> Spec:
    """Validate a mapping of fields as a spec. Raises `SpecError` with every field at fault."""
    try:
        return Spec.model_validate(fields)
    except ValidationError as failure:
        raise SpecError([FieldError(error["loc"], error["msg"]) for error in failure.errors()]) from None


def load_spec(path: str | os.PathLike[str]) -> Spec:
    """Read a spec from a YAML or JSON file. Raises `SpecError`."""
    return parse_spec(read_fields(path))
