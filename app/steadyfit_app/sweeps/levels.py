"""Privacy levels: what privatizations must share to be ranked together, and the parameters that ask for one."""

from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple, TypeVar
from urllib.parse import urlencode

from fastapi import Depends, Query

from steadyfit.spec.privacy import Protects
from steadyfit.tasks.metrics import Metric
from steadyfit_app.metric_columns import score_of
from steadyfit_app.privatizations.views import Privatization
from steadyfit_store.summaries import Privatized

_Result = TypeVar("_Result", Privatization, Privatized)

_BUDGET = "In nats. It may be left out if the experiments have only one."
_EPSILON = "For `everyone`, in place of `budget`."
_DELTA = "It may be left out if the experiments have only one at this ε."
_PROTECTS = "It may be left out if the experiments have only one at this budget."


class Level(NamedTuple):
    """A guarantee and its size: a budget in nats, or else an ε and a δ."""

    protects: Protects
    budget: float | None
    """None beside an ε, which the same level can state with slightly different budgets."""
    epsilon: float | None
    delta: float | None

    @property
    def parameters(self) -> list[tuple[str, str]]:
        """The query parameters that ask for it."""
        return LevelRequest(*self).parameters


class LevelRequest(NamedTuple):
    """The fields of a level that a request names. The rest are None."""

    protects: Protects | None = None
    budget: float | None = None
    epsilon: float | None = None
    delta: float | None = None

    @property
    def parameters(self) -> list[tuple[str, str]]:
        """The query parameters that make this request again."""
        return [(name, str(value)) for name, value in self._asdict().items() if value is not None]

    def fitting(self, known: Iterable[Privatization | Privatized]) -> list[Level]:
        """Return the levels of those privatizations that have every field that was named."""
        named = [(name, value) for name, value in self._asdict().items() if value is not None]
        return levels_of(each for each in known if all(getattr(each, name) == value for name, value in named))

    def among(self, known: Sequence[Privatization | Privatized]) -> tuple[Level | None, str | None]:
        """Return the one level of these privatizations that fits, or else a message that says why there is none."""
        fitting, asked = self.fitting(known), urlencode(self.parameters)
        if len(fitting) == 1:
            return fitting[0], None
        if fitting:
            return None, f"{len(fitting)} budgets fit {asked}. Choose one of: {queries_of(fitting)}."
        remedy = f"Choose one of: {queries_of(levels_of(known))}." if known else "Privatize one at it, or leave it out."
        return None, f"No experiment has a privatization at {asked}. {remedy}"


async def _asked_level(
    budget: Annotated[float | None, Query(gt=0, allow_inf_nan=False, description=_BUDGET)] = None,
    epsilon: Annotated[float | None, Query(gt=0, allow_inf_nan=False, description=_EPSILON)] = None,
    delta: Annotated[float | None, Query(gt=0, allow_inf_nan=False, description=_DELTA)] = None,
    protects: Annotated[Protects | None, Query(description=_PROTECTS)] = None,
) -> LevelRequest:
    return LevelRequest(protects, budget, epsilon, delta)


AskedLevel = Annotated[LevelRequest, Depends(_asked_level)]


def level_of(result: Privatization | Privatized) -> Level:
    """Return the level of a privatization."""
    return Level(result.protects, result.budget if result.epsilon is None else None, result.epsilon, result.delta)


def levels_of(known: Iterable[Privatization | Privatized]) -> list[Level]:
    """Return each level of these privatizations once, in order."""
    return in_level_order(map(level_of, known))


def in_level_order(levels: Iterable[Level]) -> list[Level]:
    """Return each level once: by guarantee and δ, and then the most private first."""
    return sorted(set(levels), key=lambda level: (level.protects, level.delta or 0, level.epsilon or level.budget))


def queries_of(levels: Sequence[Level]) -> str:
    """Return the queries that ask for the first 20 of these levels, for a message."""
    return ", ".join(urlencode(level.parameters) for level in levels[:20])


def best_shape(done: Sequence[_Result], metric: Metric) -> _Result | None:
    """Return the one that counts of an experiment's finished privatizations at one level, given oldest first.

    It is the best on the validation rows, and of equals the latest. If none has such a score, it is the first: test
    rows choose nothing.
    """
    if len(done) > 1:
        scores = [(score_of(each, metric).validation, place) for place, each in enumerate(done)]
        if gains := [(metric.gain(score), place) for score, place in scores if score is not None]:
            return done[max(gains)[1]]
    return done[0] if done else None


def finished_at(known: Iterable[Privatization], level: Level | None) -> list[Privatization]:
    """Return those of these privatizations that have succeeded at this level."""
    return [each for each in known if each.status == "succeeded" and level_of(each) == level]
