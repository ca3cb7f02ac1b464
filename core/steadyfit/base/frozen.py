"""The base of the values that cross between layers and into JSON."""

from pydantic import BaseModel, ConfigDict


class FrozenModel(BaseModel):
    """An immutable value that is always strict JSON."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)
