"""Which of a spec's fields its model reads. This works on plain mappings, so the client and the commands can ask."""

from collections.abc import Mapping
from typing import Any

# The fields that `auto` does not read, by section. A stored spec has their defaults all the same.
_UNREAD_BY_AUTO = {
    "data": ("augment", "augment_copies"),
    "training": (
        *("learning_rate", "momentum", "nesterov", "weight_decay", "batch_size"),
        *("clipping", "pruning", "trainable", "restarts"),
    ),
}


def is_auto(spec: Mapping[str, Any]) -> bool:
    """Tell whether these fields of a spec, which may be unchecked, choose the `auto` model."""
    return isinstance(model := spec.get("model"), Mapping) and model.get("kind") == "auto"


def applied_fields(spec: Mapping[str, Any]) -> dict[str, Any]:
    """Return a spec's fields without the settings that its model does not read."""
    if not is_auto(spec):
        return dict(spec)
    return {
        section: {name: value for name, value in fields.items() if name not in _UNREAD_BY_AUTO.get(section, ())}
        if isinstance(fields, Mapping)
        else fields
        for section, fields in spec.items()
        if section != "pretrain"
    }
