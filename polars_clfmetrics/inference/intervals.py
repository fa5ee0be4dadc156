"""The two kinds of interval: Wilson's for proportions, and a like one for any other metric."""

from typing import NamedTuple, TypeAlias

import numpy as np

from polars_clfmetrics.arrays import Array, beyond_rounding, divide
from polars_clfmetrics.inference.clusters import Clustering

Limits: TypeAlias = tuple[Array, Array]

# The share of a row's step that an interval allows for. All of it would make a score interval
# for Poisson counts, which is wider than its level needs.
_STEP = 0.5


class Estimate(NamedTuple):
    value: Array
    low: Array
    high: Array

    def take(self, index: Array) -> "Estimate":
        return Estimate(*(part[index] for part in self))


class Spread(NamedTuple):
    """How a value would vary from sample to sample.

    A truth that lay some way below the value would mean more of the rows that lower it, and
    their variance with them. So at a distance d the variance is `variance + down × d`, and above
    the value `variance + up × d`. That is how no errors in a few rows is not certainty.
    """

    value: Array
    variance: Array
    down: Array
    up: Array
    bias: Array
    # Degrees of freedom: infinite unless the variance is itself uncertain.
    freedom: Array

    def take(self, index: Array | slice) -> "Spread":
        return Spread(*(part[index] for part in self))

    def widened(self, by: Clustering) -> "Spread":
        # Clumps are of the rare outcome, whose step is the longer.
        common = (by.clump - by.inflation) * np.minimum(self.down, self.up)
        # The steps are not estimated from the clusters, so Student's t is taken back out of them.
        normal = (quantile(0.025) / quantile(0.025, by.freedom)) ** 2
        down, up = ((step * by.clump - common) * normal for step in (self.down, self.up))
        return Spread(self.value, self.variance * by.inflation, down, up, self.bias, by.freedom)

    def limits(self, tail: Array | float) -> Limits:
        """They span the interval both around the value, and around the value less its bias."""
        z = quantile(tail, self.freedom)

        def reach(step: Array) -> Array:
            half = z**2 * _STEP * step / 2
            distance: Array = half + np.sqrt(half**2 + z**2 * self.variance)
            return distance

        below, above = reach(self.down), reach(self.up)
        # Where nothing could be seen to move the value, nothing is known of its range.
        below, above = np.where(below + above < 1e-12, np.inf, [below, above])
        low, high = self.value - np.maximum(self.bias, 0), self.value - np.minimum(self.bias, 0)
        return low - below, high + above

    def p_value(self) -> Array:
        """The two-sided level at which the interval reaches zero."""
        from scipy.special import stdtr

        sign = np.sign(self.value)
        gap = np.maximum(np.abs(self.value) - np.maximum(sign * self.bias, 0), 0)
        error = np.sqrt(self.variance + _STEP * np.where(sign > 0, self.down, self.up) * gap)
        # A metric that cannot change still differs by rounding.
        z = np.where(gap < 1e-12, 0 * error, divide(gap, error))
        p: Array = 2 * stdtr(self.freedom, -z)
        return p


def quantile(tail: Array | float, freedom: Array | None = None) -> Array:
    """The point beyond which Student's t, or else the normal curve, leaves this much."""
    if isinstance(tail, float) and (freedom is None or np.isinf(freedom).all()):
        from statistics import NormalDist  # spares most calls the time to import SciPy

        return np.array(-NormalDist().inv_cdf(tail))
    from scipy.special import ndtri, stdtrit

    point: Array = -ndtri(tail) if freedom is None else -stdtrit(freedom, tail)
    return point


def wilson(
    share: Array, trials: Array, tail: Array | float, by: Clustering | None = None
) -> Limits:
    """Each limit is z standard errors from the share, by the variance that it would itself have."""
    pull = divide(quantile(tail) ** 2, trials)
    with np.errstate(invalid="ignore"):
        if by is None:
            slope, seen = pull * (0.5 - share), pull * share * (1 - share)
            reach = np.sqrt(slope * slope + (1 + pull) * seen)
            return share + (slope - reach) / (1 + pull), share + (slope + reach) / (1 + pull)
        seen = divide(by.inflation * quantile(tail, by.freedom) ** 2, trials) * share * (1 - share)

        def towards(end: int) -> Array:
            """The same root, where the variance grows by clumps on the way to one half."""
            inwards = beyond_rounding(0.5 - share, 1) * (2 * end - 1)
            bend = pull * np.where(inwards > 0, by.clump, by.inflation)
            slope = bend * inwards
            distance: Array = (slope + np.sqrt(slope * slope + (1 + bend) * seen)) / (1 + bend)
            return distance

        return share - towards(0), share + towards(1)


def around(value: Array, low: Array, high: Array, bounds: tuple[float, float]) -> Estimate:
    """An interval made to lie within the bounds and to contain its estimate."""
    low, high = np.maximum(low, bounds[0]), np.minimum(high, bounds[1])
    return Estimate(value, np.minimum(low, value), np.maximum(high, value))


def difference(a: Estimate, b: Estimate) -> Limits:
    """a − b for independent estimates (MOVER). On Wilson's intervals it is Newcombe's method."""
    below = np.hypot(a.value - a.low, b.high - b.value)
    above = np.hypot(a.high - a.value, b.value - b.low)
    return a.value - b.value - below, a.value - b.value + above


def ratio(a: Estimate, b: Estimate, correlation: Array) -> Limits:
    """a / b, for values that cannot be negative (Donner and Zou's MOVER-R)."""

    def root(a_limit: Array, b_limit: Array) -> tuple[Array, Array, Array]:
        a_reach, b_reach = np.abs(a.value - a_limit), np.abs(b.value - b_limit)
        top, bottom = a.value**2 - a_reach**2, b.value**2 - b_reach**2
        product = a.value * b.value - correlation * a_reach * b_reach
        return top, bottom, product + np.sqrt(np.maximum(product**2 - top * bottom, 0))

    with np.errstate(invalid="ignore"):
        (top, _, lower), (_, bottom, upper) = root(a.low, b.high), root(a.high, b.low)
    low, high = np.where(a.low == 0, 0, divide(top, lower)), divide(upper, bottom)
    usable = (a.low >= 0) & (b.low >= 0) & (b.value > 0)
    return np.where(usable, low, np.nan), np.where(usable, high, np.nan)


def paired_difference(gains: Array, losses: Array, trials: Array, tail: Array | float) -> Limits:
    """The change in a proportion measured twice on the same rows (Bonett and Price)."""
    up, down = (gains + 1) / (trials + 2), (losses + 1) / (trials + 2)
    reach = quantile(tail) * np.sqrt((up + down - (up - down) ** 2) / (trials + 2))
    return up - down - reach, up - down + reach
