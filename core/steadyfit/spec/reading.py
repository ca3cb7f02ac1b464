"""Read YAML and JSON files as plain data. The spec is not imported here, so that a client starts quickly."""

import json
import os
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import ScalarNode

from steadyfit.base.errors import FieldError, SpecError
from steadyfit.base.text import UNICODE, NotTextError, line_of, open_text

# Fields that hold free text. YAML would read `name: 695e0514` as a number, and 2024-01-31 as a date.
_TEXT_FIELDS = frozenset({"name", "dataset", "sha256", "model", "weights"})


class _KeepsText(SafeConstructor):
    """A YAML constructor that reads the values of `_TEXT_FIELDS` as text, whatever they look like."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        for position, (key, value) in enumerate(node.value):
            is_text = isinstance(key, ScalarNode) and key.value in _TEXT_FIELDS
            if is_text and isinstance(value, ScalarNode) and value.tag != "tag:yaml.org,2002:null":
                node.value[position] = key, ScalarNode("tag:yaml.org,2002:str", value.value)
        return super().construct_mapping(node, deep)


def parse_json(text: str | bytes) -> object:
    """Parse as `json.loads` does, but raise `ValueError` on a repeated key, whose first value would be lost."""

    def unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
        fields: dict[str, object] = {}
        for key, value in pairs:
            if key in fields:
                raise ValueError(f"the key {key!r} is given twice")
            fields[key] = value
        return fields

    return json.loads(text, object_pairs_hook=unique)


def read_fields(path: str | os.PathLike[str]) -> object:
    """Return what a YAML file holds, or a JSON file if its name ends in `.json`. Raises `SpecError`."""
    path = Path(path)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise SpecError([FieldError((), f"Cannot read {path}: {error.strerror}. Check the path.")]) from None
    return parse_fields(content, str(path), is_json=path.suffix.lower() == ".json")


def parse_fields(content: bytes, source: str, *, is_json: bool = False) -> object:
    """Return what YAML or JSON holds. Raises `SpecError`, whose message calls it `source`."""
    try:
        # No code page is offered: a spec has too few words to tell one, and no notes in which to show a guess.
        text = open_text(content, UNICODE).read()
        return parse_json(text) if is_json else _parse_yaml(text)
    except NotTextError:
        reason = "it is not a text file. Give a YAML or JSON file, saved as UTF-8"
    except UnicodeDecodeError as error:
        reason = f"line {line_of(error)} is not UTF-8. Save the file as UTF-8"
    except MarkedYAMLError as error:
        cause = ", ".join(filter(None, [error.context, error.problem]))
        reason = f"line {error.problem_mark.line + 1} is not valid YAML: {cause}"
    except (YAMLError, ValueError, TypeError, KeyError, AssertionError, RecursionError) as error:
        reason = f"it is not valid {'JSON' if is_json else 'YAML'} ({error})"
    raise SpecError([FieldError((), f"Cannot read {source}: {reason}.")])


def _parse_yaml(text: str) -> object:
    reader = YAML(typ="safe", pure=True)  # YAML 1.2, in which 1e-3 is a number
    reader.Constructor = _KeepsText
    return reader.load(text)
