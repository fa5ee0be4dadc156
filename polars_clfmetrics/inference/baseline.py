"""What a metric does in normal times, as the reference shows it: phase I of a control chart.

A step's value is a level, plus the effect of its season, plus drift, plus the noise of its own
rows. A season is a day of the week or an hour of the day. Arrays are shaped (slice, step), or
(slice, 1) for what a slice has one of.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from polars_clfmetrics.arrays import ROUNDING, Array, relative
from polars_clfmetrics.errors import notes, plural
from polars_clfmetrics.inference.intervals import MOVE_SHARE, Limits, Spread, quantile, reaches
from polars_clfmetrics.inference.statistic import Statistic
from polars_clfmetrics.metrics import Metric

LEAST_STEPS = 3
# With fewer, so little is known of how they vary that only a great change raises an alert.
FEW_STEPS = 7
MOST_SEASONS = 24
# The level at which the F test has to find that the seasons differ.
_SEASON_LEVEL = 0.05
# At most one step in so many can be an incident. What comes every week is normal.
_ONE_IN = 8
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
            moves = share.failure / size, share.success / size
            return cls(value, size, *moves, nothing, nothing, *clusters)
        spread = statistic.independent
        return cls(value, size, spread.down, spread.up, spread.variance, spread.bias, *clusters)

    def take(self, windows: Array) -> "Readings":
        return Readings(*(part[:, windows] for part in self))

    def shares(self, is_counted: Array | bool = True) -> Array:
        """Each window's share of the rows of those that are counted."""
        size = np.where(is_counted & np.isfinite(self.value), self.size, 0)
        return relative(size, _total(size))


class Noise(NamedTuple):
    """What the rows of the reference show of a window's noise."""

    metric: Metric
    # The variance of a window of size 1, and the bias of a usual one.
    unit_variance: Array
    bias: Array
    # The usual design effect and the usual size of a cluster, each less one.
    excess: Array
    others: Array

    @classmethod
    def fit(cls, metric: Metric, windows: Readings, shares: Array) -> "Noise":
        variance, excess = windows.variance * windows.size, windows.design_effect - 1
        figures = variance, windows.bias, excess, windows.others
        return cls(metric, *(mean(figure, shares) for figure in figures))

    def at(self, windows: Readings, expected: Array) -> Spread:
        """How each window's value would vary by its rows alone, if this were the truth."""
        value, size, down, up, variance, bias, design_effect, others = windows
        if self.metric.as_proportion is not None:
            down, up = down * expected, up * (1 - expected)
            variance = expected * (1 - expected) * (down + up)
        else:
            if self.metric.is_ratio:  # its noise grows with it, and would excuse any rise
                shrunk = np.fmin(expected / value, 1)
                variance, down, up = variance * shrunk**2, down * shrunk, up * shrunk
            # A window with few errors shows too little variance, so it has at least the usual.
            variance = np.maximum(variance, self.unit_variance / size)
        # When a few clusters break, a window's own correlation soars, and would excuse its fall.
        in_window = relative(design_effect - 1, np.maximum(others, 1e-9))
        correlation = (self.excess + _WINDOW_WEIGHT * in_window) / (self.others + _WINDOW_WEIGHT)
        # A window that is smaller than those of the reference can be more biased than they are.
        known = np.full(size.shape, np.inf)
        spread = Spread(expected, variance, down, up, self.bias - bias, known)
        return spread.widened(1 + correlation * others, known)


class Forecast(NamedTuple):
    """What is expected of some windows, which is `noise.value`, and how far they may miss it."""

    noise: Spread
    # The variance of their true values around the true mean, and that of its estimate.
    drift: Array
    error: Array


