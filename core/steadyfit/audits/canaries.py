"""Canaries: records that are built to stand out, and are planted in an audit's own copy of the pool."""

import dataclasses

import numpy as np
import torch

from steadyfit.base.arrays import Array, Floats
from steadyfit.base.random_streams import stream
from steadyfit.data.dataset import Examples
from steadyfit.data.raw import RawColumns
from steadyfit.spec.schema import TableSchema
from steadyfit.stability.ensemble import Ensemble
from steadyfit.tasks.regression import Regression
from steadyfit.training.learner import Learner
from steadyfit.training.scoring import Scorer

_SAMPLE_ROWS, _SAMPLE_VALUES = 2000, 2**23
# A direction counts as one in which the rows hardly vary, below this share of their usual spread.
_LITTLE_SPREAD = 0.1
# In median rows' lengths. Many canaries as long as one mistyped row would make the training diverge.
_LONGEST = 3


def make_canaries(ensemble: Ensemble, count: int) -> Examples:
    """Return rows as the data set has them, far from its own, each with a label that the replicas find unlikely."""
    data, source = ensemble.data.source, stream(ensemble.spec.seed, "canaries")
    train, info = data.dataset.train, data.dataset.info
    sample = train.take(data.pool_rows[: min(_SAMPLE_ROWS, max(_SAMPLE_VALUES // train.x[0].size, 2))])
    x = _far_inputs(sample.x, count, source)
    if info.pixels:
        x = x.clip(0, info.pixels.max_value).round()
    raw = _odd_cells(sample.raw, info.table_schema, count, source) if sample.raw and info.table_schema else None
    unlabelled = Examples(x.astype(train.x.dtype), np.repeat(sample.y[:1], count), raw)
    learner = planted_learner(ensemble, unlabelled)
    [outputs] = Scorer(learner).pool_outputs(torch.from_numpy(ensemble.replicas.parameters[:1]))[:, -count:]
    if isinstance(task := learner.task, Regression):
        low, high = sample.y.min(), sample.y.max()
        y = np.where(task.mean + task.std * outputs[:, 0] > (low + high) / 2, low, high)
    else:
        y = outputs.argsort(axis=1)[np.arange(count), source.integers(outputs.shape[1] // 2, size=count)]
    return dataclasses.replace(unlabelled, y=y)


def planted_learner(ensemble: Ensemble, canaries: Examples) -> Learner:
    """Return the ensemble's learner on a copy of the pool that ends with the canaries."""
    replicas = ensemble.replicas
    return Learner.restore(ensemble.spec, ensemble.data.with_pool_rows(canaries), replicas.start, replicas.mask)


def own_category_column(schema: TableSchema) -> int | None:
    """Return the column in which each canary has a category of its own: the first whose categories are private."""
    private = (at for at, column in enumerate(schema.columns) if column.kind == "category" and not column.categories)
    return next(private, None)


def _far_inputs(sample: Array, count: int, source: np.random.Generator) -> Floats:
    """Return points as far from the rows' mean as a long row is long, in directions in which the rows hardly vary."""
    rows = sample.reshape(len(sample), -1).astype(np.float64)
    mean = rows.mean(axis=0)
    _, spreads, axes = np.linalg.svd(rows - mean, full_matrices=False)
    little = _LITTLE_SPREAD * np.sqrt(np.square(spreads).mean()) or 1.0
    directions = source.standard_normal((count, len(mean)))
    directions -= (directions @ axes.T * (1 - little / np.hypot(spreads, little))) @ axes
    own = np.linalg.norm(rows, axis=1)
    lengths = min(own.max(), _LONGEST * np.median(own) or np.inf) / np.linalg.norm(directions, axis=1, keepdims=True)
    points: Floats = (mean + lengths * directions).reshape(count, *sample.shape[1:])
    return points


def _odd_cells(sample: RawColumns, schema: TableSchema, count: int, source: np.random.Generator) -> RawColumns:
    """Return a table's rows whose numbers are each the least, the largest or missing, with rare categories."""
    values, spellings, own = np.empty((count, len(schema.columns))), [*sample.spellings], own_category_column(schema)
    for at, cells in enumerate(sample.values.T):
        if at == own:
            values[:, at] = len(spellings[at]) + np.arange(count)
            spellings[at] += tuple(f"canary {number} of an audit" for number in range(count))
        elif schema.columns[at].kind == "category":
            values[:, at] = source.choice(np.unique(cells), count)
        else:
            values[:, at] = source.choice([np.fmin.reduce(cells), np.fmax.reduce(cells), np.nan], count)
    return RawColumns(values, tuple(spellings))
