"""The differences between models on the same rows, for all the pairs of them at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from polars_clfmetrics.arrays import BLOCK, Array, beyond_rounding, blocks, divide, relative
from polars_clfmetrics.evaluation.rows import PerRow, map_rows, reduce_rows
from polars_clfmetrics.evaluation.units import Units, effective
from polars_clfmetrics.inference.design import Variance, welch
from polars_clfmetrics.inference.difference import Difference, Figure, Sums
from polars_clfmetrics.inference.intervals import (
    FEW_EVENTS,
    Limits,
    Spread,
    Tail,
    bonett_price,
    quantile,
)
from polars_clfmetrics.inference.significance import mcnemar
from polars_clfmetrics.inference.statistic import Statistic
from polars_clfmetrics.metrics.metric import confusion_of
from polars_clfmetrics.threads import cached_property

# A call of `matmul` takes about as long as so many products do.
_CALL = 2000


@dataclass(frozen=True)
class Paired(Difference):
    """One metric of several models. Arrays are shaped (slice, model, other model)."""

    models: Sequence[Statistic]

    @property
    def first(self) -> Statistic:
        return self.models[0]

    @cached_property
    def value(self) -> Array:
        gaps: Array = np.subtract(*self.sides(lambda model: model.value))
        return gaps

    def sides(self, figure: Figure) -> tuple[Array, Array]:
        table = np.transpose([figure(model) for model in self.models])
        return table[:, :, None], table[:, None, :]

    @cached_property
    def by_rows(self) -> Variance:
        seen = beyond_rounding(self._sums.of_difference, self._move**2)
        variance = seen * self.first.bessel[:, None, None]
        strata = self.first.influence.strata
        if strata is None:
            rows = self.first.rows[:, None, None]
            return Variance(variance, np.broadcast_to(np.maximum(rows - 1.0, 1), seen.shape))
        # Each class's rows give a part of DeLong's variance, so its df are Welch's.
        influences = [map_rows(np.multiply, m.influence.per_row, strata.truth) for m in self.models]
        share = relative(_sums(self._products(influences, _squares)).of_difference, seen).clip(0, 1)
        positives, negatives = np.maximum(strata.sizes - 1, 1)[:, :, None, None]
        return Variance(variance, welch(share, positives, negatives))

    def by_clusters(self, way: int) -> Variance:
        totals = [model.clustered.totals(way) for model in self.models]
        shared = _cross_products(
            self.first.clustered.clusters(way).slice_ids, len(self.value), totals
        )
        df = np.minimum(*self.sides(lambda model: model.clustered.corrections[way].df))
        return Variance(_sums(shared).of_difference, df)

    def bias_and_unseen(self) -> tuple[Array, Array]:
        bias, unseen = super().bias_and_unseen()
        if self.first.is_of_labels:  # both come from the small classes, which models share
            return 0 * bias, unseen * self._unlike
        return bias, unseen

    @cached_property
    def _unlike(self) -> Array:
        """Var(a − b) / (Var a + Var b): 0 for identical models, and 1 for uncorrelated ones."""
        return relative(self.by_rows.value, self._sums.first + self._sums.second)

    @property
    def moves(self) -> tuple[Array, Array]:
        move, is_uneven = self._move, self.first.is_uneven[:, None, None]
        if is_uneven.any() and self.first.influence.is_continuous:
            # Scores differ a little in every row: as much as their influences are unlike.
            move = move * np.where(self._unlike > 0, np.sqrt(self._unlike), 1)
        elif is_uneven.any():
            move = np.fmax(move, self._weighted_move() * is_uneven)
        return move, move

    def needs_allowance(self, spread: Spread) -> Array:
        """One heavy row could undo all the others, and labels may differ in only a few."""
        needs: Array = self.first.is_uneven[:, None, None]
        is_sparse = spread.is_sparse.any(axis=0)
        if self.first.is_of_labels and (is_sparse & (spread.variance > 0)).any():
            right = [confusion_of(model.evidence).is_right() for model in self.models]
            weight = _sums(self._products(right, lambda rows: rows.weight)).of_difference
            differing = relative(weight, self.first.influence.units.typical()[:, None, None])
            needs = needs | (is_sparse & (np.rint(differing) < FEW_EVENTS))
        return needs

    @cached_property
    def has_counts(self) -> Array:
        """McNemar's test needs the same rows for both models, all independent and of one weight."""
        if not (self.may_count and self.first.metric.has_fixed_rows):
            return np.zeros((len(self.value), 1, 1), bool)
        return ~np.isnan(self._trials)

    def limits_of_counts(self, tail: Tail) -> Limits:
        return bonett_price(*self.disagreements, self._trials, quantile(tail))

    def p_of_counts(self) -> Array:
        return mcnemar(*self.disagreements)

    def mid_p_value(self, p_value: Array) -> Array:
        """Lancaster's mid-p, which counts half the chance of the observed table."""
        if not self.has_counts.any():
            return p_value
        gains, losses = self.disagreements
        fewer, more = np.minimum(gains, losses), np.maximum(gains, losses)
        beyond = np.where(fewer > 0, mcnemar(fewer - 1, more + 1), 0)
        return np.where(self.has_counts, (p_value + beyond) / 2, p_value)

    @cached_property
    def relative_variance(self) -> Array:
        """On a scale of each slice's own. McNemar's is the number of disagreements."""
        counted = np.add(*self.disagreements) if self.has_counts.any() else 0
        return np.where(
            self.has_counts, counted, 0 if self.has_counts.all() else self.spread.variance
        )

    @cached_property
    def disagreements(self) -> tuple[Array, Array]:
        """The rows in only the model's numerator, and in only the other's."""
        hits = [model.metric.cells_counted(model.evidence)[0] for model in self.models]
        mine, theirs, both = _sums(self._products(hits, lambda rows: rows.weight))
        rows = relative(np.nan_to_num(self._trials), self.first.size[:, None, None])
        return np.rint((mine - both) * rows), np.rint((theirs - both) * rows)

    @cached_property
    def _counted(self) -> tuple[Units, Array]:
        """The cells, and whether each is in a proportion's denominator."""
        return self.first.units, self.first.metric.cells_counted(self.first.evidence)[1]

    @cached_property
    def _trials(self) -> Array:
        units, is_counted = self._counted
        return units.equal_rows(is_counted)[:, None, None]

    @cached_property
    def _sums(self) -> Sums:
        influences = [model.influence for model in self.models]
        first, last = influences[0].sums, influences[-1].sums
        if first is None or last is None or not first.has_products_with(last):
            return _sums(self._products([influence.per_row for influence in influences], _squares))
        shared = [[mine.covariance(theirs) for theirs in influences] for mine in influences]
        return _sums(np.array(shared).transpose(2, 0, 1))

    @cached_property
    def _move(self) -> Array:
        """The furthest that one row could move either model's value."""
        moves = self.sides(lambda model: np.maximum(model.influence.down, model.influence.up))
        move: Array = np.maximum(*moves)
        return move

    def _weighted_move(self) -> Array:
        """The rows on which two models differ may be heavier than the others."""
        influences = [model.influence.per_row for model in self.models]
        by_weight = _sums(self._products(influences, lambda rows: rows.weight)).of_difference
        typical = self.first.influence.units.typical()[:, None, None]
        move: Array = self._move * relative(relative(self.by_rows.value, by_weight), typical)
        if self.first.metric.as_proportion is None:
            return move
        # Among uneven weights, one heavy row that was not seen can outweigh all those that were.
        units, is_counted = self._counted
        rows, *weights = (
            units.total(x * is_counted) for x in (units.n, units.weight, units.squares)
        )
        uneven = 1 / effective(*weights).clip(1) - divide(np.ones(1), rows)
        longer: Array = np.fmax(move, 2 * uneven[:, None, None])
        return longer

    def _products(self, columns: Sequence[PerRow], weight: Callable[[Units], Array]) -> Array:
        """From a column for each model, with a value for each of its cells or rows."""

        def summed(rows: Units, *values: Array) -> Array:
            weights = weight(rows) if rows.measures else None
            return _cross_products(rows.slices.ids, rows.slices.size, values, weights)

        units = [model.units for model in self.models]
        return reduce_rows(summed, units[0].finest, *map(Units.for_finest, units, columns))


