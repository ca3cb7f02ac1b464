"""The rows as the `auto` recipe takes them, and the one encoding that all replicas of an `auto` experiment share."""

import math

import numpy as np

from steadyfit.base.randomness import SeededRandomness
from steadyfit.data.dataset import Examples
from steadyfit.data.raw import RawColumns
from steadyfit.dp.auto import make_plan
from steadyfit.dp.budget import Budget, PublicFacts
from steadyfit.dp.curator import Curator
from steadyfit.dp.plan import Plan
from steadyfit.dp.preprocessing import preprocess
from steadyfit.spec.everyone_checks import is_tabular
from steadyfit.spec.experiment import Spec
from steadyfit.spec.privacy import Privacy
from steadyfit.spec.schema import TableSchema
from steadyfit.transforms.prepared_data import PreparedData


def auto_facts(spec: Spec, data: PreparedData) -> PublicFacts:
    """Return what is public of the rows after their transforms. Narrow rows of bare numbers get a table's schema."""
    info = data.dataset.info
    schema, features = info.table_schema, math.prod(data.info.shape)
    if schema is None and is_tabular(spec, info):
        schema = TableSchema.of_array(features, info.class_names)
    return PublicFacts.of(info, schema, features)


def auto_rows(data: PreparedData, rows: Examples, facts: PublicFacts) -> Examples:
    """Return a table's cells, without the encoding that was fitted in the clear; or else flat features."""
    if facts.schema is None:
        return data.flat(rows)
    return Examples(np.empty((len(rows), 0)), rows.y, rows.raw or RawColumns.of_numbers(rows.x))


def shared_plan(spec: Spec, data: PreparedData) -> Plan:
    """Return the plan that the recipe makes of the whole pool, at the spec's first ε and with noise from its seed."""
    facts, entry = auto_facts(spec, data), spec.privacy[0] if spec.privacy else Privacy(protects="everyone")
    curator = Curator(auto_rows(data, data.pool, facts), data.pool_persons, SeededRandomness(spec.seed, "shared plan"))
    budget = Budget.of(*entry.target, facts)
    return make_plan(curator, facts, budget, preprocess(curator, facts, budget))


def with_plan(spec: Spec, data: PreparedData, plan: Plan) -> PreparedData:
    """Return the data with the plan's whitened inputs as its features."""
    facts = auto_facts(spec, data)
    return data.planned(plan, lambda rows: plan.inputs(auto_rows(data, rows, facts))[:, : len(plan.mean)])
