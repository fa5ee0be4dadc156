"""`monitor`: each metric in each window, beside the range that the reference period gives it."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import BLOCK, ROUNDING, Array, blocks, nullable
from polars_clfmetrics.errors import Message, check_limit, notes, plural, refusal
from polars_clfmetrics.evaluation.units import Slices
from polars_clfmetrics.inference.alerts import FEW_STEPS, LEAST_STEPS, Readings, expected_range
from polars_clfmetrics.inference.estimate import estimate
from polars_clfmetrics.inference.intervals import Estimate
from polars_clfmetrics.inputs.checks import rows_in
from polars_clfmetrics.inputs.columns import Model, Roles
from polars_clfmetrics.methods.summary import asked_or
from polars_clfmetrics.methods.windows import Calendar, Duration, Windows
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Column, Columns, Options, check_fraction
from polars_clfmetrics.pipeline.driver import run
from polars_clfmetrics.pipeline.plans import for_metrics
from polars_clfmetrics.pipeline.sample import Sample, check_group_metrics, check_listed_average
from polars_clfmetrics.pipeline.tables import MOST_RESULT_ROWS, bounded, by_slice, wide_table
from polars_clfmetrics.sources.frames import Out, Source

_FOR_A_CLASS = ("accuracy", "precision", "recall", "selection_rate")
_FOR_ALL_CLASSES = ("accuracy", "f1_macro")


class Watch(NamedTuple):
    """The arguments that are `monitor`'s own."""

    time: Column
    every: Duration
    period: Duration | None
    reference_period: object
    alpha: float = 0.05
    until: object = None


class _InWindows(NamedTuple):
    """One metric in some windows. Each array is shaped (slice, window)."""

    n: Array
    estimate: Estimate
    readings: Readings


def monitor(
    source: Source[Out], y_true: Columns | None, model: Model, watch: Watch, options: Options
) -> Out:
    check_fraction("alpha", watch.alpha, 0.05)
    calendar = Calendar.from_column(source.field("time", watch.time), watch.every, watch.period)
    calendar, span = calendar.ending_at(watch.until), calendar.span(watch.reference_period)
    roles = Roles(y_true, [model], when=("time", calendar.grain), needs_truth=False)
    inputs = source.describe(roles, options)
    planned = asked_or(inputs, ["selection_rate"] if y_true is None else _FOR_ALL_CLASSES)
    check_group_metrics(planned, inputs, "monitor")
    # With `margins`, each grouping has an equal share of the chance of a false alert.
    alpha = watch.alpha / 2 ** (len(inputs.by.names) * options.margins)

    def table(sample: Sample) -> pl.DataFrame:
        metrics = (
            asked_or(inputs, _FOR_A_CLASS)
            if y_true is not None and sample.has_positive
            else planned
        )
        check_listed_average(metrics, sample)
        return _table(sample, metrics, calendar, span, alpha)

    return run(
        source, inputs, partial(for_metrics, planned), table, select=partial(_in_time, calendar)
    )


def _in_time(calendar: Calendar, cells: pl.DataFrame) -> pl.DataFrame:
    if calendar.until is None:
        return cells
    is_late = (_grains(cells) > calendar.last_grain).fill_null(False)
    if late := rows_in(cells.filter(is_late)):
        notes.info("left out %s from %s on", plural(late, "row"), calendar.until.item())
    return cells.filter(~is_late)


