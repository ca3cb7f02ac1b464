"""Read a filter such as `training.weight_decay >= 1e-3`, by the type of its field."""

import json
import math
import operator as operators
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

from steadyfit.base.errors import SteadyfitError
from steadyfit.base.messages import did_you_mean, printable
from steadyfit_store.fields import FieldType, SearchField, is_in_percent, search_fields

_SYNTAX = re.compile(r"\s*(?P<field>[\w.]+)\s*(?P<operator><=|>=|!=|==?|<|>|~)(?P<value>.*)", re.DOTALL)
_OPERATORS: dict[FieldType, tuple[str, ...]] = {
    "number": ("=", "!=", "<", "<=", ">", ">="),
    "text": ("=", "!=", "~"),
    "boolean": ("=", "!="),
    "time": ("<", "<=", ">", ">="),
}
_ORDERINGS = {"<": operators.lt, "<=": operators.le, ">": operators.gt, ">=": operators.ge}
_VALUES: dict[FieldType, str] = {
    "number": "a finite number, such as 0.85, 1e-3, 85% or 1/128",
    "text": "text without NUL characters",
    "boolean": "true or false",
    "time": "a time such as 2026-01-31 or 2026-01-31T14:00",
}


class SearchError(SteadyfitError):
    """A search cannot be understood. `parameter` names the query parameter at fault."""

    code = "invalid_request"

    def __init__(self, parameter: str, message: str) -> None:
        super().__init__(message)
        self.parameter = parameter


@dataclass(frozen=True)
class Filter:
    """One condition on a field. Booleans and times are held as numbers, and `null` as None."""

    field: SearchField
    operator: str
    value: str | float | None

    def passes(self, values: Sequence[str | float]) -> bool:
        """Return whether an experiment with these values of the field passes, as it would in `search`."""
        if self.value is None:
            return bool(values) == (self.operator == "!=")
        if self.operator == "~":
            return any(str(self.value).casefold() in str(value).casefold() for value in values)
        if self.operator in ("=", "!="):
            return (self.value in values) == (self.operator == "=")
        return any(_ORDERINGS[self.operator](float(value), float(self.value)) for value in values)


def find_field(name: str, parameter: str) -> SearchField:
    """Return the searchable field of this name, or raise a `SearchError` about the query's `parameter`.

    A spec's fields may also be written as an experiment shows them, after `spec.`.
    """
    fields, name = search_fields(), name.removeprefix("spec.")
    if name in fields:
        return fields[name]
    related = [other for other in fields if other.endswith(f".{name}") or other.startswith(f"{name}.")]
    hint = f" Did you mean {' or '.join(map(repr, related[:4]))}?" if related else did_you_mean(name, fields)
    raise SearchError(parameter, f"Experiments have no field {name!r}.{hint} GET /v1/fields lists them.")


def parse_filter(text: str) -> Filter:
    """Parse `FIELD OPERATOR VALUE`. Raises a `SearchError` that says what the field allows."""
    if not (parts := _SYNTAX.fullmatch(text)):
        remedy = "Write a field, one of = != < <= > >= ~, and a value, as in `summary.accuracy>0.8`."
        raise SearchError("filter", f"{text!r} is not a filter. {remedy}")
    field, operator, word = find_field(parts["field"], "filter"), parts["operator"], parts["value"].strip()
    operator = "=" if operator == "==" else operator
    if word == "null" and operator in ("=", "!="):
        return Filter(field, operator, None)
    if operator not in _OPERATORS[field.type]:
        known = " ".join(_OPERATORS[field.type])
        raise SearchError("filter", f"`{operator}` does not apply to {field.name}, of type {field.type}. Use {known}.")
    try:
        value = _parse_value(word, field)
    except (ValueError, KeyError, ArithmeticError):
        raise SearchError("filter", f"{field.name} takes {_VALUES[field.type]}, and {word!r} is not that.") from None
    if field.choices and operator != "~" and value not in field.choices:
        raise SearchError("filter", f"{field.name} is never {value!r}. Choose one of {', '.join(field.choices)}.")
    return Filter(field, operator, value)


def _parse_value(word: str, field: SearchField) -> str | float:
    """Parse a value, which may be quoted. Raises `ValueError`, `KeyError` or `ArithmeticError` for a bad one."""
    kind = field.type
    if len(word) > 1 and word[0] == word[-1] == '"':
        word = word[1:-1]
        with suppress(ValueError):
            word = json.loads(f'"{word}"')
    if kind == "boolean":
        return {"true": 1, "false": 0}[word.lower()]
    if kind == "time":
        time = datetime.fromisoformat(word)
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    if kind == "number" and math.isfinite(number := _parse_number(word, field)):
        return int(word) if word.isdecimal() else number
    if kind == "text" and printable(word) == word:
        return word
    raise ValueError


def _parse_number(word: str, field: SearchField) -> float:
    """Parse a decimal, a fraction or a percentage. A field that is in percent itself takes `5%` as 5."""
    if word.endswith("%"):
        percent = float(word[:-1])
        # Dividing the float would miss the decimal that is meant: 57.7 / 100 is not 0.577.
        return percent if is_in_percent(field) else float(Decimal(repr(percent)) / 100)
    above, slash, below = word.partition("/")
    if slash and not math.isfinite(float(below)):
        raise ValueError
    return float(above) / float(below) if slash else float(word)
