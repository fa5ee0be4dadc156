"""`require`: conditions that every row of a table must meet."""

from collections.abc import Sequence

import polars as pl

from polars_clfmetrics.counting.conditions import as_condition, kept_by
from polars_clfmetrics.errors import InputError, RequirementError, listing, plural
from polars_clfmetrics.expressions import is_row_wise
from polars_clfmetrics.metrics import is_metric

_MOST_LISTED = 20


def require(table: pl.DataFrame, conditions: Sequence[pl.Expr | str]) -> pl.DataFrame:
    if not conditions:
        raise InputError("require needs a condition, such as 'recall >= 0.8'")
    raise_failures([(table, failing_rows(table, condition), condition) for condition in conditions])
    return table


def raise_failures(checks: Sequence[tuple[pl.DataFrame, pl.DataFrame, pl.Expr | str]]) -> None:
    """From tables, their failing rows, and the conditions."""
    if lines := [line for check in checks for line in failure_lines(*check)]:
        rows = [
            failing.with_columns(failed_condition=pl.lit(describe(c))) for _, failing, c in checks
        ]
        raise RequirementError("\n".join(lines), pl.concat(rows, how="diagonal_relaxed"))


def failure_lines(
    table: pl.DataFrame, failing: pl.DataFrame, condition: pl.Expr | str
) -> list[str]:
    """What went wrong, in words; nothing if the condition is met."""
    if table.is_empty():
        return [f"{describe(condition)} fails, because the table has no rows"]
    if failing.is_empty():
        return []
    more = failing.height - _MOST_LISTED
    return [
        f"{describe(condition)} fails in {failing.height:,} of {plural(table.height, 'row')}:",
        *(f"  {_row(row)}" for row in _telling(failing, condition).iter_rows(named=True)),
        *([f"  and {more:,} more"] if more > 0 else []),
    ]


def failing_rows(table: pl.DataFrame, condition: pl.Expr | str) -> pl.DataFrame:
    """The rows where the condition is not known to hold."""
    # Polars holds that NaN >= 0.8, so NaN is made null. Aggregates such as min() skip nulls,
    # so a condition that aggregates fails if any value that it reads is missing.
    expr, known = as_condition(condition), table.with_columns(pl.selectors.float().fill_nan(None))
    if absent := [name for name in expr.meta.root_names() if name not in table.columns]:
        raise InputError(
            f"the condition {describe(condition)} reads {listing(absent)}, but the table has only "
            f"{listing(table.columns, 30)}" + "; add it to `metrics`" * is_metric(absent[0])
        )
    guarded = kept_by(expr, table.schema)
    verdicts = known.select(expr)
    if not verdicts.width or any(dtype not in (pl.Boolean, pl.Null) for dtype in verdicts.dtypes):
        raise InputError(f"the condition {describe(condition)} is not true or false; compare it")
    read = [] if is_row_wise(expr, known.schema) else expr.meta.root_names()
    holds = pl.all_horizontal(guarded, *(pl.col(c).is_not_null() for c in read))
    return table.filter(~known.with_columns(holds.fill_null(False).alias("holds"))["holds"])


def describe(condition: pl.Expr | str) -> str:
    return condition if isinstance(condition, str) else str(condition)


def _telling(failing: pl.DataFrame, condition: pl.Expr | str) -> pl.DataFrame:
    """The columns that identify a row, and those that the condition reads."""
    read = as_condition(condition).meta.root_names() or failing.columns
    names = [name for name, dtype in failing.schema.items() if name in read or not dtype.is_float()]
    return failing.select(pl.selectors.by_name(names)).head(_MOST_LISTED)


def _row(row: dict[str, object]) -> str:
    def shown(value: object) -> str:
        if isinstance(value, float):
            short = f"{value:.4g}"  # in full where rounding would make it look like the limit
            return short if len(short.strip("-0.")) >= 4 else repr(value)
        return "null" if value is None else repr(value) if isinstance(value, str) else str(value)

    return ", ".join(f"{name}={shown(value)}" for name, value in row.items())
