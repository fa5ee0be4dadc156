"""`monitor`: each metric in each window, beside the range that the reference period gives it."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import BLOCK, Array, blocks, nullable
from polars_clfmetrics.errors import Message, check_limit, notes, plural, refusal
from polars_clfmetrics.evaluation.units import Slices
from polars_clfmetrics.inference.alerts import Charts, Signal, Timeline
from polars_clfmetrics.inference.baseline import FEW_STEPS, LEAST_STEPS, Readings
from polars_clfmetrics.inference.estimate import estimate
from polars_clfmetrics.inference.intervals import Estimate
from polars_clfmetrics.inputs.checks import rows_in
from polars_clfmetrics.inputs.columns import Inputs, Model, Roles
from polars_clfmetrics.methods.summary import asked_or
from polars_clfmetrics.methods.windows import Calendar, Duration, Windows
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.metrics.metric import Evidence
from polars_clfmetrics.options import Column, Columns, Options, check_fraction, check_whole
from polars_clfmetrics.pipeline.driver import run
from polars_clfmetrics.pipeline.plans import for_metrics
from polars_clfmetrics.pipeline.sample import Sample, check_group_metrics, check_listed_average
from polars_clfmetrics.pipeline.tables import MOST_RESULT_ROWS, bounded, by_slice, wide_table
from polars_clfmetrics.sources.frames import Out, Source

_FOR_A_CLASS = ("accuracy", "precision", "recall", "selection_rate")
_FOR_ALL_CLASSES = ("accuracy", "f1_macro")
_FOR_SCORES = ("mean_score", "psi")
# A window with less than this share of the rows of the reference's smallest cannot pass.
_STUB = 0.25
MOST_HORIZON = 10_000_000


class Watch(NamedTuple):
    """The arguments that are `monitor`'s own."""

    time: Column
    every: Duration
    period: Duration | None
    reference_period: object
    alpha: float = 0.05
    horizon: int = 30
    until: object = None


class _InWindows(NamedTuple):
    """One metric in some windows. Each array is shaped (slice, window)."""

    # All of its rows, and those that the metric is over.
    rows: Array
    n: Array
    estimate: Estimate
    readings: Readings


def monitor(
    source: Source[Out], y_true: Columns | None, model: Model, watch: Watch, options: Options
) -> Out:
    check_fraction("alpha", watch.alpha, 0.05)
    check_whole("horizon", watch.horizon, least=1, most=MOST_HORIZON)
    calendar = Calendar.from_column(source.field("time", watch.time), watch.every, watch.period)
    calendar, span = calendar.ending_at(watch.until), calendar.span(watch.reference_period)
    when = "time", calendar.grain
    roles = Roles(y_true, [model], when=when, needs_truth=False, has_reference_period=True)
    inputs = source.describe(roles, options)
    planned = _watched(inputs, has_positive=False)
    check_group_metrics(planned, inputs, "monitor")
    # Each window has an equal share of the chance of a false alert, and so has each grouping.
    alpha = watch.alpha / watch.horizon / 2 ** (len(inputs.by.names) * options.margins)

    def table(sample: Sample) -> pl.DataFrame:
        metrics = _watched(inputs, has_positive=sample.has_positive)
        check_listed_average(metrics, sample)
        return _table(sample, metrics, calendar, span, alpha)

    return run(
        source, inputs, partial(for_metrics, planned), table, select=partial(_in_time, calendar)
    )


def _watched(inputs: Inputs, *, has_positive: bool) -> list[Metric]:
    if inputs.roles.y_true is not None:
        return asked_or(inputs, _FOR_A_CLASS if has_positive else _FOR_ALL_CLASSES)
    (model,) = inputs.roles.models
    of_labels = ["selection_rate"] if has_positive or model.y_pred is not None else []
    return inputs.options.metrics_or(*of_labels, *(_FOR_SCORES if inputs.scores else ()))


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
    is_reference = windows.within(span)
    if len(sample.table):
        _check_reference(sample, steps, span, is_reference)
    timeline = Timeline(calendar.seasons(steps), steps.within(span), *windows.spans_of(steps))
    reference = steps.take(timeline.is_reference)
    metrics = [
        metric.against(partial(_evidence_in, reference, sample, metric)) for metric in metrics
    ]
    in_windows = _in_windows(sample, metrics, windows)
    in_steps = in_windows if steps is windows else _in_windows(sample, metrics, steps)
    charts = [
        Charts(metric, timeline, of_steps.readings, of_windows.readings, is_reference)
        for metric, of_steps, of_windows in zip(metrics, in_steps, in_windows, strict=True)
    ]
    with np.errstate(all="ignore"):  # what has no rows, or no reference, is NaN throughout
        tail = alpha / max(sum(chart.tests for chart in charts), 1)
        return by_slice([*map(partial(_rows, windows, tail), charts, in_windows, in_steps)])


