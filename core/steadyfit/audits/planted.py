"""An experiment run again on a pool with canaries: the canaries' game, and the pool test."""

import dataclasses
import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import ndtr

from steadyfit.audits.attack import MembershipAttack
from steadyfit.audits.canaries import make_canaries, own_category_column, planted_learner
from steadyfit.audits.categories import CategoryAttack
from steadyfit.audits.game import Game, Played, Schedule
from steadyfit.audits.influence import InfluenceAttack
from steadyfit.audits.last_layer import LastLayer
from steadyfit.audits.lira import LiraAttack
from steadyfit.audits.records import AttackedRecords
from steadyfit.audits.report import PoolTest
from steadyfit.base.arrays import Array, Floats
from steadyfit.base.steps import Steps
from steadyfit.mechanisms.catalog import calibrate
from steadyfit.mechanisms.record import RecordMechanism
from steadyfit.spec.privacy import Privacy
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.sampling import draw_subsets, fresh_subsets
from steadyfit.stability.training_sets import ReplicaSets
from steadyfit.training.learner import Learner
from steadyfit.training.subsets import Subsets


def play_with_canaries(ensemble: Ensemble, entry: Privacy, count: int, order: Schedule, steps: Steps) -> Played | None:
    """Train replicas with canaries, calibrate the mechanism on those, and attack the canaries, if any can be.

    Differential privacy holds against an attacker who knows all other records. So under `everyone` each model has the
    whole pool, and only the canaries vary.
    """
    canaries = make_canaries(ensemble, count)
    spec, learner, real_rows = ensemble.spec, planted_learner(ensemble, canaries), len(ensemble.data.pool_rows)
    data, is_private = learner.data, entry.protects == "everyone"

    def with_known_rows(subsets: Subsets) -> Subsets:
        return Subsets(subsets.rows, subsets.kept | (subsets.rows < real_rows)) if is_private else subsets

    def draw(coins: Floats) -> Subsets:
        return with_known_rows(fresh_subsets(spec.replicas, coins, data.pool_persons))

    subsets = with_known_rows(draw_subsets(spec.replicas, data.pool_size, spec.seed, 0, data.pool_persons))
    planted = _trained("canaries", ensemble, learner, subsets, order.replicas, steps)
    if not (records := AttackedRecords(planted, ensemble.data.pool_size)):
        return None
    attacks: list[MembershipAttack] = [LiraAttack(records)]
    if layer := LastLayer.of(planted):
        attacks.append(InfluenceAttack(planted, records, layer, may_retrain=False))
    schema = data.dataset.info.table_schema
    if is_private and schema and canaries.raw and (column := own_category_column(schema)) is not None:
        attacks.append(CategoryAttack(column, canaries.raw.spellings[column][-len(canaries) :]))
    game = Game("canaries", planted, entry, calibrate(planted, entry), records, attacks, draw, also_without_noise=False)
    return game.play(order, steps)


def pool_test(ensemble: Ensemble, entry: Privacy, parts: Sequence[range], steps: Steps) -> PoolTest:
    """Calibrate `record` noise again, with one outlier in every other replica and their subsets as they were."""
    members = ReplicaSets.in_turn(ensemble, len(ensemble)).membership()
    members = np.column_stack([members, np.arange(len(members)) % 2 == 0])
    subsets = Subsets(np.arange(members.shape[1])[None], members, slots_per_row=2)
    planted = _trained(
        "outlier", ensemble, planted_learner(ensemble, make_canaries(ensemble, 1)), subsets, parts, steps
    )
    without, with_outlier = (RecordMechanism.calibrate(each, entry).noise for each in (ensemble, planted))
    # A draw's squared length is close to normal, with a mean of Σv and a variance of 2Σv².
    spread = sum(math.sqrt(2) * np.linalg.norm(noise.variances) for noise in (without, with_outlier))
    gap = abs(with_outlier.variances.sum() - without.variances.sum())
    return PoolTest(
        noise_norm=without.norm, noise_norm_with_outlier=with_outlier.norm, accuracy=ndtr(gap / (spread or 1))
    )


def _trained(
    name: str, ensemble: Ensemble, learner: Learner, subsets: Subsets, parts: Sequence[range], steps: Steps
) -> Ensemble:
    def fit(part: range) -> dict[str, Array]:
        return {"parameters": learner.fit(subsets.of(part)).cpu().numpy()}

    trained = [steps.arrays(f"{name} training {part.start}", partial(fit, part))["parameters"] for part in parts]
    data = learner.data
    membership = np.zeros((len(subsets), len(data.dataset.train)), dtype=bool)
    membership[:, data.pool_rows] = subsets.membership(len(data.pool_rows))
    replicas = dataclasses.replace(ensemble.replicas, parameters=np.concatenate(trained), membership=membership)
    return Ensemble(learner, replicas)
