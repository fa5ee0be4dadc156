"""The range in which a window's value would lie, were it like those of the reference period.

A value varies by the noise of its own rows, and also from one step of time to the next, as days
do. The reference shows how much.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polars_clfmetrics.arrays import ROUNDING, Array, divide, relative
from polars_clfmetrics.errors import notes, plural
from polars_clfmetrics.inference.intervals import Estimate, Spread, around
from polars_clfmetrics.inference.statistic import Statistic
from polars_clfmetrics.metrics import Metric

LEAST_STEPS = 3
# With fewer, so little is known of how they vary that only a great change raises an alert.
FEW_STEPS = 7
# The autocorrelation that is assumed between the steps of a rolling window.
_AUTOCORRELATION = 0.7
# The skew of a drift. With 2 it would be normal in the log-odds; Student's t covers the rest.
_SKEW = 1.5
# At most one step in so many can be an incident. What comes every week is normal.
_ONE_IN = 10
_INCIDENT_TAIL = 1e-6
# Shrink a window's intraclass correlation towards the reference's. This is the window's weight,
# against the reference's cluster size − 1, so it matters only where that has next to no clusters.
_WINDOW_WEIGHT = 0.1


class Readings(NamedTuple):
    """A statistic in some windows, with what its noise depends on."""

    value: Array
    # What the window's rows weigh, and the moves that one more row could make.
    size: Array
    down: Array
    up: Array
    # Were the rows independent.
    variance: Array
    bias: Array
    # Kish's design effect, and the size of a typical row's cluster less one.
    design_effect: Array
    others: Array

    @classmethod
    def from_statistic(cls, statistic: Statistic) -> "Readings":
        """For a proportion, the moves are those of a failure and a success, at their longest."""
        if statistic.design.is_wald:  # that is for a window's own interval, and has no allowance
            statistic = replace(statistic, design=replace(statistic.design, method="auto"))
        value, size = statistic.value, np.where(statistic.size > 0, statistic.size, np.nan)
        clusters = np.ones(len(value)), np.zeros(len(value))
        if statistic.design.is_clustered:
            # A window that is one cluster shows nothing by itself, and the reference has to.
            design_effect = np.nan_to_num(statistic.clustered.clustering.design_effect, nan=1)
            others = np.nan_to_num(statistic.clustered.cluster_size - 1).clip(min=0)
            clusters = design_effect, others
        if statistic.metric.as_proportion is not None:
            share, nothing = statistic.binomial, np.zeros(len(value))
            moves = divide(share.failure, size), divide(share.success, size)
            return cls(value, size, *moves, nothing, nothing, *clusters)
        spread = statistic.independent
        return cls(value, size, spread.down, spread.up, spread.variance, spread.bias, *clusters)


def expected_range(
    metric: Metric,
    windows: Readings,
    is_reference: Array,
    lengths: Array,
    steps: Readings,
    tail: float,
) -> Estimate:
    """Arrays are shaped (slice, window). The `steps` lie in the reference, and do not overlap.

    `lengths` is how many steps each window has. A value passes each limit with the chance `tail`.
    """
    is_incident = _incidents(metric, steps)
    if incidents := int(is_incident.sum()):
        notes.info("left out %s of the reference, as far from the rest", plural(incidents, "value"))
    of_windows, of_steps = _shares(windows, is_reference), _shares(steps, ~is_incident)
    # The windows of the reference hold its incidents, so there the steps set the level.
    has_incident = is_incident.any(axis=1, keepdims=True)
    levels = _mean(steps.value, of_steps), _mean(windows.value, of_windows)
    expected = np.where(has_incident, *levels)
    return _range(metric, windows, of_windows, expected, lengths, steps, of_steps, tail)


def _incidents(metric: Metric, steps: Readings) -> Array:
    """The steps that lie far outside the range of the others. One would blind every alert."""
    distance = np.abs(steps.value - _mean(steps.value, _shares(steps, np.ones(1, bool))))
    rank = np.argsort(np.argsort(-np.nan_to_num(distance, nan=-1), axis=1, kind="stable"), axis=1)
    is_suspect = rank < np.count_nonzero(distance >= 0, axis=1, keepdims=True) // _ONE_IN
    others = _shares(steps, ~is_suspect)
    level = _mean(steps.value, others)
    _, low, high = _range(metric, steps, others, level, np.ones(1), steps, others, _INCIDENT_TAIL)
    is_outside = (steps.value < low - ROUNDING) | (steps.value > high + ROUNDING)
    incidents: Array = is_suspect & is_outside
    return incidents


def _range(
    metric: Metric,
    windows: Readings,
    of_windows: Array,
    expected: Array,
    lengths: Array,
    steps: Readings,
    of_steps: Array,
    tail: float,
) -> Estimate:
    """`of_windows` and `of_steps` are the share that each has in the reference."""
    expected = expected.clip(*metric.bounds)
    level = _mean(steps.value, of_steps).clip(*metric.bounds)

    # What the steps vary by, beyond their own noise (by the method of moments).
    noise = np.nan_to_num(_noise(metric, steps, level, of_steps).variance)
    scatter = _mean((steps.value - level) ** 2, of_steps) - _mean(noise * (1 - of_steps), of_steps)
    concentration = _mean(of_steps, of_steps)
    between = divide(scatter, 1 - concentration).clip(min=0)
    enough = (of_steps > 0).sum(axis=1, keepdims=True) >= LEAST_STEPS
    df = np.where(enough, np.maximum(divide(1 - concentration, concentration), 1), np.nan)

    # The expected value is itself uncertain, in both ways.
    by_rows = _noise(metric, _as_clustered_as(windows, of_windows), expected, of_windows)
    drift = between * _kept_share(lengths) * (1 + np.minimum(lengths * concentration, 1))
    variance = by_rows.variance + _mean(noise * of_steps, of_steps) + drift
    # Rates drift by factors, as their odds do, and so go further away from the nearer end.
    ones, (lowest, highest) = np.ones(variance.shape), metric.bounds
    below, above = (
        np.where(d > ROUNDING, divide(drift, d), 0) for d in (expected - lowest, highest - expected)
    )
    skew = _SKEW * (below - above)
    down, up = by_rows.down - skew.clip(max=0), by_rows.up + skew.clip(min=0)
    spread = by_rows._replace(variance=variance, down=down, up=up)
    spread = spread.widened(ones, df * ones)
    centre = np.where(enough, expected, np.nan) * ones
    low, high = np.where(np.isnan(windows.value), np.nan, spread.limits(tail))
    return around(centre, low, high, metric.bounds)


def _shares(readings: Readings, is_counted: Array) -> Array:
    """Each window's share of the reference."""
    size = np.where(is_counted & ~np.isnan(readings.value), readings.size, 0)
    return divide(size, size.sum(axis=1, keepdims=True))


