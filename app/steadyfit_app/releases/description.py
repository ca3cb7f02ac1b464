"""What a release takes and predicts, as its own file says. So this may leave the lab, and outlives the experiment."""

import json
from dataclasses import dataclass
from functools import lru_cache

from steadyfit.exports.formats import will_have_scorecard
from steadyfit.releases.columns import columns_of, is_table
from steadyfit.releases.file import METADATA_KEY, Manifest
from steadyfit.spec.models import Model
from steadyfit.spec.transforms import Backbone
from steadyfit_store.artifacts import Artifacts

_LENGTH_BYTES = 8
_MAX_HEADER_BYTES = 100_000_000  # as in safetensors itself


@dataclass(frozen=True)
class Description:
    """A released model, as people would tell it from others."""

    target: str | None
    """The name of a table's label, if it has one."""
    labels: tuple[str, ...]
    columns: dict[str, list[str]]
    """The names and units of a table's columns in use, by kind."""
    shape: tuple[int, ...]
    is_images: bool
    model: Model
    backbones: list[str]
    has_scorecard: bool

    @property
    def predicted(self) -> str:
        """What it predicts, in a few words."""
        return self.target or ("a class" if self.labels else "a number")

    @property
    def source(self) -> str:
        """What it takes, in a few words."""
        return "a row of a table" if self.columns else "an image" if self.is_images else "an array of numbers"


def describe(manifest: Manifest) -> Description:
    """Return the description of the release that has this manifest."""
    encoding = manifest.private_encoding or manifest.encoding if is_table(manifest) else None
    by_kind: dict[str, list[str]] = {}
    for each in {each.name: each for each in columns_of(manifest) if encoding}.values():
        name = f"{each.name} (in {each.unit})" if each.unit else each.name
        by_kind.setdefault("date" if each.part else each.kind, []).append(name)
    transforms = [step.transform for step in manifest.transforms]
    recipe = {"model": dict(manifest.model), "data": {"transforms": [*map(dict, transforms)]}}
    return Description(
        target=encoding.label.name if encoding and encoding.has_header else None,
        labels=manifest.labels,
        columns=by_kind,
        shape=manifest.input_shape,
        is_images=manifest.pixels is not None,
        model=manifest.model,
        backbones=[each.model for each in transforms if isinstance(each, Backbone)],
        has_scorecard=will_have_scorecard(recipe, is_table=bool(encoding)),
    )


@lru_cache(maxsize=256)  # an artifact never changes
def describe_stored(artifacts: Artifacts, key: str) -> Description:
    """Describe a stored release from its safetensors header alone, since a network's tensors can be gigabytes.

    Raises `ValueError` or `KeyError` if the file is damaged, and whatever `artifacts` raises.
    """
    length = int.from_bytes(b"".join(artifacts.chunks(key, range(_LENGTH_BYTES))), "little")
    if length > _MAX_HEADER_BYTES:
        raise ValueError(f"{key} is no safetensors file")
    header = json.loads(b"".join(artifacts.chunks(key, range(_LENGTH_BYTES, _LENGTH_BYTES + length))))
    return describe(Manifest.model_validate_json(header["__metadata__"][METADATA_KEY]))
