"""Write a spec as YAML, with each field's own description above it."""

import textwrap
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel

from steadyfit.spec.writing import as_yaml

_WIDTH = 100


def commented_lines(section: BaseModel, plain: dict[str, Any], indent: str) -> Iterator[str]:
    """Yield those of a section's fields that `plain` has as lines of YAML, each under its description."""
    for name in plain:
        if name == "sha256":  # it would hold the file to this data set
            continue
        field = type(section).model_fields[name]
        value, variants = getattr(section, name), [*_sections_in(field.annotation)]
        is_spelled_out = bool(value and variants) and "kind" not in variants[0].model_fields
        forms = "; ".join(map(_form, variants)) if variants and not is_spelled_out else ""
        yield from comment(f"{field.description}{forms and ' Forms: '}{forms}", indent)
        if not is_spelled_out:
            yield f"{indent}{name}: {as_yaml(plain[name])}"
            continue
        yield f"{indent}{name}:"
        if isinstance(value, tuple):
            first, *others = value
            yield from (f"{indent}  -", *commented_lines(first, plain[name][0], f"{indent}    "))
            yield from (f"{indent}  - {as_yaml(other.model_dump(mode='json'))}" for other in others)
        else:
            yield from commented_lines(value, plain[name], f"{indent}  ")


def _sections_in(annotation: object) -> Iterator[type[BaseModel]]:
    """Yield the pydantic models that a field's type allows."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from _sections_in(inner)


def _form(section: type[BaseModel]) -> str:
    """Return a section's field names in braces, as a short reminder of how it is written."""
    fields = section.model_fields
    names = [f"kind: {' | '.join(get_args(fields[name].annotation))}" if name == "kind" else name for name in fields]
    return "{" + ", ".join(names) + "}"


def comment(text: str, indent: str) -> list[str]:
    """Return the text as lines of a YAML comment."""
    prefix = f"{indent}# "
    return textwrap.wrap(" ".join(text.split()), _WIDTH, initial_indent=prefix, subsequent_indent=prefix)
