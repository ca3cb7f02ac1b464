"""The membership game: make shadow models and targets with a mechanism, and let each attack guess."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from steadyfit.audits.attack import MembershipAttack, ModelReader, ParameterReader
from steadyfit.audits.records import AttackedRecords
from steadyfit.base.arrays import Array, Floats, Mask
from steadyfit.base.chunks import chunked
from steadyfit.base.randomness import SeededRandomness
from steadyfit.base.steps import Steps
from steadyfit.mechanisms.mechanism import Mechanism
from steadyfit.spec.privacy import Privacy
from steadyfit.stability.deviation import mean_model
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.training_sets import FreshSets, ReplicaSets
from steadyfit.training.subsets import Subsets

_NOISED_SHADOWS = 32
_STACKED_MODELS = 16


@dataclass(frozen=True)
class Schedule:
    """The steps of a game: the numbers of the models that each makes."""

    replicas: list[range]
    shadows: list[range]
    targets: list[range]

    def __len__(self) -> int:
        return len(self.replicas) + len(self.shadows) + len(self.targets)


def schedule(ensemble: Ensemble, entry: Privacy, targets: int) -> Schedule:
    """Return steps of one model each; or of several, where these train in the same matrix products."""
    count = len(ensemble)
    together = _STACKED_MODELS if ensemble.learner.is_stacked and not ensemble.data.plan else 1
    noised = 1 if entry.protects == "everyone" else together
    shadows = count * math.ceil(_NOISED_SHADOWS / count)
    sizes = [(count, together), (shadows, noised), (targets, noised)]
    return Schedule(*([*chunked(range(total), size)] for total, size in sizes))


@dataclass(frozen=True)
class Played:
    """What came of a game. Each attack's scores are [targets, records], under its name."""

    members: Mask
    with_noise: dict[str, Floats]
    without_noise: dict[str, Floats]
    """Empty unless the game was also played without noise."""
    replicas: dict[str, Floats]
    """Each attack's observations of the replicas."""
    uncovered_share: float
    membership_bound: float | None
    """Under differential privacy, the largest that any target's accounting gives."""


@dataclass(frozen=True)
class Game:
    """One game, whose random numbers and steps go by its `name`.

    `draw` turns uniform numbers [targets, pool size] into the targets' subsets.
    """

    name: str
    ensemble: Ensemble
    entry: Privacy
    mechanism: Mechanism[Any]
    records: AttackedRecords
    attacks: Sequence[MembershipAttack]
    draw: Callable[[Floats], Subsets]
    also_without_noise: bool

    def play(self, order: Schedule, steps: Steps) -> Played:
        """Make and observe all models, and score the targets."""

        def run(kind: str, parts: list[range], observe: Callable[[range], dict[str, Array]]) -> dict[str, Array]:
            return _joined(steps.arrays(f"{self.name} {kind} {part.start}", partial(observe, part)) for part in parts)

        replicas = run("replica", order.replicas, self._replicas)
        shadows, targets = run("shadow", order.shadows, self._shadows), run("target", order.targets, self._targets)

        def scores(prefix: str, made_alike: dict[str, Array]) -> dict[str, Floats]:
            with np.errstate(over="ignore", invalid="ignore"):  # noise can overflow a network
                return {
                    each.name: np.nan_to_num(each.log_ratios(replicas[each.name], made_alike[each.name], seen))
                    for each in self.attacks
                    if (seen := targets.get(f"{prefix}{each.name}")) is not None
                }

        uncovered = {f"{name}_uncovered": each for name, each in scores("uncovered ", replicas).items()}
        drift = targets["drift"].sum(axis=0) if "drift" in targets else np.zeros(2)
        return Played(
            members=targets["members"],
            with_noise=scores("", shadows) | uncovered,
            without_noise=scores("clean ", replicas),
            replicas=replicas,
            uncovered_share=float(drift[0] / drift[1]) if drift[1] else 0.0,
            membership_bound=float(targets["bound"].max()) if "bound" in targets else None,
        )

    def _replicas(self, numbers: range) -> dict[str, Array]:
        return self._observe(self._plain, self.ensemble.replicas.parameters[numbers.start : numbers.stop])

    def _shadows(self, numbers: range) -> dict[str, Array]:
        sets = ReplicaSets(self.ensemble, np.array(numbers) % len(self.ensemble))
        sampled = self.mechanism.sample(sets, self._randomness("shadow noise", numbers))
        return _joined(self._observe(self.mechanism, models) for models in sampled)

    def _targets(self, numbers: range) -> dict[str, Array]:
        mechanism, mean = self.mechanism, mean_model(self.ensemble.replicas.parameters)
        coins = self._randomness("subsets", numbers).uniform(len(numbers), self.ensemble.data.pool_size)
        sets, parts = FreshSets(self.ensemble.learner, self.draw(coins)), []
        for models in mechanism.sample(sets, self._randomness("noise", numbers)):
            parts.append(seen := self._observe(mechanism, models))
            if mechanism.is_low_rank:  # the attacker may do better to cut those few directions out
                seen |= self._observe(self._plain, mean + mechanism.uncovered(models - mean), "uncovered ")
            if spending := mechanism.noise_report(models).spending:
                seen["bound"] = np.array([spending.loss(self.entry.target[1]).membership_bound])
        found = _joined(parts) | {"members": self.records.membership(sets.membership())}
        if self.also_without_noise:
            offsets = sets.parameters - mean
            found |= self._observe(self._plain, sets.parameters, "clean ")
            found["drift"] = np.array([[np.square(mechanism.uncovered(offsets)).sum(), np.square(offsets).sum()]])
        return found

    @property
    def _plain(self) -> ModelReader:
        return ParameterReader(self.ensemble.scorer)

    def _observe(self, reader: ModelReader, models: Any, prefix: str = "") -> dict[str, Array]:
        return {f"{prefix}{attack.name}": attack.observe(reader, models) for attack in self.attacks}

    def _randomness(self, use: str, numbers: range) -> SeededRandomness:
        return SeededRandomness(self.ensemble.spec.seed, f"audit of {self.name}: {use}", numbers.start)


def _joined(parts: Iterable[dict[str, Array]]) -> dict[str, Array]:
    listed = list(parts)
    return {name: np.concatenate([part[name] for part in listed]) for name in listed[0]}