def _squares(rows: Units) -> Array:
    return rows.squares


def _sums(products: Array) -> Sums:
    squares = products.diagonal(axis1=1, axis2=2)
    return Sums(squares[:, :, None], squares[:, None, :], products)


def _cross_products(
    ids: Array, size: int, columns: Sequence[Array], weight: Array | None = None
) -> Array:
    """Shaped (slice, column, column). `ids` is each row's slice."""
    sums = np.zeros((size, len(columns), len(columns)))
    order = None if size == 1 else np.argsort(ids.astype(np.min_scalar_type(size)), kind="stable")
    for block in blocks(len(ids), 2 * BLOCK // len(columns) + 1):
        rows = block if order is None else order[block]
        left = np.array([column[rows] for column in columns], float)
        right = left if weight is None else left * weight[rows]
        block_ids = ids[rows]
        starts = np.flatnonzero(np.append(True, block_ids[1:] != block_ids[:-1]))
        if len(starts) * _CALL > len(columns) * left.size:
            sums[block_ids[starts]] += np.add.reduceat(left[:, None] * right, starts, axis=2).T
            continue
        for start, stop in zip(starts, [*starts[1:], len(block_ids)], strict=True):
            sums[block_ids[start]] += left[:, start:stop] @ right[:, start:stop].T
    return sums
