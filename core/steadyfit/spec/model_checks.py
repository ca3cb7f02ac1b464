"""Checks of a spec's model, pretraining and stabilisers against its data and against each other."""

from collections.abc import Iterator

from steadyfit.base.errors import FieldError
from steadyfit.spec.data_checks import SET_PUBLIC_ROWS, final_row_shape, public_rows
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.experiment import Spec
from steadyfit.spec.factories import name_errors
from steadyfit.spec.hierarchy import hierarchy_faults
from steadyfit.spec.models import Custom, LeastSquares, NetworkModel, Tree
from steadyfit.spec.training import GroupClipping, SampleClipping, Sgd


def model_errors(spec: Spec, dataset: DatasetInfo) -> Iterator[FieldError]:
    """Yield an error for each model or training setting that does not fit the data set or the rest of the spec."""
    model, training = spec.model, spec.training
    if isinstance(model, LeastSquares):
        yield from _least_squares_errors(spec)
    elif spec.pretrain and not public_rows(spec.data, dataset):
        yield FieldError(("pretrain",), f"Pretraining uses public rows, and there are none. {SET_PUBLIC_ROWS}")
    if isinstance(model, NetworkModel):
        yield from _network_errors(spec, model, dataset)
    elif training.trainable != "all" and not training.only_the_head:
        yield FieldError(("training", "trainable"), "A linear model's only layer is `head`. Use `all` or `head`.")
    if training.restarts and training.restarts.every >= training.epochs and not isinstance(model, LeastSquares):
        yield FieldError(
            ("training", "restarts", "every"),
            f"Training would end after {training.epochs} epochs with no restart. Use fewer, or raise training.epochs.",
        )


def _least_squares_errors(spec: Spec) -> Iterator[FieldError]:
    training = spec.training
    needs_steps = {
        ("pretrain",): spec.pretrain,
        ("data", "augment"): spec.data.augment,
        ("training", "clipping"): training.clipping,
        ("training", "restarts"): training.restarts,
    }
    reason = "`least_squares` is solved in closed form, with no start and no steps."
    for field, value in needs_steps.items():
        if value:
            yield FieldError(field, f"{reason} Remove `{field[-1]}`, or use the `linear` model.")
    if training.pruning and training.pruning.when == "before":
        yield FieldError(("training", "pruning", "when"), f"{reason} Prune `after`, or use the `linear` model.")


def _network_errors(spec: Spec, model: NetworkModel, dataset: DatasetInfo) -> Iterator[FieldError]:
    shape = final_row_shape(spec.data, dataset).shape
    if isinstance(model, Custom):
        yield from name_errors(model.name)
    elif not (shape and len(shape) == 3 and shape[0] in (1, 3)):
        holder = "the transforms give" if dataset.pixels else "this data set holds"
        remedy = "Remove those that make features" if dataset.pixels else "Upload images as uint8 arrays"
        yield FieldError(
            ("model", "kind"),
            f"`{model.kind}` takes images, and {holder} features. {remedy}, or use `linear` or `least_squares`.",
        )
    if isinstance(model, Tree) and dataset.target:
        reason = "A tree net sorts classes into a hierarchy, and a regression has none. Use another network."
        yield FieldError(("model", "kind"), reason)
    elif isinstance(model, Tree) and model.hierarchy:
        for fault in hierarchy_faults(model.hierarchy, dataset.class_names, model.levels):
            yield FieldError(("model", "hierarchy"), fault)
    if spec.has_live_batch_norm and _clips_each_row(spec.training):
        yield FieldError(
            ("training", "clipping"),
            "Under BatchNorm each row's gradient depends on the other rows, so it cannot be clipped by itself. Set "
            "model.norm to `group` or `frozen`, or clip by `batch` or in larger groups.",
        )
    keeps_batch_norm = model.norm in ("batch", "frozen")
    if keeps_batch_norm and spec.pretrain and _clips_each_row(spec.pretrain):
        yield FieldError(
            ("pretrain", "clipping"),
            "Pretraining runs BatchNorm on batches, so a row's gradient cannot be clipped by itself. Set model.norm "
            "to `group`, or clip by `batch` or in larger groups.",
        )
    if keeps_batch_norm and model.norm_batch < 2:
        yield FieldError(("model", "norm_batch"), "BatchNorm needs several rows at once. Use at least 2.")


def _clips_each_row(sgd: Sgd) -> bool:
    clipping = sgd.clipping
    return isinstance(clipping, SampleClipping) or (isinstance(clipping, GroupClipping) and clipping.group_size == 1)
