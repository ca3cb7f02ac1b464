"""The likelihood-ratio attack of Carlini et al. ("Membership Inference Attacks From First Principles", 2022).

A model's margin on a record, the logit of the probability that it gives the true class, is taken to be Gaussian: with
one mean if the model trained on the record, and a lower one if not. Shadow models give both.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from steadyfit.audits.attack import MembershipAttack, ModelReader
from steadyfit.audits.records import AttackedRecords
from steadyfit.base.arrays import Floats, Mask

# Training on a record does not lower its margin, so a gap that seems to be less than this share of the usual is noise.
_MIN_GAP = 0.05


@dataclass(frozen=True)
class Lira:
    """The attack's two Gaussians for each record. Each array has one entry for each record.

    Their means are `centre` + `gap` / 2 for a member and `centre` - `gap` / 2 otherwise, and they share `variance`.
    """

    centre: Floats
    gap: Floats
    variance: Floats

    @classmethod
    def fit(cls, clean: Floats, observed: Floats, members: Mask) -> Self:
        """Fit the Gaussians to the margins of shadow models.

        `clean` (their margins without noise) and `members` are [shadows, records], and each record is in some shadows
        and not in others. `observed` has the shadows' margins as an attacker sees a target's, for a whole number of
        passes through them. Noise would swamp the gap, so that comes from `clean`.
        """
        gap = np.subtract(*_in_and_out_means(clean, members))
        members = np.tile(members, (len(observed) // len(members), 1))
        inside, outside = _in_and_out_means(observed, members)
        variance = np.square(observed - np.where(members, inside, outside)).sum(axis=0) / (len(observed) - 2)
        # A few shadows give a rough variance, so it is averaged with that of all records.
        variance = (variance + variance.mean()) / 2
        min_gap = _MIN_GAP * np.abs(gap).mean()
        return cls((inside + outside) / 2, np.maximum(gap, min_gap), np.where(variance > 0, variance, 1))

    def log_ratios(self, margins: Floats) -> Floats:
        """Return the log-likelihood ratios [targets, records] of these margins: gap × (margin - centre) / variance.

        Above 0, the guess is that the target trained on the record.
        """
        return self.gap * (margins - self.centre) / self.variance

    @property
    def exposure(self) -> Floats:
        """Each record's gap in standard deviations.

        The larger it is, the easier the record's membership is to guess.
        """
        exposure: Floats = self.gap / np.sqrt(self.variance)
        return exposure


class LiraAttack(MembershipAttack):
    """The attack on each record's margin, which needs no more of a model than its predictions."""

    name = "lira"

    def __init__(self, records: AttackedRecords) -> None:
        self._records = records

    def observe(self, reader: ModelReader, models: Any) -> Floats:
        return self._records.by_record([reader.margins(models)])

    def log_ratios(self, clean: Floats, shadows: Floats, targets: Floats) -> Floats:
        return Lira.fit(clean, shadows, self._records.in_replicas).log_ratios(targets)


def _in_and_out_means(margins: Floats, members: Mask) -> tuple[Floats, Floats]:
    return margins.mean(axis=0, where=members), margins.mean(axis=0, where=~members)
