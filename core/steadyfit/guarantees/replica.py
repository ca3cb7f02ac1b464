"""The `replica` guarantee."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from steadyfit.guarantees.pac import PacGuarantee

if TYPE_CHECKING:
    from steadyfit.spec.dataset_info import DatasetInfo


class ReplicaGuarantee(PacGuarantee):
    """Hides which of the trained replicas is released, and nothing else. It is the paper's guarantee."""

    standing = "exact"
    protects_records = False
    is_compared_with_dp_sgd = False
    bound_qualifier = "for these replicas only"
    caveat = "`replica` hides only which replica is released, and protects no record."

    def secret(self, dataset: DatasetInfo) -> str:
        return "Which of the experiment's replicas this is."

    def _scope(self, dataset: DatasetInfo, leaks: str) -> str:
        count = self.spec.replicas.count
        return f"Protects only which of these {count} trained replicas is released: {leaks} about that index."

    def _guess(self, dataset: DatasetInfo) -> str:
        return f"A guess at a {dataset.record_word}'s membership in the released replica"

    def _assumptions(self, dataset: DatasetInfo) -> Iterator[str]:
        yield (
            "This is exact, but it hides an index and nothing else: not what the replicas have in common, and not "
            "the rows of a model trained on a fresh subset."
        )
