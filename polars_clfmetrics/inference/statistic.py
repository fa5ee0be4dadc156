"""A statistic: a metric in each slice, and how it would vary under the design."""

from dataclasses import dataclass

import numpy as np

from polars_clfmetrics.arrays import Array, divide
from polars_clfmetrics.evaluation.confusion.outcomes import Outcomes
from polars_clfmetrics.evaluation.influence import Influence
from polars_clfmetrics.evaluation.scores import ScoreTable
from polars_clfmetrics.evaluation.units import Units
from polars_clfmetrics.inference.design import Clustered, Design
from polars_clfmetrics.inference.intervals import Binomial, Spread
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.metrics.metric import Evidence, Family
from polars_clfmetrics.threads import cached_property


@dataclass(frozen=True)
class Statistic:
    evidence: Evidence
    metric: Metric
    design: Design

    @cached_property
    def value(self) -> Array:
        if self.design.tail is not None:
            return self.influence.value  # it is needed anyway, and scores are then sorted once
        return self.metric.value(self.evidence)

    @cached_property
    def influence(self) -> Influence:
        return self.metric.influence(self.evidence)

    @property
    def units(self) -> Units:
        return (
            self.evidence.confusion if isinstance(self.evidence, Outcomes) else self.evidence
        ).units

    @cached_property
    def binomial(self) -> Binomial:
        """For a proportion."""
        return Binomial.counted(self.metric, self.metric.outcomes(self.evidence))

    @cached_property
    def size(self) -> Array:
        """What the rows that it is over weigh in each slice."""
        units = self.influence.units
        return units.total(units.weight)

    @cached_property
    def _equal_rows(self) -> Array:
        units = self.influence.units
        return units.equal_rows() if units.has_squares else units.rows()

    @property
    def is_uneven(self) -> Array:
        """Whether the rows of each slice differ in weight, other than by having none."""
        is_uneven: Array = np.isnan(self._equal_rows)
        return is_uneven

    @property
    def rows(self) -> Array:
        if not self.is_uneven.any():
            return self._equal_rows
        return np.where(self.is_uneven, self.influence.units.rows(), self._equal_rows)

    @cached_property
    def bessel(self) -> Array:
        """n / (n − 1), where a variance is measured from the rows, and not set by counts."""
        if self.influence.strata is not None:  # each class has had its own
            return np.ones(len(self.value))
        n, is_measured = self.rows, self.is_uneven | (self.influence.sums is not None)
        return np.where(is_measured & (n > 1), divide(n, n - 1), 1)

    @cached_property
    def independent(self) -> Spread:
        """Its spread, were the rows independent."""
        influence = self.influence
        variance = influence.covariance(influence) * self.bessel + self.unseen
        spread = Spread.normal(self.value, np.where(influence.is_noise(variance), 0, variance))
        if self.design.is_wald:
            return spread
        return spread._replace(
            down=influence.down, up=influence.up, bias=spread.bias + influence.bias
        )

    @cached_property
    def unseen(self) -> Array:
        return np.zeros(len(self.value)) + (0 if self.design.is_wald else self.influence.unseen)

    @cached_property
    def clustered(self) -> Clustered:
        variances = self.independent.variance, self.unseen
        ways, influence = self.evidence.ways, self.influence
        bounds = self.metric.bounds if self.is_of_labels else None
        return Clustered(self.design, ways, bounds, influence, self.denominator, *variances)

    @property
    def denominator(self) -> Array | None:
        """1 for each unit that it is over, and 0 for the others. None if it is over them all."""
        return None

    @property
    def is_of_labels(self) -> bool:
        return not isinstance(self.evidence, ScoreTable)

    @property
    def family(self) -> Family:
        return self.metric.family(multilabel=self.design.is_multilabel)

    @cached_property
    def spread(self) -> Spread:
        if not self.design.is_clustered:
            return self.independent
        if self.design.is_wald:
            return self.independent._replace(variance=self.clustered.variance.value)
        design_effect, df = self.clustered.clustering
        spread = self.independent.widened(design_effect, df)
        if self.influence.is_continuous:  # its bias comes from noise, and grows with it
            return spread._replace(bias=spread.bias * np.sqrt(design_effect))
        return spread

    def gap(self, mine: Array, other: "Statistic", theirs: Array) -> tuple[Array, Array]:
        """The difference and the ratio between some of its slices and some of the other's."""
        a, b = map(self.metric.without_rounding, (self.value[mine], other.value[theirs]))
        return a - b, np.where((a >= 0) & (b > 0), divide(a, b), np.nan)


class ProportionStatistic(Statistic):
    """Its value, its size and its gaps come from counts alone, with no need of influences."""

    @cached_property
    def value(self) -> Array:
        return self.metric.value(self.evidence)

    @cached_property
    def size(self) -> Array:
        return self.binomial.whole

    @property
    def denominator(self) -> Array | None:
        parts = self.metric.as_proportion
        assert parts is not None
        return None if parts.is_of_all_rows else self.metric.cells_counted(self.evidence)[1] * 1.0

    def gap(self, mine: Array, other: Statistic, theirs: Array) -> tuple[Array, Array]:
        return self.binomial.take(mine).against(other.binomial.take(theirs))


def statistic_of(evidence: Evidence, metric: Metric, design: Design) -> Statistic:
    kind = Statistic if metric.as_proportion is None else ProportionStatistic
    return kind(evidence, metric, design)
