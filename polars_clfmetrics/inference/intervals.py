"""The formulas of the intervals, each over whole arrays. `z` is a critical value, as 1.96 is."""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from itertools import starmap
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from polars_clfmetrics.arrays import ROUNDING, Array, divide, remainder
from polars_clfmetrics.evaluation.confusion.outcomes import Outcomes
from polars_clfmetrics.evaluation.units import typical
from polars_clfmetrics.metrics import Metric

Limits: TypeAlias = tuple[Array, Array]
Tail: TypeAlias = Array | float
# The limits of a proportion, from its successes, its trials, and a tail or a critical value.
OfCounts: TypeAlias = Callable[[Array, Array, Any], Limits]

# The share of one row's move that the allowance takes. A score interval for a count takes all of
# it, but also draws its other limit in. This one does not, so half gives about the same width.
MOVE_SHARE = 0.5
# Under this many events, a count is too skewed to be taken as normal (Cochran's rule).
FEW_EVENTS = 5
# Past this, series stand in for SciPy's quantiles, whose microseconds add up along a curve.
_LARGE_COUNT = 2000
_MOST_ITERATIONS = 100


class Estimate(NamedTuple):
    value: Array
    low: Array
    high: Array

    def take(self, index: Array) -> "Estimate":
        return Estimate(*(part[index] for part in self))


class Spread(NamedTuple):
    """How a value would vary from sample to sample. Without moves or bias it is Student's t.

    `down` and `up` are the largest moves that one unseen row could make. As in a score interval,
    each limit has the variance that would hold if it were the truth: at a distance d below the
    value that is larger by `down × d`, and above it by `up × d`. This allowance keeps a few rows
    without an error from looking certain.
    """

    value: Array
    variance: Array
    down: Array
    up: Array
    bias: Array
    # Infinite unless the variance is itself uncertain.
    df: Array

    @classmethod
    def normal(cls, value: Array, variance: Array) -> "Spread":
        """With no moves and no bias, and a variance that is taken as known."""
        zeros = np.zeros(value.shape)
        return cls(value, variance, zeros, zeros, zeros, zeros + np.inf)

    def take(self, index: Array | slice) -> "Spread":
        return Spread(*(part[index] for part in self))

    @property
    def is_sparse(self) -> Array:
        """Whether a few rows like the unseen one would make all the variance: below, and above."""
        is_sparse: Array = self.variance < FEW_EVENTS * np.array([self.down, self.up]) ** 2
        return is_sparse

    def widened(self, design_effect: Array, df: Array) -> "Spread":
        # Only the variance is estimated, so only it gets t: the moves are scaled by (z / t)².
        times = np.maximum(design_effect, 1) * (quantile(0.025) / quantile(0.025, df)) ** 2
        variance = self.variance * design_effect
        return Spread(self.value, variance, self.down * times, self.up * times, self.bias, df)

    def limits(self, tail: Tail) -> Limits:
        """They span the interval both around the value, and around the value less its bias."""
        sides = (self.variance, self.down), (self.variance, self.up)
        below, above = reaches(sides, quantile(tail, self.df))
        low, high = self.value - np.maximum(self.bias, 0), self.value - np.minimum(self.bias, 0)
        return low - below, high + above

    def p_value(self) -> Array:
        """The two-sided level at which the interval reaches zero."""
        from scipy.special import stdtr

        sign = np.sign(self.value)
        gap = np.maximum(np.abs(self.value) - np.maximum(sign * self.bias, 0), 0)
        error = np.sqrt(self.variance + MOVE_SHARE * np.where(sign > 0, self.down, self.up) * gap)
        # A metric that cannot change still differs by rounding.
        z = np.where(gap < ROUNDING, 0 * error, divide(gap, error))
        p: Array = 2 * stdtr(self.df, -z)
        return p


