"""How a method has the rows reduced: for some metrics, for a curve, or into bins of scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from polars_clfmetrics.arrays import BLOCK, blocks
from polars_clfmetrics.evaluation.loss_sums import loss_products, loss_sums, weighted
from polars_clfmetrics.inputs.checks import Check
from polars_clfmetrics.inputs.columns import Inputs
from polars_clfmetrics.inputs.reduction import FEW_MODELS, Reduction
from polars_clfmetrics.inputs.scores import ScoreColumns, Scored, Span, as_array
from polars_clfmetrics.kernels.group import count
from polars_clfmetrics.kernels.spill import SpillPlan
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.metrics.losses import Loss
from polars_clfmetrics.metrics.metric import Reads
from polars_clfmetrics.metrics.score_kinds import reading_scores, score_span
from polars_clfmetrics.reserved import CLASS, WEIGHTS
from polars_clfmetrics.values import as_literal, exact_values

_UNFITTED = "unfitted"


def for_metrics(
    metrics: Sequence[Metric], inputs: Inputs, *, keeps_rows: bool = False
) -> Reduction:
    """Labels are counted and losses add up as the rows stream by. For the rest, rows are kept.

    With `keeps_rows` they always are, and never spilled, as a search among them needs.
    """
    for model in inputs.roles.models:
        for metric in metrics:
            metric.check(inputs.available(model.name))
    of_scores, columns = reading_scores(metrics), _Needs(inputs)
    checks: list[Check] = []
    for name, scores in inputs.scores.items():
        # A missing score can count as a wrong prediction, but it has no rank and no loss.
        checks.append(scores.check(score_span(of_scores), is_prediction=not of_scores))
        if scores.positive is not None:
            scores.index_of()  # refused if it is not scored, whether or not a metric reads it
        rules = {
            "one class": scores.one_class_check,
            "distribution": scores.sum_check,
            "finite": scores.finite_check,
        }
        for metric in of_scores:
            checks += [
                rules[rule](metric.name) for rule in metric.row_rules(inputs.available(name))
            ]
            for index in metric.indices(scores):
                _ADDERS[metric.reads](columns, metric, scores, index)
    return columns.reduction([*{check.column: check for check in checks}.values()], keeps_rows)


@dataclass
class _Needs:
    """What the score metrics of a call need of each row. Each method adds that of one class."""

    inputs: Inputs
    keys: dict[str, pl.Expr] = field(default_factory=dict)
    sums: dict[str, pl.Expr] = field(default_factory=dict)
    # The names of the columns that are sorted, read a row at a time, and fitted to.
    ranked: list[str] = field(default_factory=list)
    by_row: list[str] = field(default_factory=list)
    fitted: list[str] = field(default_factory=list)
    # Each metric's loss under each model, by the name of its column.
    rival_losses: dict[Metric, dict[str, pl.Expr]] = field(default_factory=dict)

    def add_order(self, _: Metric, scores: ScoreColumns, index: int | None) -> None:
        self.keys |= scores.truth_and_score(index)
        self.ranked.append(scores.column("score", index))

    def add_pairs(self, metric: Metric, scores: ScoreColumns, index: int | None) -> None:
        self.keys[scores.column("class", None)] = scores.true_index()
        self.add_order(metric, scores, index)

    def add_scores(self, _: Metric, scores: ScoreColumns, index: int | None) -> None:
        self.keys |= scores.truth_and_score(index)
        self.by_row.append(scores.column("score", index))

    def add_quantiles(self, metric: Metric, scores: ScoreColumns, index: int | None) -> None:
        self.add_order(metric, scores, index)
        self.add_scores(metric, scores, index)

    def add_log_odds(self, metric: Metric, scores: ScoreColumns, index: int | None) -> None:
        self.add_scores(metric, scores, index)
        self.fitted.append(scores.column("score", index))

    def add_losses(self, metric: Loss, scores: ScoreColumns, index: int | None) -> None:
        measures, name = self.inputs.weights.columns, scores.column(metric.name, index)
        truth, score = scores.truth_and_score(index).values()
        loss = metric.of_row(scores.loss_terms(index)).cast(pl.Float64)
        self.sums[name] = weighted(loss, measures)
        if self.inputs.options.confidence is not None:
            self.keys[scores.column("truth", index)] = truth
            self.sums |= loss_sums(name, loss, score, measures)
            # The products of every two classes' losses, or of many models', are too many.
            if metric.is_averaged or len(self.inputs.scores) > FEW_MODELS:
                self.by_row.append(name)
            else:
                self.rival_losses.setdefault(metric, {})[name] = loss
        elif metric.needs_support and index is not None:
            self.sums[scores.column("support", index)] = weighted(truth.cast(pl.Int64), measures)

    def reduction(self, checks: Sequence[Check], keeps_rows: bool) -> Reduction:
        inputs, keys, sums, spill_plan, remarks = self.inputs, self.keys, self.sums, None, {}
        for losses in self.rival_losses.values():
            sums |= loss_products(losses, inputs.weights.columns)
        if (self.ranked or self.by_row) and not keeps_rows:
            reads_rows = self.by_row or inputs.options.confidence is not None
            spill_plan = SpillPlan(
                [*dict.fromkeys(self.ranked)], self.by_row if reads_rows else None
            )
        if self.fitted:
            keys[_UNFITTED] = pl.any_horizontal(
                (keys[s] == 0) | (keys[s] == 1) for s in self.fitted
            )
            remarks[_UNFITTED] = "the calibration fit leaves out a score of exactly 0 or 1 in %s"
        keeps_rows |= spill_plan is not None
        return Reduction(
            inputs, checks, keys, sums, keeps_rows, spill_plan=spill_plan, remarks=remarks
        )


_ADDERS: dict[Reads, Callable[[_Needs, Any, ScoreColumns, int | None], None]] = {
    "order": _Needs.add_order,
    "pairs": _Needs.add_pairs,
    "scores": _Needs.add_scores,
    "log-odds": _Needs.add_log_odds,
    "quantiles": _Needs.add_quantiles,
    "losses": _Needs.add_losses,
}


def for_ranking(span: Span | None, inputs: Inputs, *, may_spill: bool = True) -> Reduction:
    """The rows of each reported class, whole."""
    (scores,) = inputs.scores.values()
    indices = scores.reported()
    keys = {name: expr for i in indices for name, expr in scores.truth_and_score(i).items()}
    spill_plan = SpillPlan([scores.column("score", i) for i in indices]) if may_spill else None
    return Reduction(inputs, [scores.check(span)], keys, keeps_rows=True, spill_plan=spill_plan)


def for_bins(
    bin_of: Callable[[Scored], pl.Expr],
    span: Span | None,
    inputs: Inputs,
    *,
    sum_scores: bool,
    bounds: Sequence[float],
) -> Reduction:
    """Each row counts once for each reported class, keyed by `truth`, `bin` and perhaps `CLASS`.

    `sum_scores` adds `score`, the weighted sum of the scores. See `Reduction` for `bounds`.
    """
    (scores,) = inputs.scores.values()
    indices, checks = scores.reported(), [scores.check(span)]
    scored = [scores.scored[index] for index in indices]
    if len(scored) == 1:
        total = weighted(scored[0].score.cast(pl.Float64), inputs.weights.columns)
        keys = {"truth": scored[0].truth, "bin": bin_of(scored[0])}
        return Reduction(
            inputs, checks, keys, {"score": total} if sum_scores else {}, bounds=bounds
        )

    is_all = [*indices] == [*range(len(scores.scored))]
    keys = {
        "truth": pl.concat_arr(one.truth for one in scored),
        "scores": scores.matrix if is_all else as_array([(s.score, s.dtype) for s in scored]),
    }
    if not inputs.labels.multilabel:
        # Only a stray class is left to report. The others as keys would square the cells.
        first = as_literal(exact_values(scores.classes)[0], scores.classes.dtype)
        is_stray = scores.true_index().is_null()
        keys["y_true"] = pl.when(is_stray).then(inputs.labels.truth.expr).otherwise(first)
    # Until the rows are spread over the classes, `score` is what each score is multiplied by.
    sums = {"score": weighted(pl.lit(1, pl.Float64), inputs.weights.columns)} if sum_scores else {}
    classes = pl.lit(list(range(len(scored))), pl.Array(pl.Int32, len(scored))).alias(CLASS)
    # Each class meets its edges in its own precision.
    bins = pl.coalesce(
        pl.when(pl.col(CLASS).is_in([i for i, one in enumerate(scored) if one.dtype == dtype]))
        .then(bin_of(Scored(pl.col("truth"), pl.col("scores"), dtype)))
        for dtype in {one.dtype for one in scored}
    )  # fmt: skip

    def spread(rows: pl.DataFrame) -> pl.DataFrame:
        if rows["scores"].has_nulls():  # each must become as many rows as the others do
            blank = pl.lit([None] * len(scored), rows["scores"].dtype)
            rows = rows.with_columns(pl.col("scores").fill_null(blank))
        # A few rows at a time, as each becomes a row for every class.
        parts = [rows[block].lazy() for block in blocks(len(rows), 8 * BLOCK // len(scored) + 1)]
        stacked = pl.concat(parts or [rows.lazy()]).with_columns(classes)
        stacked = stacked.explode("truth", "scores", CLASS)
        stacked = stacked.with_columns(pl.col(*sums) * pl.col("scores")) if sums else stacked
        cells = count(stacked.with_columns(bin=bins).drop("scores"), [*WEIGHTS, *sums])
        return cells.collect(engine="in-memory")  # this is a callback; see `threads`

    return Reduction(inputs, checks, keys, sums, spread=spread, bounds=bounds)
