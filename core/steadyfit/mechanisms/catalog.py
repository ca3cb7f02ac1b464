"""The mechanism of each guarantee."""

from typing import Any

from steadyfit.mechanisms.auto import AutoMechanism
from steadyfit.mechanisms.dp_sgd import DpSgdMechanism
from steadyfit.mechanisms.mechanism import Mechanism
from steadyfit.mechanisms.record import RecordMechanism
from steadyfit.mechanisms.replica import ReplicaMechanism
from steadyfit.mechanisms.subset import SubsetMechanism
from steadyfit.spec.models import Auto
from steadyfit.spec.privacy import Privacy, Protects
from steadyfit.stability.ensemble import Ensemble

MECHANISMS: dict[Protects, type[Mechanism[Any]]] = {
    "record": RecordMechanism,
    "subset": SubsetMechanism,
    "replica": ReplicaMechanism,
    "everyone": DpSgdMechanism,
}


def calibrate(ensemble: Ensemble, entry: Privacy) -> Mechanism[Any]:
    """The mechanism that a privacy entry asks for, calibrated on the ensemble. `auto` is its own."""
    kind = AutoMechanism if isinstance(ensemble.spec.model, Auto) else MECHANISMS[entry.protects]
    return kind.calibrate(ensemble, entry)
