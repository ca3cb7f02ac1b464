"""The `subset` guarantee."""

from __future__ import annotations

from typing import TYPE_CHECKING

from steadyfit.guarantees.pac import PacGuarantee

if TYPE_CHECKING:
    from steadyfit.spec.dataset_info import DatasetInfo


class SubsetGuarantee(PacGuarantee):
    """Hides which subset of the pool was trained on, as a whole."""

    standing = "estimated"
    protects_records = True
    is_compared_with_dp_sgd = False
    bound_qualifier = "estimated"
    caveat = "`subset` is an estimate, and treats the pool as known."

    def secret(self, dataset: DatasetInfo) -> str:
        return "Which subset of the pool was trained on."

    def _scope(self, dataset: DatasetInfo, leaks: str) -> str:
        pool = f"{dataset.pool_size(self.spec.data)} {dataset.record_word}s"
        return f"Protects which subset of the pool's {pool} was drawn for training: {leaks} about the whole subset."

    def _guess(self, dataset: DatasetInfo) -> str:
        return f"A guess at a {dataset.record_word}'s membership"
