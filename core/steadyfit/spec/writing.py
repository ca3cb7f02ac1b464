"""Write plain data as YAML. The spec is not imported here, so that a command starts quickly."""

import json
import re
from collections.abc import Iterator, Mapping

_PLAIN = re.compile(r"(?!(null|true|false)$)[a-z][\w./-]*", re.ASCII | re.IGNORECASE)


def as_yaml(value: object) -> str:
    """Format a value as one line of YAML, as a spec would have it."""
    match value:
        case dict():
            return "{" + ", ".join(f"{name}: {as_yaml(each)}" for name, each in value.items()) + "}"
        case list():
            return "[" + ", ".join(map(as_yaml, value)) + "]"
        case str() if _PLAIN.fullmatch(value):
            return value
        case _:
            return json.dumps(value, ensure_ascii=False)


def yaml_lines(fields: Mapping[str, object], indent: str = "") -> Iterator[str]:
    """Yield a line for each field. A section without a `kind` is spelled out, and so is a list of sections."""
    for name, value in fields.items():
        if value and isinstance(value, dict) and "kind" not in value:
            yield from (f"{indent}{name}:", *yaml_lines(value, f"{indent}  "))
        elif value and isinstance(value, list) and all(isinstance(each, dict) for each in value):
            yield from (f"{indent}{name}:", *(f"{indent}  - {as_yaml(each)}" for each in value))
        else:
            yield f"{indent}{name}: {as_yaml(value)}"
