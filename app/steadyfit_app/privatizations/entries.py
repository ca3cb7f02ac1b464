"""Complete and check the privacy entries that are asked of an experiment after it has been trained."""

from typing import TypeVar

from pydantic import ValidationError
from sqlalchemy.orm import Session

from steadyfit.base.errors import FieldError, SpecError
from steadyfit.spec.experiment import Spec
from steadyfit.spec.models import Auto
from steadyfit.spec.privacy import Privacy, PrivacyRange
from steadyfit.spec.resolve import privacy_errors
from steadyfit_app.experiments.views import replicas_key
from steadyfit_store.datasets import look_up
from steadyfit_store.tables import ExperimentRow

_Asked = TypeVar("_Asked", Privacy, PrivacyRange)


def resolve_entry(session: Session, experiment: ExperimentRow, asked: Privacy) -> Privacy:
    """Return the entry as it is stored. Raises `SpecError` or `Refusal` if the experiment cannot support it."""
    spec = Spec.model_validate(experiment.spec)
    entry = _with_the_models_defaults(asked, spec)
    if errors := privacy_errors(entry, spec, look_up(session, spec.data.dataset)):
        raise SpecError(errors)
    replicas_key(experiment)
    return entry


def resolve_range(session: Session, experiment: ExperimentRow, asked: PrivacyRange) -> PrivacyRange:
    """Do the same for a privacy curve. Of the default epsilons, it keeps those that the data can support."""
    spec = Spec.model_validate(experiment.spec)
    curve, dataset = _with_the_models_defaults(asked, spec), look_up(session, spec.data.dataset)
    if curve.epsilons and "epsilons" not in curve.model_fields_set:
        usable = tuple(entry.epsilon for entry in curve.entries() if not privacy_errors(entry, spec, dataset))
        curve = curve.model_copy(update={"epsilons": usable or curve.epsilons})
    resolve_entry(session, experiment, curve.entries()[0])  # no other asks as much as the most private
    return curve


def _with_the_models_defaults(asked: _Asked, spec: Spec) -> _Asked:
    """`auto` takes only `everyone`, so there a request that names no guarantee means that one."""
    if not isinstance(spec.model, Auto) or "protects" in asked.model_fields_set:
        return asked
    try:
        return asked.model_validate(asked.model_dump(exclude_unset=True) | {"protects": "everyone"})
    except ValidationError as failure:
        raise SpecError([FieldError(error["loc"], error["msg"]) for error in failure.errors()]) from None
