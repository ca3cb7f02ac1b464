"""Check a spec against its data set, and fill in the defaults that depend on it."""

from collections.abc import Iterator
from typing import Any

from steadyfit.base.errors import FieldError, SpecError
from steadyfit.spec.data_checks import SET_PUBLIC_ROWS, Lookup, data_errors, public_rows
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.everyone_checks import auto_errors, auto_steps, everyone_errors
from steadyfit.spec.experiment import Spec
from steadyfit.spec.hierarchy import default_hierarchy
from steadyfit.spec.learning_rate import (
    USUAL_RATE,
    default_learning_rate,
)
from steadyfit.spec.model_checks import model_errors
from steadyfit.spec.models import Auto, LeastSquares, NetworkModel, Tree
from steadyfit.spec.privacy import Privacy, obstacles
from steadyfit.spec.replicas import Halves, Removal, Replicas

_Path = tuple[str | int, ...]


def resolve(spec: Spec, lookup: Lookup) -> Spec:
    """Return the spec as it is stored and run, with all defaults filled in. Raises `SpecError` with every fault."""
    dataset = lookup(spec.data.dataset)
    errors = [*data_errors(spec.data, dataset, lookup), *_model_errors(spec, dataset)]
    pool = dataset.pool_size(spec.data)
    if pool > 0:
        errors += _replica_errors(spec.replicas, pool, dataset.units)
    for position, entry in enumerate(spec.privacy):
        errors += privacy_errors(entry, spec, dataset, within=("privacy", position))
    restarts = spec.training.restarts
    if restarts and restarts.noise and restarts.noise.protects == "everyone":
        reason = "`everyone` trains its models anew, in one go. Remove `restarts`, and put the entry under `privacy`."
        errors.append(FieldError(("training", "restarts", "noise", "protects"), reason))
    elif restarts and restarts.noise:
        errors += _noise_errors(restarts.noise, spec, dataset, ("training", "restarts", "noise"))
        if not restarts.resample:
            reason = "Each round's noise hides a freshly drawn subset. Set `resample` to true, or remove `noise`."
            errors.append(FieldError(("training", "restarts", "resample"), reason))
    if errors:
        raise SpecError(errors)
    return Spec.model_validate(_filled_in(spec, dataset, lookup))


def privacy_errors(entry: Privacy, spec: Spec, dataset: DatasetInfo, within: _Path = ()) -> list[FieldError]:
    """Return the reasons why `entry`, at the path `within`, cannot be computed from the replicas of `spec`."""
    if spec.training.restarts:
        reason = (
            "Restarts copy a model of private rows to every replica, so noise at the end would not cover the "
            "earlier rounds. Set training.restarts.noise to add noise each round, and give no other privacy entry."
        )
        return [FieldError(within, reason)]
    return [*_noise_errors(entry, spec, dataset, within)]


def _model_errors(spec: Spec, dataset: DatasetInfo) -> Iterator[FieldError]:
    return (auto_errors if isinstance(spec.model, Auto) else model_errors)(spec, dataset)


def _noise_errors(entry: Privacy, spec: Spec, dataset: DatasetInfo, within: _Path) -> Iterator[FieldError]:
    if isinstance(spec.model, Auto) and entry.protects != "everyone":
        reason = f"`auto` takes only `everyone`. Protect that; or for `{entry.protects}`, use the `linear` model."
        yield FieldError((*within, "protects"), reason)
        return
    yield from (FieldError((*within, field), reason) for field, reason in obstacles(entry, spec.replicas))
    if entry.protects == "everyone":
        yield from everyone_errors(entry, spec, dataset, within)
        return
    if entry.shape == "feature" and entry.protects != "replica":
        if isinstance(spec.model, Tree) or (isinstance(spec.model, NetworkModel) and not spec.training.only_the_head):
            reason = "`feature` noise is for a linear model or a frozen network's head. Use `isotropic` or `diagonal`."
            yield FieldError((*within, "shape"), reason)
        elif not public_rows(spec.data, dataset):
            yield FieldError((*within, "shape"), f"`feature` noise is shaped by public rows. {SET_PUBLIC_ROWS}")
    if spec.has_live_batch_norm and not public_rows(spec.data, dataset):
        yield FieldError(
            within,
            "BatchNorm's statistics of private rows get no noise, so a privatized model needs public rows to "
            f"compute its own. {SET_PUBLIC_ROWS} Or set model.norm to `group` or `frozen`, or `privacy` to [].",
        )


def _filled_in(spec: Spec, dataset: DatasetInfo, lookup: Lookup) -> dict[str, Any]:
    """Return the spec's fields with the hashes, learning rates, hierarchy and epochs that were left to defaults."""
    fields = spec.model_dump()
    fields["data"]["sha256"] = dataset.sha256
    for sgd in filter(None, [fields["training"], fields["pretrain"]]):
        sgd["learning_rate"] = sgd["learning_rate"] or default_learning_rate(spec, dataset)
    for transform in fields["data"]["transforms"]:
        if sgd := transform.get("pretrain"):
            sgd |= {
                "learning_rate": sgd["learning_rate"] or USUAL_RATE,
                "sha256": lookup(sgd["dataset"]).sha256,
            }
    if isinstance(spec.model, Tree) and spec.model.hierarchy is None:
        fields["model"]["hierarchy"] = default_hierarchy(dataset.class_names, spec.model.levels)
    if isinstance(spec.model, LeastSquares):
        fields["training"]["epochs"] = 1
    if isinstance(spec.model, Auto):
        fields["training"] |= {"epochs": auto_steps(spec, dataset), "learning_rate": None}
    return fields


def _replica_errors(replicas: Replicas, pool: int, units: str) -> Iterator[FieldError]:
    sampling = replicas.sampling
    if isinstance(sampling, Halves):
        if replicas.count % 2:
            yield FieldError(
                ("replicas", "count"),
                "Under `halves` each record joins half of the replicas, so their count must be even. "
                f"Use {replicas.count + 1}.",
            )
        return
    size = sampling.size or pool
    if size > pool:
        yield FieldError(
            ("replicas", "sampling", "size"),
            f"A subset of {size} {units} is larger than the pool, which has {pool}. Use at most {pool}.",
        )
    if isinstance(sampling, Removal) and sampling.removed >= size:
        yield FieldError(
            ("replicas", "sampling", "removed"),
            f"Removing {sampling.removed} of {size} {units} leaves none to train on. Use fewer than {size}.",
        )
