"""A metric as a scalar aggregation, for any context in which Polars evaluates expressions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from polars_clfmetrics.counting.classes import choose_positive
from polars_clfmetrics.counting.columns import Selection, as_expr
from polars_clfmetrics.errors import InputError, plural
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Column, Options
from polars_clfmetrics.scores.summary import score_summary
from polars_clfmetrics.tables.estimate import as_columns
from polars_clfmetrics.tables.evaluate import apply
from polars_clfmetrics.tables.report import summary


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
        source = pl.LazyFrame(schema={name: d for name, (_, d) in zip(read, typed, strict=True)})
        selection = Selection(source, options)
        columns = {role: selection.column(role, expr) for role, expr in inputs.items()}
        names = {role: selection.name_of(expr) for role, expr in inputs.items()}
        # A dry run gives the dtype, and raises what the schema shows.
        empty = pl.DataFrame(schema={role: dtype for role, (_, dtype) in columns.items()})
        dtype = _summarise(empty.with_columns(group=0), names, metric, options).dtypes[-1]
        exprs = {role: expr for role, (expr, _) in columns.items()}
        if _takes_sums(metric, empty.dtypes, options):
            return _from_sums(exprs["y_true"], exprs["y_pred"], selection, metric, dtype)
        return _from_rows(exprs, names, metric, options, dtype)

    return pl.pipe_with_dtype(read, build).alias(metric.name)


def _takes_sums(metric: Metric, dtypes: Sequence[pl.DataType], options: Options) -> bool:
    plain = options.nulls == "raise" and options.positive is None and options.labels is None
    whole = len(dtypes) == 2 and all(d.is_integer() or d == pl.Boolean for d in dtypes)
    return plain and whole and (metric.is_binary or metric.scope == "rows")


def _from_sums(
    y: pl.Expr, p: pl.Expr, selection: Selection, metric: Metric, dtype: pl.DataType
) -> pl.Expr:
    """The common case streams: a few sums for each group, and Python sees only those."""
    flags = {"y_true": y.is_null(), "y_pred": p.is_null()}
    sums = {"rows": y.len()}
    if metric.is_binary:
        flags |= {"true": y == 1, "predicted": p == 1, "tp": (y == 1) & (p == 1)}
        flags |= {"zero": (y == 0) | (p == 0)}
        sums |= {
            "low": pl.min_horizontal(y.min(), p.min()),
            "high": pl.max_horizontal(y.max(), p.max()),
        }
    else:
        flags |= {"right": y == p}
    sums |= {name: flag.sum() for name, flag in flags.items()}

    def evaluate(parts: Sequence[pl.Series]) -> pl.Series:
        found = {
            name: part.to_numpy().astype(float) for name, part in zip(sums, parts, strict=True)
        }
        for role in ("y_true", "y_pred"):
            if found[role].any():
                raise InputError(
                    f"{selection.subjects[role]} is null or NaN in "
                    f"{plural(int(found[role].max()), 'row')} of a group; "
                    'pass nulls="drop" to leave them out'
                )
        if metric.is_binary:
            ends = np.concatenate([found["low"], found["high"]])
            seen = {
                *pl.Series(ends).drop_nans().unique().cast(pl.Int128),
                *([0] if found["zero"].any() else []),
            }
            choose_positive(None, sorted(seen), [], pl.Int64())
            tp, fn, fp = found["tp"], found["true"] - found["tp"], found["predicted"] - found["tp"]
            counts = {"tp": tp, "fp": fp, "fn": fn, "tn": found["rows"] - tp - fp - fn}
        else:
            counts = {"right": found["right"], "wrong": found["rows"] - found["right"]}
        values = {metric.name: apply(counts, [metric.formula])[0]}
        return as_columns(values, {}, selection.options.zero_division)[0].cast(dtype)

    return pl.map_batches(list(sums.values()), evaluate, dtype, is_elementwise=True)


def _from_rows(
    exprs: dict[str, pl.Expr],
    names: dict[str, str],
    metric: Metric,
    options: Options,
    dtype: pl.DataType,
) -> pl.Expr:
    """Hand all the groups' rows to the frame method at once, as slices."""

    def evaluate(parts: Sequence[pl.Series]) -> pl.Series:
        (groups,) = parts
        rows = groups.rename("row").to_frame().with_row_index("group").explode("row").unnest("row")
        table = _summarise(rows, names, metric, options)
        values = pl.repeat(None, len(groups), dtype=dtype, eager=True)
        return values.scatter(table["group"], table[metric.name]) if table.height else values

    # `first` keeps the call among the groups. Without it, `over` would copy each list to every row.
    return pl.map_batches(
        [pl.struct(expr.alias(role) for role, expr in exprs.items()).implode()],
        evaluate,
        dtype,
        is_elementwise=True,
    ).first()


def _summarise(
    rows: pl.DataFrame, names: dict[str, str], metric: Metric, options: Options
) -> pl.DataFrame:
    # Aliased, so that an error names the user's column.
    columns = {role: pl.col(role).alias(name) for role, name in names.items()}
    options = replace(options, by="group", weight=columns.get("weight"), count=columns.get("count"))
    method = score_summary if metric.reads_scores else summary
    return method(rows, columns["y_true"], columns["y_pred"], options)