@dataclass(frozen=True)
class Baseline:
    metric: Metric
    # For each slice, those between which the metric drifts. See `_drift_reaches`.
    ends: Limits
    noise: Noise
    # Each reference step's part in it. An incident has none.
    shares: Array
    level: Array
    # The mean of each season, shaped (slice, season).
    seasonal: Array
    # The variances of those two estimates.
    level_error: Array
    seasonal_error: Array
    # The variances of a usual step's drift and noise, and the degrees of freedom of their sum.
    drift: Array
    step_noise: Array
    df: Array
    autocorrelation: Array

    @classmethod
    def without_incidents(cls, metric: Metric, steps: Readings, seasons: Array) -> "Baseline":
        """Steps that lie far outside the range of the others are left out. One would blind it."""
        whole = cls.fit(metric, steps, seasons, steps.shares())
        distance = np.where(whole.shares > 0, np.abs(steps.value - whole.seasonal[:, seasons]), -1)
        rank = np.argsort(np.argsort(-distance, axis=1, kind="stable"), axis=1)
        is_suspect = rank < _total(whole.shares > 0) // _ONE_IN
        # The furthest are all set aside, lest one mask another, and come back as they are cleared.
        while suspects := int(is_suspect.sum()):
            others = cls.fit(metric, steps, seasons, steps.shares(~is_suspect))
            low, high = others.limits(others.forecast(steps, seasons), _INCIDENT_TAIL)
            is_suspect &= (steps.value < low - ROUNDING) | (steps.value > high + ROUNDING)
            if is_suspect.sum() == suspects:
                left_out = plural(suspects, "value")
                note = "left out %s of the reference, as far from the rest, for %r"
                notes.info(note, left_out, metric.name)
                return others
        return whole

    @classmethod
    def fit(cls, metric: Metric, steps: Readings, seasons: Array, shares: Array) -> "Baseline":
        """With too few steps, a slice has NaN throughout."""
        count, noise = _total(shares > 0), Noise.fit(metric, steps, shares)
        level = np.where(count >= LEAST_STEPS, mean(steps.value, shares), np.nan)
        level = level.clip(*metric.bounds)
        pattern = _Pattern.fit(
            steps.value - level, shares, seasons, noise.at(steps, level).variance
        )
        seasonal = (level + pattern.credibility * pattern.effects).clip(*metric.bounds)

        # Each step is measured from the mean of its season, or else of all, in which it has a part.
        expected, is_seasonal = seasonal[:, seasons], pattern.credibility > 0
        residuals = steps.value - level - is_seasonal * pattern.effects[:, seasons]
        leverage = np.where(is_seasonal, relative(shares, pattern.shares[:, seasons]), shares)
        own_noise = noise.at(steps, expected).variance
        ends = _drift_ends(metric, steps.value, shares)
        scale = _drift_scale(ends, expected, level)

        # DerSimonian and Laird's estimate of what the steps vary by, beyond their own noise.
        scatter = mean(residuals**2 - own_noise * (1 - leverage), shares)
        drift = relative(scatter, mean(scale * (1 - leverage), shares)).clip(min=0)
        variance = own_noise + drift * scale
        df = (mean(1 - leverage, shares) / mean(shares, shares)).clip(min=1)

        standardised = np.where(shares > 0, relative(residuals, np.sqrt(variance)), 0)
        autocorrelation = _autocorrelation(standardised, count, df)
        error = mean(variance * shares, shares)
        level_error = error * inflation(autocorrelation, count)
        own_error = _by_season(variance * shares, shares, seasons) / pattern.shares**2
        own_error = np.where(pattern.shares > 0, own_error, pattern.variance)
        seasonal_error = level_error + pattern.credibility * (own_error - error).clip(min=0)
        return cls(
            *(metric, ends, noise, shares, level, seasonal, level_error, seasonal_error),
            *(drift, mean(own_noise, shares), df, autocorrelation),
        )

    def forecast(self, steps: Readings, seasons: Array) -> Forecast:
        expected = self.seasonal[:, seasons]
        noise, scale = (
            self.noise.at(steps, expected),
            _drift_scale(self.ends, expected, self.level),
        )
        # The reference's noise can hide a drift that shows in larger steps. So as their own noise
        # vanishes, they are allowed one standard error more of it.
        hidden = (1 - relative(noise.variance, self.step_noise * scale)).clip(min=0)
        standard_error = (self.drift + self.step_noise) * np.sqrt(2 / self.df)
        drift = (self.drift + hidden * standard_error) * scale
        return Forecast(noise, drift, self.seasonal_error[:, seasons])

    def limits(self, forecast: Forecast, tail: float) -> Limits:
        """A value passes each with the chance `tail`. They may lie beyond the metric's bounds.

        Noise and drift are skewed in their own ways, so their reaches add in squares (MOVER).
        """
        noise, t = forecast.noise, quantile(tail, self.df)
        expected, drift = noise.value, forecast.drift + forecast.error
        by_drift = _drift_reaches(self.ends, expected, drift, t)
        if self.metric.drift_bounds != self.metric.bounds:  # it may only happen to lie within them
            by_drift = np.maximum(by_drift, t * np.sqrt(drift))
        by_noise = self._noise_reaches(noise, by_drift, t, quantile(tail))
        below, above = np.hypot(by_noise, by_drift)
        return expected - noise.bias.clip(min=0) - below, expected - noise.bias.clip(max=0) + above

    def _noise_reaches(self, noise: Spread, drifted: Array, t: Array, z: Array) -> Array:
        """Below and above, for a window whose true value has already drifted so far that way.

        At a distance d from the expected value, its variance is larger by move × d − bend × d².
        """
        moves, bend = np.array([noise.down, noise.up]), np.zeros(1)
        if self.metric.as_proportion is not None:  # p (1 − p) / n rises only towards a half
            moves, bend = (moves - moves[::-1]).clip(min=0), moves.sum(axis=0)
        variance = noise.variance + (moves * drifted - bend * drifted**2).clip(min=0)
        # Only the variance is estimated, so only it gets t. The bend shrinks both terms alike.
        shrunk = 1 / (1 + bend * (z * MOVE_SHARE) ** 2)
        return reaches(zip(variance * (t / z) ** 2 * shrunk, moves * shrunk, strict=True), z)


