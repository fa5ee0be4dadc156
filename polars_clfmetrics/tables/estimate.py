"""Label metrics with their intervals: closed forms where they exist, resampling for the rest."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, divide, nullable
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Options
from polars_clfmetrics.stats.intervals import Estimate, around, effective, wilson
from polars_clfmetrics.tables.evaluate import apply, check_order, evaluate, fill_undefined, view_of
from polars_clfmetrics.tables.resample import percentiles, resample
from polars_clfmetrics.tables.tally import OUTCOMES, Counts, Tally


class Share(NamedTuple):
    """A proportion's parts: summed weights, and the number of trials that they are worth."""

    part: Array
    whole: Array
    trials: Array

    @classmethod
    def of(cls, metric: Metric, counts: Counts, squares: Counts | None) -> "Share":
        assert metric.share is not None
        part, whole = apply(counts, metric.share)
        if squares is None:
            return cls(part, whole, whole)
        return cls(part, whole, effective(whole, apply(squares, metric.share[1:])[0]))

    @property
    def successes(self) -> Array:
        return np.where(self.whole > 0, divide(self.part * self.trials, self.whole), 0)


def metric_columns(tally: Tally, metrics: Sequence[Metric], options: Options) -> list[pl.Series]:
    """A column for each metric, followed by its bounds when `confidence` is set."""
    check_order(tally, metrics)
    values = evaluate(tally, metrics, options.zero_division)
    bounded = [m for m in metrics if not m.is_count] if options.confidence is not None else []
    return as_columns(values, intervals(tally, bounded, values, options), options.zero_division)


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
        squares = tally.counts(view, tally.weight_sq) if "weight" in tally.cells else None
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
    assert options.confidence is not None
    estimates = {}
    for metric in metrics:
        if metric.is_proportion:
            share = Share.of(metric, counts, squares)
            _, *limits = wilson(divide(share.part, share.whole), share.trials, options.confidence)
            low, high = map(metric.from_share, limits) if metric.from_share else limits
            estimates[metric.name] = around(values[metric.name], low, high, metric.bounds)
    if rest := [replace(m, average="positive") for m in metrics if not m.is_proportion]:
        estimates |= _resampled(binary_tally(counts, squares), rest, values, options)
    return estimates


def binary_tally(counts: Counts, squares: Counts | None = None) -> Tally:
    def table(arrays: Counts) -> pl.DataFrame:
        return pl.DataFrame({name: arrays[name] for name in OUTCOMES})

    return Tally.binary(table(counts), None if squares is None else table(squares))


def share_of(tally: Tally, metric: Metric) -> Share:
    view = view_of(metric)
    squares = tally.counts(view, tally.weight_sq) if "weight" in tally.cells else None
    return Share.of(metric, tally.counts(view, tally.weight), squares)


def rows_behind(tally: Tally, metric: Metric, n: Array | None = None) -> Array:
    """The rows in each slice's denominator: for recall, the positives. Unweighted."""
    n = tally.n if n is None else n
    if metric.share is None or metric.is_averaged:
        return tally.total(n)
    return apply(tally.counts(view_of(metric), n), metric.share[1:])[0].astype(np.int64)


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
    assert options.confidence is not None
    estimates = np.stack([values[metric.name] for metric in metrics])
    lows, highs, done = [], [], 0
    for draws in resample(tally, measure(metrics, options), options):
        low, high = percentiles(draws, options.confidence)
        # An average of noisy ratios is biased, and its draws are biased again. The interval
        # spans the draws both as they fell and with that bias taken out.
        middle, _ = percentiles(draws, 0)
        shift = np.nan_to_num(estimates[:, done : done + low.shape[1]] - middle)
        lows.append(low + np.minimum(shift, 0))
        highs.append(high + np.maximum(shift, 0))
        done += low.shape[1]
    limits = zip(metrics, estimates, np.hstack(lows), np.hstack(highs), strict=True)
    return {m.name: drawn_interval(value, low, high, m.bounds) for m, value, low, high in limits}
