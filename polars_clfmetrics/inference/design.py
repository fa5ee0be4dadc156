"""The sampling design, which turns influences into a variance and its degrees of freedom.

As in R's `survey`, every estimate hands its influences to this one place.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from polars_clfmetrics.arrays import ROUNDING, Array, Index, beyond_rounding, divide, relative
from polars_clfmetrics.evaluation.clusters import TWO_WAY_SIGNS, Clusters
from polars_clfmetrics.evaluation.influence import Influence, Strata
from polars_clfmetrics.evaluation.rows import unit_means
from polars_clfmetrics.evaluation.units import Units
from polars_clfmetrics.inference.citations import CR2, LINEARISED, TWO_WAY, Citation
from polars_clfmetrics.threads import cached_property

# With fewer clumps of errors than this, their rate has a relative standard error of over 30%,
# where survey agencies call an estimate unreliable (Klein et al., 2002).
_FEW_CLUMPS = 10


# Clustered rows may be weighted too.
Sampling: TypeAlias = Literal["plain", "weighted", "clustered"]


class Way(Protocol):
    """One way of clustering the rows. `Clusters` says what these are."""

    @property
    def count(self) -> Array: ...
    @property
    def df(self) -> Array: ...
    def squared_totals(self, values: Array, is_adjusted: Array, /) -> Array: ...


class Variance(NamedTuple):
    value: Array
    df: Array


class Correction(NamedTuple):
    """What makes the squared totals of few clusters an unbiased variance, in each slice."""

    # NaN with fewer than two clusters.
    scale: Array
    # Whether each cluster's total is also adjusted for its own leverage.
    is_adjusted: Array
    df: Array


@dataclass(frozen=True)
class Design:
    # How often the truth may pass each end of an interval. None where no interval is wanted.
    tail: float | None
    method: str
    is_weighted: bool
    # How many columns cluster the rows.
    ways: int
    is_multilabel: bool

    @property
    def is_clustered(self) -> bool:
        return self.ways > 0

    @property
    def sampling(self) -> Sampling:
        return "clustered" if self.ways else "weighted" if self.is_weighted else "plain"

    @property
    def is_wald(self) -> bool:
        return self.method == "wald"

    @property
    def citations(self) -> list[Citation]:
        """Of its variance, where rows are clustered."""
        return [LINEARISED if self.is_wald else CR2, TWO_WAY][: self.ways]

    def correction(self, way: Way, units: Units, counted: Array | None) -> Correction:
        """`counted` marks the units that a value rests on, unless it rests on them all."""
        if self.is_wald:
            scale = divide(way.count, np.where(way.count > 1, way.count - 1, np.nan))
            return Correction(scale, np.zeros(len(scale), bool), scale * np.inf)
        if counted is None:
            return _cr2(way)
        # The denominator changes along a curve, so each cluster is given the mean leverage. That
        # needs only cumulative sums, and for equal clusters it is CR2 itself.
        total = units.total(units.weight * counted)
        part = _mean_leverage(way.squared_totals(counted, np.zeros(len(total), bool)), total)
        is_whole = total >= (1 - ROUNDING) * units.total(units.weight)
        if not is_whole.any():
            return part
        whole = _cr2(way)
        scale, df = np.where(is_whole, [whole.scale, whole.df], [part.scale, part.df])
        return Correction(scale, is_whole, df)

    def stratified(self, way: Clusters, strata: Strata) -> Correction:
        """For a ranking, each class's part of the variance has its own clusters (Obuchowski)."""
        if self.is_wald:
            return self.correction(way, way.units, None)
        positives = way.totals(strata.truth)
        negatives = beyond_rounding(way.weights - positives, way.weights)
        squares = way.in_slices(positives**2), way.in_slices(negatives**2)
        first = _mean_leverage(squares[0], way.in_slices(positives))
        second = _mean_leverage(squares[1], way.in_slices(negatives))
        overlap = relative(way.in_slices(positives * negatives), np.sqrt(squares[0] * squares[1]))
        share = divide(strata.sizes[1], strata.sizes.sum(axis=0))
        scale = share * first.scale + (1 - share) * second.scale
        return Correction(scale, first.is_adjusted, welch(share, first.df, second.df, overlap))

    def combined(self, by_way: Sequence[Variance]) -> Variance:
        """One way's variance, or from two ways and their crossing (Cameron, Gelbach and Miller)."""
        if len(by_way) == 1:
            return by_way[0]
        first, second, crossed = by_way
        both = two_way_sum([variance.value for variance in by_way])
        # By chance that can fall below the variance of the crossings alone, and even below zero.
        least = np.where(both > 0, 0, crossed.value) if self.is_wald else crossed.value
        value = np.maximum(both, least)
        return Variance(value, np.minimum(first.df, second.df))


def two_way_sum(by_way: Sequence[Array]) -> Array:
    return reduce(np.add, map(np.multiply, by_way, TWO_WAY_SIGNS))


def welch(share: Array, df: Array, other_df: Array, overlap: Array | float = 0.0) -> Array:
    """The df of a sum of two variances, of which the first has this share.

    `overlap` is how far they come from the same clusters: the cosine between their sizes.
    """
    first, second = share / np.sqrt(df), (1 - share) / np.sqrt(other_df)
    return divide(np.ones(1), first**2 + second**2 + 2 * overlap * first * second)


