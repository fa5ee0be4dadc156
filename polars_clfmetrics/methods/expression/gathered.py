"""Any metric: all the groups' rows go to the frame method at once, as slices."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from polars_clfmetrics.inputs.columns import Model
from polars_clfmetrics.methods.summary import summary
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Column, Options
from polars_clfmetrics.sources.frames import FrameSource

# A larger group is counted faster by the frame method's kernel.
_LONGEST_WINDOW = 500_000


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
        FrameSource(rows), columns["y_true"], model_for(metric, columns["y_pred"]), options
    )


def model_for(metric: Metric, column: Column) -> Model:
    """An expression takes one column, which holds whatever its metric reads."""
    return Model(y_score=column) if metric.reads_scores else Model(y_pred=column)
