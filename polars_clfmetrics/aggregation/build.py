"""Choosing how a metric is aggregated, once the dtypes of its inputs are known."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_clfmetrics.aggregation.gathered import from_rows, summarise
from polars_clfmetrics.aggregation.sums import from_sums
from polars_clfmetrics.counting.columns import Selection, as_expr, check_stored_counts
from polars_clfmetrics.errors import InputError
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Column, Options

# Each class costs a few passes over the rows.
_MOST_SUMMED_CLASSES = 30


def aggregation(y_true: pl.Expr, y_pred: Column, metric: Metric, options: Options) -> pl.Expr:
    if metric.is_averaged and metric.needs != "multilabel" and options.labels is None:
        raise InputError(
            f"{metric.name!r} needs `labels` as an expression, "
            "so that every group and window averages the same classes"
        )
    options = replace(options, metrics=[metric])
    given = {"y_true": y_true, "y_pred": y_pred, "weight": options.weight, "count": options.count}
    inputs = {role: as_expr(role, column) for role, column in given.items() if column is not None}
    if any(expr.meta.has_multiple_outputs() for expr in inputs.values()):
        raise InputError("a metric expression takes one column each, named and not selected")
    read = list(dict.fromkeys(name for expr in inputs.values() for name in expr.meta.root_names()))

    def build(typed: Sequence[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
        (_, row), *own = typed
        assert isinstance(row, pl.Struct)
        check_stored_counts(row.to_schema(), read)
        source = pl.LazyFrame(schema={name: d for name, (_, d) in zip(read, own, strict=True)})
        selection = Selection(source, options)
        columns = {role: selection.column(role, expr) for role, expr in inputs.items()}
        names = {role: selection.name_of(expr) for role, expr in inputs.items()}
        # A dry run gives the dtype, and raises what the schema shows.
        empty = pl.DataFrame(schema={role: dtype for role, (_, dtype) in columns.items()})
        dtype = summarise(empty.with_columns(group=0), names, metric, options).dtypes[-1]

        exprs = {role: expr for role, (expr, _) in columns.items()}
        every_row = _every_row(list(exprs.values()), source.collect_schema())
        if _takes_sums(metric, empty.dtypes, options):
            return from_sums(source, inputs, every_row, metric, options, dtype)
        if every_row is not None:
            exprs["y_true"] = pl.when(every_row).then(exprs["y_true"])
        # Pairs of single labels repeat, so a window need not keep a copy of its rows.
        repeats = not metric.reads_scores and len(inputs) == 2 and not empty.dtypes[0].is_nested()
        return from_rows(exprs, names, metric, options, dtype, counted=repeats)

    # A table of counts is known by its other columns, which a struct of them all shows.
    others = pl.struct(pl.all() if {"y_true", "y_pred"} & {*read} else pl.lit(0))
    return pl.pipe_with_dtype([others, *read], build).alias(metric.name)


def _takes_sums(metric: Metric, dtypes: Sequence[pl.DataType], options: Options) -> bool:
    if any(dtype.is_nested() for dtype in dtypes):
        return False
    if metric.is_averaged:
        return metric.scope == "class" and len(options.labels or ()) <= _MOST_SUMMED_CLASSES
    return metric.scope in ("class", "rows", "loss")


def _every_row(inputs: Sequence[pl.Expr], schema: pl.Schema) -> pl.Expr | None:
    """True in each row, if an input may be a single value. Alone in a sum, that is one row."""
    if all(expr.meta.is_length_preserving(schema=schema) for expr in inputs):
        return None
    columns = [expr for expr in inputs if not expr.meta.is_scalar(schema=schema)]
    if not columns:
        return pl.repeat(True, pl.len())
    return pl.all_horizontal(column.is_null().is_not_null() for column in columns)
