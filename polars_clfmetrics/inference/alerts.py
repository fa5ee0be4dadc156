"""Two control charts: Shewhart's for one bad window, and an EWMA for a lasting change.

A step is a span of time that overlaps no other. A window is one step or, if windows roll, several.
Arrays are shaped (slice, step) or (slice, window).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polars_clfmetrics.arrays import ROUNDING, Array, relative
from polars_clfmetrics.inference.baseline import (
    Baseline,
    Forecast,
    Noise,
    Readings,
    inflation,
    mean,
)
from polars_clfmetrics.inference.intervals import Estimate, Limits, Spread, around
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.threads import cached_property

# The weight of the latest step, λ. It suits a shift of about one standard deviation (Lucas and
# Saccucci, 1990).
SMOOTHING = 0.15
# The most that one step can move the smoothed value by, as a share of the way to its limit. That
# is about what a step does at its own limit, so any that is worse counts as no more than bad.
_ONE_STEP = 0.5


class Timeline(NamedTuple):
    # For each step.
    seasons: Array
    is_reference: Array
    # For each window, its span of steps, the last left out.
    first: Array
    stop: Array

    @property
    def rolls(self) -> bool:
        return len(self.first) != len(self.seasons) or bool((self.stop - self.first > 1).any())

    def sums(self, values: Array) -> Array:
        """From values for each step, to their sum in each window."""
        reached = np.zeros((len(values), len(self.seasons) + 1))
        np.where(np.isfinite(values), values, 0).cumsum(axis=1, out=reached[:, 1:])
        sums: Array = reached[:, self.stop] - reached[:, self.first]
        return sums


class Signal(NamedTuple):
    """In each window: whether a value is beyond its limit, and whether any value could be."""

    is_raised: Array
    is_possible: Array

    @classmethod
    def beyond(cls, metric: Metric, value: Array, limits: Limits) -> "Signal":
        (low, high), (lowest, highest) = limits, metric.bounds
        sides = {
            "low": (value < low - ROUNDING, low > lowest + ROUNDING),
            "high": (value > high + ROUNDING, high < highest - ROUNDING),
        }
        return cls(*np.any([sides[side] for side in metric.alerting_sides], axis=0))


class _Weight(NamedTuple):
    """That of each step in the smoothed value, and the recent steps' mean of it."""

    own: Array
    recent: Array


