"""The first steps of every private recipe: the number of records, a target's scale, and a table's encoding."""

import math
from dataclasses import dataclass
from itertools import chain, pairwise

from steadyfit.data.tables.categories import merge_spellings
from steadyfit.dp.budget import COUNT_SHARE, ENCODING_SHARE, TARGET_SHARE, Budget, PublicFacts
from steadyfit.dp.curator import Curator
from steadyfit.dp.grid import grid_for
from steadyfit.spec.everyone_checks import MAX_TARGET_SHARE, QUANTILE_SIGNAL, target_share
from steadyfit.spec.schema import ColumnFormat, EncodedColumn, PrivateEncoding, SchemaColumn, Target

# The distance from the 20% to the 80% quantile of a normal distribution, in standard deviations.
_NORMAL_SPREAD = 1.68
# Above each of these values of ñ·μ, a column's knots get one more level.
_DEEPER = (100, 450)
# Below these values of ñ·μ, for the whole budget and for one column's, the noise drowns most of the signal.
_LEAST_SIGNAL, _LEAST_COLUMN_SIGNAL = 150, 20


@dataclass(frozen=True)
class Preprocessed:
    """What those steps have found. All of it has been paid for."""

    count: float
    """ñ, the noisy number of records."""
    target: Target | None
    encoding: PrivateEncoding | None
    warnings: tuple[str, ...]


def preprocess(curator: Curator, facts: PublicFacts, budget: Budget) -> Preprocessed:
    """Count the records, and find what the public facts lack of the target's scale and the columns' encoding."""
    count_mu = budget.share(COUNT_SHARE)
    count = max(curator.count(count_mu), 1 / count_mu)
    target, warnings, share = facts.target, [], ENCODING_SHARE
    if not facts.classes and target is None:
        target, is_sure = _target_scale(curator, facts.target_range, budget, count)
        # The target's usual share comes out of the encoding's, and any more out of all later steps alike.
        left = budget.share_left(curator.spending.mu)
        share = (ENCODING_SHARE - TARGET_SHARE) * left / (1 - COUNT_SHARE - TARGET_SHARE)
        if not is_sure:
            warnings.append(
                f"At ε = {budget.epsilon:g} there are too few rows, or too few different targets, to find the target's "
                "scale, so the predictions may be far off. Declare the target's range, or use more rows or a larger ε."
            )
    column_share = share / max(len(facts.unsettled), 1)
    encoding = _encoding(curator, facts, budget, budget.share(column_share), count) if facts.schema else None
    needed = max(_LEAST_SIGNAL / budget.mu, _LEAST_COLUMN_SIGNAL / budget.share(column_share))
    if count < needed:
        warnings.append(
            f"There are too few rows for ε = {budget.epsilon:g}: below about {float(f'{needed:.2g}'):,.0f} records, "
            "the noise drowns most of what they show. Use more rows, fewer columns or a larger ε."
        )
    return Preprocessed(count, target, encoding, tuple(warnings))


def _target_scale(
    curator: Curator, limits: tuple[float, float] | None, budget: Budget, count: float
) -> tuple[Target, bool]:
    """Return the target's median and spread, and whether there were enough records to find them."""
    share, grid = max(target_share(count, budget.mu), TARGET_SHARE), grid_for(limits)
    by_limits = limits and Target(mean=sum(limits) / 2, std=(limits[1] - limits[0]) / 4)
    if by_limits and share > MAX_TARGET_SHARE:
        return by_limits, True
    mu = budget.share(min(share, MAX_TARGET_SHARE) / 3)
    low, median, high = (curator.target_quantile(grid, quantile, count, mu) for quantile in (0.2, 0.5, 0.8))
    if high > low:
        return Target(mean=median, std=(high - low) / _NORMAL_SPREAD), share <= MAX_TARGET_SHARE
    # Most targets are one value, as a cost of 0 is. The scale is then how far the others lie from that.
    others = curator.count_other_targets(median, budget.share(COUNT_SHARE))
    if others > 0 and (share := (QUANTILE_SIGNAL / (others * budget.mu)) ** 2) <= MAX_TARGET_SHARE / 2:
        distances = grid_for(None)
        distance = curator.median_distance(median, distances[distances > 0], others, budget.share(max(share, 0.01)))
        return Target(mean=median, std=distance), True
    return Target(mean=median, std=by_limits.std if by_limits else abs(median) or 1.0), bool(by_limits)


def _encoding(curator: Curator, facts: PublicFacts, budget: Budget, mu: float, count: float) -> PrivateEncoding:
    """Return the table's encoding, for `mu` in each column that needs the private rows."""
    schema = facts.schema
    assert schema is not None
    delta = budget.categories_delta / max(sum(column.kind == "category" for column in facts.unsettled), 1)
    # Knots that cost nothing are as many as if all columns had to pay.
    free_depth = _depth(count * budget.share(ENCODING_SHARE / len(schema.columns)))
    columns = []
    for number, column in enumerate(schema.columns):
        categories, knots = column.categories, None
        if column.kind == "category":
            categories = categories or merge_spellings(curator.categories(number, column.missing, mu, delta))
        elif column.knots_by_level:
            knots = tuple(sorted({*chain(*column.knots_by_level[:free_depth])}))
        else:
            knots = _knots(curator, number, column, _depth(count * mu), mu)
        fields = column.model_dump(include=set(ColumnFormat.model_fields))
        columns.append(EncodedColumn(**fields, categories=categories, knots=knots))
    return PrivateEncoding(columns=tuple(columns), label=schema.label, width=schema.width, has_header=schema.has_header)


def _depth(signal: float) -> int:
    return 2 + sum(signal > limit for limit in _DEEPER)


def _knots(curator: Curator, number: int, column: SchemaColumn, depth: int, mu: float) -> tuple[float, ...]:
    """Return a median, one on each side of it, and so on. Rows that equal a knot go to neither side."""
    grid, chosen = grid_for(column.range), list[int]()
    for _ in range(depth):
        parts = [range(low + 1, high) for low, high in pairwise([-1, *chosen, len(grid)]) if high > low + 1]
        chosen = sorted(chosen + curator.medians(number, grid, parts, mu / math.sqrt(depth)))
    return tuple(grid[chosen].tolist())
