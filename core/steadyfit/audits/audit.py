"""Train fresh models, noise them as a release would be, and attack them with the replicas as shadow models."""

import math
from collections.abc import Iterable

import numpy as np
import torch

from steadyfit.audits.lira import Lira
from steadyfit.audits.rates import rate_attack
from steadyfit.audits.replica_game import play_replica_game
from steadyfit.audits.report import AuditSettings, Findings
from steadyfit.audits.verdict import BY_PERSON, judge, verdict
from steadyfit.base.arrays import Floats
from steadyfit.base.random_streams import stream, uniform
from steadyfit.guarantees.pac import membership_bound
from steadyfit.mechanisms.privatize import noised_models
from steadyfit.spec.privacy import Privacy
from steadyfit.spec.replicas import Random
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.sampling import fresh_subsets
from steadyfit.training.fresh import train_fresh

_NOISED_SHADOWS = 32


def audit(trained: Ensemble, entry: Privacy, settings: AuditSettings) -> Findings:
    """The targets never leave the lab, so they follow from the spec's seed and an audit can be repeated."""
    spec, data, theta, noise = trained.spec, trained.data, trained.replicas.parameters, trained.noise(entry)
    pool_size, normal = data.pool_size, stream(spec.seed, "audit noise").standard_normal
    draws = uniform(stream(spec.seed, "audit subsets"), settings.targets, pool_size)
    subsets = fresh_subsets(spec.replicas, draws, data.pool_persons)
    targets = train_fresh(spec, trained.learner, subsets, data.on_progress).cpu().numpy()

    # A person is attacked as one record, by the mean margin of their rows.
    owners = np.arange(pool_size) if data.pool_persons is None else data.pool_persons
    _, firsts, sizes = np.unique(owners, return_index=True, return_counts=True)

    # Under `random`, a record may be in all shadows or in none, which leaves nothing to compare.
    in_shadows = trained.replicas.membership[:, data.pool_rows[firsts]]
    attacked = np.flatnonzero(in_shadows.any(axis=0) & ~in_shadows.all(axis=0))
    in_shadows, in_targets = in_shadows[:, attacked], subsets.membership(len(owners))[:, firsts[attacked]]

    def margins(models: Iterable[Floats]) -> Floats:
        of_rows = (trained.learner.margins(torch.from_numpy(some)) for some in models)
        return np.concatenate([(np.add.reduceat(each, firsts, axis=1) / sizes)[:, attacked] for each in of_rows])

    mean, shadows = theta.mean(axis=0, dtype=np.float64), margins([theta])
    on_clean = Lira.fit(shadows, shadows, in_shadows)
    count = len(theta) * math.ceil(_NOISED_SHADOWS / len(theta))
    on_noised = Lira.fit(shadows, margins(noised_models(theta, noise, count, normal)), in_shadows)
    noised = list(noised_models(targets, noise, len(targets), normal))
    attacks = [on_noised.log_ratios(margins(noised))]
    if entry.shape == "eigen":  # the attacker knows these few directions, and may do better to cut them out
        attacks.append(on_clean.log_ratios(margins(mean + noise.uncovered(some - mean) for some in noised)))

    exposed = np.argsort(-on_clean.exposure, kind="stable")[: math.ceil(len(attacked) / 100)]
    prior = spec.replicas.sampling.size / pool_size if isinstance(spec.replicas.sampling, Random) else 0.5
    with_noise = max(
        (rate_attack(each, in_targets, prior, exposed) for each in attacks), key=lambda a: a.accuracy.value
    )
    without_noise = rate_attack(on_clean.log_ratios(margins([targets])), in_targets, prior, exposed)
    game = play_replica_game(theta, noise, entry.budget, normal) if entry.protects == "replica" else None
    bound, by_person = membership_bound(entry.budget, spec.replicas), data.pool_persons is not None
    rows = np.concatenate([data.pool_rows[firsts[record] :][: sizes[record]] for record in attacked[exposed]])
    drift = np.square(targets - mean).sum()
    return Findings(
        outcome=judge(with_noise, without_noise, bound, game),
        verdict=BY_PERSON * by_person + verdict(entry.protects, with_noise, without_noise, bound, game),
        membership_bound=bound,
        with_noise=with_noise,
        without_noise=without_noise,
        exposed_rows=(rows if data.dataset.source_rows is None else data.dataset.source_rows[rows]).tolist(),
        uncovered_share=np.square(noise.uncovered(targets - mean)).sum() / drift if drift else 0.0,
        replica_game=game,
    )