@dataclass(frozen=True)
class Charts:
    """One metric's. If nothing has changed, a value passes each limit with the chance `tail`."""

    metric: Metric
    timeline: Timeline
    steps: Readings
    windows: Readings
    # For each window.
    is_reference: Array

    @cached_property
    def baseline(self) -> Baseline:
        seasons, is_reference = self.timeline.seasons, self.timeline.is_reference
        steps = self.steps.take(is_reference)
        return Baseline.without_incidents(self.metric, steps, seasons[is_reference])

    @property
    def tests(self) -> int:
        """How many limits each window has, over all the slices. Only the reference decides that."""
        slices = np.count_nonzero(~np.isnan(self.baseline.level))
        return int(slices) * len(self.metric.alerting_sides)

    def shewhart(self, tail: float) -> tuple[Estimate, Signal]:
        """Each window's expected value and its limits, and whether it passes them."""
        forecast = self._of_windows if self.timeline.rolls else self._of_steps
        value, limits = self.windows.value, self.baseline.limits(forecast, tail)
        low, high = np.where(np.isnan(value), np.nan, limits) + self._offset
        centre = (forecast.noise.value + self._offset).clip(*self.metric.bounds)
        expected = around(centre, low, high, self.metric.bounds)
        return expected, Signal.beyond(self.metric, value, (low, high))

    def ewma(self, tail: float) -> tuple[Array, Signal]:
        """The smoothed value at each window's last step, and whether it passes its limits.

        It starts afresh from the level when the reference ends.
        """
        level, timeline = self.baseline.level, self.timeline
        weight, forecast = self._of_smoothed()
        low, high = self.baseline.limits(forecast, tail)

        residuals = weight.own * (self.steps.value - self._of_steps.noise.value)
        bounds = (_ONE_STEP * (limit - level) * weight.recent / SMOOTHING for limit in (low, high))
        restarts = np.diff(timeline.is_reference, prepend=False)
        means = _ewma([residuals, residuals.clip(*bounds)], restarts) / weight.recent
        # The first is shown. The second, in which no step counts for too much, is tested.
        smoothed, winsorised = level + means
        is_raised, is_possible = Signal.beyond(self.metric, winsorised, (low, high))

        last = timeline.stop - 1
        smoothed = (smoothed[:, last] + self._offset).clip(*self.metric.bounds)
        signal = Signal((is_raised & ~timeline.is_reference)[:, last], is_possible[:, last])
        return np.where(np.isnan(self.windows.value), np.nan, smoothed), signal

    def _of_smoothed(self) -> tuple[_Weight, Forecast]:
        """A step weighs the inverse of its standard deviation, so a small one counts for less."""
        baseline, (noise, drift, error) = self.baseline, self._of_steps
        # Each season's mean errs in its own way, which to a mean over the seasons is more drift.
        drift = drift + error - baseline.level_error
        # The move keeps the weight finite where the reference had no errors.
        own = 1 / np.sqrt(noise.variance + drift + np.maximum(noise.down, noise.up) ** 2)
        own = np.where(np.isfinite(own) & ~np.isnan(self.steps.value), own, np.nan)
        linear = [own * part for part in (noise.down, noise.up, noise.bias)]
        # Each is divided by the same mean of ones, which undoes the start at 0.
        series = [np.ones(own.shape), own, *linear, own**2 * noise.variance, own**2 * drift]
        sums = _ewma(series, restarts=np.zeros(1, bool))
        recent, down, up, bias, of_noise, of_drift = sums[1:] / sums[0]

        # The variance of an EWMA of an AR(1) series, over that of one step (Zhang, 1998).
        memory = baseline.autocorrelation * (1 - SMOOTHING)
        kept = SMOOTHING / (2 - SMOOTHING) * (1 + memory) / (1 - memory) / recent**2
        level = np.broadcast_to(baseline.level, recent.shape)
        moves = SMOOTHING * down / recent, SMOOTHING * up / recent
        spread = Spread(level, kept * of_noise, *moves, bias / recent, noise.df)
        return _Weight(own, recent), Forecast(spread, kept * of_drift, baseline.level_error)

    @cached_property
    def _of_steps(self) -> Forecast:
        return self.baseline.forecast(self.steps, self.timeline.seasons)

    @cached_property
    def _of_windows(self) -> Forecast:
        """A rolling window is the mean of its steps, but with the noise of its own rows."""
        baseline, steps, timeline = self.baseline, self._of_steps, self.timeline
        expected = baseline.level + self._mean_of_steps(steps.noise.value - baseline.level)
        expected = expected.clip(*self.metric.bounds)
        is_usual = self._is_typical | ~self._is_typical.any(axis=1, keepdims=True)
        shares = self.windows.shares(self.is_reference & is_usual)
        noise = Noise.fit(self.metric, self.windows, shares).at(self.windows, expected)
        times = inflation(baseline.autocorrelation, timeline.stop - timeline.first)
        drift = self._mean_of_steps(steps.drift, power=2)
        error = self._mean_of_steps(steps.error - baseline.level_error, power=2)
        noise = noise._replace(variance=noise.variance * times)
        return Forecast(noise, drift * times, baseline.level_error + error)

    def _mean_of_steps(self, values: Array, power: int = 1) -> Array:
        """In each window, by the steps' sizes. With a power of 2, from variances to the mean's."""
        of_steps, of_windows = self._sizes
        return relative(self.timeline.sums(values * of_steps**power), of_windows**power)

    @cached_property
    def _sizes(self) -> tuple[Array, Array]:
        of_steps = np.where(np.isfinite(self.steps.value), self.steps.size, 0)
        return of_steps, self.timeline.sums(of_steps)

    @cached_property
    def _is_typical(self) -> Array:
        """The reference windows that hold no incident, and lie within their slice's own data."""
        is_used = np.zeros(self.steps.value.shape, bool)
        is_used[:, self.timeline.is_reference] = self.baseline.shares > 0
        is_inside = (is_used.cumsum(axis=1) > 0) & (is_used[:, ::-1].cumsum(axis=1)[:, ::-1] > 0)
        is_amiss = ~is_inside | (~is_used & ~np.isnan(self.steps.value))
        is_typical: Array = self.is_reference & (self.timeline.sums(is_amiss) == 0)
        return is_typical

    @cached_property
    def _offset(self) -> Array:
        """How far a rolling window lies from the mean of its steps, as macro F1 or `ece` does."""
        if not self.timeline.rolls:
            return np.zeros(1)
        level = self.baseline.level
        gaps = self.windows.value - level - self._mean_of_steps(self.steps.value - level)
        return mean(gaps, self.windows.shares(self._is_typical))


def _ewma(series: list[Array], restarts: Array) -> Array:
    """Along the steps, from 0 at the first and at each restart.

    It passes over a step where any series is undefined. Each round doubles the steps taken in.
    """
    values = np.array(series)
    is_seen = np.isfinite(values).all(axis=0)
    means = np.where(is_seen, SMOOTHING * values, 0)
    carried, lag = np.where(is_seen, 1 - SMOOTHING, 1) * ~restarts, 1
    while lag < is_seen.shape[1]:
        means[..., lag:] += carried[:, lag:] * means[..., :-lag]
        carried[:, lag:] = carried[:, lag:] * carried[:, :-lag]
        lag *= 2
    return means
