"""`best_threshold`: the row of a curve that best meets a goal."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import DIGITS, Array
from polars_clfmetrics.errors import Example, refusal
from polars_clfmetrics.evaluation.confusion.outcomes import Outcomes
from polars_clfmetrics.expressions import is_constant, is_row_wise
from polars_clfmetrics.inference.selection import at_chosen_thresholds, threshold_looks
from polars_clfmetrics.inputs.comparisons import check_expression, reads_no_column
from polars_clfmetrics.inputs.conditions import as_condition, at_bounds, check_condition, kept_by
from polars_clfmetrics.methods.curve import (
    Thresholds,
    beyond_counts,
    curve_metrics,
    from_points,
    points_table,
)
from polars_clfmetrics.metrics import Metric, find_metrics, without_bound
from polars_clfmetrics.options import Columns, Options, Scores
from polars_clfmetrics.pipeline.sample import Sample, design_of
from polars_clfmetrics.sources.frames import Out, Source

Goal: TypeAlias = str | Metric | pl.Expr
MOST_POINTS_TRIED = 100_000_000
_MERIT = "merit:"
_A_CONDITION = Example("pl.col('precision') >= 0.9", "'precision >= 0.9'")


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
            raise refusal("pass {maximize} or {minimize}, not both; constrain the other in {where}")
        given = next(goal for goal in (minimize, maximize, "f1") if goal is not None)
        if isinstance(given, Metric):
            goal = pl.col(given.name)
        elif isinstance(given, str) and given.replace(".", "").isidentifier():
            goal = pl.col(given)  # to SQL, f0.5 is no name
        else:
            goal = as_condition(given)
        if is_constant(goal):
            raise reads_no_column(goal)
        goal = goal.cast(pl.Float64)
        condition = pl.lit(True) if where is None else as_condition(where)
        return cls(
            goal if minimize is None else -goal,
            condition,
            [given] if isinstance(given, Metric) else [],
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
        points: Outcomes, metrics: Sequence[Metric], sample: Sample, tried: Array, own: Options
    ) -> pl.DataFrame:
        design = design_of(replace(sample.inputs, options=own))
        comparisons = tried[points.counts["slice"]] if own.confidence else 1.0
        found = at_chosen_thresholds(points, beyond_counts(metrics), design, bounded, comparisons)
        return points_table(points, found, own)

    def table(parts: Iterable[Outcomes], sample: Sample) -> pl.DataFrame:
        slices = sample.slices
        looks = np.ones(slices.size)
        if options.confidence:
            tried = (np.bincount(points.counts["slice"], minlength=slices.size) for points in parts)
            looks = threshold_looks(sum(tried, np.zeros(slices.size)), sample.units.rows())
        chosen = None
        for points in parts:  # they rise, and of equally good thresholds the highest wins
            found = pl.concat(
                [best_of(points, sample, looks), *([] if chosen is None else [chosen])]
            )
            chosen = found.sort(_MERIT, descending=True, maintain_order=True).unique(
                "slice", keep="first"
            )
        every = pl.DataFrame({"slice": np.arange(slices.size)})
        assert chosen is not None
        return every.join(chosen.drop(_MERIT), on="slice", how="left", maintain_order="left")

    def best_of(points: Outcomes, sample: Sample, looks: Array) -> pl.DataFrame:
        candidates = rows(points, needed, sample, looks, deciding)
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
        chosen = rows(points.take(best), shown, sample, looks, options)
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
