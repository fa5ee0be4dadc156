"""Influence functions: how far each row moves a metric. Every interval and test rests on them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polars_clfmetrics.arrays import ROUNDING, Array, divide, relative
from polars_clfmetrics.evaluation.formulas import Counts
from polars_clfmetrics.evaluation.loss_sums import LossSums
from polars_clfmetrics.evaluation.rows import PerRow, map_rows, reduce_rows
from polars_clfmetrics.evaluation.units import Units


class Strata(NamedTuple):
    """The two classes of a ranking, whose rows each give a part of its variance."""

    truth: Array
    # How many rows of equal weight each is worth, shaped (positives or negatives, slice).
    sizes: Array


class Influence(NamedTuple):
    units: Units
    # For each slice.
    value: Array
    # For each row, the derivative of its slice's value in the row's weight.
    per_row: PerRow
    # For each slice, the largest move down and up that one more row could make, seen or not.
    down: Array
    up: Array
    # How far the value is expected to lie above the truth.
    bias: Array | float = 0.0
    # Variance that the influences cannot show, as that of a class with a single row.
    unseen: Array | float = 0.0
    # Whether the influences are continuous, as with scores. With labels a few errors carry them.
    is_continuous: bool = False
    strata: Strata | None = None
    # Where the bias may as well be none, so that an interval has to span both.
    is_bias_in_doubt: Array | bool = False
    # For a mean loss, whose rows differ within a unit. `per_row` then has each unit's mean.
    sums: LossSums | None = None

    @property
    def finest(self) -> "Influence":
        """With an influence for each unit as it was before any merged into cells."""
        return self._replace(units=self.units.finest, per_row=self.units.for_finest(self.per_row))

    def covariance(self, other: "Influence") -> Array:
        """In each slice, with another value of the same units, were the rows independent."""
        if self.sums is not None and other.sums is not None:
            return self.sums.covariance(other.sums)
        if other is self:
            return variance_of(self.units, self.per_row)

        def summed(rows: Units, mine: Array, theirs: Array) -> Array:
            return rows.total(mine * theirs * rows.squares)

        return reduce_rows(summed, self.units, self.per_row, other.per_row)

    def is_noise(self, variance: Array) -> Array:
        """Whether a variance is only the rounding in influences that are truly zero."""
        move = np.fmin(np.fmax(self.down, self.up), 1)
        is_noise: Array = variance <= np.maximum(ROUNDING * move**2, ROUNDING**2)
        return is_noise


def mean_influence(units: Units, terms: PerRow, mean: Array, low: Array, high: Array) -> Influence:
    """For a weighted mean of terms. An unseen row's term could lie from `low` to `high`."""
    ids, total, weight = units.slices.ids, units.total(units.weight), units.typical()
    influences = map_rows(relative, map_rows(np.subtract, terms, mean[ids]), total[ids])
    share = divide(weight, total + weight)
    return Influence(units, mean, influences, (mean - low) * share, (high - mean) * share)


def variance_of(units: Units, influences: PerRow) -> Array:
    """In each slice, were the rows independent."""
    return reduce_rows(lambda rows, values: rows.total(values**2 * rows.squares), units, influences)


def largest(values: Array, ids: Array, size: int) -> Array:
    """The largest value in each slice that is not NaN, and at least 0."""
    maxima = np.zeros(size)
    np.maximum.at(maxima, ids, np.where(values > 0, values, 0))
    return maxima


def slopes_of(formula: Callable[[Counts], Array], sums: Counts) -> Counts:
    """The derivative in each of the sums, by central differences."""
    scale = np.max(np.abs([*sums.values()]), axis=0)
    slopes = {}
    for name, total in sums.items():
        step = 1e-4 * np.where(total != 0, np.abs(total), scale)
        rise = formula(sums | {name: total + step}) - formula(sums | {name: total - step})
        slopes[name] = relative(rise, 2 * step)
    return slopes