def reaches(sides: Iterable[tuple[Array, Array]], z: Array) -> Array:
    """How far the limits lie below and above a value, from each side's variance and move."""

    def reach(variance: Array, move: Array) -> Array:
        half = z**2 * MOVE_SHARE * move / 2
        distance: Array = half + np.sqrt(half**2 + z**2 * variance)
        return distance

    below, above = starmap(reach, sides)
    # Where nothing could be seen to move the value, nothing is known of its range.
    return np.where(below + above < ROUNDING, np.inf, [below, above])


def quantile(tail: Tail, df: Array | None = None) -> Array:
    """The point beyond which Student's t, or else the normal curve, leaves this much."""
    if isinstance(tail, float) and (df is None or np.isinf(df).all()):
        from statistics import NormalDist  # spares most calls the time to import SciPy

        return np.array(-NormalDist().inv_cdf(tail))
    from scipy.special import ndtri, stdtrit

    z: Array = -ndtri(tail)
    if df is None:
        return z
    # On many degrees of freedom a series has eight digits (Abramowitz and Stegun, 26.7.5).
    point: Array = z * (1 + (z**2 + 1) / (4 * df) + (5 * z**4 + 16 * z**2 + 3) / (96 * df**2))
    df, tails = np.broadcast_arrays(df, tail)
    is_few = df < _LARGE_COUNT
    point[is_few] = -stdtrit(df[is_few], tails[is_few])
    return point


def around(value: Array, low: Array, high: Array, bounds: tuple[float, float]) -> Estimate:
    """An interval made to lie within the bounds and to contain its estimate."""
    low, high = np.maximum(low, bounds[0]), np.minimum(high, bounds[1])
    return Estimate(value, np.minimum(low, value), np.maximum(high, value))


def outer(first: Limits, second: Limits) -> Limits:
    """The limits that span both. Where one is undefined, the other stands."""
    return np.fmin(first[0], second[0]), np.fmax(first[1], second[1])


def wald(value: Array, variance: Array, z: Array) -> Limits:
    reach = z * np.sqrt(variance)
    return value - reach, value + reach


def on_log_scale(value: Array, variance: Array, z: Array) -> Limits:
    """The delta method on the logarithm. NaN at zero."""
    value = np.where(value > 0, value, np.nan)
    with np.errstate(over="ignore"):
        times = np.exp(z * np.sqrt(variance) / value)
        return value / times, value * times


def on_link_scale(value: Array, variance: Array, z: Array, bounds: tuple[float, float]) -> Limits:
    """The delta method on the log-odds of a value within its bounds. NaN at a bound.

    Between −1 and 1 that is Fisher's z, and with no upper bound it is the logarithm.
    """
    lowest, highest = bounds
    if highest == np.inf:
        return on_log_scale(value, variance, z)
    below, above = value - lowest, highest - value
    above = np.where(np.minimum(below, above) > ROUNDING, above, np.nan)
    odds = on_log_scale(below / above, variance * ((highest - lowest) / above**2) ** 2, z)
    low, high = (highest - (highest - lowest) / (1 + end) for end in odds)
    return low, high


def wilson(successes: Array, trials: Array, z: Array) -> Limits:
    """Each limit is z standard errors from the share, by the variance that it would itself have."""
    share, shrinkage = divide(successes, trials), divide(z**2, trials)
    with np.errstate(invalid="ignore"):
        slope, seen = shrinkage * (0.5 - share), shrinkage * share * (1 - share)
        reach = np.sqrt(slope * slope + (1 + shrinkage) * seen)
        return share + (slope - reach) / (1 + shrinkage), share + (slope + reach) / (1 + shrinkage)


def clopper_pearson(successes: Array, trials: Array, tail: Tail) -> Limits:
    failures, edge = trials - successes, 0 * divide(successes, trials)
    low = np.where(successes > 0, _beta_quantile(successes, failures + 1, tail), edge)
    return low, np.where(failures > 0, 1 - _beta_quantile(failures, successes + 1, tail), 1 - edge)