def _cr2(way: Way) -> Correction:
    scale = np.where(way.count > 1, 1, np.nan)
    return Correction(scale, np.ones(len(scale), bool), scale * way.df.clip(min=1))


def _mean_leverage(squared_weights: Array, total: Array) -> Correction:
    leverage = divide(squared_weights, total**2)
    leverage = np.where(leverage < 1 - 1e-9, leverage, np.nan)
    df = divide(1 - leverage, leverage).clip(min=1)
    return Correction(1 / (1 - leverage), np.zeros(len(total), bool), df)


class Clustering(NamedTuple):
    """The design effect and its df. Both are NaN with fewer than two clusters."""

    # How many times larger clusters make the variance: at least 1.
    design_effect: Array
    df: Array

    def take(self, index: Index) -> "Clustering":
        return Clustering(self.design_effect[index], self.df[index])


@dataclass(frozen=True)
class Clustered:
    design: Design
    ways: Sequence[Way]
    # Those of a label metric, whose errors can be few and clumped.
    bounds: tuple[float, float] | None
    influence: Influence
    # 1 for each unit in a proportion's denominator. None if the value rests on all the rows.
    denominator: Array | None
    # The variance, were the rows independent, and the part of it that the influences do not show.
    independent: Array
    unseen: Array

    @cached_property
    def corrections(self) -> list[Correction]:
        design, units, strata = self.design, self.influence.units, self.influence.strata
        if strata is not None:
            return [design.stratified(self.clusters(way), strata) for way in range(len(self.ways))]
        return [design.correction(way, units, self.denominator) for way in self.ways]

    @cached_property
    def by_way(self) -> list[Variance]:
        """The cluster-robust variance under each way of clustering."""
        return [
            Variance(scale * way.squared_totals(self._influences, is_adjusted), df)
            for way, (scale, is_adjusted, df) in zip(self.ways, self.corrections, strict=True)
        ]

    @property
    def variance(self) -> Variance:
        return self.design.combined(self.by_way)

    def clusters(self, way: int) -> Clusters:
        """For a ranking or a difference, which never have `Moments` in place of `Clusters`."""
        clusters = self.ways[way]
        assert isinstance(clusters, Clusters)
        return clusters

    def totals(self, way: int) -> Array:
        """By cluster, its total influence, corrected so that the squares add up to the variance."""
        clusters, (scale, is_adjusted, _) = self.clusters(way), self.corrections[way]
        totals = clusters.adjusted_totals(self._influences, is_adjusted)
        corrected: Array = totals * np.sqrt(scale)[clusters.slice_ids]
        return corrected

    @cached_property
    def clustering(self) -> Clustering:
        variance, df = self.variance
        seen = Clustering(self.design_effect(variance), df)
        return seen if self.bounds is None else self._for_few_clumps(seen, *self.bounds)

    def design_effect(self, variance: Array) -> Array:
        times = divide(variance + self.unseen, self.independent)
        if (is_blank := self.independent == 0).any():
            # With no errors to go by, they may fill whole clusters. Each then counts as one row.
            times = np.where(is_blank & ~np.isnan(variance), self.cluster_size, times)
        return times.clip(min=1)

    @cached_property
    def counted(self) -> Array:
        """1 for each unit that the value rests on, and 0 for the others."""
        return np.ones(len(self._influences)) if self.denominator is None else self.denominator

    @cached_property
    def cluster_size(self) -> Array:
        """The size-biased mean size of a cluster, in the rows that the value rests on."""
        units = self.influence.units
        return divide(self._squared_totals(self.counted), units.total(self.counted * units.squares))

    def _for_few_clumps(self, seen: Clustering, lowest: float, highest: float) -> Clustering:
        """Rare errors that come in clumps leave most samples without the worst of them."""
        value, units = self.influence.value, self.influence.units
        rare = np.minimum(value - lowest, highest - value)
        variance = self.independent * seen.design_effect
        clumps = np.where(variance > 0, divide(rare**2, variance), np.inf)
        is_few = clumps < _FEW_CLUMPS
        if not is_few.any():
            return seen
        # Errors that were seen in small clusters would have made larger clumps in usual ones. So
        # scale the design effect by the usual cluster size, over that of the clusters with errors.
        rows, errors = self.counted, self._influences**2
        errors = relative(errors, units.mean(errors)[units.slices.ids])
        # A quarter of (a + b)² − (a − b)² is their product.
        at_errors = (self._squared_totals(rows + errors) - self._squared_totals(rows - errors)) / 4
        times = relative(self._squared_totals(rows) * is_few, at_errors * units.mean(rows))
        with np.errstate(over="ignore"):
            clumped = np.minimum(1 + (seen.design_effect - 1) * times, self.cluster_size)
        # The variance is known only as well as the number of clumps is (Satterthwaite).
        few = np.maximum(seen.design_effect, clumped), np.minimum(seen.df, 2 * clumps).clip(min=1)
        return Clustering(*np.where(is_few, few, seen))

    def _squared_totals(self, values: Array) -> Array:
        """Over the pairs of rows that share a cluster in either way, the sum of their products."""
        unadjusted = np.zeros(len(self.independent), bool)
        parts = [way.squared_totals(values, unadjusted) for way in self.ways]
        return two_way_sum(parts)

    @cached_property
    def _influences(self) -> Array:
        return unit_means(self.influence.units, self.influence.per_row)
