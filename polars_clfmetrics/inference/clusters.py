"""What clusters do to a variance: how many times larger it is, and how well it is known."""

from typing import NamedTuple, Protocol

import numpy as np

from polars_clfmetrics.arrays import Array, beyond_rounding, divide, relative, sum_by
from polars_clfmetrics.evaluation.influence import Influence, variance_of
from polars_clfmetrics.evaluation.rowwise import PerRow, each_row, over_rows, unit_means
from polars_clfmetrics.evaluation.units import Units, effective
from polars_clfmetrics.kernels.ordering import positions

# The next four were set by simulation.
# With no errors to go by, they may fill whole clusters. This share of an error is taken to do so.
_UNSEEN = 0.125
# The clusters' shares of the variance are themselves noisy, so only this much of them counts.
_UNEVEN = 0.35
# A sample with too few errors has mostly missed the worst clusters. Those are taken to go
# together this many times as strongly as the clusters seen.
_CLUMPING = 4
# A search reads the far tail, which for a sum of uneven clusters is longer than its variance tells.
_FAR_TAIL = 1.3


class SquaredTotals(Protocol):
    """From a value for each unit, the sum over clusters of the square of their total.

    The total takes each value times the unit's weight, or else times its squared weights.
    """

    def __call__(self, values: Array, *, of_squares: bool) -> Array: ...


class Clustering(NamedTuple):
    # The design effect. It is at least 1, and NaN under two clusters.
    inflation: Array
    # How many rows at a time the errors that have not been seen may come in.
    clump: Array
    freedom: Array

    @classmethod
    def none(cls, size: int) -> "Clustering":
        return cls(*(np.broadcast_to(each, size) for each in (1.0, 1.0, np.inf)))

    def take(self, index: Array | slice) -> "Clustering":
        return Clustering(*(part[index] for part in self))

    @classmethod
    def of(
        cls, influence: Influence, counted: Array, span: float, squared_totals: SquaredTotals
    ) -> "Clustering":
        """`counted` marks the units in the metric's denominator. `span` is the metric's range."""
        units, effects = influence.units, influence.effects
        power = each_row(np.square, effects)
        apart, alone = over_rows(_variances, units, power)
        together = squared_totals(unit_means(units, effects), of_squares=False)
        step, is_blank = np.maximum(influence.down, influence.up), influence.is_noise(apart)

        total, singly = (units.total(counted * each) for each in (units.weight, units.squares))
        sizes = squared_totals(counted, of_squares=False)
        typical_size, has_several = divide(sizes, singly), sizes < (1 - 1e-9) * total**2

        # Crowding is the chance that two rows share a cluster, drawn by their weight or by their
        # share of the variance. It is 1 / clusters for large and equal ones, and 0 for single rows.
        shared = squared_totals(unit_means(units, power, of_squares=True), of_squares=True) - alone
        by_weight, by_variance = divide(sizes - singly, total**2), divide(shared, apart**2)
        crowding = np.fmax(by_weight, _UNEVEN * by_variance * ~is_blank).clip(1e-12, 0.5)

        # Clusters are measured from a mean that they pull towards themselves.
        together = together / (1 - crowding)
        # An error that was not seen may fill its cluster, as far as that has rows to make it in.
        # A step tells how many such rows there are. Scores show their clusters without errors.
        with np.errstate(invalid="ignore"):  # an empty slice, of a metric without ends
            at_risk = np.fmin(divide(span * singly, step * total**2), 1)
        size = np.where(is_blank, typical_size, 1 + (typical_size - 1) * at_risk)
        prior = _UNSEEN * step**2 * (is_blank | (not influence.is_graded))
        sums = together + prior * size, apart + prior
        inflation = np.fmax(divide(*(each + influence.unseen for each in sums)), 1)
        inflation = np.where(has_several, inflation, np.nan)
        clump = 1 + (1 if influence.is_graded else _CLUMPING) * (inflation - 1)
        return cls(
            inflation, np.maximum(inflation, np.minimum(clump, typical_size)), 1 / crowding - 1
        )


def _variances(units: Units, power: Array) -> Array:
    """From the squared effects: the sums of what each row adds to the variance, and its square."""
    if not units.measures:
        return np.array([units.total(power), units.total(power**2)])
    own = power * units.squares
    rows = effective(units.weight, units.squares) if units.has_squares else units.n
    return np.array([units.total(own), units.total(own**2 / np.maximum(rows, 1))])


def correlation(
    a: Units, a_effects: PerRow, mine: Array, b: Units, b_effects: PerRow, theirs: Array
) -> Array:
    """Between some slices of `a` and as many of `b`, through the clusters that they share."""
    a_totals, b_totals = (
        a.cluster_totals(unit_means(a, a_effects)),
        b.cluster_totals(unit_means(b, b_effects)),
    )
    clusters = a.cluster_count
    starts, stops = (np.searchsorted(a.pair_keys, (mine + step) * clusters) for step in (0, 1))
    # An entry for each cluster of each of those slices.
    sizes = stops - starts
    contrast = np.repeat(np.arange(len(mine)), sizes)
    pair = np.arange(len(contrast)) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    partner = positions(b.pair_keys, theirs[contrast] * clusters + a.pair_keys[pair] % clusters)
    shared = sum_by(contrast, a_totals[pair] * np.append(b_totals, 0)[partner], len(mine))

    def variance(units: Units, effects: PerRow, totals: Array) -> Array:
        """Where the rows of each cluster cancel, the rounding that is left correlates by chance."""
        return beyond_rounding(units.over_clusters(totals**2), variance_of(units, effects))

    both = variance(a, a_effects, a_totals)[mine] * variance(b, b_effects, b_totals)[theirs]
    return np.where(both > 0, divide(shared, np.sqrt(both)), 0)


def shared_variance(units: Units, weight: Array, inflation: float) -> Array:
    """What each unit adds to the squared weights of a set that has all of its cluster too.

    That is its weight, times that of the others in its cluster, times their correlation.
    """
    assert units.cluster is not None
    squares = units.squares * (weight > 0)
    with_others = weight * np.bincount(units.cluster, weight)[units.cluster] - squares
    correlation = divide(np.array((inflation - 1) * squares.sum()), with_others.sum())
    shared: Array = with_others * np.fmin(_FAR_TAIL * correlation, 1)
    return shared


def mates_inside(units: Units, weight: Array, bins: Array, members: Array) -> tuple[Array, Array]:
    """The share of a row's cluster that lies in each set of bins: if the row does, and at all."""
    from scipy.sparse import csr_array

    shape = units.cluster_count, members.shape[1]
    totals = csr_array((weight.astype(float), (units.cluster, bins)), shape)
    pairs = (totals.T @ totals).toarray()
    pairs -= np.diag(np.bincount(bins, units.squares * (weight > 0), shape[1]))
    from_inside = members @ pairs
    if_inside = divide((from_inside * members).sum(axis=1), from_inside.sum(axis=1))
    return np.nan_to_num(if_inside), relative(from_inside.sum(axis=1), pairs.sum())
