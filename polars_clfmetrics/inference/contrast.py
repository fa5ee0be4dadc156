"""The gap between two statistics: of other rows, or of a part and its whole."""

from dataclasses import dataclass

import numpy as np

from polars_clfmetrics.arrays import Array, beyond_rounding, divide
from polars_clfmetrics.evaluation.rowwise import over_rows
from polars_clfmetrics.inference.clusters import Clustering, correlation
from polars_clfmetrics.inference.estimate import Statistic
from polars_clfmetrics.inference.intervals import (
    Estimate,
    Spread,
    around,
    difference,
    ratio,
)
from polars_clfmetrics.inference.shares import Share
from polars_clfmetrics.inference.significance import fisher
from polars_clfmetrics.threads import cached_property


@dataclass(frozen=True)
class Contrast:
    """Some slices of `a`, each against a slice of `b` that has other rows, or that includes it."""

    a: Statistic
    mine: Array
    b: Statistic
    theirs: Array
    is_part: bool = False

    def difference(self, tail: Array | float) -> Estimate:
        gap, _ = self.a.gap(self.mine, self.b, self.theirs)
        if self.a.metric.share is None or self.a.is_clustered:
            low, high = self._spread.limits(tail)
        elif self.is_part:  # part − whole is a share of part − rest
            outside, part, rest = self._against_rest(tail)
            exact = outside * np.array(difference(part, rest))
            low, high = np.where(self._is_exact, exact, self._spread.limits(tail))
        else:
            low, high = difference(*self._estimates(tail))
        return around(gap, low, high, (-self.a.metric.span, self.a.metric.span))

    def ratio(self, tail: Array | float) -> Estimate:
        _, times = self.a.gap(self.mine, self.b, self.theirs)
        own, other = self._estimates(tail)
        low, high = ratio(own, other, self._correlation)
        if self.is_part or self.a.is_clustered:
            # Sides that move together can cancel too well, so it holds 1 if the difference holds 0.
            _, below, above = self.difference(tail)
            low = np.minimum(low, np.where(below < 0, 1 + divide(below, other.high), np.inf))
            high = np.maximum(high, np.where(above > 0, 1 + divide(above, other.high), 0))
        if self.is_part and self.a.metric.share is not None:
            # part / whole follows from rest / part, which needs a part above zero.
            outside, part, rest = self._against_rest(tail)
            inverse = 1 - outside + outside * np.array(ratio(rest, part, np.zeros(1)))
            exact = divide(np.ones(1), inverse[::-1])
            low, high = np.where(self._is_exact & (part.value > 0), exact, [low, high])
        return around(times, low, high, (0, np.inf))

    def p_value(self) -> Array:
        if self.a.metric.share is None:
            return self._spread.p_value()
        own, other = self._shares
        exact = fisher(*np.rint([*own.counts(), *other.counts()]))
        if self._is_exact.all():
            return exact
        is_exact = self._is_exact | (other.whole == 0)
        return np.where(is_exact, exact, self._spread.p_value())

    @cached_property
    def _shares(self) -> tuple[Share, Share]:
        """The two sides of a proportion. A part is set against the other rows of its whole."""
        own, other = self.a.share.take(self.mine), self.b.share.take(self.theirs)
        return own, other.without(own) if self.is_part else other

    @cached_property
    def _is_exact(self) -> Array:
        """Where equal rates make equal odds of a row's being a success, as exact methods need."""
        own, other = self._shares
        if self.a.is_clustered:
            return np.zeros(len(own.part), bool)
        scale = 1 if self.is_part else own.failure / other.failure
        weights = [own.success, own.failure], [other.success * scale, other.failure * scale]
        return np.array(np.isclose(weights[0], weights[1], rtol=1e-9, atol=0).all(axis=0))

    def _against_rest(self, tail: Array | float) -> tuple[Array, Estimate, Estimate]:
        """The rest's share of the whole, and the estimates of the part and of the rest."""
        own, rest = self._shares
        value = divide(rest.part, rest.whole)
        others = around(value, *rest.wilson(tail), (0, 1))
        return divide(rest.whole, rest.whole + own.whole), self._estimates(tail)[0], others

    def _estimates(self, tail: Array | float) -> tuple[Estimate, Estimate]:
        return self.a.estimate(tail, self.mine), self.b.estimate(tail, self.theirs)

    @cached_property
    def _spread(self) -> Spread:
        a, b = self.a.independent.take(self.mine), self.b.independent.take(self.theirs)
        both = a.variance + b.variance
        variance = beyond_rounding(np.clip(both - 2 * self._overlap(), 0, 2 * both), both)
        down, up = np.maximum(a.down, b.up), np.maximum(a.up, b.down)
        apart = Spread(a.value - b.value, variance, down, up, a.bias - b.bias, a.freedom)
        if not self.a.is_clustered:
            return apart
        a, b = self.a.spread.take(self.mine), self.b.spread.take(self.theirs)
        alike = correlation(*self.a.by_unit(), self.mine, *self.b.by_unit(), self.theirs)
        shared = alike * np.sqrt(a.variance * b.variance)
        inflation = divide(a.variance + b.variance - 2 * shared, variance)
        # Where neither side has varied yet, their own clusters are all there is to go by.
        own = np.maximum(
            self.a.clustering.inflation[self.mine], self.b.clustering.inflation[self.theirs]
        )
        inflation = np.maximum(np.where(variance > 0, inflation, own), 1)
        clustering = Clustering(inflation, inflation, np.minimum(a.freedom, b.freedom))
        return apart._replace(bias=a.bias - b.bias).widened(clustering)

    def _overlap(self) -> Array | float:
        """The covariance that the rows of a part give it with its whole."""
        if not self.is_part:
            return 0.0
        (units, own), (_, overall) = self.a.by_unit(), self.b.by_unit()
        shared = over_rows(lambda rows, a, b: rows.total(a * b * rows.squares), units, own, overall)
        return shared[self.mine]

    @cached_property
    def _correlation(self) -> Array:
        if not (self.is_part or self.a.is_clustered):
            return np.zeros(1)
        a, b = self.a.spread.variance[self.mine], self.b.spread.variance[self.theirs]
        found = divide(a + b - self._spread.variance, 2 * np.sqrt(a * b))
        return np.where(np.isfinite(found), found, 0).clip(-1, 1)
