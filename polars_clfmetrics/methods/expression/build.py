"""Choosing how a metric is aggregated, once the dtypes of its inputs are known."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_clfmetrics.errors import InputError, refusal
from polars_clfmetrics.inputs.checks import check_stored_counts
from polars_clfmetrics.inputs.columns import Inputs, Roles
from polars_clfmetrics.inputs.fields import Binder, as_expr
from polars_clfmetrics.methods.expression.gathered import from_rows, model_for
from polars_clfmetrics.methods.expression.sums import from_sums
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Column, Options


def aggregation(y_true: pl.Expr, y_pred: Column, metric: Metric, options: Options) -> pl.Expr:
    if metric.is_averaged and metric.averages and options.labels is None:
        raise refusal(
            "{!r} needs {labels} as an expression, "
            "so that every group and window averages the same classes",
            metric.name,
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
        binder = Binder(source)
        fields = {role: binder.field(role, expr) for role, expr in inputs.items()}
        # Counts keep the dtype of what they add up.
        is_whole = metric.is_count and not (metric.reads_labels and options.weight is not None)
        dtype = pl.Int64() if is_whole else pl.Float64()

        exprs = {role: field.expr for role, field in fields.items()}
        every_row = _every_row(list(exprs.values()), source.collect_schema())
        is_flat = not any(field.dtype.is_nested() for field in fields.values())
        if is_flat and metric.is_summed(len(options.labels or ())):
            roles = Roles(y_true, [model_for(metric, y_pred)])
            return from_sums(Inputs.of(source, roles, options), every_row, metric, dtype)
        if every_row is not None:
            exprs["y_true"] = pl.when(every_row).then(exprs["y_true"])
        # Pairs of single labels repeat, so a window need not keep a copy of its rows.
        repeats = not metric.reads_scores and len(inputs) == 2 and is_flat
        names = {role: binder.name_of(role, expr) for role, expr in inputs.items()}
        return from_rows(exprs, names, metric, options, dtype, counted=repeats)

    # A table of counts is known by its other columns, which a struct of them all shows.
    others = pl.struct(pl.all() if {"y_true", "y_pred"} & {*read} else pl.lit(0))
    return pl.pipe_with_dtype([others, *read], build).alias(metric.name)


def _every_row(inputs: Sequence[pl.Expr], schema: pl.Schema) -> pl.Expr | None:
    """True in each row, if an input may be a single value. Alone in a sum, that is one row."""
    if all(expr.meta.is_length_preserving(schema=schema) for expr in inputs):
        return None
    columns = [expr for expr in inputs if not expr.meta.is_scalar(schema=schema)]
    if not columns:
        return pl.repeat(True, pl.len())
    return pl.all_horizontal(column.is_null().is_not_null() for column in columns)
