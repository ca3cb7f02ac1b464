"""The mechanism of each guarantee."""

from steadyfit.mechanisms.mechanism import Mechanism
from steadyfit.mechanisms.record import RecordMechanism
from steadyfit.mechanisms.replica import ReplicaMechanism
from steadyfit.mechanisms.subset import SubsetMechanism
from steadyfit.spec.privacy import Privacy, Protects
from steadyfit.stability.ensemble import Ensemble

MECHANISMS: dict[Protects, type[Mechanism]] = {
    "record": RecordMechanism,
    "subset": SubsetMechanism,
    "replica": ReplicaMechanism,
}


def calibrate(ensemble: Ensemble, entry: Privacy) -> Mechanism:
    """The mechanism that a privacy entry asks for, calibrated on the ensemble."""
    return MECHANISMS[entry.protects].calibrate(ensemble, entry)
