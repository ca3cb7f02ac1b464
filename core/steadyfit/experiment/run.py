"""Run a whole experiment in this process."""

import os
from collections.abc import Mapping
from typing import Any

from steadyfit.base.errors import DivergedError, FieldError, SpecError
from steadyfit.base.folders import Folders
from steadyfit.base.gpu_memory import explaining_gpu_memory
from steadyfit.base.progress import OnProgress, Progress
from steadyfit.data.local import Frames, LocalDatasets, take_frames
from steadyfit.experiment.preparation import for_replicas, new_trainer, prepare_data
from steadyfit.experiment.results import Result
from steadyfit.mechanisms.privatize import privatize
from steadyfit.spec.experiment import Spec, reported_privacy
from steadyfit.spec.factories import Factory, using_factory
from steadyfit.spec.files import load_spec, parse_spec
from steadyfit.spec.models import Custom
from steadyfit.spec.resolve import resolve
from steadyfit.stability.divergence import instability_warnings
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.evaluation import evaluate
from steadyfit.stability.input_stability import measure_input_stability
from steadyfit.stability.results import CurvePoint, round_deviations
from steadyfit.stability.train import train
from steadyfit.transforms.prepared_data import PreparedData


def run(
    spec: Spec | Mapping[str, Any] | str | os.PathLike[str],
    *,
    model: Factory | None = None,
    on_progress: OnProgress | None = None,
) -> Result:
    """Train the replicas, measure their stability, and privatize them.

    `spec` is a `Spec`, a mapping of its fields, or the path of a YAML or JSON file. Its `data.dataset` is a
    built-in name, the path of a table, an archive of images or an `.npz` file, or the name of one in
    STEADYFIT_DATA_DIR; `data.read` gives a table's label. In a mapping, a pandas data frame may stand in for any
    table's path. `on_progress` is called with a `Progress` after each unit of work.

    `model` builds your own `nn.Module`. It is passed `shape` and `classes`, if it has parameters of those names.

    Raises a `SteadyfitError`: `SpecError`, `DataError`, `DownloadError`, `DivergedError` or `ReplicaError`.
    """
    fields, frames = take_frames(spec)
    spec = load_spec(spec) if isinstance(spec, str | os.PathLike) else parse_spec(fields)
    with using_factory(model), explaining_gpu_memory():
        return _run(spec if model is None else _with_own_model(spec), frames, on_progress or (lambda _: None))


def _with_own_model(spec: Spec) -> Spec:
    if isinstance(spec.model, Custom):
        return spec
    if "model" in spec.model_fields_set:
        reason = f"The spec asks for `{spec.model.kind}`, and `model=` for another. Remove one, or use `custom` here."
        raise SpecError([FieldError(("model", "kind"), reason)])
    return spec.model_copy(update={"model": Custom(kind="custom", name="own")})


def _run(spec: Spec, frames: Frames, report: OnProgress) -> Result:
    folders = Folders()
    datasets = LocalDatasets(folders, report, spec.data, frames)
    spec = resolve(spec, datasets.info)
    data = for_replicas(spec, prepare_data(spec.data, spec.seed, datasets.load, folders, report))
    ensemble, curves, eigenvalues = _train(spec, data)
    evaluation = evaluate(ensemble, curves[-1])
    privatizations, entries = [], reported_privacy(spec)
    for done, entry in enumerate(entries, start=1):
        privatizations.append(privatize(ensemble, entry))
        report(Progress(stage="privatizing", done=done, total=len(entries)))
    return Result(
        spec=spec,
        summary=evaluation.summary,
        curves=[*curves[:-1], evaluation.summary],
        eigenvalues=eigenvalues,
        privatizations=privatizations,
        round_deviations=round_deviations(curves),
        input_stability=measure_input_stability(spec, data),
        warnings=[*instability_warnings(curves), *evaluation.warnings],
        baseline_metrics=evaluation.baseline_metrics,
        baseline_validation_metrics=evaluation.baseline_validation_metrics,
    )


def _train(spec: Spec, data: PreparedData) -> tuple[Ensemble, list[CurvePoint], list[float]]:
    """The trained replicas, their curve, and their eigenvalues at the last epoch."""
    curves: list[CurvePoint] = []
    eigenvalues: list[float] = []

    def keep(point: CurvePoint, spectrum: list[float]) -> None:
        curves.append(point)
        eigenvalues[:] = spectrum

    try:
        return train(new_trainer(spec, data), keep), curves, eigenvalues
    except DivergedError as error:
        error.curves = curves
        raise
