"""Run a whole experiment in this process."""

import os
from collections.abc import Mapping
from typing import Any

from steadyfit.data.local import LocalDatasets
from steadyfit.data.prepare import Prepared
from steadyfit.errors import DivergedError
from steadyfit.folders import Folders
from steadyfit.input_stability import measure_input_stability
from steadyfit.privacy.privatize import privatize
from steadyfit.privacy.trained import Trained
from steadyfit.results import CurvePoint, OnProgress, Progress, Result, round_deviations
from steadyfit.spec.experiment import Spec, reported_privacy
from steadyfit.spec.files import load_spec, parse_spec
from steadyfit.spec.resolve import resolve
from steadyfit.training.diagnosis import warnings_about
from steadyfit.training.train import train
from steadyfit.training.trainer import Trainer


def run(spec: Spec | Mapping[str, Any] | str | os.PathLike[str], *, on_progress: OnProgress | None = None) -> Result:
    """Train the replicas, measure their stability, and privatize them.

    `spec` is a `Spec`, a mapping of its fields, or the path of a YAML or JSON file. Its `data.dataset` is a
    built-in name, the path of an `.npz` file, or the name of one in STEADYFIT_DATA_DIR. `on_progress` is
    called with a `Progress` after each unit of work.

    Raises a `SteadyfitError`: `SpecError`, `DataError`, `DownloadError`, `DivergedError` or `ReplicaError`.
    """
    report, folders = on_progress or (lambda _: None), Folders()
    datasets = LocalDatasets(folders, report)
    spec = resolve(load_spec(spec) if isinstance(spec, str | os.PathLike) else parse_spec(spec), datasets.info)
    data = Prepared(spec.data, spec.seed, datasets.load, folders, report)

    curves: list[CurvePoint] = []
    eigenvalues: list[float] = []

    def keep(point: CurvePoint, spectrum: list[float]) -> None:
        curves.append(point)
        eigenvalues[:] = spectrum

    try:
        replicas = train(Trainer(spec, data), keep)
    except DivergedError as error:
        error.curves = curves
        raise

    privatizations, entries, trained = [], reported_privacy(spec), Trained(spec, data, replicas)
    for done, entry in enumerate(entries, start=1):
        privatizations.append(privatize(trained, entry))
        report(Progress(stage="privatizing", done=done, total=len(entries)))
    return Result(
        spec=spec,
        summary=curves[-1],
        curves=curves,
        eigenvalues=eigenvalues,
        privatizations=privatizations,
        round_deviations=round_deviations(curves),
        input_stability=measure_input_stability(spec, data),
        warnings=warnings_about(curves),
    )
