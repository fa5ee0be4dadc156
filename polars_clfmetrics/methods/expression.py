"""Metrics as scalar aggregations: from sums where a few will do, and otherwise from the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from polars_clfmetrics.errors import InputError
from polars_clfmetrics.inputs.checks import check_stored_counts
from polars_clfmetrics.inputs.columns import Inputs, Model, Roles
from polars_clfmetrics.inputs.fields import Binder, as_expr
from polars_clfmetrics.methods.expression_sums import from_sums
from polars_clfmetrics.methods.summary import summary
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Column, Options
from polars_clfmetrics.sources.frames import FrameSource

# A larger group is counted faster by the frame method's kernel.
_LONGEST_WINDOW = 500_000


def aggregation(y_true: pl.Expr, y_pred: Column, metric: Metric, options: Options) -> pl.Expr:
    metric.check_as_expression(options.labels)
    options = replace(options, metrics=[metric])
    by_role = {"y_true": y_true, "y_pred": y_pred, "weight": options.weight, "count": options.count}
    inputs = {role: as_expr(role, column) for role, column in by_role.items() if column is not None}
    if any(expr.meta.has_multiple_outputs() for expr in inputs.values()):
        raise InputError("a metric expression takes one column each, named and not selected")
    read = list(dict.fromkeys(name for expr in inputs.values() for name in expr.meta.root_names()))

    def build(typed: Sequence[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
        (_, row), *columns = typed
        assert isinstance(row, pl.Struct)
        check_stored_counts(row.to_schema(), read)
        source = pl.LazyFrame(schema={name: d for name, (_, d) in zip(read, columns, strict=True)})
        binder = Binder(source)
        fields = {role: binder.field(role, expr) for role, expr in inputs.items()}
        dtype, model = (
            metric.dtype(is_weighted=options.weight is not None),
            model_for(metric, y_pred),
        )

        exprs = {role: field.expr for role, field in fields.items()}
        every_row = _every_row(list(exprs.values()), source.collect_schema())
        is_flat = not any(field.dtype.is_nested() for field in fields.values())
        if is_flat and metric.is_summed(len(options.labels or ())):
            roles = Roles(y_true, [model])
            return from_sums(Inputs.bind(source, roles, options), every_row, metric, dtype)
        if every_row is not None:
            exprs["y_true"] = pl.when(every_row).then(exprs["y_true"])
        # Pairs of single labels repeat, so a window need not keep a copy of its rows.
        repeats = model.y_score is None and len(inputs) == 2 and is_flat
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


def from_rows(
    exprs: Mapping[str, pl.Expr],
    names: Mapping[str, str],
    metric: Metric,
    options: Options,
    dtype: pl.DataType,
    *,
    counted: bool,
) -> pl.Expr:
    """With `counted`, a group that may be a window hands over only its distinct rows.

    Windows overlap, so their rows together can be far more than the frame's.
    """

    def values_of(groups: pl.Series, *, has_counts: bool) -> pl.Series:
        rows = groups.rename("row").to_frame().with_row_index("group").explode("row").unnest("row")
        values = pl.repeat(None, len(groups), dtype=dtype, eager=True)
        if rows.is_empty():
            return values
        if has_counts:
            table = _summarise(rows.unnest("cell"), {**names, "count": "count"}, metric, options)
        else:
            table = _summarise(rows, names, metric, options)
        return values.scatter(table["group"], table[metric.name]) if table.height else values

    def evaluate(parts: Sequence[pl.Series]) -> pl.Series:
        values = values_of(parts[0], has_counts=False)
        return values.fill_null(values_of(parts[1], has_counts=True)) if counted else values

    row = pl.struct(expr.alias(role) for role, expr in exprs.items())
    lists = [row.implode()]
    if counted:
        whole = pl.when(row.len() > _LONGEST_WINDOW).then(row.len()).otherwise(0)
        cells = row.slice(whole).alias("cell").value_counts(name="count")
        lists = [row.slice(0, whole).implode(), cells.implode()]
    # `first` keeps the call among the groups. Without it, `over` would copy each list to every row.
    return pl.map_batches(lists, evaluate, dtype, is_elementwise=True).first()


def _summarise(
    rows: pl.DataFrame, names: Mapping[str, str], metric: Metric, options: Options
) -> pl.DataFrame:
    # Aliased, so that an error names the user's column.
    columns = {role: pl.col(role).alias(name) for role, name in names.items()}
    options = replace(options, by="group", weight=columns.get("weight"), count=columns.get("count"))
    return summary(
        FrameSource[pl.DataFrame](rows),
        columns["y_true"],
        model_for(metric, columns["y_pred"]),
        options,
    )


def model_for(metric: Metric, column: Column) -> Model:
    """An expression takes one column, which holds whatever its metric reads."""
    return Model(y_score=column) if metric.reads_scores else Model(y_pred=column)
