"""`curve` and `best_threshold`: any metric at each threshold, and the point that meets a goal."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import DIGITS, Array, sum_by
from polars_clfmetrics.errors import Example, Message, check_limit, refusal
from polars_clfmetrics.evaluation.clusters import ways_of
from polars_clfmetrics.evaluation.confusion.outcomes import Moments, Outcomes, curve_moments
from polars_clfmetrics.evaluation.formulas import OUTCOMES, Counts
from polars_clfmetrics.evaluation.scores import OneVsRest
from polars_clfmetrics.evaluation.sorted_scores.in_memory import Reiterable, ScoresInMemory
from polars_clfmetrics.expressions import is_constant, is_row_wise
from polars_clfmetrics.inference.estimate import estimates
from polars_clfmetrics.inference.intervals import Estimate
from polars_clfmetrics.inference.selection import at_chosen_thresholds, threshold_comparisons
from polars_clfmetrics.inputs.columns import Model, Roles
from polars_clfmetrics.inputs.conditions import (
    as_condition,
    at_bounds,
    check_condition,
    check_expression,
    kept_by,
    reads_no_column,
)
from polars_clfmetrics.inputs.scores import Scored
from polars_clfmetrics.metrics import Metric, find_metrics, without_bound
from polars_clfmetrics.metrics.lookup import is_from_table
from polars_clfmetrics.metrics.score_kinds import score_span
from polars_clfmetrics.options import Columns, Numbers, Options, Scores, as_numbers, check_whole
from polars_clfmetrics.pipeline.driver import run
from polars_clfmetrics.pipeline.plans import for_bins, for_ranking
from polars_clfmetrics.pipeline.sample import Sample, design_of
from polars_clfmetrics.pipeline.tables import (
    MOST_RESULT_ROWS,
    for_each_class,
    metric_columns,
    wide_table,
)
from polars_clfmetrics.sources.frames import Out, Source

Thresholds: TypeAlias = int | Numbers | None
MOST_THRESHOLDS = 1_000_000
Goal: TypeAlias = str | Metric | pl.Expr
MOST_POINTS_TRIED = 100_000_000
_MERIT = "merit:"
_A_CONDITION = Example("pl.col('precision') >= 0.9", "'precision >= 0.9'")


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
        by_metric = estimates(points, beyond_counts(metrics), sample.design)
        return points_table(points, by_metric, options)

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
    inputs = source.describe(Roles(y_true, [Model.from_scores(y_score)]), options)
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
        return sample.in_blocks(width, partial(for_each_class, of_class))

    span = (0, 1) if isinstance(thresholds, Integral) else score_span(metrics)
    if levels is None:
        return run(source, inputs, partial(for_ranking, span, may_spill=in_parts), tabulate)
    bounds = [] if isinstance(thresholds, Integral) else levels.tolist()
    plan = partial(for_bins, partial(_bin, levels), span, sum_scores=False, bounds=bounds)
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
    edges, position = np.unique(
        sample.inputs.scores[sample.model].scored[index].rounded(levels), return_inverse=True
    )
    width = len(edges) + 1
    cell = (slices.ids * 2 + cells["truth"].to_numpy()) * width + cells["bin"].to_numpy()

    def counts(weight: Array) -> Counts:
        bins = sum_by(cell, weight, slices.size * 2 * width).reshape(-1, 2, width)
        below = np.cumsum(bins, axis=2)[:, :, position]
        above = np.cumsum(bins[:, :, ::-1], axis=2)[:, :, ::-1][:, :, position + 1]
        sides = above[:, 1], above[:, 0], below[:, 1], below[:, 0]
        return {outcome: side.ravel() for outcome, side in zip(OUTCOMES, sides, strict=True)}

    squares = counts(units.squares) if units.has_squares else None
    ids, moments = np.repeat(np.arange(slices.size), len(levels)), []
    if units.clusters and sample.options.confidence:
        missed = np.searchsorted(-position, 1 - cells["bin"].to_numpy().astype(np.int64))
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


@dataclass(frozen=True)
class Choice:
    """What makes one threshold the best."""

    goal: pl.Expr  # higher is better
    where: pl.Expr
    own: Sequence[Metric]

    @classmethod
    def from_arguments(
        cls, maximize: Goal | None, minimize: Goal | None, where: pl.Expr | str | None
    ) -> "Choice":
        if maximize is not None and minimize is not None:
            raise refusal("pass {maximize} or {minimize}, not both; constrain the other in {where}")
        asked = next(goal for goal in (minimize, maximize, "f1") if goal is not None)
        if isinstance(asked, Metric):
            goal = pl.col(asked.name)
        elif isinstance(asked, str) and asked.replace(".", "").isidentifier():
            goal = pl.col(asked)  # to SQL, f0.5 is no name
        else:
            goal = as_condition(asked)
        if is_constant(goal):
            raise reads_no_column(goal)
        goal = goal.cast(pl.Float64)
        condition = pl.lit(True) if where is None else as_condition(where)
        return cls(
            goal if minimize is None else -goal,
            condition,
            [asked] if isinstance(asked, Metric) else [],
        )


def best_threshold(
    source: Source[Out],
    y_true: Columns,
    y_score: Scores,
    choice: Choice,
    thresholds: Thresholds,
    options: Options,
) -> Out:
    known = {metric.name: metric for metric in [*curve_metrics(options), *choice.own]}
    read = [*choice.goal.meta.root_names(), *choice.where.meta.root_names()]
    schema = dict.fromkeys(read, pl.Float64())
    check_expression(choice.goal, schema)
    check_condition(choice.where, schema)
    stems: list[str] = [without_bound(name) for name in read]
    if stems != read and options.confidence is None:
        raise refusal("a `_low` or `_high` column exists only with {confidence}, such as 0.95")
    needed = find_metrics(
        [known.get(name, name) for name in dict.fromkeys([*stems, "tp"]) if name != "threshold"]
    )
    for metric in needed:
        metric.check_at_thresholds()
    shown = list((known | {metric.name: metric for metric in needed}).values())
    deciding = options if stems != read else replace(options, confidence=None)
    bounded = {*map(without_bound, _limits_read(choice.where))}
    bounded -= {*map(without_bound, _limits_read(choice.goal))}

    def rows(
        points: Outcomes, metrics: Sequence[Metric], sample: Sample, tried: Array, asked: Options
    ) -> pl.DataFrame:
        design = design_of(replace(sample.inputs, options=asked))
        comparisons = tried[points.counts["slice"]] if asked.confidence else 1.0
        by_metric = at_chosen_thresholds(
            points, beyond_counts(metrics), design, bounded, comparisons
        )
        return points_table(points, by_metric, asked)

    def table(parts: Iterable[Outcomes], sample: Sample) -> pl.DataFrame:
        slices = sample.slices
        n_comparisons = np.ones(slices.size)
        if options.confidence:
            tried = (np.bincount(points.counts["slice"], minlength=slices.size) for points in parts)
            n_comparisons = threshold_comparisons(
                sum(tried, np.zeros(slices.size)), sample.units.rows()
            )
        chosen = None
        for points in parts:  # they rise, and of equally good thresholds the highest wins
            finalists = pl.concat(
                [best_of(points, sample, n_comparisons), *([] if chosen is None else [chosen])]
            )
            chosen = finalists.sort(_MERIT, descending=True, maintain_order=True).unique(
                "slice", keep="first"
            )
        every = pl.DataFrame({"slice": np.arange(slices.size)})
        assert chosen is not None
        return every.join(chosen.drop(_MERIT), on="slice", how="left", maintain_order="left")

    def best_of(points: Outcomes, sample: Sample, n_comparisons: Array) -> pl.DataFrame:
        candidates = rows(points, needed, sample, n_comparisons, deciding)
        if options.zero_division is not None:
            candidates = candidates.fill_nan(None)
        if candidates.select(choice.where).dtypes != [pl.Boolean]:
            raise refusal("{where} must be a condition, such as {}", _A_CONDITION)
        allowed = kept_by(choice.where, candidates.schema)
        merit = pl.when(allowed).then(choice.goal).fill_nan(None).alias(_MERIT)
        if options.weight is not None:  # so that rounding decides neither a bound nor a tie
            candidates, merit = at_bounds(candidates, choice.where), merit.round_sig_figs(DIGITS)
        if not is_row_wise(merit, candidates.schema):
            merit = merit.over("slice")
        merits = candidates.with_columns(merit)[_MERIT].to_numpy()
        ids = points.counts["slice"]
        starts = np.flatnonzero(np.diff(ids, prepend=-1))
        peaks = np.repeat(np.fmax.reduceat(merits, starts), np.diff(starts, append=len(merits)))
        winners = np.flatnonzero(merits == peaks)
        best = winners[np.diff(ids[winners], prepend=-1) > 0]
        best = best[~np.isin(ids[best], sample.slices.emptied)]
        chosen = rows(points.take(best), shown, sample, n_comparisons, options)
        return chosen.with_columns(pl.Series(_MERIT, merits[best]))

    # A goal that looks at other thresholds, such as at the highest recall, needs them all at once.
    in_parts = is_row_wise(choice.goal, schema) and is_row_wise(choice.where, schema)
    return from_points(
        source,
        y_true,
        y_score,
        thresholds,
        options,
        shown,
        table,
        MOST_POINTS_TRIED,
        in_parts=in_parts,
    )


def _limits_read(expr: pl.Expr) -> list[str]:
    return [name for name in expr.meta.root_names() if name != without_bound(name)]
