"""Who is first in a sweep at each level, and what a reader must know before taking that for the winner."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from steadyfit_app.privatizations.views import Privatization
from steadyfit_app.problems import Refusal
from steadyfit_app.sweeps.levels import Level, finished_at, level_of
from steadyfit_app.sweeps.ranking import Place, places
from steadyfit_app.ui.results import Results, Row
from steadyfit_store.jobs import ACTIVE


@dataclass(frozen=True)
class Ranks:
    """A sweep's ranking at one level, as GET /v1/sweeps/{id}/ranking has it."""

    results: Results
    level: Level
    privatizations: Sequence[Privatization]
    """All at this level, finished or not."""

    @cached_property
    def _ranked(self) -> tuple[dict[str, Place], str | None]:
        try:
            return places(finished_at(self.privatizations, self.level), self.results.metric), None
        except Refusal as refusal:
            return {}, refusal.detail

    @property
    def places(self) -> dict[str, Place]:
        """The place of each experiment that has one, by its id."""
        return self._ranked[0]

    @property
    def refusal(self) -> str | None:
        """Why the finished results cannot be ranked, with the remedy."""
        return self._ranked[1]

    @cached_property
    def rows(self) -> list[Row]:
        """All rows, best first. Equals stay in the grid's order, and those without a place come last."""
        ranks = {id: place.rank for id, place in self.places.items()}
        return sorted(self.results.rows, key=lambda row: ranks.get(row.id, len(ranks) + 1))

    @cached_property
    def firsts(self) -> list[Row]:
        """The rows that share the first place."""
        return self.rows[: sum(place.rank == 1 for place in self.places.values())]

    @property
    def runner_up(self) -> Row | None:
        """The best of the ranked rows that are not first."""
        return self.rows[len(self.firsts)] if len(self.places) > len(self.firsts) else None

    @property
    def is_final(self) -> bool:
        """Whether no privatization at this level is still to come."""
        return not any(each.status in ACTIVE for each in self.privatizations)

    @property
    def heading(self) -> str:
        """What the first place amounts to."""
        if len(self.firsts) > 1:
            return f"{len(self.firsts):,} tie for first place{'' if self.is_final else ' so far'}"
        if not self.is_final:
            return "Leading so far"
        return "Winner" if len(self.places) > 1 else "The only one ranked"

    def doubts(self) -> Iterator[str]:
        """Yield a sentence on the experiments that took no part, and on what makes the order less than it seems."""
        statuses: dict[str, set[str]] = defaultdict(set)
        for each in self.privatizations:
            statuses[each.experiment_id].add(each.status)
        unranked = Counter(self._why_unranked(row, statuses[row.id]) for row in self.rows[len(self.places) :])
        if unranked:
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in unranked.items())
            yield f"Ranked: {len(self.places):,} of {len(self.rows):,}. Not ranked: {reasons}."
        if not self.is_final:
            yield "Results at this budget are still to come, so the order can change."
        if len({row.validation for row in self.rows[: len(self.places)]}) > 1:
            yield "They differ in data set or in data.validation_size, so they were not scored on the same rows."
        text, behind = self.results.metric.text, self.runner_up
        if behind and text(self.places[behind.id].score) == text(self.places[self.firsts[0].id].score):
            yield "The lead is smaller than the last digit shown."

    def _why_unranked(self, row: Row, statuses: set[str]) -> str:
        if row.has_restarts:
            return "with restarts (a summed budget bounds nothing)"
        if not statuses:
            return "not privatized at this budget"
        if statuses.intersection(ACTIVE):
            return "still queued or running"
        if "succeeded" in statuses:
            return f"with no validation {self.results.metric.label}"
        # A privatization is cancelled when its training fails.
        return "failed" if "failed" in (row.status, *statuses) else "cancelled"


def ranks_by_level(results: Results) -> dict[Level, Ranks]:
    """Return a sweep's ranking at each of its levels. A comparison has none: its experiments need share no rows."""
    if results.sweep is None:
        return {}
    at_level = defaultdict(list)
    for each in results.comparable:
        at_level[level_of(each)].append(each)
    return {level: Ranks(results, level, at_level[level]) for level in results.levels}
