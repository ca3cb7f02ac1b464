"""The texts that the spec editor starts from."""

from collections.abc import Sequence
from typing import Any

from steadyfit.spec.applied import applied_fields, is_auto
from steadyfit.spec.experiment import Spec
from steadyfit.spec.writing import yaml_lines
from steadyfit_app.datasets.views import Dataset

Fields = dict[str, Any]

_MAX_VALIDATION_ROWS = 5000


def as_text(fields: Fields) -> str:
    """Return the fields as the editor shows them."""
    return "".join(f"{line}\n" for line in yaml_lines(fields))


def first_experiment(dataset: Dataset) -> Fields:
    """Return the default recipe on this data set, with the fields that people change first."""
    return {
        "name": None,
        "data": {"dataset": dataset.name},
        "model": {"kind": "linear"},
        "training": {"weight_decay": 0.01},
        "privacy": [{"protects": "record", "budget": 0.0625}],
    }


def first_sweep(dataset: Dataset) -> Fields:
    """Return a sweep of that recipe over weight decay, with the validation rows that ranking takes."""
    base = {name: value for name, value in first_experiment(dataset).items() if name not in ("name", "training")}
    base["data"]["validation_size"] = min((dataset.persons or dataset.train_rows or 0) // 5, _MAX_VALIDATION_ROWS)
    metric = {"metric": "auc"} if dataset.classes == 2 else {}
    return {"name": None, "base": base, "grid": {"training.weight_decay": [0.001, 0.01, 0.1]}, **metric}


def copy_of(spec: Spec) -> Fields:
    """Return the fields that a stored spec's model reads, without the hash that would hold it to its data set."""
    fields = applied_fields(spec.model_dump(mode="json"))
    fields["data"].pop("sha256", None)
    if is_auto(fields):  # it takes a fixed number of steps
        del fields["training"]["epochs"]
    return fields


def shared_fields(specs: Sequence[Fields]) -> Fields:
    """Return the fields in which the specs agree: a sweep's `base`. What follows from its grid is left to follow."""
    shared: Fields = {}
    for name in dict.fromkeys(name for each in specs for name in each):
        values = [each[name] for each in specs if name in each]
        if all(value == values[0] for value in values):
            shared[name] = values[0]
        elif _are_alike(values):
            shared[name] = shared_fields(values)
        elif all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
            members = [*zip(*values, strict=True)]
            if all(map(_are_alike, members)):
                shared[name] = [*map(shared_fields, members)]
    return shared


def _are_alike(values: Sequence[Any]) -> bool:
    """Tell whether the values are sections of one kind."""
    return all(isinstance(value, dict) and value.get("kind") == values[0].get("kind") for value in values)