class _Pattern(NamedTuple):
    """How the seasons differ, by a one-way analysis of variance."""

    # Each season's share of the reference and its distance from the level, shaped (slice, season).
    shares: Array
    effects: Array
    variance: Array
    # How much of each effect to believe, by James and Stein's rule. 0 if chance explains them.
    credibility: Array

    @classmethod
    def fit(cls, deviations: Array, shares: Array, seasons: Array, noise: Array) -> "_Pattern":
        from scipy.special import fdtrc

        of_seasons = _by_season(np.ones(1), shares, seasons)
        effects = relative(_by_season(deviations, shares, seasons), of_seasons)
        steps, seen = _total(shares > 0), _total(of_seasons > 0)
        between = mean(effects**2, of_seasons)
        within = mean((deviations - effects[:, seasons]) ** 2, shares) / (steps - seen)
        within = np.maximum(within, mean(noise, shares) / steps)
        ratio = between / (seen - 1) / within
        is_real = (fdtrc(seen - 1, steps - seen, ratio) < _SEASON_LEVEL) & (between > ROUNDING**2)
        return cls(of_seasons, effects, between, np.where(is_real, 1 - 1 / ratio, 0))


def mean(values: Array, shares: Array) -> Array:
    """Whatever has no share may be undefined."""
    return _total(np.where(shares > 0, values, 0) * shares)


def inflation(autocorrelation: Array, steps: Array) -> Array:
    """How many times larger an AR(1) series makes the variance of the mean of so many steps."""
    rho, n = autocorrelation, np.maximum(steps, 1)
    times: Array = ((1 + rho) - 2 * rho * (1 - rho**n) / (n * (1 - rho))) / (1 - rho)
    return times


def _total(values: Array) -> Array:
    total: Array = values.sum(axis=1, keepdims=True)
    return total


def _by_season(values: Array, shares: Array, seasons: Array) -> Array:
    """The sums of the values times their shares, shaped (slice, season)."""
    sums: Array = (np.where(shares > 0, values, 0) * shares) @ np.eye(MOST_SEASONS)[seasons]
    return sums


def _autocorrelation(standardised: Array, count: Array, df: Array) -> Array:
    """At lag one, less Marriott and Pope's bias. What varies less than noise would shows none."""
    products = _total(standardised[:, 1:] * standardised[:, :-1])
    seen, count = products / np.fmax(_total(standardised**2), df), np.maximum(count, 1)
    unbiased: Array = (seen + (1 + 3 * seen) / count).clip(0, 1 - 1 / count)
    return unbiased


def _drift_ends(metric: Metric, values: Array, shares: Array) -> Limits:
    lowest, highest = metric.drift_bounds
    is_outside = mean((values < lowest - ROUNDING) | (values > highest + ROUNDING), shares) > 0
    return np.where(is_outside, -np.inf, lowest), np.where(is_outside, np.inf, highest)


def _slope(ends: Limits, level: Array) -> Array:
    """That of the log-odds of a value between its bounds; with one bound, of the logarithm."""
    lowest, highest = ends
    slope: Array = 1 / (level - lowest) + 1 / (highest - level)
    return slope


def _drift_scale(ends: Limits, expected: Array, level: Array) -> Array:
    """Drift has one variance in the log-odds. This is its variance here, over that at the level."""
    scale = (_slope(ends, level) / _slope(ends, expected)) ** 2
    return np.where(np.isfinite(scale), scale, 1)


def _drift_reaches(ends: Limits, expected: Array, variance: Array, t: Array) -> Array:
    """Below and above. Rates drift by factors, and so go further away from the nearer bound."""
    (lowest, highest), slope = ends, _slope(ends, expected)
    reach = t * np.sqrt(np.log1p(variance * slope**2))  # as for a lognormal with this variance
    factor = np.exp([-reach, reach])
    skewed = (factor - 1) / (1 / (expected - lowest) + factor / (highest - expected))
    return np.where((slope > 0) & (slope < 1 / ROUNDING), np.abs(skewed), t * np.sqrt(variance))
