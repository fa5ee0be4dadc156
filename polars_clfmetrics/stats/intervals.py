"""Closed-form intervals. NaN in gives NaN out."""

from typing import NamedTuple

import numpy as np

from polars_clfmetrics.arrays import Array, divide


class Estimate(NamedTuple):
    value: Array
    low: Array
    high: Array

    def take(self, index: Array) -> "Estimate":
        return Estimate(*(part[index] for part in self))


def z_score(confidence: float) -> float:
    from statistics import NormalDist

    return NormalDist().inv_cdf(0.5 + confidence / 2)


def wilson(share: Array, trials: Array, confidence: float) -> Estimate:
    pull = divide(np.asarray(z_score(confidence) ** 2), trials)
    with np.errstate(invalid="ignore"):
        centre = (share + pull / 2) / (1 + pull)
        reach = np.sqrt(pull * (share * (1 - share) + pull / 4)) / (1 + pull)
    return around(share, centre - reach, centre + reach, (0, 1))


def around(value: Array, low: Array, high: Array, bounds: tuple[float, float]) -> Estimate:
    """An interval made to lie within the bounds and to contain its estimate."""
    low, high = np.maximum(low, bounds[0]), np.minimum(high, bounds[1])
    return Estimate(value, np.minimum(low, value), np.maximum(high, value))


def difference(a: Estimate, b: Estimate) -> Estimate:
    """a − b for independent estimates. On Wilson intervals this is Newcombe's method."""
    value = a.value - b.value
    below = np.hypot(a.value - a.low, b.high - b.value)
    above = np.hypot(a.high - a.value, b.value - b.low)
    return Estimate(value, value - below, value + above)


def ratio(a: Estimate, b: Estimate) -> Estimate:
    """a / b for independent estimates that cannot be negative (Donner and Zou's MOVER-R)."""
    product = a.value * b.value
    a_low, a_high, b_low, b_high = (
        limit * (2 * e.value - limit) for e in (a, b) for limit in (e.low, e.high)
    )
    with np.errstate(invalid="ignore"):
        low = divide(a_low, product + np.sqrt(product**2 - a_low * b_high))
        high = divide(product + np.sqrt(product**2 - a_high * b_low), b_low)
    usable = (a.low >= 0) & (b.low >= 0) & (b.value > 0)
    value = np.where(b.value > 0, divide(a.value, b.value), np.nan)
    low = np.where(a.low == 0, 0, low)
    return Estimate(value, np.where(usable, low, np.nan), np.where(usable, high, np.nan))


def paired_difference(gains: Array, losses: Array, trials: Array, confidence: float) -> Estimate:
    """The change in a proportion measured twice on the same rows (Bonett and Price)."""
    up, down = (gains + 1) / (trials + 2), (losses + 1) / (trials + 2)
    reach = z_score(confidence) * np.sqrt((up + down - (up - down) ** 2) / (trials + 2))
    return around(divide(gains - losses, trials), up - down - reach, up - down + reach, (-1, 1))


def auc_interval(auc: Array, variance: Array, smaller_class: Array, confidence: float) -> Estimate:
    """A normal interval on the log-odds scale, where it keeps its level close to 0 and 1.

    A perfect ranking, or a class of one row, shows no variance. Then the interval is Wilson's,
    with a trial for each row of the smaller class.
    """
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        stretch = np.exp(z_score(confidence) * np.sqrt(variance) / (auc * (1 - auc)))
        against = (1 - auc) / auc
        limits = [1 / (1 + against * stretch), 1 / (1 + against / stretch)]
    varies = (variance > 1e-24) & (smaller_class >= 2)
    low, high = np.where(varies, limits, wilson(auc, smaller_class, confidence)[1:])
    return around(auc, low, high, (0, 1))


def effective(weight: Array, weight_sq: Array) -> Array:
    """Kish's effective sample size: the unweighted rows that would be as informative."""
    return np.where(weight_sq > 0, weight * divide(weight, weight_sq), weight > 0)