def _mean(values: Array, shares: Array) -> Array:
    mean: Array = (np.where(shares > 0, values, 0) * shares).sum(axis=1, keepdims=True)
    return mean


def _as_clustered_as(windows: Readings, shares: Array) -> Readings:
    """With the reference's correlation within clusters, for clusters of each window's own size.

    When a few clusters break, a window's own correlation soars, and would excuse its fall.
    """
    excess, others = (
        _mean(figure, shares) for figure in (windows.design_effect - 1, windows.others)
    )
    in_window = relative(windows.design_effect - 1, np.maximum(windows.others, 1e-9))
    correlation = (excess + _WINDOW_WEIGHT * in_window) / (others + _WINDOW_WEIGHT)
    return windows._replace(design_effect=1 + correlation * windows.others)


def _noise(metric: Metric, readings: Readings, level: Array, shares: Array) -> Spread:
    """How each window's value would vary by its rows alone, if the truth were at this level."""
    value, size, down, up, variance, bias, design_effect, _ = readings
    if metric.as_proportion is not None:
        down, up = down * level, up * (1 - level)
        variance = level * (1 - level) * (down + up)
    else:
        if metric.is_ratio:  # its noise grows with it, and would excuse any rise
            shrunk = np.fmin(divide(level, value), 1)
            variance, down, up = variance * shrunk**2, down * shrunk, up * shrunk
        # A window with few errors shows too little variance, so it has at least the reference's.
        variance = np.maximum(variance, divide(_mean(variance * size, shares), size))
    # A window that is smaller than those of the reference can be more biased than they are.
    bias = _mean(bias, shares) - bias
    df = np.full(size.shape, np.inf)
    return Spread(level, variance, down, up, bias, df).widened(design_effect, df)


def _kept_share(steps: Array) -> Array:
    """The variance of the mean of so many steps of an AR(1) series, as a share of one step's."""
    rho, n = _AUTOCORRELATION, np.maximum(steps, 1)
    share: Array = ((1 + rho) - 2 * rho * (1 - rho**n) / (n * (1 - rho))) / (n * (1 - rho))
    return share
