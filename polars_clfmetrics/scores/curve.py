"""`curve` and `best_threshold`: any metric at each threshold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, sum_by
from polars_clfmetrics.counting.conditions import as_condition, kept_by
from polars_clfmetrics.counting.group import finish
from polars_clfmetrics.counting.slices import Slices, in_runs, per_slice
from polars_clfmetrics.errors import InputError, check_limit
from polars_clfmetrics.expressions import is_row_wise
from polars_clfmetrics.metrics import OUTCOMES, Metric, find_metrics, without_bound
from polars_clfmetrics.options import Columns, Frame, Options, Scores, as_numbers, check_whole
from polars_clfmetrics.scores.columns import ScoreColumns, Scored
from polars_clfmetrics.scores.ranked import Ranked, merge_ties
from polars_clfmetrics.tables.estimate import count_columns
from polars_clfmetrics.tables.evaluate import check_label_metrics
from polars_clfmetrics.tables.report import result
from polars_clfmetrics.tables.tally import MOST_RESULT_ROWS, Counts

Thresholds: TypeAlias = int | Sequence[float] | None
Goal: TypeAlias = str | Metric | pl.Expr
MOST_THRESHOLDS = 1_000_000
MOST_POINTS_TRIED = 100_000_000


@dataclass(frozen=True)
class Points:
    """One class's counts at each threshold, falling within each slice."""

    slice: Array
    threshold: Array
    counts: Counts
    squares: Counts | None

    def take(self, index: Array) -> "Points":
        counts, squares = (
            c and {k: v[index] for k, v in c.items()} for c in (self.counts, self.squares)
        )
        return Points(self.slice[index], self.threshold[index], counts or {}, squares)

    def table(self, metrics: Sequence[Metric], options: Options) -> pl.DataFrame:
        counts = [pl.Series(name, values) for name, values in self.counts.items()]
        others = [metric for metric in metrics if not _is_outcome(metric)]
        values = count_columns(self.counts, self.squares, others, options)
        return result(self.slice, pl.Series("threshold", self.threshold), *counts, *values)


def curve(
    frame: Frame, y_true: Columns, y_score: Scores, thresholds: Thresholds, options: Options
) -> Frame:
    metrics = _metrics(options)
    return _from_points(
        frame,
        y_true,
        y_score,
        thresholds,
        options,
        lambda p, _: p.table(metrics, options),
        MOST_RESULT_ROWS,
    )


@dataclass(frozen=True)
class Choice:
    """What makes one threshold the best."""

    goal: pl.Expr  # higher is better
    where: pl.Expr
    own: Sequence[Metric]

    @classmethod
    def of(
        cls, maximize: Goal | None, minimize: Goal | None, where: pl.Expr | str | None
    ) -> "Choice":
        if maximize is not None and minimize is not None:
            raise InputError(
                "pass `maximize` or `minimize`, not both; constrain the other in `where`"
            )
        given = next(goal for goal in (minimize, maximize, "f1") if goal is not None)
        name = given.name if isinstance(given, Metric) else given
        is_name = isinstance(name, str) and (
            name is not given or name.replace(".", "").isidentifier()
        )
        goal = (pl.col(name) if isinstance(name, str) and is_name else as_condition(name)).cast(
            pl.Float64
        )
        condition = pl.lit(True) if where is None else as_condition(where)
        return cls(
            goal if minimize is None else -goal,
            condition,
            [given] if isinstance(given, Metric) else [],
        )


def best_threshold(
    frame: Frame,
    y_true: Columns,
    y_score: Scores,
    choice: Choice,
    thresholds: Thresholds,
    options: Options,
) -> Frame:
    known = {metric.name: metric for metric in [*_metrics(options), *choice.own]}
    read = [*choice.goal.meta.root_names(), *choice.where.meta.root_names()]
    stems: list[str] = [without_bound(name) for name in read]
    if stems != read and options.confidence is None:
        raise InputError("a `_low` or `_high` column exists only with `confidence`, such as 0.95")
    needed = find_metrics(
        [known.get(name, name) for name in dict.fromkeys([*stems, "tp"]) if name != "threshold"]
    )
    check_label_metrics(needed, multilabel=False)
    shown = list((known | {metric.name: metric for metric in needed}).values())
    deciding = options if stems != read else replace(options, confidence=None)

    def table(points: Points, slices: Slices) -> pl.DataFrame:
        candidates = points.table(needed, deciding)
        if options.zero_division is not None:
            candidates = candidates.fill_nan(None)
        if candidates.select(choice.where).dtypes != [pl.Boolean]:
            raise InputError("`where` must be a condition, such as pl.col('precision') >= 0.9")
        allowed = kept_by(choice.where, candidates.schema)
        merit = pl.when(allowed).then(choice.goal).fill_nan(None).alias("merit:")
        if not is_row_wise(merit, candidates.schema):
            merit = merit.over("slice")
        merits = candidates.with_columns(merit)["merit:"].to_numpy()
        starts = np.flatnonzero(np.diff(points.slice, prepend=-1))
        peaks = np.repeat(np.fmax.reduceat(merits, starts), np.diff(starts, append=len(merits)))
        # Of equally good thresholds, the highest wins.
        winners = np.flatnonzero(merits == peaks)
        best = winners[np.diff(points.slice[winners], prepend=-1) > 0]
        best = best[~np.isin(points.slice[best], slices.emptied)]
        chosen = points.take(best).table(shown, options)
        every = pl.DataFrame({"slice": np.arange(slices.size)})
        return every.join(chosen, on="slice", how="left", maintain_order="left")

    return _from_points(frame, y_true, y_score, thresholds, options, table, MOST_POINTS_TRIED)


