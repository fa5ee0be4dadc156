"""Label metrics with their intervals: closed forms where they exist, resampling for the rest."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, divide, nullable
from polars_clfmetrics.counting.slices import Slices
from polars_clfmetrics.errors import InputError
from polars_clfmetrics.metrics import OUTCOMES, Metric
from polars_clfmetrics.options import Options
from polars_clfmetrics.stats.intervals import Estimate, around, effective, wilson
from polars_clfmetrics.tables.evaluate import (
    apply,
    check_order,
    count_of,
    evaluate,
    fill_undefined,
    values_of,
    view_of,
)
from polars_clfmetrics.tables.resample import percentiles, resample
from polars_clfmetrics.tables.tally import Counts, Tally


class Share(NamedTuple):
    """A proportion's numerator and denominator, and the squared weights in the denominator."""

    part: Array
    whole: Array
    whole_sq: Array

    @classmethod
    def of(cls, metric: Metric, counts: Counts, squares: Counts | None) -> "Share":
        assert metric.share is not None
        part, whole = apply(counts, metric.share)
        return cls(part, whole, whole if squares is None else apply(squares, metric.share[1:])[0])

    @property
    def trials(self) -> Array:
        return self.whole if self.whole_sq is self.whole else effective(self.whole, self.whole_sq)

    def wilson(self, confidence: float) -> Estimate:
        return wilson(divide(self.part, self.whole), self.trials, confidence)

    def rounded(self) -> tuple[Array, Array]:
        """Whole successes and trials, for exact tests."""
        successes = np.nan_to_num(divide(self.part, self.whole)) * self.trials
        return np.rint(successes), np.rint(self.trials)

    def take(self, index: Array) -> "Share":
        return Share(*(values[index] for values in self))

    def without(self, inner: "Share") -> "Share":
        rests = ((mine - theirs, mine) for mine, theirs in zip(self, inner, strict=True))
        return Share(*(np.where(rest > 1e-13 * mine, rest, 0) for rest, mine in rests))


def estimate(tally: Tally, metrics: Sequence[Metric], options: Options) -> dict[str, Estimate]:
    check_order(tally, metrics)
    return intervals(tally, metrics, evaluate(tally, metrics, options.zero_division), options)


def metric_columns(tally: Tally, metrics: Sequence[Metric], options: Options) -> list[pl.Series]:
    """A column for each metric, followed by its bounds when `confidence` is set."""
    check_order(tally, metrics)
    values = evaluate(tally, metrics, options.zero_division)
    bounded = [m for m in metrics if not m.is_count] if options.confidence is not None else []
    return as_columns(values, intervals(tally, bounded, values, options), options.zero_division)


def count_columns(
    counts: Counts, squares: Counts | None, metrics: Sequence[Metric], options: Options
) -> list[pl.Series]:
    """`metric_columns` for rows that are already tp, fp, fn and tn."""
    if not all(metric.is_binary for metric in metrics):
        return metric_columns(binary_tally(counts, squares), metrics, options)
    values = dict(zip([m.name for m in metrics], values_of(counts, metrics), strict=True))
    bounded = [m for m in metrics if not m.is_count] if options.confidence is not None else []
    estimates = count_intervals(counts, squares, bounded, values, options)
    return as_columns(values, estimates, options.zero_division)


def as_columns(
    values: dict[str, Array], estimates: dict[str, Estimate], zero_division: float | None = None
) -> list[pl.Series]:
    columns = []
    for name, value in values.items():
        filled = fill_undefined(value, zero_division)
        columns.append(pl.Series(name, filled, nan_to_null=zero_division is None))
        if name in estimates:
            _, low, high = estimates[name]
            columns += [nullable(f"{name}_low", low), nullable(f"{name}_high", high)]
    return columns


def intervals(
    tally: Tally, metrics: Sequence[Metric], values: dict[str, Array], options: Options
) -> dict[str, Estimate]:
    estimates: dict[str, Estimate] = {}
    alone = [m for m in metrics if m.is_proportion or (m.scope == "class" and not m.is_averaged)]
    for view in dict.fromkeys(map(view_of, alone)):
        counts = tally.counts(view, tally.weight)
        squares = tally.squares(view)
        group = [metric for metric in alone if view_of(metric) == view]
        estimates |= count_intervals(counts, squares, group, values, options)
    return estimates | _resampled(tally, [m for m in metrics if m not in alone], values, options)


