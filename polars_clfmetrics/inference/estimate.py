"""A statistic: a metric in each slice, with its interval."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polars_clfmetrics.arrays import Array, beyond_rounding, divide
from polars_clfmetrics.evaluation.influence import Influence, variance_of
from polars_clfmetrics.evaluation.label_influence import label_influence
from polars_clfmetrics.evaluation.labelling import Labelling
from polars_clfmetrics.evaluation.outcomes import Outcomes
from polars_clfmetrics.evaluation.rowwise import PerRow
from polars_clfmetrics.evaluation.sample import Sample
from polars_clfmetrics.evaluation.scores import Scoring
from polars_clfmetrics.evaluation.units import Units
from polars_clfmetrics.inference.clusters import Clustering
from polars_clfmetrics.inference.intervals import Estimate, Limits, Spread, around
from polars_clfmetrics.inference.shares import Share
from polars_clfmetrics.kernels.products import Coded
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Options
from polars_clfmetrics.threads import cached_property


@dataclass(frozen=True)
class Statistic:
    evidence: Labelling | Scoring | Outcomes
    metric: Metric
    has_interval: bool = True

    @classmethod
    def of(
        cls, rows: Sample | Outcomes, metric: Metric, *, has_interval: bool = True
    ) -> "Statistic":
        return cls(
            rows.evidence(metric) if isinstance(rows, Sample) else rows, metric, has_interval
        )

    @cached_property
    def value(self) -> Array:
        if self.has_interval and self.metric.share is None:
            return self.influence.value  # it is needed anyway, and scores are then sorted once
        return self.evidence.values([self.metric])[self.metric]

    @cached_property
    def influence(self) -> Influence:
        if isinstance(self.evidence, Outcomes):
            return label_influence(self.evidence.tally, self.metric)
        return self.evidence.influence(self.metric)

    @property
    def labels(self) -> Labelling | Outcomes:
        """The evidence of a proportion."""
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

    @property
    def is_clustered(self) -> bool:
        return self.evidence.is_clustered

    @cached_property
    def clustering(self) -> Clustering:
        if not self.is_clustered:
            return Clustering.none(len(self.value))
        totals = self.evidence.squared_totals
        return Clustering.of(self.influence, self._counted, self.metric.span, totals)

    @property
    def cluster_size(self) -> Array:
        """How many rows the cluster of a typical row has, among those that the metric counts."""
        if not self.is_clustered:
            return np.ones(len(self.value))
        units, counted = self.influence.units, self._counted
        sizes = self.evidence.squared_totals(counted, of_squares=False)
        return divide(sizes, units.total(counted * units.squares))

    @cached_property
    def _counted(self) -> Array:
        """1 for each unit in the metric's denominator, and 0 for the others."""
        counted = np.ones(len(self.influence.units.slices.ids))
        if self.metric.share is not None:
            counted *= self.labels.tally.shares(self.metric)[1]
        return counted

    @cached_property
    def independent(self) -> Spread:
        """Its spread, were the rows independent."""
        return spread_of(self.influence)

    @cached_property
    def spread(self) -> Spread:
        return spread_of(self.influence, self.clustering) if self.is_clustered else self.independent

    def by_unit(self) -> tuple[Units, PerRow]:
        """The units, however fine, and the effect of each."""
        assert not isinstance(self.evidence, Outcomes)
        return self.evidence.units, self.evidence.per_unit(self.influence.effects)

    def coded(self, values: PerRow) -> Coded:
        """A value for each confusion cell, as a column over the units."""
        assert isinstance(self.evidence, Labelling)
        assert self.evidence.cells is not None
        return Coded(np.asarray(values), self.evidence.cells.ids)

    def limits(self, tail: Array | float, slices: Array | slice = slice(None)) -> Limits:
        """Limits that the truth passes, on each side, this often."""
        if self.metric.share is None:
            return self.spread.take(slices).limits(tail)
        clustering = self.clustering.take(slices) if self.is_clustered else None
        return self.share.take(slices).wilson(tail, clustering)

    def estimate(self, tail: Array | float, slices: Array | slice = slice(None)) -> Estimate:
        return around(self.value[slices], *self.limits(tail, slices), self.metric.bounds)

    def gap(self, mine: Array, other: "Statistic", theirs: Array) -> tuple[Array, Array]:
        """The difference and the ratio between some of its slices and some of the other's."""
        if self.metric.share is not None:
            return self.share.take(mine).against(other.share.take(theirs))
        a, b = self.value[mine], other.value[theirs]
        if self.metric.bounds[0] < 0:  # its 0 is then a difference, as kappa's is from chance
            a, b = beyond_rounding(a, 1), beyond_rounding(b, 1)
        return a - b, np.where((a >= 0) & (b > 0), divide(a, b), np.nan)


def spread_of(influence: Influence, clustering: Clustering | None = None) -> Spread:
    units, value = influence.units, influence.value
    variance = variance_of(units, influence.effects) + influence.unseen
    variance = np.where(influence.is_noise(variance), 0, variance)
    bias, freedom = (np.broadcast_to(each, value.shape) for each in (influence.bias, np.inf))
    spread = Spread(value, variance, influence.down, influence.up, bias, freedom)
    if clustering is None:
        return spread
    if influence.is_graded:  # the bias of a score metric comes from noise, and grows with it
        spread = spread._replace(bias=bias * np.sqrt(clustering.inflation))
    return spread.widened(clustering)


def estimates(
    rows: Sample | Outcomes, metrics: Sequence[Metric], options: Options, looks: Array | float = 1.0
) -> dict[Metric, Estimate]:
    """The limits are NaN without `confidence`. They hold for the best of so many `looks`."""
    bounded = [m for m in metrics if options.confidence is not None and not m.is_count]
    found = {
        metric: Statistic.of(rows, metric).estimate(options.tail / looks) for metric in bounded
    }
    for metric, value in rows.values([m for m in metrics if m not in found]).items():
        blank = np.broadcast_to(np.nan, value.shape)
        found[metric] = Estimate(value, blank, blank)
    return {metric: found[metric] for metric in metrics}
