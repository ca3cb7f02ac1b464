"""Sample a mechanism on fresh subsets, and attack those models with the replicas as shadow models."""

import math

import numpy as np

from steadyfit.audits.lira import Lira
from steadyfit.audits.rates import rate_attack
from steadyfit.audits.records import AttackedRecords
from steadyfit.audits.replica_game import play_replica_game
from steadyfit.audits.report import AuditSettings, Findings
from steadyfit.audits.verdict import BY_PERSON, judge, verdict
from steadyfit.guarantees.catalog import guarantee_of
from steadyfit.mechanisms.catalog import calibrate
from steadyfit.mechanisms.randomness import SeededRandomness
from steadyfit.mechanisms.replica import ReplicaMechanism
from steadyfit.spec.privacy import Privacy
from steadyfit.spec.replicas import Random
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.training_sets import FreshSets, ReplicaSets

_NOISED_SHADOWS = 32


def audit(ensemble: Ensemble, entry: Privacy, settings: AuditSettings) -> Findings:
    """Attack the entry's private models, and hold the attack's success against the guarantee's bound.

    The targets never leave the lab, so they follow from the spec's seed and an audit can be repeated.
    """
    spec, data, theta = ensemble.spec, ensemble.data, ensemble.replicas.parameters
    guarantee, mechanism, records = guarantee_of(entry, spec), calibrate(ensemble, entry), AttackedRecords(ensemble)
    randomness, mean = SeededRandomness(spec.seed, "audit noise"), theta.mean(axis=0, dtype=np.float64)
    coins = SeededRandomness(spec.seed, "audit subsets").uniform(settings.targets, data.pool_size)
    targets = FreshSets.draw(ensemble.learner, coins)

    shadows, in_shadows = records.margins([theta]), records.membership(ReplicaSets.in_turn(ensemble, len(theta)))
    passes = ReplicaSets.in_turn(ensemble, len(theta) * math.ceil(_NOISED_SHADOWS / len(theta)))
    on_clean = Lira.fit(shadows, shadows, in_shadows)
    on_noised = Lira.fit(shadows, records.margins(mechanism.sample(passes, randomness)), in_shadows)
    noised = list(mechanism.sample(targets, randomness))
    attacks = [on_noised.log_ratios(records.margins(noised))]
    if mechanism.is_low_rank:  # the attacker may do better to cut those few directions out
        attacks.append(on_clean.log_ratios(records.margins(mean + mechanism.uncovered(each - mean) for each in noised)))

    exposed = np.argsort(-on_clean.exposure, kind="stable")[: math.ceil(len(records) / 100)]
    prior = spec.replicas.sampling.size / data.pool_size if isinstance(spec.replicas.sampling, Random) else 0.5
    in_targets, offsets = records.membership(targets), targets.parameters - mean
    rated = (rate_attack(each, in_targets, prior, exposed) for each in attacks)
    with_noise = max(rated, key=lambda attack: attack.accuracy.value)
    without_noise = rate_attack(on_clean.log_ratios(records.margins([targets.parameters])), in_targets, prior, exposed)
    game = play_replica_game(mechanism, entry.budget, randomness) if isinstance(mechanism, ReplicaMechanism) else None
    drift = np.square(offsets).sum()
    return Findings(
        outcome=judge(with_noise, without_noise, guarantee.membership_bound, game),
        verdict=BY_PERSON * (data.pool_persons is not None) + verdict(guarantee, with_noise, without_noise, game),
        membership_bound=guarantee.membership_bound,
        with_noise=with_noise,
        without_noise=without_noise,
        exposed_rows=records.rows_in_the_file(exposed),
        uncovered_share=np.square(mechanism.uncovered(offsets)).sum() / drift if drift else 0.0,
        replica_game=game,
    )
