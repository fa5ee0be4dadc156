"""A metric as a scalar aggregation, for any context in which Polars evaluates expressions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, divide, nullable
from polars_clfmetrics.counting.classes import choose_positive
from polars_clfmetrics.counting.columns import Selection, as_expr
from polars_clfmetrics.errors import InputError, plural
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Column, Options
from polars_clfmetrics.scores import losses
from polars_clfmetrics.scores.columns import Scored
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
            scored = Scored(exprs["y_true"] == 1, *columns["y_pred"])
            return _from_sums(exprs["y_true"], scored, selection, metric, dtype)
        return _from_rows(exprs, names, metric, options, dtype)

    return pl.pipe_with_dtype(read, build).alias(metric.name)


def _takes_sums(metric: Metric, dtypes: Sequence[pl.DataType], options: Options) -> bool:
    plain = options.nulls == "raise" and options.positive is None and options.labels is None
    whole = [dtype.is_integer() or dtype == pl.Boolean for dtype in dtypes]
    if metric.scope == "loss":
        return plain and whole == [True, False] and dtypes[1].is_float()
    return plain and whole == [True, True] and (metric.is_binary or metric.scope == "rows")


def _from_sums(
    y: pl.Expr, p: Scored, selection: Selection, metric: Metric, dtype: pl.DataType
) -> pl.Expr:
    """The common cases stream: a few sums for each group, and Python sees only those."""
    labels = [y] if metric.reads_scores else [y, p.score]
    sums = {"rows": y.len(), "y_true": y.null_count(), "y_pred": p.score.null_count()}
    if metric.scope == "rows":
        sums["right"] = (y == p.score).sum()
    else:
        # The ends and a count of zeros tell 0/1 from -1/1, and both from anything else.
        sums["zero"] = pl.any_horizontal(label == 0 for label in labels).sum()
        sums["low"] = pl.min_horizontal(label.min() for label in labels)
        sums["high"] = pl.max_horizontal(label.max() for label in labels)
    if metric.is_binary:
        predicted = p.score == 1
        sums |= {
            "true": p.truth.sum(),
            "predicted": predicted.sum(),
            "tp": (p.truth & predicted).sum(),
        }
    elif metric.reads_scores:
        sums["y_pred"] += p.score.is_nan().sum()
        sums["outside"] = (~p.score.is_between(0, 1)).sum()
        sums["loss"] = losses.loss(metric, losses.of_class(p)).sum()

    def evaluate(parts: Sequence[pl.Series]) -> pl.Series:
        found = {
            name: part.to_numpy().astype(float) for name, part in zip(sums, parts, strict=True)
        }
        _check_sums(found, selection)
        if metric.reads_scores:
            return nullable(metric.name, divide(found["loss"], found["rows"]))
        if metric.is_binary:
            tp, fn, fp = found["tp"], found["true"] - found["tp"], found["predicted"] - found["tp"]
            counts = {"tp": tp, "fp": fp, "fn": fn, "tn": found["rows"] - tp - fp - fn}
        else:
            counts = {"right": found["right"], "wrong": found["rows"] - found["right"]}
        values = {metric.name: apply(counts, [metric.formula])[0]}
        return as_columns(values, {}, selection.options.zero_division)[0].cast(dtype)

    return pl.map_batches(list(sums.values()), evaluate, dtype, is_elementwise=True)


def _check_sums(found: dict[str, Array], selection: Selection) -> None:
    faults = {"y_true": "is null or NaN", "y_pred": "is null or NaN"}
    faults["outside"] = "has a probability outside [0, 1]"
    for name, fault in faults.items():
        if name in found and found[name].any():
            subject = selection.subjects.get(name, selection.subjects["y_pred"])
            way_out = "correct them" if name == "outside" else 'pass nulls="drop" to leave them out'
            rows = plural(int(found[name].max()), "row")
            raise InputError(f"{subject} {fault} in {rows} of a group; {way_out}")
    if "zero" in found:
        ends = np.union1d(found["low"], found["high"])
        seen = {*map(int, ends[~np.isnan(ends)]), *([0] if found["zero"].any() else [])}
        choose_positive(None, sorted(seen), [], pl.Int64())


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