def _table(
    sample: Sample, metrics: Sequence[Metric], calendar: Calendar, span: pl.Series, alpha: float
) -> pl.DataFrame:
    windows, steps = calendar.lay(
        _grains(sample.before_drops).drop_nulls().unique().sort().to_numpy()
    )
    size = sample.slices.size * len(windows.name) * len(metrics)
    check_limit(size, MOST_RESULT_ROWS, "rows", Message("pass a longer {every}, or fewer slices"))
    by_metric, is_reference = _in_windows(sample, metrics, windows), windows.within(span)

    # Rolling windows share rows, so the variation over time is taken from the steps between them.
    lengths = np.diff(np.searchsorted(steps.first, [windows.first, windows.stop]), axis=0)
    if len(sample.table):
        _check_reference(sample, steps, span, is_reference)
    steps = steps.take(steps.within(span))
    if windows.depth == 1:
        of_steps = [Readings(*(part[:, is_reference] for part in f.readings)) for f in by_metric]
    else:
        of_steps = [
            watched_metric.readings for watched_metric in _in_windows(sample, metrics, steps)
        ]

    tested = (
        np.count_nonzero(~np.isnan(watched_metric.estimate.value) & ~is_reference)
        for watched_metric in by_metric
    )
    tests = sum(len(metric.alerting_sides) * n for metric, n in zip(metrics, tested, strict=True))
    tail = alpha / max(int(tests), 1)

    def rows(metric: Metric, watched: _InWindows, reference: Readings) -> pl.DataFrame:
        usual = expected_range(metric, watched.readings, is_reference, lengths, reference, tail)
        value = watched.estimate.value
        passes = {"low": value < usual.low - ROUNDING, "high": value > usual.high + ROUNDING}
        alert = np.any([passes[side] for side in metric.alerting_sides], axis=0) & ~is_reference
        columns = {
            "n": watched.n,
            **bounded("value", watched.estimate),
            "is_reference": np.broadcast_to(is_reference, value.shape),
            **bounded("expected", usual),
            "alert": np.where(np.isnan(usual.low), np.nan, alert),
        }
        slice_ids, window = np.indices(value.shape).reshape(2, -1)
        return wide_table(
            slice_ids,
            windows.name.gather(window),
            pl.repeat(metric.name, value.size, eager=True).alias("metric"),
            *(nullable(name, values.ravel()) for name, values in columns.items()),
        ).cast({"alert": pl.Boolean})

    return by_slice([*map(rows, metrics, by_metric, of_steps)])


def _grains(cells: pl.DataFrame) -> pl.Series:
    return cells["time"].cast(pl.Int64)


def _check_reference(sample: Sample, steps: Windows, span: pl.Series, is_reference: Array) -> None:
    grains = _grains(sample.table).unique().sort().to_numpy()
    has_rows = np.searchsorted(grains, steps.first) < np.searchsorted(grains, steps.stop)
    filled = int(np.count_nonzero(has_rows & steps.within(span)))
    if filled < LEAST_STEPS:
        raise refusal(
            "{reference_period} holds {} of data, and needs {} to show how they vary; the data's "
            "windows run from {} to {}",
            *(plural(filled, "whole window"), LEAST_STEPS, steps.name.first(), steps.name.last()),
        )
    if filled < FEW_STEPS:
        notes.info("the reference has %d windows, so only a great change raises an alert", filled)
    if not is_reference.any():
        raise refusal("no whole {period} fits in {reference_period}; lengthen that")


def _in_windows(sample: Sample, metrics: Sequence[Metric], windows: Windows) -> list[_InWindows]:
    shape = sample.slices.size, len(windows.name)
    figures = np.zeros((len(metrics), len(Estimate._fields) + len(Readings._fields), *shape))
    rows = np.zeros((len(metrics), *shape), np.int64)
    for indices, part in _laid_over(sample, windows):
        for figure, n, metric in zip(figures, rows, metrics, strict=True):
            statistic = part.statistic(metric)
            parts = [*estimate(statistic, sample.options.tail), *Readings.from_statistic(statistic)]
            figure[:, :, indices] = np.reshape(parts, (len(parts), shape[0], len(indices)))
            n[:, indices] = part.denominator(metric).reshape(shape[0], len(indices))
    pairs = zip(rows, figures, strict=True)
    return [_InWindows(n, Estimate(*figure[:3]), Readings(*figure[3:])) for n, figure in pairs]


def _laid_over(sample: Sample, windows: Windows) -> Iterator[tuple[Array, Sample]]:
    """Some windows at a time: their indices, and the units with a slice for each slice and window.

    A layer is windows that do not overlap. Each unit stands once in each layer.
    """
    grain, depth = _grains(sample.table).to_numpy(), windows.depth
    # Spilled rows cannot be copied, so they stand in one layer at a time.
    at_once = 1 if sample.reduction.spilled else 8 * BLOCK // max(len(grain), 1) + 1
    for layers in blocks(min(depth, len(windows.name)), at_once):
        indices, units, ids, width = [], [], [], 0
        for layer in range(layers.start, layers.stop):
            in_layer = np.arange(layer, len(windows.name), depth)
            window = np.searchsorted(windows.first[in_layer], grain, "right") - 1
            inside = np.flatnonzero((window >= 0) & (grain < windows.stop[in_layer][window]))
            ids.append(window[inside] + width)
            units.append(inside)
            indices.append(in_layer)
            width += len(in_layer)
        part = sample.take(np.concatenate(units))
        slices = Slices(part.slices.ids * width + np.concatenate(ids), sample.slices.size * width)
        yield np.concatenate(indices), part.over(slices)