def _beta_quantile(a: Array, b: Array, tail: Tail) -> Array:
    from scipy.special import betaincinv

    # For large counts, a series on Fisher's z has six digits (Abramowitz and Stegun, 26.5.22).
    with np.errstate(all="ignore"):
        z, first, second = quantile(tail), 1 / (2 * a - 1), 1 / (2 * b - 1)
        h, bend = 2 / (first + second), (z * z - 3) / 6
        w = z * np.sqrt(h + bend) / h - (second - first) * (bend + 5 / 6 - 2 / (3 * h))
        point: Array = a / (a + b * np.exp(2 * w))
    small = np.flatnonzero(~(np.minimum(a, b) > _LARGE_COUNT))
    arguments = np.array([a[small], b[small], np.broadcast_to(tail, a.shape)[small]])
    # Along a curve, the same counts come many times in a row.
    is_new = (np.diff(arguments, prepend=np.nan) != 0).any(axis=0)
    point[small] = betaincinv(*arguments[:, is_new])[np.cumsum(is_new) - 1]
    return point


def koopman(hits: Array, trials: Array, other_hits: Array, other_trials: Array, z: Array) -> Limits:
    """The score interval for one proportion over another."""
    low = _least_ratio(hits, trials, other_hits, other_trials, z)
    return low, divide(np.ones(1), _least_ratio(other_hits, other_trials, hits, trials, z))


def _least_ratio(x: Array, m: Array, y: Array, n: Array, z: Array) -> Array:
    """Koopman's lower limit for (x / m) / (y / n).

    Under a lower ratio, the likeliest rates are (x − k) / (m − k) and (y + k) / (n + k) for some
    k. Pearson's statistic is then k² (a / (x − k) + b / (y + k)), which rises and is convex, so
    Newton's method comes down to its root from where either term alone would reach z².
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        a, b, bar = 1 - x / m, 1 - y / n, z**2
        first = 2 * x / (1 + np.sqrt(1 + 4 * a * x / bar))
        k = np.fmin(first, (bar + np.sqrt(bar**2 + 4 * b * y * bar)) / (2 * b))
        has_failures = a > ROUNDING
        for _ in range(_MOST_ITERATIONS):
            top, bottom = a / (x - k), b / (y + k)
            slope = 2 * k * (top + bottom) + k**2 * (top / (x - k) - bottom / (y + k))
            step = np.where(has_failures, (k**2 * (top + bottom) - bar) / slope, 0)
            k = k - step
            if not (step > 1e-9 * k).any():
                break
        # Without a failure the first rate stays at 1 until k is x, and then takes up the rest.
        at_edge = 1 / (1 + m * (bar / k**2 - b / (y + k)) * (k >= first))
        rate = np.where(has_failures, (x - k) / (m - k), at_edge)
        return np.where(x > 0, rate * (n + k) / (y + k), 0 * z)


def newcombe_auc(auc: Array, positives: Array, negatives: Array, z: Array) -> Limits:
    """Each limit is z standard errors from the AUC, by the variance that it would itself have."""
    others = np.maximum((positives + negatives) / 2 - 1, 0)
    shrinkage = divide(z**2, positives * negatives)
    # The variance is a(1 − a) over a number of trials that changes only slowly with a. So Wilson's
    # formula, repeated with the trials at its last limit, soon settles.
    limits = np.array([auc, auc])
    for _ in range(_MOST_ITERATIONS):
        growth = 1 + others * ((1 - limits) / (2 - limits) + limits / (1 + limits))
        trials = divide(np.ones(1), shrinkage * growth)
        low, high = wilson(auc * trials, trials, np.ones(1))
        limits, last = np.array([low[0], high[1]]), limits
        if not (np.abs(limits - last) > 1e-10).any():
            break
    return limits[0], limits[1]


def mover_difference(a: Estimate, b: Estimate) -> Limits:
    """a − b for independent estimates. On Wilson's intervals it is Newcombe's method."""
    below = np.hypot(a.value - a.low, b.high - b.value)
    above = np.hypot(a.high - a.value, b.value - b.low)
    return a.value - b.value - below, a.value - b.value + above


def mover_ratio(a: Estimate, b: Estimate, correlation: Array) -> Limits:
    """a / b, for values that cannot be negative."""

    def least(top: Estimate, bottom: Estimate) -> Array:
        """The lower limit of top / bottom: a quadratic's root, in a form that keeps its digits."""
        reaches = (top.value - top.low) * (bottom.high - bottom.value)
        product = top.value * bottom.value - correlation * reaches
        first = top.low * (2 * top.value - top.low)
        last = bottom.high * (2 * bottom.value - bottom.high)
        root = np.sqrt(np.maximum(product**2 - first * last, 0))
        limit = np.where(product < 0, divide(product - root, last), divide(first, product + root))
        return np.where(top.low == 0, 0, limit)

    with np.errstate(invalid="ignore"):
        low, high = least(a, b), divide(np.ones(1), least(b, a))
    usable = (a.low >= 0) & (b.low >= 0) & (b.value > 0)
    return np.where(usable, low, np.nan), np.where(usable, high, np.nan)


