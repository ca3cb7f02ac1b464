"""The guarantee of each value of `protects`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from steadyfit.guarantees.everyone import EveryoneGuarantee
from steadyfit.guarantees.guarantee import Guarantee, PrivacyLoss
from steadyfit.guarantees.record import RecordGuarantee
from steadyfit.guarantees.replica import ReplicaGuarantee
from steadyfit.guarantees.subset import SubsetGuarantee

if TYPE_CHECKING:
    from steadyfit.spec.experiment import Spec
    from steadyfit.spec.privacy import Privacy, Protects

GUARANTEES: dict[Protects, type[Guarantee]] = {
    "record": RecordGuarantee,
    "subset": SubsetGuarantee,
    "replica": ReplicaGuarantee,
    "everyone": EveryoneGuarantee,
}


def guarantee_of(entry: Privacy, spec: Spec, loss: PrivacyLoss | None = None) -> Guarantee:
    """What the models of this privacy entry promise, if they are trained by this spec."""
    return GUARANTEES[entry.protects](entry, spec, loss)
