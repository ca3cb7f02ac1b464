"""Checks of what the proof of `everyone` needs of a spec and its data set, and of the `auto` model."""

import math
from collections.abc import Iterator

from steadyfit.base import gaussian_dp
from steadyfit.base.errors import FieldError
from steadyfit.spec.data_checks import final_row_shape, fitted_transforms
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.experiment import Spec
from steadyfit.spec.models import Auto, LeastSquares
from steadyfit.spec.privacy import Privacy
from steadyfit.spec.training import SampleClipping, Training

# Rows of up to this many bare numbers are a table. Wider ones are taken for a backbone's features.
MAX_ARRAY_COLUMNS = 100
# `auto` decomposes a matrix with a row and a column for each feature.
MAX_AUTO_COLUMNS = 1000
MAX_AUTO_FEATURES = 8192
TABLE_STEPS, FEATURE_STEPS = 30, 20
# Each of the target's three quantiles needs ñ·μ of at least this, or it may land anywhere on the grid.
QUANTILE_SIGNAL = 50
MAX_TARGET_SHARE = 1 / 3


def is_tabular(spec: Spec, dataset: DatasetInfo) -> bool:
    """Tell whether `auto` takes the rows for a table's, and not for a backbone's features."""
    is_narrow = not dataset.pixels and not spec.data.transforms and math.prod(dataset.shape) <= MAX_ARRAY_COLUMNS
    return bool(dataset.columns) or is_narrow


def auto_steps(spec: Spec, dataset: DatasetInfo) -> int:
    """Return the number of steps that `auto` descends for."""
    return TABLE_STEPS if dataset.target or is_tabular(spec, dataset) else FEATURE_STEPS


def target_share(records: float, mu: float) -> float:
    """Return the share of μ² at which the three quantiles of a regression's target can be found among these records."""
    return 3 * (QUANTILE_SIGNAL / (records * mu)) ** 2


def auto_errors(spec: Spec, dataset: DatasetInfo) -> Iterator[FieldError]:
    """Yield an error for each setting that `auto` would ignore, and for data that it cannot take."""
    usual, own = Training(), {"epochs": auto_steps(spec, dataset), "measure_every": spec.training.measure_every}
    settings: dict[tuple[str, ...], object] = {
        ("training", name): value not in (getattr(usual, name), own.get(name, getattr(usual, name)))
        for name, value in spec.training
    }
    settings |= {("pretrain",): spec.pretrain, ("data", "augment"): spec.data.augment}
    settings["data", "transforms"] = dataset.columns and spec.data.transforms
    for field in (field for field, is_set in settings.items() if is_set):
        yield FieldError(field, f"`auto` has nothing to set. Remove `{field[-1]}`, or use the `linear` model.")
    yield from _table_errors(dataset, ("model", "kind"))
    schema, shape = dataset.table_schema, final_row_shape(spec.data, dataset).shape
    if schema and len(schema.columns) > MAX_AUTO_COLUMNS:
        reason = f"`auto` takes up to {MAX_AUTO_COLUMNS:,} columns, and the table has {len(schema.columns):,}."
        yield FieldError(("model", "kind"), f"{reason} Upload it with fewer, or as an .npz file.")
    elif not dataset.columns and shape and math.prod(shape) > MAX_AUTO_FEATURES:
        reason = f"`auto` takes up to {MAX_AUTO_FEATURES:,} features, and a row has {math.prod(shape):,}."
        yield FieldError(("model", "kind"), f"{reason} Use fewer, as a `backbone` transform gives for images.")


def everyone_errors(
    entry: Privacy, spec: Spec, dataset: DatasetInfo, within: tuple[str | int, ...]
) -> Iterator[FieldError]:
    """Yield each reason why the proof of `entry`, at the path `within`, would not hold for this spec."""
    at, remedy = (*within, "protects"), "Or use the `auto` model."
    if isinstance(spec.model, LeastSquares):
        reason = "`least_squares` takes no steps that could be clipped. Use `auto`, or `linear` with `sample` clipping."
        yield FieldError(at, reason)
    elif spec.has_live_batch_norm:
        reason = "Under BatchNorm one row changes the others' gradients, so no proof holds."
        yield FieldError(at, f"{reason} Set model.norm to `group` or `frozen`.")
    elif not isinstance(spec.model, Auto) and not isinstance(spec.training.clipping, SampleClipping):
        reason = "The proof needs each row's gradient clipped. Set training.clipping to {kind: sample, max_norm: 1}."
        yield FieldError(at, f"{reason} {remedy}")
    if not dataset.public_rows:
        for transform in fitted_transforms(spec.data, dataset):
            yield FieldError(
                at,
                f"`{transform.kind}` would be fitted on rows of the private file, and leave with no noise. Remove it, "
                "or upload the data set with a public_file, or with x_public and y_public.",
            )
    if dataset.columns and any(transform.kind == "pca" for transform in spec.data.transforms):
        reason = "Each private model encodes the table anew, so the number of its features is not known."
        yield FieldError(at, f"{reason} Remove `pca`.")
    if not isinstance(spec.model, Auto):
        yield from _table_errors(dataset, at)
    target, records = dataset.target, dataset.pool_size(spec.data)
    needs_quantiles = target and target.is_from_private_rows and not target.range and records > 0
    if needs_quantiles and target_share(records, gaussian_dp.mu_for(*entry.target)) > MAX_TARGET_SHARE:
        yield FieldError(
            (*within, "budget" if entry.budget else "epsilon"),
            f"At this ε, {records:,} {dataset.units} are too few to find the target's scale privately. Upload the data "
            'again with its public limits in `columns`, as in {"range": [0, 500]}; or use a larger ε.',
        )


def _table_errors(dataset: DatasetInfo, at: tuple[str | int, ...]) -> Iterator[FieldError]:
    if dataset.columns and dataset.table_schema is None:
        yield FieldError(
            at,
            "This table was stored already encoded, with scales and categories that were taken from its rows without "
            "noise. Upload it again, under a new name; it keeps its ledger.",
        )
    elif dataset.table_schema and dataset.table_schema.fault:
        yield FieldError(at, f"{dataset.table_schema.fault} Then upload the table again.")
