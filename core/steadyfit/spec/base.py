"""The base class and the value types of all spec sections, and the wording of their validation errors."""

import re
import unicodedata
from typing import Annotated, Any, Self, get_args

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    Strict,
    ValidationError,
    model_validator,
)
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from steadyfit.base.messages import did_you_mean, printable

_EXPLAINED = "spec_field"


def _whole(value: object) -> object:
    """Turn a NumPy integer or a float such as 1e4 into an int, and leave any other value as it is."""
    if isinstance(value, np.integer) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    return value


# Strict, so that `true` and "3" are refused, yet 1e4 is a whole number. List it after any bounds.
WHOLE = BeforeValidator(_whole)
MAX_ROWS = 2**31 - 1
RowCount = Annotated[int, Field(strict=True, ge=0, le=MAX_ROWS), WHOLE]
PositiveRowCount = Annotated[int, Field(strict=True, ge=1, le=MAX_ROWS), WHOLE]
Number = Annotated[float, Strict()]
Positive = Annotated[Number, Field(gt=0)]


def _is_one_line_of_text(name: str | None) -> str | None:
    if name and any(unicodedata.category(character) == "Cc" for character in name):
        raise ValueError("Write the name on one line, without control characters.")
    return name


Label = Annotated[str | None, Field(max_length=200), AfterValidator(_is_one_line_of_text)]


class Section(BaseModel):
    """A frozen part of a spec. The field docstrings are the descriptions in Swagger UI."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        revalidate_instances="always",  # `model_copy(update=...)` checks nothing
    )

    @model_validator(mode="wrap")
    @classmethod
    def _explain_errors(cls, value: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return handler(value)
        except ValidationError as failure:
            errors = [e for e in failure.errors() if e["type"] != "default_factory_not_called"]
            explained = [_explain(cls, error) for error in errors]
            raise ValidationError.from_exception_data(cls.__name__, explained) from None


def _explain(section: type[Section], error: ErrorDetails) -> InitErrorDetails:
    """Rewrite a pydantic error, so that it has the path that the user wrote and says what to do."""
    loc = error["loc"]
    field = section.model_fields.get(str(loc[0])) if loc else None
    if error["type"] in ("union_tag_invalid", "union_tag_not_found"):
        loc = (*loc, "kind")
    elif field and field.discriminator:
        loc = (loc[0], *loc[2:])  # pydantic puts the variant's tag into the path
    elif field and _lists_variants(field):
        loc = (*loc[:2], *loc[3:])
    reason = PydanticCustomError(_EXPLAINED, "{reason}", {"reason": printable(_reason(section, error))})
    return InitErrorDetails(type=reason, loc=loc, input=error["input"])


def _lists_variants(field: FieldInfo) -> bool:
    """Whether the field is a list of tagged unions, as `data.transforms` is."""
    notes = [note for item in get_args(field.annotation) for note in getattr(item, "__metadata__", ())]
    return any(isinstance(note, FieldInfo) and note.discriminator for note in notes)


def _kinds(annotation: Any) -> list[str]:
    """Return the tags of the variants in a field's type, be it a tagged union or a list of them."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [*get_args(tag.annotation)] if (tag := annotation.model_fields.get("kind")) else []
    return [kind for part in get_args(annotation) for kind in _kinds(part)]


def _reason(section: type[Section], error: ErrorDetails) -> str:
    """Return the message for a pydantic error, with its remedy."""
    value, context = error["input"], error.get("ctx", {})
    fields = ", ".join(section.model_fields)
    match error["type"]:
        case "extra_forbidden":
            hint = did_you_mean(str(error["loc"][-1]), section.model_fields)
            return f"Unknown field.{hint} The fields here are: {fields}."
        case _ if error["type"].endswith("_type") and isinstance(value, str) and value.lower() == "none":
            return "For no value write null, where the field allows it; or leave the field out."
        case "missing":
            return "This field is required: add it."
        case "model_type" | "model_attributes_type" if not error["loc"]:
            return f"Write this as a mapping of fields to values. Its fields are: {fields}."
        case "model_attributes_type" | "union_tag_not_found":
            field = section.model_fields.get(str(error["loc"][0]))
            kinds = ", ".join(map(repr, _kinds(field.annotation))) if field else ""
            choices = f" Choose one of {kinds}." if kinds else ""
            return f"Write this as a mapping that has a `kind`, in the form {{kind: ...}}.{choices}"
        case "union_tag_invalid":
            hint = did_you_mean(context["tag"], re.findall(r"\w+", context["expected_tags"]))
            return f"Unknown kind.{hint} Choose one of {context['expected_tags']}."
        case "literal_error":
            hint = did_you_mean(value, re.findall(r"'(\w+)'", context["expected"])) if isinstance(value, str) else ""
            return f"Choose {context['expected']}.{hint}"
        case "tuple_type":
            return "Write this as a list; [] is the empty one."
        case "finite_number":
            return "NaN and infinity cannot be used: give a finite number."
        case "float_type" if isinstance(value, str):
            return "This is text. Give a decimal number without quotes, such as 0.0078125 or 1e-3."
        case "int_type" if isinstance(value, float):
            return "This is a count, not a fraction: give a whole number."
        case "int_type":
            return "Give a whole number, without quotes."
        case "bool_type":
            return "Give true or false, without quotes."
        case "value_error":
            return str(context["error"])
        case _:
            return error["msg"].rstrip(".") + "." if error["type"] != _EXPLAINED else error["msg"]
