"""The difference between two statistics, whether or not they are of the same rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from polars_clfmetrics.arrays import Array, beyond_rounding, divide
from polars_clfmetrics.inference.design import Variance
from polars_clfmetrics.inference.intervals import (
    Estimate,
    Limits,
    Spread,
    Tail,
    around,
    quantile,
    wald,
)
from polars_clfmetrics.inference.statistic import Statistic
from polars_clfmetrics.threads import cached_property

Figure: TypeAlias = Callable[[Statistic], Array]


class Sums(NamedTuple):
    """Over rows or clusters: the squares of each side's influences, and their products."""

    first: Array
    second: Array
    product: Array

    @property
    def of_difference(self) -> Array:
        both = self.first + self.second
        return beyond_rounding(np.clip(both - 2 * self.product, 0, 2 * both), both)

    @property
    def correlation(self) -> Array:
        """0 where either side has not varied."""
        both, least = self.first + self.second, np.minimum(self.first, self.second)
        scale = np.sqrt(
            np.where(beyond_rounding(least, both) > 0, self.first * self.second, np.inf)
        )
        correlation: Array = np.nan_to_num(self.product / scale).clip(-1, 1)
        return correlation


class Difference(ABC):
    """A subclass says what the two sides share, and which of them have a method for counts."""

    @property
    @abstractmethod
    def first(self) -> Statistic:
        """Any side, for the metric and the design."""

    @property
    @abstractmethod
    def value(self) -> Array: ...

    @abstractmethod
    def sides(self, figure: Figure) -> tuple[Array, Array]:
        """From a figure for each slice of a statistic: the first side's, and the second's."""

    @property
    @abstractmethod
    def by_rows(self) -> Variance:
        """Were the rows independent."""

    @abstractmethod
    def by_clusters(self, way: int) -> Variance: ...

    @property
    @abstractmethod
    def steps(self) -> tuple[Array, Array]:
        """How far one unseen row could move it, down and up."""

    @abstractmethod
    def needs_allowance(self, spread: Spread) -> Array:
        """Where those steps count. They always do where the sides have not varied at all."""

    @property
    @abstractmethod
    def has_counts(self) -> Array:
        """Where the sides are proportions of plain rows, so that the next two apply."""

    @abstractmethod
    def limits_of_counts(self, tail: Tail) -> Limits: ...

    @abstractmethod
    def p_of_counts(self) -> Array: ...

    def estimate(self, tail: Tail) -> Estimate:
        limits = np.zeros((2, *self.value.shape))
        if self.first.design.is_wald:
            limits = np.array(wald(self.value, self.spread.variance, quantile(tail)))
        elif not self.has_counts.all():
            limits = np.array(self.spread.limits(tail))
        if self.has_counts.any():
            limits = np.where(self.has_counts, self.limits_of_counts(tail), limits)
        span = self.first.metric.span
        return around(self.value, limits[0], limits[1], (-span, span))

    def p_value(self) -> Array:
        """Two-sided."""
        p = np.zeros(1) if self.has_counts.all() else self.spread.p_value()
        if self.has_counts.any():
            p = np.where(self.has_counts, self.p_of_counts(), p)
        return np.where(np.isnan(self.value), np.nan, p)

    @property
    def may_count(self) -> bool:
        """Whether the metric and the design allow a method for counts."""
        design = self.first.design
        return self.first.family == "proportion" and not (design.is_clustered or design.is_wald)

    @cached_property
    def variance(self) -> Variance:
        """Under the design, from the influences alone."""
        if not self.first.design.is_clustered:
            return self.by_rows
        ways = range(len(self.first.evidence.ways))
        variance, df = self.first.design.combined([self.by_clusters(way) for way in ways])
        return Variance(np.where(np.isnan(df), np.nan, variance), df)

    @cached_property
    def spread(self) -> Spread:
        design, (seen, df) = self.first.design, self.by_rows
        if design.is_wald:
            return Spread.normal(self.value, self.variance.value)
        bias, unseen = self.bias_and_unseen()
        spread = Spread(self.value, seen + unseen, *self.steps, bias, df)
        if design.is_clustered:
            spread = self._widened(spread, seen, unseen)
        is_kept = self.needs_allowance(spread) | (seen == 0)
        return spread._replace(down=spread.down * is_kept, up=spread.up * is_kept)

    def bias_and_unseen(self) -> tuple[Array, Array]:
        """Its bias, and the variance that the sides' influences cannot show."""
        bias = np.subtract(*self.sides(lambda side: side.spread.bias))
        return bias, np.add(*self.sides(lambda side: side.unseen))

    def _widened(self, spread: Spread, seen: Array, unseen: Array) -> Spread:
        clustered = self.variance
        # Clusters that all differ alike show no variance, and then that of the rows stands.
        variance = np.where(beyond_rounding(clustered.value, seen) == 0, seen, clustered.value)
        # Where the rows have not differed either, each side's own clusters are all there is.
        own = np.maximum(*self.sides(lambda side: side.clustered.clustering.design_effect))
        design_effect = np.where(seen > 0, divide(variance + unseen, seen + unseen), own)
        return spread.widened(design_effect, np.minimum(clustered.df, spread.df))
