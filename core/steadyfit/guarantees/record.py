"""The `record` guarantee."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from steadyfit.guarantees.pac import PacGuarantee

if TYPE_CHECKING:
    from steadyfit.spec.dataset_info import DatasetInfo


class RecordGuarantee(PacGuarantee):
    """Hides whether a record of the pool was trained on, on average over the records."""

    standing = "estimated"
    protects_records = True
    is_compared_with_dp_sgd = True
    bound_qualifier = "on average, estimated"
    caveat = "`record` is an estimate for the average record of a known pool, and bounds no single record."

    def secret(self, dataset: DatasetInfo) -> str:
        return f"Whether each {dataset.record_word} of the pool was trained on."

    def _scope(self, dataset: DatasetInfo, leaks: str) -> str:
        pool, record = dataset.pool_size(self.spec.data), dataset.record_word
        return (
            f"Protects whether a {record} of the pool was used for training: on average over the pool's "
            f"{pool} {record}s, {leaks} about that."
        )

    def _guess(self, dataset: DatasetInfo) -> str:
        return f"On average, a guess at a {dataset.record_word}'s membership"

    def _assumptions(self, dataset: DatasetInfo) -> Iterator[str]:
        record = dataset.record_word
        yield from super()._assumptions(dataset)
        yield f"It assumes that the attacker does not know the other {record}s' membership."
        yield (
            f"As an average it bounds no single {record}: unusual {record}s can be exposed far more, which per-sample "
            "clipping and `unit_norm` help against."
        )
        if dataset.persons:
            yield "So can a person with many rows, since those remedies limit each row and not each person."
        else:
            yield "A person with several records is protected less."
