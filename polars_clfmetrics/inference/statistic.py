"""A statistic: a metric in each slice, and how it would vary under the design."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from polars_clfmetrics.arrays import Array, Index, beyond_rounding, divide, relative
from polars_clfmetrics.evaluation.clusters import Clusters
from polars_clfmetrics.evaluation.influence import Influence
from polars_clfmetrics.evaluation.label_influence import label_influence
from polars_clfmetrics.evaluation.labelling import Labelling
from polars_clfmetrics.evaluation.outcomes import Outcomes
from polars_clfmetrics.evaluation.rowwise import PerRow, unit_means
from polars_clfmetrics.evaluation.sample import Sample
from polars_clfmetrics.evaluation.scores import Scoring
from polars_clfmetrics.evaluation.units import Units, effective
from polars_clfmetrics.inference.design import Correction, Design, Variance, Way
from polars_clfmetrics.inference.intervals import Spread
from polars_clfmetrics.inference.shares import Share
from polars_clfmetrics.kernels.products import Coded
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Inference
from polars_clfmetrics.threads import cached_property

# With fewer clumps of errors than this, their rate has a relative standard error of over 30%,
# where survey agencies call an estimate unreliable (Klein et al., 2002).
_FEW_CLUMPS = 10


class Clustering(NamedTuple):
    """What clusters do to a variance. Both are NaN under two clusters."""

    # How many times larger they make it: at least 1.
    design_effect: Array
    df: Array

    def take(self, index: Index) -> "Clustering":
        return Clustering(self.design_effect[index], self.df[index])


@dataclass(frozen=True)
class Statistic:
    evidence: Labelling | Scoring | Outcomes
    metric: Metric
    design: Design

    @classmethod
    def of(cls, sample: Sample, metric: Metric) -> "Statistic":
        return cls(sample.evidence(metric), metric, Design.of(sample.inputs))

    def under(self, method: Inference) -> "Statistic":
        if method == self.design.method:
            return self
        return replace(self, design=replace(self.design, method=method))

    @cached_property
    def value(self) -> Array:
        if self.design.tail is not None and self.metric.share is None:
            return self.influence.value  # it is needed anyway, and scores are then sorted once
        return self.evidence.values([self.metric])[self.metric]

    @cached_property
    def influence(self) -> Influence:
        if isinstance(self.evidence, Outcomes):
            return label_influence(self.evidence.tally, self.metric)
        return self.evidence.influence(self.metric)

    @property
    def labels(self) -> Labelling | Outcomes:
        """The evidence of a label metric."""
        assert not isinstance(self.evidence, Scoring)
        return self.evidence

    @cached_property
    def share(self) -> Share:
        return Share.of(self.metric, self.labels.outcomes(self.metric))

    @cached_property
    def size(self) -> Array:
        """What each slice's rows weigh: for a proportion, those in its denominator."""
        if self.metric.share is not None:
            return self.share.whole
        units = self.influence.units
        return units.total(units.weight)

    @cached_property
    def is_uneven(self) -> Array:
        """Whether the rows of each slice differ in weight."""
        if not self.design.is_weighted:
            return np.zeros(len(self.value), bool)
        units = self.influence.units
        worth = effective(units.total(units.weight), units.total(units.squares))
        return ~np.isclose(worth, units.rows(), rtol=1e-9, atol=0)

    @cached_property
    def bessel(self) -> Array:
        """n / (n − 1), where a variance is measured from the rows, and not set by counts."""
        if self.influence.strata is not None:  # each class has had its own
            return np.ones(len(self.value))
        n = self.influence.units.rows()
        is_measured = self.is_uneven | (self.influence.sums is not None)
        return np.where(is_measured & (n > 1), divide(n, n - 1), 1)

    @cached_property
    def independent(self) -> Spread:
        """Its spread, were the rows independent."""
        influence, zeros = self.influence, np.zeros(len(self.value))
        variance = influence.covariance(influence) * self.bessel + self.unseen
        variance = np.where(influence.is_noise(variance), 0, variance)
        if self.design.is_wald:
            return Spread(self.value, variance, zeros, zeros, zeros, zeros + np.inf)
        steps = influence.down, influence.up
        return Spread(self.value, variance, *steps, zeros + influence.bias, zeros + np.inf)

    @cached_property
    def unseen(self) -> Array:
        return np.zeros(len(self.value)) + (0 if self.design.is_wald else self.influence.unseen)

    @cached_property
    def spread(self) -> Spread:
        if not self.design.is_clustered:
            return self.independent
        if self.design.is_wald:
            return self.independent._replace(variance=self.design.combined(self.by_way).value)
        spread = self.independent.widened(*self.clustering)
        if self.influence.is_graded:  # its bias comes from noise, and grows with it
            return spread._replace(bias=spread.bias * np.sqrt(self.clustering.design_effect))
        return spread

    @cached_property
    def by_way(self) -> list[Variance]:
        """The cluster-robust variance under each way of clustering."""
        ways: Sequence[Way] = self.evidence.ways
        return [
            Variance(scale * way.squared_totals(self._unit_effects, is_adjusted), df)
            for way, (scale, is_adjusted, df) in zip(ways, self.corrections, strict=True)
        ]

    @cached_property
    def corrections(self) -> list[Correction]:
        design, units, strata = self.design, self.influence.units, self.influence.strata
        if strata is not None:
            return [design.stratified(way, units, strata) for way in self.evidence.ways]
        return [design.correction(way, units, self._counted) for way in self.evidence.ways]

    @cached_property
    def clustering(self) -> Clustering:
        if not self.design.is_clustered:
            return Clustering(np.ones(len(self.value)), np.full(len(self.value), np.inf))
        variance, df = self.design.combined(self.by_way)
        seen = Clustering(self.design_effect_of(variance), df)
        return self._for_few_clumps(seen) if self.metric.reads_labels else seen

    def _for_few_clumps(self, seen: Clustering) -> Clustering:
        """Rare errors that come in clumps leave most samples without the worst of them."""
        lowest, highest = self.metric.bounds
        rare = np.minimum(self.value - lowest, highest - self.value)
        variance = self.independent.variance * seen.design_effect
        clumps = np.where(variance > 0, divide(rare**2, variance), np.inf)
        is_few = clumps < _FEW_CLUMPS
        if not is_few.any():
            return seen
        # Errors that were seen in small clusters would have made larger clumps in usual ones.
        power = self._unit_effects**2
        power = relative(power, self.influence.units.mean(power)[self.influence.units.slices.ids])
        unadjusted, rows = np.zeros(len(clumps), bool), self.counted
        usual, more, less = (
            np.sum(
                [way.squared_totals(values, unadjusted) for way in self.evidence.ways[:2]], axis=0
            )
            for values in (rows, rows + power, rows - power)
        )
        times = relative(4 * usual * is_few, (more - less) * self.influence.units.mean(rows))
        with np.errstate(over="ignore"):
            clumped = np.minimum(1 + (seen.design_effect - 1) * times, self.cluster_size)
        # The variance is known only as well as the number of clumps is (Satterthwaite).
        few = np.maximum(seen.design_effect, clumped), np.minimum(seen.df, 2 * clumps).clip(min=1)
        return Clustering(*np.where(is_few, few, seen))

    def design_effect_of(self, variance: Array) -> Array:
        independent = self.independent.variance
        times = divide(variance + self.unseen, independent)
        if (independent == 0).any():
            # With no errors to go by, they may fill whole clusters. Each then counts as one row.
            times = np.where(independent == 0, self.cluster_size + 0 * variance, times)
        return times.clip(min=1)

    @cached_property
    def cluster_size(self) -> Array:
        """How many rows the cluster of a typical row has, among those that the value rests on."""
        if not self.design.is_clustered:
            return np.ones(len(self.value))
        units, unadjusted = self.influence.units, np.zeros(len(self.value), bool)
        sizes = [way.squared_totals(self.counted, unadjusted) for way in self.evidence.ways[:2]]
        return divide(np.max(sizes, axis=0), units.total(self.counted * units.squares))

    @property
    def counted(self) -> Array:
        """1 for each unit that the value rests on, and 0 for the others."""
        units = len(self.influence.units.slices.ids)
        return np.ones(units) if self._counted is None else self._counted

    @cached_property
    def _counted(self) -> Array | None:
        """The rows in a proportion's denominator, unless that has them all."""
        if self.metric.share is None or self.metric.share.is_of_all_rows:
            return None
        return self.labels.tally.shares(self.metric)[1].astype(float)

    @cached_property
    def _unit_effects(self) -> Array:
        return unit_means(self.influence.units, self.influence.effects)

    def clusters(self, way: int) -> Clusters:
        assert not isinstance(self.evidence, Outcomes)
        return self.evidence.ways[way]

    def cluster_totals(self, way: int) -> Array:
        """By cluster, its total influence, corrected so that the squares add up to the variance."""
        clusters, (scale, is_adjusted, _) = self.clusters(way), self.corrections[way]
        totals = clusters.adjusted_totals(self._unit_effects, is_adjusted)
        corrected: Array = totals * np.sqrt(scale)[clusters.slice_ids]
        return corrected

    def by_unit(self) -> tuple[Units, PerRow]:
        """The units, however fine, and the effect of each."""
        assert not isinstance(self.evidence, Outcomes)
        return self.evidence.units, self.evidence.per_unit(self.influence.effects)

    def coded(self, values: PerRow) -> Coded:
        """A value for each confusion cell, as a column over the units."""
        assert isinstance(self.evidence, Labelling)
        assert self.evidence.cells is not None
        return Coded(np.asarray(values), self.evidence.cells.ids)

    def gap(self, mine: Array, other: "Statistic", theirs: Array) -> tuple[Array, Array]:
        """The difference and the ratio between some of its slices and some of the other's."""
        if self.metric.share is not None:
            return self.share.take(mine).against(other.share.take(theirs))
        a, b = self.value[mine], other.value[theirs]
        if self.metric.bounds[0] < 0:  # its 0 is then a difference, as kappa's is from chance
            a, b = beyond_rounding(a, 1), beyond_rounding(b, 1)
        return a - b, np.where((a >= 0) & (b > 0), divide(a, b), np.nan)
