"""Sample a mechanism on fresh subsets, and attack those models with the replicas as shadow models."""

import math
from contextlib import suppress
from functools import partial

import numpy as np

from steadyfit.audits.attack import MembershipAttack
from steadyfit.audits.epsilon_bound import epsilon_lower_bound
from steadyfit.audits.game import Game, Played, schedule
from steadyfit.audits.influence import InfluenceAttack
from steadyfit.audits.last_layer import LastLayer
from steadyfit.audits.lira import Lira, LiraAttack
from steadyfit.audits.planted import play_with_canaries, pool_test
from steadyfit.audits.rates import ROC_RATES, guessed, rate_attack
from steadyfit.audits.records import AttackedRecords
from steadyfit.audits.replica_game import play_replica_game
from steadyfit.audits.report import Attack, AttackResults, AuditSettings, Canary, Estimate, Evidence, Findings, RocPoint
from steadyfit.audits.verdict import judge, verdict
from steadyfit.base.errors import DivergedError
from steadyfit.base.randomness import SeededRandomness
from steadyfit.base.steps import Steps
from steadyfit.guarantees.catalog import guarantee_of
from steadyfit.guarantees.guarantee import PrivacyLoss
from steadyfit.mechanisms.catalog import calibrate
from steadyfit.mechanisms.replica import ReplicaMechanism
from steadyfit.spec.privacy import Privacy
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.sampling import fresh_subsets


def audit(ensemble: Ensemble, entry: Privacy, settings: AuditSettings, steps: Steps | None = None) -> Findings:
    """Attack the entry's private models, and hold the attacks' success against the guarantee's bound.

    The targets never leave the lab, so they follow from the spec's seed and an audit can be repeated.
    """
    spec, steps, order = ensemble.spec, steps or Steps(), schedule(ensemble, entry, settings.targets)
    has_pool_test, count = entry.protects == "record", settings.canaries
    steps.total = len(order) + bool(count) * (len(order.replicas) + len(order)) + has_pool_test * len(order.replicas)
    game = _pool_game(ensemble, entry)
    pool = game.play(order, steps)
    planted = outlier_shows = None
    with suppress(DivergedError):  # the pool's own findings stand, and the verdict says that the canaries' are missing
        planted = play_with_canaries(ensemble, entry, count, order, steps) if count else None
    with suppress(DivergedError):
        outlier_shows = pool_test(ensemble, entry, order.replicas, steps) if has_pool_test else None

    games = [pool, planted] if planted else [pool]
    bounds = [each.membership_bound for each in games if each.membership_bound]
    guarantee = guarantee_of(entry, spec, PrivacyLoss(*entry.target, max(bounds)) if bounds else None)
    # Under differential privacy, each attack on the most exposed records can refute the bound too.
    tests = sum(len(each.with_noise) for each in games) + guarantee.is_differential_privacy * len(pool.with_noise)
    margins = pool.replicas[LiraAttack.name]
    exposure = Lira.fit(margins, margins, game.records.in_replicas).exposure
    exposed = np.argsort(-exposure, kind="stable")[: math.ceil(len(exposure) / 100)]
    rate = partial(rate_attack, members=pool.members, exposed=exposed, tests=tests)
    clean = {name: rate(scores) for name, scores in pool.without_noise.items()}
    attacks = {
        name: AttackResults(with_noise=rate(s), without_noise=clean.get(name)) for name, s in pool.with_noise.items()
    }
    mechanism, replica_game = game.mechanism, None
    if isinstance(mechanism, ReplicaMechanism):
        replica_game = play_replica_game(mechanism, entry.nats, SeededRandomness(spec.seed, "audit noise"))
    evidence = Evidence(
        membership_bound=guarantee.membership_bound,
        with_noise=_strongest([each.with_noise for each in attacks.values()], guarantee.membership_bound),
        without_noise=_strongest([*clean.values()], 0.5),
        attacks=attacks,
        allowed_roc=[RocPoint(fpr=fpr, tpr=tpr) for fpr in ROC_RATES if (tpr := guarantee.most_found(fpr))],
        exposed_rows=game.records.rows_in_the_file(exposed),
        uncovered_share=pool.uncovered_share,
        replica_game=replica_game,
        canary=planted and _canary(planted, guarantee.membership_bound, tests),
        epsilon_lower_bound=_epsilon(games, entry.target[1], tests) if guarantee.is_differential_privacy else None,
        pool_test=outlier_shows,
    )
    unit = "record" if ensemble.data.pool_persons is None else "person"
    words = verdict(guarantee, evidence, unit, settings)
    return Findings(outcome=judge(guarantee, evidence), verdict=words, **dict(evidence))


def _pool_game(ensemble: Ensemble, entry: Privacy) -> Game:
    records = AttackedRecords(ensemble)
    attacks: list[MembershipAttack] = [LiraAttack(records)]
    if layer := LastLayer.of(ensemble):
        attacks.append(InfluenceAttack(ensemble, records, layer, may_retrain=True))
    draw = partial(fresh_subsets, ensemble.spec.replicas, persons=ensemble.data.pool_persons)
    return Game("pool", ensemble, entry, calibrate(ensemble, entry), records, attacks, draw, also_without_noise=True)


def _strongest(attacks: list[Attack], bound: float | None) -> Attack:
    """Return the best attack, with the best accuracy on the most exposed records that any had."""
    exposed = max((attack.exposed_accuracy for attack in attacks), key=lambda accuracy: _rank(accuracy, bound))
    best = max(attacks, key=lambda attack: _rank(attack.accuracy, bound))
    return best.model_copy(update={"exposed_accuracy": exposed})


def _canary(played: Played, bound: float | None, tests: int) -> Canary:
    each = {name: guessed(scores, played.members, tests) for name, scores in played.with_noise.items()}
    name = max(each, key=lambda name: _rank(each[name], bound))
    return Canary(count=played.members.shape[1], attack=name, accuracy=each[name])


def _rank(accuracy: Estimate, bound: float | None) -> tuple[bool, float]:
    """An accuracy whose whole interval is above the bound goes before one that is only higher."""
    return accuracy.low > (bound or 0.5), accuracy.value


def _epsilon(games: list[Played], delta: float, tests: int) -> float:
    return max(epsilon_lower_bound(s, each.members, delta, tests) for each in games for s in each.with_noise.values())
