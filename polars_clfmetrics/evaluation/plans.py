"""How the rows are reduced: for some metrics, for ranking, or into bins of their scores."""

from collections.abc import Callable, Sequence

import polars as pl

from polars_clfmetrics.arrays import BLOCK, blocks
from polars_clfmetrics.evaluation.loss_sums import loss_products, loss_sums, weighted
from polars_clfmetrics.evaluation.members import Member, members
from polars_clfmetrics.inputs.checks import Check
from polars_clfmetrics.inputs.columns import Inputs
from polars_clfmetrics.inputs.reduction import FEW_MODELS, Reduction
from polars_clfmetrics.inputs.scores import Scored, Span, as_array
from polars_clfmetrics.kernels.group import count
from polars_clfmetrics.kernels.spill import Reading
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.metrics.score_kinds import OfScores
from polars_clfmetrics.reserved import CLASS, WEIGHTS
from polars_clfmetrics.values import as_literal, exact_values

_UNFITTED = "unfitted"


def for_metrics(
    metrics: Sequence[Metric], inputs: Inputs, *, is_searched: bool = False
) -> Reduction:
    """Labels are counted and losses add up as the rows stream by. For the rest, rows are kept."""
    for model in inputs.roles.models:
        for metric in metrics:
            metric.check(inputs.given(model.name))
    of_scores = [metric for metric in metrics if isinstance(metric, OfScores)]
    has_interval = inputs.options.confidence is not None
    ranked: list[str] = []
    by_row: list[str] = []
    span = (0, 1) if any(metric.needs_probabilities for metric in of_scores) else None
    checks: dict[str, Check] = {}
    keys: dict[str, pl.Expr] = {}
    sums: dict[str, pl.Expr] = {}
    fitted: dict[str, pl.Expr] = {}
    rival_losses: dict[Metric, dict[str, pl.Expr]] = {}
    for name, scores in inputs.scores.items():
        # A missing score can count as a wrong prediction, but it has no rank and no loss.
        given, needed = inputs.given(name), [scores.check(span, is_prediction=not of_scores)]
        if given.positive:
            scores.place_of()  # refused if it is not scored, whether or not a metric reads it
        for metric in of_scores:
            if given.multilabel and metric.needs_one_true_class(given):
                needed.append(scores.one_class_check(metric.name))
            if metric.needs_distribution(given):
                needed.append(scores.sum_check())
            if metric.is_paired:
                keys[Member(scores, None).column("place")] = scores.true_place()
            for member in members(metric, scores, given):
                columns, truth = member.truth_and_score(), member.column("truth")
                if metric.reads != "losses":
                    keys |= columns
                    (ranked if metric.needs_order else by_row).append(member.column("score"))
                    if metric.reads == "fits":
                        fitted[member.column("score")] = keys[member.column("score")]
                    continue
                column, loss = member.column(metric.name), member.loss(metric)
                sums[column] = weighted(loss, inputs.weights.columns)
                if has_interval:
                    keys[truth] = columns[truth]
                    sums |= loss_sums(
                        column, loss, columns[member.column("score")], inputs.weights.columns
                    )
                    # The products of every two classes' losses, or of many models', are too many.
                    if metric.is_averaged or len(inputs.scores) > FEW_MODELS:
                        by_row.append(column)
                    else:
                        rival_losses.setdefault(metric, {})[column] = loss
                elif (metric.label is not None or metric.is_weighted) and member.place is not None:
                    support = weighted(columns[truth].cast(pl.Int64), inputs.weights.columns)
                    sums[member.column("support")] = support
        checks |= {check.column: check for check in needed}
    for losses in rival_losses.values():
        sums |= loss_products(losses, inputs.weights.columns)
    reading = None
    if (ranked or by_row) and not is_searched:
        reading = Reading([*dict.fromkeys(ranked)], by_row if by_row or has_interval else None)
    keeps_rows = is_searched or reading is not None
    remarks = {}
    if fitted:
        keys[_UNFITTED] = pl.any_horizontal((s == 0) | (s == 1) for s in fitted.values())
        remarks[_UNFITTED] = "the calibration fit leaves out a score of exactly 0 or 1 in %s"
    return Reduction(
        inputs, [*checks.values()], keys, sums, keeps_rows, reading=reading, remarks=remarks
    )


def for_ranking(span: Span | None, inputs: Inputs, *, may_spill: bool = True) -> Reduction:
    """The rows of each reported class, whole."""
    (scores,) = inputs.scores.values()
    each = [Member(scores, place) for place in scores.reported()]
    keys = {name: expr for member in each for name, expr in member.truth_and_score().items()}
    reading = Reading([member.column("score") for member in each]) if may_spill else None
    return Reduction(inputs, [scores.check(span)], keys, keeps_rows=True, reading=reading)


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
    places, checks = scores.reported(), [scores.check(span)]
    scored = [scores.scored[place] for place in places]
    if len(scored) == 1:
        total = weighted(scored[0].score.cast(pl.Float64), inputs.weights.columns)
        keys = {"truth": scored[0].truth, "bin": bin_of(scored[0])}
        return Reduction(
            inputs, checks, keys, {"score": total} if sum_scores else {}, bounds=bounds
        )

    is_all = [*places] == [*range(len(scores.scored))]
    keys = {
        "truth": pl.concat_arr(each.truth for each in scored),
        "scores": scores.matrix if is_all else as_array([(s.score, s.dtype) for s in scored]),
    }
    if not inputs.labels.multilabel:
        # Only a stray class is left to report. The others as keys would square the cells.
        first = as_literal(exact_values(scores.classes)[0], scores.classes.dtype)
        is_stray = scores.true_place().is_null()
        keys["y_true"] = pl.when(is_stray).then(inputs.labels.truth.expr).otherwise(first)
    # Until the rows are spread over the classes, `score` is what each score is multiplied by.
    sums = {"score": weighted(pl.lit(1, pl.Float64), inputs.weights.columns)} if sum_scores else {}
    classes = pl.lit(list(range(len(scored))), pl.Array(pl.Int32, len(scored))).alias(CLASS)
    # Each class meets its edges in its own precision.
    bins = pl.coalesce(
        pl.when(pl.col(CLASS).is_in([i for i, each in enumerate(scored) if each.dtype == dtype]))
        .then(bin_of(Scored(pl.col("truth"), pl.col("scores"), dtype)))
        for dtype in {each.dtype for each in scored}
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