def bonett_price(gains: Array, losses: Array, trials: Array, z: Array) -> Limits:
    """The change in a proportion that is measured twice on the same rows."""
    up, down = (gains + 1) / (trials + 2), (losses + 1) / (trials + 2)
    return wald(up - down, (up + down - (up - down) ** 2) / (trials + 2), z)


class Binomial(NamedTuple):
    """What the successes and the failures weigh in all, and what one of each typically weighs."""

    part: Array
    rest: Array
    success: Array
    failure: Array

    @classmethod
    def counted(cls, metric: Metric, table: Outcomes) -> "Binomial":
        assert metric.as_proportion is not None
        sides = [_side(times, table) for times in metric.as_proportion.multiples]
        (part, success), (rest, failure) = sides
        return cls(part, rest, success, failure)

    @property
    def whole(self) -> Array:
        whole: Array = self.part + self.rest
        return whole

    @property
    def value(self) -> Array:
        return divide(self.part, self.whole)

    def counts(self) -> tuple[Array, Array]:
        """The effective numbers of successes and of trials, each side in its own typical weight."""
        successes = self.part / self.success
        return successes, successes + self.rest / self.failure

    def effective_counts(self) -> tuple[Array, Array]:
        """The same, for Kish's effective sample size, and with the proportion unchanged."""
        value = self.value
        trials = self.whole / ((1 - value) * self.success + value * self.failure)
        return value * trials, trials

    def weighed(self, limits: Limits) -> Limits:
        """From limits on `counts` to its own, where a success weighs more or less, as in F1."""
        times = self.failure / self.success
        if (times == 1).all():
            return limits
        low, high = (divide(end, end + (1 - end) * times) for end in limits)
        return low, high

    def estimate(self, formula: OfCounts, level: Tail) -> Estimate:
        """`level` is what the formula takes last."""
        return around(self.value, *self.weighed(formula(*self.counts(), level)), (0, 1))

    def take(self, index: Array | slice) -> "Binomial":
        return Binomial(*(values[index] for values in self))

    def without(self, inner: "Binomial") -> "Binomial":
        return self._replace(
            part=remainder(self.part, inner.part), rest=remainder(self.rest, inner.rest)
        )

    def against(self, other: "Binomial") -> tuple[Array, Array]:
        """The difference and the ratio, cross-multiplied so that 60% of 75% is exactly 0.8."""
        left, right = self.part * other.whole, other.part * self.whole
        ratio = np.where(right > 0, divide(left, right), np.nan)
        return divide(left - right, self.whole * other.whole), ratio


def _side(times: Mapping[str, float], table: Outcomes) -> tuple[Array, Array]:
    """The total of some multiples of the counts, and the typical weight of a row in it."""
    nothing = np.zeros(len(table.counts[next(iter(table.row_weights))]))
    total = sum((k * table.counts[name] for name, k in times.items()), nothing)
    if not times or (table.squares is None and len({*times.values()}) == 1):
        return total, np.broadcast_to(max(times.values(), default=1.0), total.shape)
    squares = table.squares or table.counts
    squared = sum((k**2 * squares[name] for name, k in times.items()), nothing)
    unseen = reduce(np.maximum, (k * table.unseen_weights[name] for name, k in times.items()))
    return total, typical(total, squared, unseen)
