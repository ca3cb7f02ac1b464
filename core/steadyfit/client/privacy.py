"""Privatizations, and what is made of them: audits and baselines."""

from collections.abc import Iterable
from typing import Any

from steadyfit.base.errors import RefusedError
from steadyfit.client.answers import Answer, Answers, Kind, kind_of
from steadyfit.client.bodies import without_none
from steadyfit.client.experiments import Experiments
from steadyfit.client.lookup import Reference, ambiguous, locate, route_of

_PRIVATIZED: tuple[Kind, ...] = ("experiments", "privatizations")


class Privacy(Experiments):
    """The client's methods for privatizations, privacy curves, DP-SGD baselines and audits."""

    def privatize(self, experiment: Reference, **entry: Any) -> Answer:
        """Queue one more `privacy` entry: `budget` or `epsilon`, `delta`, `protects`, `shape` and `draws`."""
        return self._queue(self._experiment(experiment), "privatizations", entry)

    def privatizations(self, experiment: Reference) -> Answers:
        """List an experiment's privatizations: those of its spec in order, then those that were added later."""
        return self._children(self._experiment(experiment), "privatizations")

    def privatization(
        self,
        work: Reference,
        *,
        budget: float | None = None,
        epsilon: float | None = None,
        delta: float | None = None,
        protects: str | None = None,
        shape: str | None = None,
    ) -> Answer:
        """Return that privatization, or the experiment's only one that fits. If several do, the error lists them."""
        known = self._privatizations_of(work)
        if not known:
            raise RefusedError("The experiment has no privatization. Make one with `privatize`.")
        wanted = without_none(budget=budget, epsilon=epsilon, delta=delta, protects=protects, shape=shape)
        fitting = [each for each in known if wanted.items() <= each.items()]
        usable = [each for each in fitting if each.status not in ("failed", "cancelled")] or fitting
        choices: dict[str, Answer] = {}  # of those that add the same noise, the first that has succeeded
        for each in sorted(usable or known, key=lambda each: each.status != "succeeded"):
            choices.setdefault(_noise_of(each), each)
        if usable and len(choices) == 1:
            return next(iter(choices.values()))
        lines = [f"{each.id}  {noise}" for noise, each in choices.items()]
        if not usable:
            raise RefusedError(
                "\n  ".join(["There is no such privatization. Make it with `privatize`, or use:", *lines])
            )
        raise ambiguous(
            "The experiment has several privatizations. Give a budget or epsilon, or one of these ids:", lines
        )

    def submit_privacy_curve(
        self,
        experiment: Reference,
        *,
        budgets: Iterable[float] | None = None,
        epsilons: Iterable[float] | None = None,
        **entry: Any,
    ) -> Answer:
        """Queue one kind of noise at many budgets or epsilons. Its `points` are privatizations.

        Left out, the budgets go from 1/4096 to 1/2; or for `everyone` and the `auto` model, the epsilons from 1/4 to 8.
        """
        fields = entry | {name: list(each) for name, each in without_none(budgets=budgets, epsilons=epsilons).items()}
        return self._queue(self._experiment(experiment), "privacy-curves", fields)

    def privacy_curves(self, experiment: Reference) -> Answers:
        """List an experiment's privacy curves, oldest first."""
        return self._children(self._experiment(experiment), "privacy-curves")

    def submit_dp_baseline(self, experiment: Reference, **settings: Any) -> Answer:
        """Queue DP-SGD on the same data and model, matched to a `budget`. What is left out is the experiment's."""
        return self._queue(self._experiment(experiment), "dp-baselines", settings)

    def dp_baselines(self, experiment: Reference) -> Answers:
        """List an experiment's DP-SGD baselines, oldest first."""
        return self._children(self._experiment(experiment), "dp-baselines")

    def audit(self, work: Reference, *, targets: int | None = None, canaries: int | None = None) -> Answer:
        """Queue a membership attack on a privatization, or on an experiment's only one."""
        return self._queue(self.privatization(work), "audits", without_none(targets=targets, canaries=canaries))

    def audits(self, work: Reference) -> Answers:
        """List the audits of a privatization, or of all of an experiment's privatizations."""
        return Answers(each for owner in self._privatizations_of(work) for each in self._children(owner, "audits"))

    def _queue(self, owner: Answer, kind: Kind, body: object) -> Answer:
        return self._connection.send("POST", route_of(owner, kind), kind, body)

    def _children(self, owner: Answer, kind: Kind) -> Answers:
        return self._connection.items(route_of(owner, kind), kind)

    def _privatizations_of(self, work: Reference) -> list[Answer]:
        found = locate(self._connection, work, _PRIVATIZED)
        return self.privatizations(found) if kind_of(found) == "experiments" else [found]


def _noise_of(privatization: Answer) -> str:
    """Return what tells a privatization's noise from another's, with numbers that can be typed back."""
    if privatization.get("epsilon") is None:
        return f"{privatization.protects}, {privatization.shape}, budget {privatization.budget!r}"
    return f"{privatization.protects}, epsilon {privatization.epsilon!r}, delta {privatization.delta!r}"
