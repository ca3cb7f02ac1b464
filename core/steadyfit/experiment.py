"""Run a whole experiment in this process."""

import os
from collections.abc import Mapping
from typing import Any

from steadyfit.data.builtin import load_builtin
from steadyfit.data.catalog import BUILTIN
from steadyfit.data.dataset import Dataset
from steadyfit.data.local import load_local
from steadyfit.data.prepare import Prepared
from steadyfit.errors import DivergedError
from steadyfit.folders import Folders
from steadyfit.privacy.privatize import privatize
from steadyfit.results import CurvePoint, OnProgress, Progress, Result
from steadyfit.spec.experiment import Spec
from steadyfit.spec.files import load_spec, parse_spec
from steadyfit.spec.resolve import resolve
from steadyfit.training.diagnosis import warnings_about
from steadyfit.training.train import train


def run(spec: Spec | Mapping[str, Any] | str | os.PathLike[str], *, on_progress: OnProgress | None = None) -> Result:
    """Train the replicas, measure their stability, and privatize them.

    `spec` is a `Spec`, a mapping of its fields, or the path of a YAML or JSON file. Its `data.dataset` is a
    built-in name, the path of an `.npz` file, or the name of one in STEADYFIT_DATA_DIR. `on_progress` is
    called with a `Progress` after each unit of work.

    Raises a `SteadyfitError`: `SpecError`, `DataError`, `DownloadError` or `DivergedError`.
    """
    report, folders = on_progress or (lambda _: None), Folders()
    spec = load_spec(spec) if isinstance(spec, str | os.PathLike) else parse_spec(spec)
    spec, dataset = _resolve_and_load(spec, folders, report)
    data = Prepared(dataset, spec.data, folders, report)

    curves: list[CurvePoint] = []
    eigenvalues: list[float] = []

    def keep(point: CurvePoint, spectrum: list[float]) -> None:
        curves.append(point)
        eigenvalues[:] = spectrum

    try:
        replicas = train(spec, data, keep, report)
    except DivergedError as error:
        error.curves = curves
        raise

    privatizations = []
    for done, entry in enumerate(spec.privacy, start=1):
        privatizations.append(privatize(spec, data, replicas, entry))
        report(Progress(stage="privatizing", done=done, total=len(spec.privacy)))
    return Result(
        spec=spec,
        summary=curves[-1],
        curves=curves,
        eigenvalues=eigenvalues,
        privatizations=privatizations,
        warnings=warnings_about(curves),
    )


def _resolve_and_load(spec: Spec, folders: Folders, report: OnProgress) -> tuple[Spec, Dataset]:
    name = spec.data.dataset
    if name in BUILTIN:  # a bad spec is refused before any download
        return resolve(spec, BUILTIN[name]), load_builtin(name, folders, report)
    dataset = load_local(name, folders)
    return resolve(spec, dataset.info), dataset
