"""The fields that experiments can be filtered and sorted on, taken from the models that define them."""

from collections.abc import Iterator
from datetime import datetime
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel

from steadyfit.base.frozen import FrozenModel
from steadyfit.spec.experiment import Spec
from steadyfit.stability.results import CurvePoint, Stability
from steadyfit.tasks.metrics import METRICS
from steadyfit.tasks.scores import MetricValues
from steadyfit_store.summaries import Privatized
from steadyfit_store.tables import Status

FieldType = Literal["number", "text", "boolean", "time"]
_TYPES: dict[str, FieldType] = {"integer": "number", "number": "number", "string": "text", "boolean": "boolean"}


class SearchField(FrozenModel):
    """A field that experiments can be filtered and sorted on."""

    name: str
    """Its dotted path."""
    type: FieldType
    """What it is compared as."""
    choices: list[str] | None
    """Every value that it can have, if they are few."""


class _Error(BaseModel):
    code: str


class _Environment(BaseModel):
    device: str
    threads: int


class _BesideTheSpec(BaseModel):
    """The searchable fields of an experiment that are no part of its spec."""

    id: str
    tags: list[str]
    notes: str
    status: Status
    error: _Error
    sweep_id: str
    created_at: datetime
    summary: CurvePoint
    privatized: Privatized
    input_stability: Stability
    environment: _Environment
    warnings: list[str]
    baseline_metrics: MetricValues
    baseline_validation_metrics: MetricValues


@cache
def search_fields() -> dict[str, SearchField]:
    """Return every searchable field by its dotted path. A path that several variants share has all their choices."""
    fields: dict[str, SearchField] = {}
    for model in (_BesideTheSpec, Spec):
        schema = model.model_json_schema()
        for field in _fields_in(schema, "", schema["$defs"]):
            if (other := fields.get(field.name)) and other.choices != field.choices:  # another variant has it too
                choices = other.choices and field.choices and list(dict.fromkeys(other.choices + field.choices))
                field = field.model_copy(update={"choices": choices})
            fields[field.name] = field
    del fields["input_stability.eigenvalues"]
    return fields


def is_in_percent(field: SearchField) -> bool:
    """Return whether the field's values are percentages, so that 5 is 5%."""
    return field.name.rpartition(".")[2].startswith("percent_")


def is_at_most_one(field: SearchField) -> bool:
    """Return whether the field is a score or a chance that cannot exceed 1, which people often write in percent."""
    section, _, name = field.name.rpartition(".")
    is_score = section.endswith("metrics") and not METRICS[name].is_loss
    return is_score or "accuracy" in name or name == "membership_bound"


def _fields_in(schema: dict[str, Any], path: str, definitions: dict[str, Any]) -> Iterator[SearchField]:
    """Yield the scalar fields under a JSON schema, looking through references, unions and lists."""
    inner = [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *filter(None, [schema.get("items")])]
    for part in [*inner, definitions[schema["$ref"].rpartition("/")[2]]] if "$ref" in schema else inner:
        yield from _fields_in(part, path, definitions)
    for name, part in schema.get("properties", {}).items():
        yield from _fields_in(part, f"{path}.{name}" if path else name, definitions)
    if kind := _TYPES.get(schema.get("type", "")):
        choices = [schema["const"]] if "const" in schema else schema.get("enum")
        is_time = schema.get("format") == "date-time"
        yield SearchField(name=path, type="time" if is_time else kind, choices=choices if kind == "text" else None)
