"""Releases of small tables, with so little noise that their predictions can be checked row by row."""

from steadyfit.spec.privacy import Privacy
from tests.support.mechanisms import release_of
from tests.support.runs import Run

_RECIPES = {
    "replica": (Privacy(protects="replica", shape="isotropic", budget=1e30), {"training": {"epochs": 100}}),
    "everyone": (Privacy(epsilon=50), {"model": {"kind": "auto"}, "training": {"measure_every": 30}}),
}


def released(content, folder, protects="replica", **reading):
    """The path of a release of this file, whose label is `y`."""
    entry, recipe = _RECIPES[protects]
    (folder / "table").write_bytes(content)
    data = {"dataset": folder / "table", "read": {"label": "y", **reading}}
    run = Run({**recipe, "data": data, "replicas": {"count": 2}, "privacy": [entry.model_dump()]})
    (folder / "model").write_bytes(release_of(run, entry)[0])
    return folder / "model"
