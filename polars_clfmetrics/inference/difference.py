"""The difference between two statistics, and its form for groups. That for models is `Paired`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from polars_clfmetrics.arrays import Array, beyond_rounding, divide, sum_by
from polars_clfmetrics.evaluation.clusters import Clusters
from polars_clfmetrics.inference import citations
from polars_clfmetrics.inference.citations import Citation
from polars_clfmetrics.inference.design import Design, Variance, welch
from polars_clfmetrics.inference.estimate import estimate, method_for
from polars_clfmetrics.inference.intervals import (
    Binomial,
    Estimate,
    Limits,
    Spread,
    Tail,
    around,
    mover_difference,
    mover_ratio,
    on_log_scale,
    quantile,
    wald,
)
from polars_clfmetrics.inference.significance import fisher
from polars_clfmetrics.inference.statistic import Statistic
from polars_clfmetrics.kernels.codes import positions
from polars_clfmetrics.metrics import Metric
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
    def moves(self) -> tuple[Array, Array]:
        """How far one unseen row could move it, down and up."""

    @abstractmethod
    def needs_allowance(self, spread: Spread) -> Array:
        """Where the interval allows for `moves`. It always does if neither side has varied."""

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
        spread = Spread(self.value, seen + unseen, *self.moves, bias, df)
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
        of_sides = np.maximum(*self.sides(lambda side: side.clustered.clustering.design_effect))
        design_effect = np.where(seen > 0, divide(variance + unseen, seen + unseen), of_sides)
        return spread.widened(design_effect, np.minimum(clustered.df, spread.df))


@dataclass(frozen=True)
class Contrast(Difference):
    """Some slices of `a`, each against a slice of `b` that has other rows, or that includes it."""

    a: Statistic
    mine: Array
    b: Statistic
    theirs: Array
    is_part: bool = False

    @property
    def first(self) -> Statistic:
        return self.a

    @property
    def value(self) -> Array:
        return self._gaps[0]

    @cached_property
    def _gaps(self) -> tuple[Array, Array]:
        return self.a.gap(self.mine, self.b, self.theirs)

    def sides(self, figure: Figure) -> tuple[Array, Array]:
        return figure(self.a)[self.mine], figure(self.b)[self.theirs]

    @cached_property
    def by_rows(self) -> Variance:
        shared = np.zeros(len(self.mine))
        if self.is_part:
            part, overall = self.a.influence.finest, self.b.influence.finest
            shared = part.covariance(overall)[self.mine] * np.sqrt(
                np.multiply(*self.sides(lambda side: side.bessel))
            )
        return Variance(Sums(*self._seen, shared).of_difference, np.full(len(self.mine), np.inf))

    @cached_property
    def _seen(self) -> tuple[Array, Array]:
        """The variance that each side's influences show, were the rows independent."""
        return self.sides(lambda side: (side.independent.variance - side.unseen).clip(min=0))

    def by_clusters(self, way: int) -> Variance:
        a, b = self.a.clustered, self.b.clustered
        contrast, in_a, in_b = _shared(a.clusters(way), self.mine, b.clusters(way), self.theirs)

        def sums(first: Array, second: Array) -> Sums:
            """From a value by cluster for each side."""
            return Sums(
                a.clusters(way).in_slices(first**2)[self.mine],
                b.clusters(way).in_slices(second**2)[self.theirs],
                sum_by(contrast, first[in_a] * second[in_b], len(self.mine)),
            )

        df = self.sides(lambda side: side.clustered.corrections[way].df)
        variance = sums(a.totals(way), b.totals(way)).of_difference
        if self.is_part or self.a.design.is_wald:
            return Variance(variance, np.minimum(*df))
        # Bell and McCaffrey's df are Welch's, with a term for the clusters that both sides have.
        sizes = sums(a.clusters(way).totals(a.counted), b.clusters(way).totals(b.counted))
        size, other_size = self.sides(lambda side: side.size)
        share = divide(other_size, size + other_size)
        return Variance(variance, welch(share, *df, sizes.correlation))

    @property
    def moves(self) -> tuple[Array, Array]:
        down, up = self.sides(lambda s: s.independent.down), self.sides(lambda s: s.independent.up)
        return np.maximum(down[0], up[1]), np.maximum(up[0], down[1])

    def needs_allowance(self, spread: Spread) -> Array:
        """A small group often has few errors, or none."""
        is_uneven = np.logical_or(*self.sides(lambda side: side.is_uneven))
        needs: Array = is_uneven | spread.is_sparse.any(axis=0)
        return needs

    @cached_property
    def has_counts(self) -> Array:
        """Where both sides weigh their successes and failures alike, as exact methods need."""
        if not self.may_count:
            return np.zeros(len(self.mine), bool)
        a, b = self._shares
        scale = 1 if self.is_part else a.failure / b.failure
        weights = [a.success, a.failure], [b.success * scale, b.failure * scale]
        return np.array(np.isclose(weights[0], weights[1], rtol=1e-9, atol=0).all(axis=0))

    def estimate(self, tail: Tail) -> Estimate:
        if self.may_count and not self.is_part:  # MOVER takes weighted intervals too
            return around(self.value, *self.limits_of_counts(tail), (-1, 1))
        return super().estimate(tail)

    def limits_of_counts(self, tail: Tail) -> Limits:
        """Part − whole is a share of part − rest."""
        low, high = mover_difference(*(self._of_side(side, tail) for side in self._shares))
        return (low * self._outside, high * self._outside) if self.is_part else (low, high)

    def p_of_counts(self) -> Array:
        a, b = self._shares
        return fisher(*np.rint([*a.counts(), *b.counts()]))

    def ratio(self, tail: Tail) -> Estimate:
        times = self._gaps[1]
        if self.a.design.is_wald:
            return around(times, *self._wald_ratio(tail), (0, np.inf))
        if self.may_count:
            a, b = (self._of_side(side.binomial.take(at), tail) for side, at in self._both)
        else:
            a, b = (estimate(side, tail, at) for side, at in self._both)
        low, high = mover_ratio(a, b, self._correlation)
        if self.is_part or self.a.design.is_clustered:
            # Sides that move together can cancel too well, so it holds 1 if the difference holds 0.
            _, below, above = self.estimate(tail)
            low = np.minimum(low, np.where(below < 0, 1 + divide(below, b.high), np.inf))
            high = np.maximum(high, np.where(above > 0, 1 + divide(above, b.high), 0))
        if self.is_part and self.may_count:
            # part / whole follows from rest / part, which needs a part above zero.
            rest, outside = self._of_side(self._shares[1], tail), self._outside
            inverse = 1 - outside + outside * np.array(mover_ratio(rest, a, np.zeros(1)))
            exact = divide(np.ones(1), inverse[::-1])
            low, high = np.where(self.has_counts & (a.value > 0), exact, [low, high])
        return around(times, low, high, (0, np.inf))

    def _of_side(self, side: Binomial, tail: Tail) -> Estimate:
        return side.estimate(method_for(self.a.metric, self.a.design).of_counts, tail)

    def _wald_ratio(self, tail: Tail) -> Limits:
        a, b = self.sides(lambda side: divide(np.sqrt(side.spread.variance), side.value))
        with np.errstate(invalid="ignore"):
            variance = Sums(a**2, b**2, self._correlation * a * b).of_difference
            return on_log_scale(self._gaps[1], variance * self._gaps[1] ** 2, quantile(tail))

    @property
    def _both(self) -> list[tuple[Statistic, Array]]:
        return [(self.a, self.mine), (self.b, self.theirs)]

    @cached_property
    def _shares(self) -> tuple[Binomial, Binomial]:
        """The two sides of a proportion. A part is set against the other rows of its whole."""
        a, b = self.a.binomial.take(self.mine), self.b.binomial.take(self.theirs)
        return a, b.without(a) if self.is_part else b

    @property
    def _outside(self) -> Array:
        """The rest's share of the whole."""
        part, rest = self._shares
        return divide(rest.whole, rest.whole + part.whole)

    @cached_property
    def _correlation(self) -> Array:
        if not (self.is_part or self.a.design.is_clustered):
            return np.zeros(1)
        if self.a.design.is_clustered:
            a, b = self.sides(lambda side: side.clustered.variance.value)
        else:
            a, b = self._seen
        return Sums(a, b, (a + b - self.variance.value) / 2).correlation


def cited_for_gaps(metric: Metric, design: Design) -> list[Citation]:
    """The methods that a `Contrast` uses."""
    if design.is_wald:
        return [citations.WALD]
    if metric.as_proportion is None or design.is_clustered:
        return [citations.GROUPS, citations.MOVER_RATIO]
    test = citations.GROUPS if design.is_weighted else citations.FISHER
    is_wilson = method_for(metric, design).name == "auto"
    return [citations.NEWCOMBE if is_wilson else citations.MOVER, test, citations.MOVER_RATIO]


def _shared(a: Clusters, mine: Array, b: Clusters, theirs: Array) -> tuple[Array, Array, Array]:
    """For each cluster that has rows on both sides of a contrast: that, and its index in each."""
    starts, stops = (np.searchsorted(a.keys, (mine + offset) * a.stride) for offset in (0, 1))
    sizes = stops - starts
    contrast = np.repeat(np.arange(len(mine)), sizes)
    in_a = np.arange(len(contrast)) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    in_b = positions(b.keys, theirs[contrast] * b.stride + a.keys[in_a] % a.stride)
    is_shared = in_b < len(b.keys)
    return contrast[is_shared], in_a[is_shared], in_b[is_shared]