def _is_outcome(metric: Metric) -> bool:
    """Whether it is one of the counts that every curve has already."""
    return metric.name in OUTCOMES and metric.is_binary and metric.computes(metric.name)


def _metrics(options: Options) -> list[Metric]:
    metrics = options.metrics_or("precision", "recall", "fpr")
    check_label_metrics(metrics, multilabel=False)
    return metrics


def _from_points(
    frame: Frame,
    y_true: Columns,
    y_score: Scores,
    thresholds: Thresholds,
    options: Options,
    table: Callable[[Points, Slices], pl.DataFrame],
    most_points: int,
) -> Frame:
    span = (0, 1) if isinstance(thresholds, Integral) else None
    scores = ScoreColumns.read(frame, y_true, y_score, options, span)
    levels, places = None if thresholds is None else _levels(thresholds), scores.reported()
    width = 0 if levels is None else len(levels) * len(places)
    check_limit(width, most_points, "points", "pass fewer `thresholds`")

    def run(cells: pl.DataFrame, slices: Slices) -> pl.DataFrame:
        if levels is None:
            points = (_at_every_score(cells, slices, place) for place in places)
        else:
            parts = zip(scores.of_each_class(cells, slices), places, strict=True)
            points = (_at_levels(*part, levels, scores.scored[place]) for part, place in parts)
        return scores.stacked([table(each, slices) for each in points], slices)

    def every_run(cells: pl.DataFrame, slices: Slices) -> pl.DataFrame:
        check_limit(slices.size * width, most_points, "points", "pass fewer `thresholds`")
        return in_runs(cells, slices, width, run)

    def derive(counted: pl.DataFrame) -> pl.DataFrame:
        given = merge_ties(counted) if levels is None else counted
        cells = scores.clean(given)
        return per_slice(cells, given, scores.selection, lambda slices: every_run(cells, slices))

    if levels is None:
        scores.gather(scores.reported())
        return finish(scores.selection.read(frame), derive)
    return finish(scores.count_bins(frame, lambda scored: _bin(scored, levels)), derive)


def _levels(thresholds: int | Sequence[float]) -> Array:
    """The thresholds, falling."""
    if isinstance(thresholds, Integral):
        check_whole("thresholds", thresholds, least=2, most=MOST_THRESHOLDS)
        return np.arange(int(thresholds))[::-1] / (int(thresholds) - 1)
    return np.unique(as_numbers("thresholds", thresholds))[::-1]


def _bin(scored: Scored, levels: Array) -> pl.Expr:
    """How many distinct thresholds the score meets."""
    edges = pl.Series(np.unique(scored.rounded(levels)))
    return scored.score.cast(pl.Float64).bin_intervals(edges, labels=False)


def _at_levels(cells: pl.DataFrame, slices: Slices, levels: Array, scored: Scored) -> Points:
    edges, place = np.unique(scored.rounded(levels), return_inverse=True)
    width = len(edges) + 1
    index = (slices.ids * 2 + cells["truth"].to_numpy()) * width + cells["bin"].to_numpy()

    def counts(name: str) -> Counts:
        bins = sum_by(index, cells[name].to_numpy(), slices.size * 2 * width).reshape(-1, 2, width)
        below = np.cumsum(bins, axis=2)[:, :, place]
        above = np.cumsum(bins[:, :, ::-1], axis=2)[:, :, ::-1][:, :, place + 1]
        sides = above[:, 1], above[:, 0], below[:, 1], below[:, 0]
        return {outcome: side.ravel() for outcome, side in zip(OUTCOMES, sides, strict=True)}

    return Points(
        np.repeat(np.arange(slices.size), len(levels)),
        np.tile(levels, slices.size),
        counts("weight" if "weight" in cells else "n"),
        counts("weight_sq") if "weight_sq" in cells else None,
    )


def _at_every_score(rows: pl.DataFrame, slices: Slices, place: int) -> Points:
    ranked, squares = Ranked.of(rows, slices, place).weighty(), None
    if "weight_sq" in rows and ranked.weight_sq is not None:
        *_, squares = replace(ranked, weight=np.maximum(ranked.weight_sq, 1e-300)).curve()
    return Points(*ranked.curve(), squares)
