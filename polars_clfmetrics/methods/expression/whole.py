"""Mean losses of a whole frame, as plain sums. Grouping rows by class would take twice as long."""

from collections.abc import Sequence

import polars as pl

from polars_clfmetrics.inputs.checks import check_stored_counts
from polars_clfmetrics.inputs.columns import Inputs
from polars_clfmetrics.methods.expression.sums import from_sums
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Frame
from polars_clfmetrics.reserved import SHARED
from polars_clfmetrics.threads import collect

_ONE = SHARED + "one"


def is_one_sum(inputs: Inputs, metrics: Sequence[Metric]) -> bool:
    options, given = inputs.options, inputs.given("y_pred")
    others = options.by, options.count, options.confidence, options.labels
    return (
        all(metric.reads_scores and metric.is_summed(0) for metric in metrics)
        and not (given.predictions or given.class_scores or given.multilabel or options.margins)
        and all(each is None for each in others)
        and options.nulls == "raise"
        and all(expr.meta.is_column() for _, expr in inputs.roles.named(options))
    )


def summed(frame: Frame, inputs: Inputs, metrics: Sequence[Metric]) -> Frame:
    read = [expr.meta.output_name() for _, expr in inputs.roles.named(inputs.options)]
    check_stored_counts(frame.collect_schema(), read)
    n = pl.col(_ONE).sum()
    values = {m.name: from_sums(inputs, None, m, pl.Float64(), n) for m in metrics}
    table = frame.lazy().with_columns(pl.lit(1, pl.Int64).alias(_ONE)).select(n=n, **values)
    # The optimizer pushes nothing through map_batches, so later steps cannot skip a check.
    table = table.map_batches(lambda row: row.filter(pl.col("n") > 0))
    return table if isinstance(frame, pl.LazyFrame) else collect(table)