def count_intervals(
    counts: Counts,
    squares: Counts | None,
    metrics: Sequence[Metric],
    values: dict[str, Array],
    options: Options,
) -> dict[str, Estimate]:
    """Intervals for metrics that one row of counts decides."""
    estimates = {}
    for metric in metrics:
        if metric.is_proportion:
            _, *limits = Share.of(metric, counts, squares).wilson(options.level)
            low, high = map(metric.from_share, limits) if metric.from_share else limits
            estimates[metric.name] = around(values[metric.name], low, high, metric.bounds)
    if rest := [replace(m, per_class=False) for m in metrics if not m.is_proportion]:
        estimates |= _resampled(binary_tally(counts, squares), rest, values, options)
    return estimates


def binary_tally(counts: Counts, squares: Counts | None = None) -> Tally:
    def table(arrays: Counts) -> pl.DataFrame:
        return pl.DataFrame({name: arrays[name] for name in OUTCOMES})

    return Tally.binary(table(counts), None if squares is None else table(squares))


def share_of(tally: Tally, metric: Metric) -> Share:
    view = view_of(metric)
    squares = tally.squares(view)
    return Share.of(metric, tally.counts(view, tally.weight), squares)


def cell_shares(tally: Tally, metric: Metric) -> Share:
    """For each cell, 1 where it counts in a proportion's numerator and denominator, or else 0."""
    size = tally.cells.height
    alone = Tally(tally.cells, Slices(np.arange(size), size), replace(tally.classes, listed=0))
    return Share.of(metric, alone.counts(view_of(metric), np.ones(size, np.int64)), None)


def rows_behind(tally: Tally, metric: Metric) -> Array:
    """The rows in each slice's denominator: for recall, the positives. Unweighted."""
    if metric.share is None or metric.is_averaged:
        return tally.total(tally.n)
    return count_of(tally.counts(view_of(metric), tally.n), metric.share[1]).astype(np.int64)


def refuse_counts(metrics: Sequence[Metric], method: str) -> None:
    for metric in metrics:
        if metric.is_count:
            raise InputError(
                f"{metric.name!r} is a count, which grows with the rows; {method} needs a rate"
            )


def measure(
    metrics: Sequence[Metric], options: Options
) -> Callable[[Tally], Callable[[Array], Array]]:
    """The statistic that `resample` draws: these metrics, stacked."""
    return lambda part: (
        lambda weight: np.stack([*evaluate(part, metrics, options.zero_division, weight).values()])
    )


def drawn_interval(value: Array, low: Array, high: Array, bounds: tuple[float, float]) -> Estimate:
    """Draws that never vary, as when a slice has one class, say nothing about the range."""
    blind = ~(high - low > 1e-12)
    return around(value, np.where(blind, bounds[0], low), np.where(blind, bounds[1], high), bounds)


def _resampled(
    tally: Tally, metrics: Sequence[Metric], values: dict[str, Array], options: Options
) -> dict[str, Estimate]:
    if not metrics or not tally.slices.size:
        return {metric.name: Estimate(*[values[metric.name]] * 3) for metric in metrics}
    estimates = np.stack([values[metric.name] for metric in metrics])
    lows, highs, done = [], [], 0
    for draws in resample(tally, measure(metrics, options), options):
        low, high = percentiles(draws, options.level)
        # An average of noisy ratios is biased, and its draws are biased again. The interval
        # spans the draws both as they fell and with that bias taken out.
        middle, _ = percentiles(draws, 0)
        shift = np.nan_to_num(estimates[:, done : done + low.shape[1]] - middle)
        lows.append(low + np.minimum(shift, 0))
        highs.append(high + np.maximum(shift, 0))
        done += low.shape[1]
    limits = zip(metrics, estimates, np.hstack(lows), np.hstack(highs), strict=True)
    return {m.name: drawn_interval(value, low, high, m.bounds) for m, value, low, high in limits}
