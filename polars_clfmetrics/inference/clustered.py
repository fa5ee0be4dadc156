"""What clusters do to one statistic's variance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polars_clfmetrics.arrays import Array, Index, divide, relative
from polars_clfmetrics.evaluation.clusters import Clusters
from polars_clfmetrics.evaluation.influence import Influence
from polars_clfmetrics.evaluation.rowwise import unit_means
from polars_clfmetrics.inference.design import Correction, Design, Variance, Way
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.threads import cached_property

# With fewer clumps of errors than this, their rate has a relative standard error of over 30%,
# where survey agencies call an estimate unreliable (Klein et al., 2002).
_FEW_CLUMPS = 10


class Clustering(NamedTuple):
    """Both are NaN under two clusters."""

    # How many times larger clusters make the variance: at least 1.
    design_effect: Array
    df: Array

    def take(self, index: Index) -> "Clustering":
        return Clustering(self.design_effect[index], self.df[index])


@dataclass(frozen=True)
class Clustered:
    design: Design
    ways: Sequence[Way]
    metric: Metric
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
            Variance(scale * way.squared_totals(self._effects, is_adjusted), df)
            for way, (scale, is_adjusted, df) in zip(self.ways, self.corrections, strict=True)
        ]

    @property
    def variance(self) -> Variance:
        return self.design.combined(self.by_way)

    def clusters(self, way: int) -> Clusters:
        """For a ranking or a side of a difference, which are never the rows of a table."""
        clusters = self.ways[way]
        assert isinstance(clusters, Clusters)
        return clusters

    def totals(self, way: int) -> Array:
        """By cluster, its total influence, corrected so that the squares add up to the variance."""
        clusters, (scale, is_adjusted, _) = self.clusters(way), self.corrections[way]
        totals = clusters.adjusted_totals(self._effects, is_adjusted)
        corrected: Array = totals * np.sqrt(scale)[clusters.slice_ids]
        return corrected

    @cached_property
    def clustering(self) -> Clustering:
        variance, df = self.variance
        seen = Clustering(self.design_effect(variance), df)
        return self._for_few_clumps(seen) if self.metric.reads_labels else seen

    def design_effect(self, variance: Array) -> Array:
        times = divide(variance + self.unseen, self.independent)
        if (is_blank := self.independent == 0).any():
            # With no errors to go by, they may fill whole clusters. Each then counts as one row.
            times = np.where(is_blank & ~np.isnan(variance), self.cluster_size, times)
        return times.clip(min=1)

    @cached_property
    def counted(self) -> Array:
        """1 for each unit that the value rests on, and 0 for the others."""
        return np.ones(len(self._effects)) if self.denominator is None else self.denominator

    @cached_property
    def cluster_size(self) -> Array:
        """How many of those rows the cluster of a typical one has."""
        units = self.influence.units
        return divide(self._squared_totals(self.counted), units.total(self.counted * units.squares))

    def _for_few_clumps(self, seen: Clustering) -> Clustering:
        """Rare errors that come in clumps leave most samples without the worst of them."""
        value, units = self.influence.value, self.influence.units
        lowest, highest = self.metric.bounds
        rare = np.minimum(value - lowest, highest - value)
        variance = self.independent * seen.design_effect
        clumps = np.where(variance > 0, divide(rare**2, variance), np.inf)
        is_few = clumps < _FEW_CLUMPS
        if not is_few.any():
            return seen
        # Errors that were seen in small clusters would have made larger clumps in usual ones. So
        # set the usual size against that of the clusters that the variance comes from.
        rows, errors = self.counted, self._effects**2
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
        total: Array = parts[0] if len(parts) == 1 else parts[0] + parts[1] - parts[2]
        return total

    @cached_property
    def _effects(self) -> Array:
        return unit_means(self.influence.units, self.influence.effects)
