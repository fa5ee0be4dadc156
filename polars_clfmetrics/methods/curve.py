"""`curve`: any metric at each threshold."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, sum_by
from polars_clfmetrics.errors import Message, check_limit
from polars_clfmetrics.evaluation.clusters import ways_of
from polars_clfmetrics.evaluation.confusion.moments import Moments, curve_moments
from polars_clfmetrics.evaluation.confusion.outcomes import Outcomes
from polars_clfmetrics.evaluation.formulas import OUTCOMES, Counts
from polars_clfmetrics.evaluation.scores import OneVsRest
from polars_clfmetrics.evaluation.sorted_scores.in_memory import Reiterable, ScoresInMemory
from polars_clfmetrics.inference.estimate import estimates
from polars_clfmetrics.inference.intervals import Estimate
from polars_clfmetrics.inputs.columns import Model, Roles
from polars_clfmetrics.inputs.scores import Scored
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.metrics.score_kinds import score_span
from polars_clfmetrics.metrics.table import is_from_table
from polars_clfmetrics.options import Columns, Numbers, Options, Scores, as_numbers, check_whole
from polars_clfmetrics.pipeline.driver import run
from polars_clfmetrics.pipeline.plans import for_bins, for_ranking
from polars_clfmetrics.pipeline.sample import Sample
from polars_clfmetrics.pipeline.tables import (
    MOST_RESULT_ROWS,
    for_each_class,
    metric_columns,
    wide_table,
)
from polars_clfmetrics.sources.frames import Out, Source

Thresholds: TypeAlias = int | Numbers | None
MOST_THRESHOLDS = 1_000_000


def points_table(
    points: Outcomes, by_metric: Mapping[Metric, Estimate], options: Options
) -> pl.DataFrame:
    """The points of a curve are one class's counts at each threshold, falling in each slice."""
    counts = [pl.Series(name, points.counts[name]) for name in ("threshold", *OUTCOMES)]
    return wide_table(points.counts["slice"], *counts, *metric_columns(by_metric, options))


def curve(
    source: Source[Out],
    y_true: Columns,
    y_score: Scores,
    thresholds: Thresholds,
    options: Options,
) -> Out:
    metrics = curve_metrics(options)

    def table(parts: Iterable[Outcomes], sample: Sample) -> pl.DataFrame:
        (points,) = parts
        found = estimates(points, beyond_counts(metrics), sample.design)
        return points_table(points, found, options)

    return from_points(
        source, y_true, y_score, thresholds, options, metrics, table, MOST_RESULT_ROWS
    )


def curve_metrics(options: Options) -> list[Metric]:
    metrics = options.metrics_or("precision", "recall", "fpr")
    for metric in metrics:
        metric.check_at_thresholds()
    return metrics


def from_points(
    source: Source[Out],
    y_true: Columns,
    y_score: Scores,
    thresholds: Thresholds,
    options: Options,
    metrics: Sequence[Metric],
    table: Callable[[Iterable[Outcomes], Sample], pl.DataFrame],
    most_points: int,
    *,
    in_parts: bool = False,
) -> Out:
    """`table` gets all the points at once, unless it can take them `in_parts`."""
    inputs = source.describe(Roles(y_true, [Model.of_scores(y_score)]), options)
    levels = None if thresholds is None else _levels(thresholds)
    width = 0 if levels is None else len(levels) * len(inputs.scores["y_pred"].reported())
    way_out = Message("pass fewer {thresholds}")
    check_limit(width, most_points, "points", way_out)

    def of_class(sample: Sample, index: int) -> pl.DataFrame:
        if levels is None:
            return table(_at_every_score(sample, index), sample)
        return table([_at_levels(sample, index, levels)], sample)

    def tabulate(sample: Sample) -> pl.DataFrame:
        check_limit(sample.slices.size * width, most_points, "points", way_out)
        return sample.in_runs(width, partial(for_each_class, of_class))

    span = (0, 1) if isinstance(thresholds, Integral) else score_span(metrics)
    if levels is None:
        return run(source, inputs, partial(for_ranking, span, may_spill=in_parts), tabulate)
    given = [] if isinstance(thresholds, Integral) else levels.tolist()
    plan = partial(for_bins, partial(_bin, levels), span, sum_scores=False, bounds=given)
    return run(source, inputs, plan, tabulate)


