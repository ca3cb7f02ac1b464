"""The curator: the one object that reads private rows, and answers questions about them only with noise.

Each question has a sensitivity, the most that adding or removing one record can move its exact answer, and is asked at
a μ of Gaussian differential privacy. The curator keeps the account, so a guarantee is computed from what was spent.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from steadyfit.base.arrays import Array, Floats, Indices
from steadyfit.base.chunks import chunked
from steadyfit.base.randomness import Randomness
from steadyfit.data.dataset import Examples
from steadyfit.data.tables.categories import missing_categories
from steadyfit.dp.accounting import SampledSteps, Spending
from steadyfit.dp.encoding import cells_of
from steadyfit.dp.gradients import LinearRows, clip_factors, row_lengths
from steadyfit.dp.grid import rows_below, selection_epsilon

# Turns examples into features [n, d]. It must be public, and give each row's from that row alone.
RowMap = Callable[[Examples], Floats]
# Gives each row's cell [n] in each of several tables, on the same terms.
CellMap = Callable[[Examples], Iterable[Indices]]
_ROWS_AT_ONCE = 4096


class Curator:
    """Holds the rows of one training set. `persons` [rows] numbers their persons from 0, if records are persons.

    Gradients take all of a person's rows. Every other question sees one row of each, which is drawn in secret.
    """

    def __init__(self, rows: Examples, persons: Indices | None, randomness: Randomness) -> None:
        self._rows, self._persons, self._randomness = rows, persons, randomness
        self._one_each = rows if persons is None else rows.take(self._draw_one_row_each(persons))
        self._training: LinearRows | None = None
        self._mus: list[float] = []
        self._sampled: dict[tuple[float, float], int] = {}
        self._categories_delta = 0.0

    @property
    def spending(self) -> Spending:
        """The accounting events of all answers so far."""
        sampled = (
            SampledSteps(rate=rate, noise_multiplier=noise, count=count)
            for (rate, noise), count in self._sampled.items()
        )
        return Spending(mu=math.hypot(*self._mus), sampled=tuple(sampled), categories_delta=self._categories_delta)

    def count(self, mu: float) -> float:
        """Return the number of records."""
        return float(self._add_noise(np.array([len(self._one_each)]), 1, mu)[0])

    def medians(self, column: int, grid: Floats, parts: Sequence[range], mu: float) -> list[int]:
        """Return the index of a column's median within each of these disjoint parts of the grid.

        A record lies in one part at most, so all of them together cost μ.
        """
        assert self._one_each.raw is not None
        below = rows_below(self._one_each.raw.values[:, column], grid)
        scores = [
            np.maximum(
                below[part.start : part.stop] - below[part.start],
                below[part.stop] - below[part.start + 1 : part.stop + 1],
            )
            for part in parts
        ]
        return [part[place] for part, place in zip(parts, self._choose_least(scores, mu), strict=True)]

    def categories(self, column: int, missing: tuple[str, ...], mu: float, delta: float) -> list[str]:
        """Return the sorted spellings that many records have in a column. A lone one passes with the chance δ."""
        assert self._one_each.raw is not None
        cells = cells_of(self._one_each.raw, column)
        counts = cells.counts() * ~missing_categories(cells, missing)
        # Only what these very rows hold is a candidate: the list of spellings also serves other rows.
        names = sorted((cells.texts[code], code) for code in np.flatnonzero(counts))
        passed = self._keep_frequent({name: int(counts[code]) for name, code in names}, mu, delta)
        self._categories_delta += delta
        return passed

    def target_quantile(self, grid: Floats, share: float, count: float, mu: float) -> float:
        """Return the grid point below which this share of the targets lies, given the records' noisy `count`."""
        return self._quantile(self._one_each.y, grid, share, count, mu)

    def count_other_targets(self, usual: float, mu: float) -> float:
        """Return the number of records whose target is not `usual`."""
        return float(self._add_noise(np.array([(self._one_each.y != usual).sum()]), 1, mu)[0])

    def median_distance(self, usual: float, grid: Floats, count: float, mu: float) -> float:
        """Return the median distance from `usual` of the other targets, given their noisy `count`."""
        y = self._one_each.y
        return self._quantile(np.abs(y[y != usual] - usual), grid, 0.5, count, mu)

    def feature_sum(self, features: RowMap, width: int, max_norm: float, mu: float) -> Floats:
        """Return the sum [width] of the records' features, each clipped to `max_norm`."""
        total = sum((x.sum(axis=0) for x in self._clipped(features, max_norm)), np.zeros(width))
        return self._add_noise(total, max_norm, mu)

    def outer_product_sum(self, features: RowMap, width: int, max_norm: float, mu: float) -> Floats:
        """Return the symmetric sum [width, width] of x xᵀ over the records' features, each clipped to `max_norm`."""
        total = sum((x.T @ x for x in self._clipped(features, max_norm)), np.zeros((width, width)))
        noisy = self._add_noise(total, max_norm**2, mu)
        return (noisy + noisy.T) / 2

    def label_histogram(self, scores: RowMap, edges: Floats, mu: float) -> Floats:
        """Return how many records of each of two classes have their score in each bin, as [2, len(edges) + 1]."""
        counts = np.zeros((2, len(edges) + 1))
        for rows in self._chunks():
            np.add.at(counts, (rows.y, np.searchsorted(edges, scores(rows)[:, 0])), 1)
        return self._add_noise(counts, 1, mu)

    def set_features(self, features: RowMap) -> None:
        """Compute the `x` that later questions' row maps get, so that each need not do so again. This is free."""
        self._one_each = replace(self._one_each, x=np.concatenate([*map(features, self._chunks())]))

    def cell_sums(self, values: RowMap, cells: CellMap, shape: tuple[int, int], mu: float) -> Floats:
        """Return one table [cells, width] of sums of the records' values, each clipped to length 1."""
        [sums] = self._tables(values, cells, [shape], rate=1)
        return self._add_noise(sums, 1, mu)

    def largest_table(
        self,
        values: RowMap,
        cells: CellMap,
        shapes: Sequence[tuple[int, int]],
        threshold: float,
        rate: float,
        mu: float,
    ) -> int:
        """Return the index of the one among such tables whose sums are, in all, the most beyond `threshold` in length.

        A record moves each table's total by up to 1, in either direction. So it raises (records − total) / 2 by 0 to 1.
        To save time, each record is in the sums with the chance `rate`. The privacy that this gains is not counted.
        """
        tables = self._tables(values, cells, shapes, rate)
        totals = [(row_lengths(sums) - threshold).clip(min=0).sum() for sums in tables]
        return self._choose_least([(len(self._one_each) - np.array(totals)) / 2], mu)[0]

    def train_on(self, linear_rows: Callable[[Examples, Indices | None], LinearRows]) -> None:
        """Fix what `gradient_sum` works on, by a public function that takes each row by itself. This is free."""
        self._training = linear_rows(self._rows, self._persons)

    def gradient_sum(self, weights: Floats, max_norm: float, mu: float) -> Floats:
        """Return the sum of the records' gradients at a linear model's weights, each clipped to `max_norm`."""
        assert self._training is not None
        return self._add_noise(self._training.gradient_sum(weights, max_norm), max_norm, mu)

    def _add_noise(self, exact: Array, sensitivity: float, mu: float) -> Floats:
        """The Gaussian mechanism, for an answer that one record moves by at most `sensitivity` in Euclidean norm."""
        self._mus.append(mu)
        return self._noised(exact, sensitivity / mu)

    def _add_noise_to_sample(self, exact: Array, sensitivity: float, rate: float, noise_multiplier: float) -> Floats:
        """The same for a sum over records that were each taken with the chance `rate`."""
        if rate == 1:
            return self._add_noise(exact, sensitivity, 1 / noise_multiplier)
        self._sampled[rate, noise_multiplier] = self._sampled.get((rate, noise_multiplier), 0) + 1
        return self._noised(exact, sensitivity * noise_multiplier)

    def _keep_frequent(self, counts: dict[str, int], mu: float, delta: float) -> list[str]:
        """The Gaussian mechanism on counts, of which a record raises one by 1. A threshold hides a new name."""
        noisy = self._add_noise(np.array([*counts.values()]), 1, mu)
        return [name for name, count in zip(counts, noisy, strict=True) if count > 1 - ndtri(delta) / mu]

    def _choose_least(self, scores: Sequence[Array], mu: float) -> list[int]:
        """The exponential mechanism on each list of scores. One record may raise those of one list, each by up to 1."""
        self._mus.append(mu)
        epsilon = selection_epsilon(mu)
        gumbel = (-np.log(-np.log(self._randomness.uniform(len(each)))) for each in scores)
        return [int((noise - epsilon * each).argmax()) for each, noise in zip(scores, gumbel, strict=True)]

    def _noised(self, exact: Array, std: float) -> Floats:
        noisy: Floats = exact + std * self._randomness.normal(*exact.shape)
        return noisy

    def _quantile(self, values: Floats, grid: Floats, share: float, count: float, mu: float) -> float:
        below = rows_below(values, grid)
        scores = np.maximum(below[:-1] - share * count, below[-1] - below[1:] - (1 - share) * count)
        return float(grid[self._choose_least([scores], mu)[0]])

    def _clipped(self, features: RowMap, max_norm: float) -> Iterator[Floats]:
        for x in map(features, self._chunks()):
            yield x * clip_factors(row_lengths(x), max_norm)[:, None]

    def _tables(self, values: RowMap, cells: CellMap, shapes: Sequence[tuple[int, int]], rate: float) -> list[Floats]:
        tables: list[Floats] = [np.zeros(shape) for shape in shapes]
        taken = np.flatnonzero(self._randomness.uniform(len(self._one_each)) <= rate)
        for rows in map(self._one_each.take, chunked(taken, _ROWS_AT_ONCE)):
            x = values(rows)
            columns = np.ascontiguousarray(x.T * clip_factors(row_lengths(x), 1))
            for table, cell in zip(tables, cells(rows), strict=True):
                for sums, column in zip(table.T, columns, strict=True):
                    sums += np.bincount(cell, column, len(sums))
        return tables

    def _chunks(self) -> Iterator[Examples]:
        return map(self._one_each.take, chunked(np.arange(len(self._one_each)), _ROWS_AT_ONCE))

    def _draw_one_row_each(self, persons: Indices) -> Indices:
        order = np.lexsort((self._randomness.uniform(len(persons)), persons))
        drawn: Indices = order[np.unique(persons[order], return_index=True)[1]]
        return drawn