def _rows(
    windows: Windows, tail: float, charts: Charts, watched: _InWindows, steps: _InWindows
) -> pl.DataFrame:
    (expected, alert), (smoothed, sustained) = charts.shewhart(tail), charts.ewma(tail)
    is_reference, timeline = np.broadcast_to(charts.is_reference, smoothed.shape), charts.timeline

    def verdicts(signal: Signal, is_filled: Array) -> Array:
        """A window passes only if it could have failed."""
        is_raised = signal.is_raised & ~is_reference
        is_checked = is_raised | is_reference | (signal.is_possible & is_filled)
        return np.where(is_checked & ~np.isnan(expected.low), is_raised, np.nan)

    # A rolling window keeps most of its rows for days after they stop, but its last step has none.
    is_last_filled = _is_filled(steps.rows, timeline.is_reference)[:, timeline.stop - 1]
    columns = {
        "n": watched.n,
        **bounded("value", watched.estimate),
        "is_reference": is_reference,
        **bounded("expected", expected),
        "alert": verdicts(alert, _is_filled(watched.rows, charts.is_reference)),
        "smoothed": smoothed,
        "sustained": verdicts(sustained, is_last_filled),
    }
    slice_ids, window = np.indices(smoothed.shape).reshape(2, -1)
    return wide_table(
        slice_ids,
        windows.name.gather(window),
        pl.repeat(charts.metric.name, smoothed.size, eager=True).alias("metric"),
        *(nullable(name, values.ravel()) for name, values in columns.items()),
    ).cast({"alert": pl.Boolean, "sustained": pl.Boolean})


def _is_filled(rows: Array, is_reference: Array) -> Array:
    usual = np.where(is_reference & (rows > 0), rows, np.inf)
    is_filled: Array = rows >= _STUB * usual.min(axis=1, keepdims=True, initial=np.inf)
    return is_filled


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


def _evidence_in(steps: Windows, sample: Sample, metric: Metric) -> Evidence:
    inside, _ = steps.find(_grains(sample.table).to_numpy())
    return sample.take(inside).evidence(metric)


def _in_windows(sample: Sample, metrics: Sequence[Metric], windows: Windows) -> list[_InWindows]:
    shape = sample.slices.size, len(windows.name)
    figures = np.zeros((len(metrics), len(Estimate._fields) + len(Readings._fields), *shape))
    rows, counted = np.zeros(shape, np.int64), np.zeros((len(metrics), *shape), np.int64)
    for indices, part in _laid_over(sample, windows):
        rows[:, indices] = part.units.rows().reshape(shape[0], len(indices))
        for figure, n, metric in zip(figures, counted, metrics, strict=True):
            statistic = part.statistic(metric)
            parts = [*estimate(statistic, sample.options.tail), *Readings.from_statistic(statistic)]
            figure[:, :, indices] = np.reshape(parts, (len(parts), shape[0], len(indices)))
            n[:, indices] = part.denominator(metric).reshape(shape[0], len(indices))
    return [
        _InWindows(rows, n, Estimate(*figure[:3]), Readings(*figure[3:]))
        for n, figure in zip(counted, figures, strict=True)
    ]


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
            inside, window = windows.find(grain, in_layer)
            ids.append(window + width)
            units.append(inside)
            indices.append(in_layer)
            width += len(in_layer)
        part = sample.take(np.concatenate(units))
        slices = Slices(part.slices.ids * width + np.concatenate(ids), sample.slices.size * width)
        yield np.concatenate(indices), part.over(slices)