def beyond_counts(metrics: Sequence[Metric]) -> list[Metric]:
    """Without the counts that every curve has already."""
    return [m for m in metrics if not is_from_table(m, *OUTCOMES)]


def _levels(thresholds: int | Numbers) -> Array:
    """The thresholds, falling."""
    if isinstance(thresholds, Integral):
        check_whole("thresholds", thresholds, least=2, most=MOST_THRESHOLDS)
        return np.arange(int(thresholds))[::-1] / (int(thresholds) - 1)
    return np.unique(as_numbers("thresholds", thresholds))[::-1]


def _bin(levels: Array, scored: Scored) -> pl.Expr:
    """How many distinct thresholds the score meets."""
    edges = pl.Series(np.unique(scored.rounded(levels)))
    return scored.score.cast(pl.Float64).bin_intervals(edges, labels=False)


def _at_levels(sample: Sample, index: int, levels: Array) -> Outcomes:
    cells, slices, units = sample.table, sample.slices, sample.units
    edges, place = np.unique(
        sample.inputs.scores[sample.model].scored[index].rounded(levels), return_inverse=True
    )
    width = len(edges) + 1
    cell = (slices.ids * 2 + cells["truth"].to_numpy()) * width + cells["bin"].to_numpy()

    def counts(weight: Array) -> Counts:
        bins = sum_by(cell, weight, slices.size * 2 * width).reshape(-1, 2, width)
        below = np.cumsum(bins, axis=2)[:, :, place]
        above = np.cumsum(bins[:, :, ::-1], axis=2)[:, :, ::-1][:, :, place + 1]
        sides = above[:, 1], above[:, 0], below[:, 1], below[:, 0]
        return {outcome: side.ravel() for outcome, side in zip(OUTCOMES, sides, strict=True)}

    squares = counts(units.squares) if units.has_squares else None
    ids, moments = np.repeat(np.arange(slices.size), len(levels)), []
    if units.clusters and sample.options.confidence:
        missed = np.searchsorted(-place, 1 - cells["bin"].to_numpy().astype(np.int64))
        first = np.where(missed < len(levels), slices.ids * len(levels) + missed, len(ids))
        moments = [
            curve_moments(way, cells["truth"].to_numpy(), first, ids) for way in ways_of(units)
        ]
    table = {"slice": ids, "threshold": np.tile(levels, slices.size), **counts(units.weight)}
    return _as_points(sample, table, squares, moments)


def _at_every_score(sample: Sample, index: int) -> Iterable[Outcomes]:
    def parts() -> Iterator[Outcomes]:
        for ranked, are_right in OneVsRest(sample.scores, index).sorted().whole_curves():
            points = _points(sample, ranked.with_weight())
            yield points.take(are_right(points.counts["threshold"]))

    return Reiterable(parts) if sample.reduction.spilled else list(parts())


def _points(sample: Sample, ranked: ScoresInMemory) -> Outcomes:
    squares = None
    if ranked.units.has_squares:
        *_, squares = ranked.weighed_by(np.maximum(ranked.units.squares, 1e-300)).curve()
    ways = ways_of(ranked.units) if sample.options.confidence else []
    first = np.empty(len(ranked.score), np.int64)
    ids, thresholds, counts = ranked.curve(first if ways else None)
    moments = [curve_moments(way, ranked.truth, first, ids) for way in ways]
    return _as_points(sample, {"slice": ids, "threshold": thresholds, **counts}, squares, moments)


def _as_points(
    sample: Sample, counts: Counts, squares: Counts | None, moments: Sequence[Moments]
) -> Outcomes:
    rows = None if squares is None else sample.units.rows()[counts["slice"]]
    return Outcomes(counts, squares, sample.options.zero_division, moments, rows)
