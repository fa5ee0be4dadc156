"""Reading the user's conditions."""

import polars as pl

from polars_clfmetrics.counting.nans import nan_as_null
from polars_clfmetrics.errors import InputError, listing
from polars_clfmetrics.expressions import Schema, dtype_of, operands


def as_condition(condition: pl.Expr | str) -> pl.Expr:
    if isinstance(condition, pl.Expr):
        return condition
    if not isinstance(condition, str):
        raise InputError(f"a condition must be an expression or SQL, got {condition!r}")
    try:
        expr = pl.sql_expr(condition)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"cannot read {condition!r} as an SQL condition: {error}") from error
    if not expr.meta.undo_aliases().meta.eq(expr):  # SQL reads a stray last word as a name
        raise InputError(f"the SQL condition {condition!r} ends in a word that means nothing")
    return expr


def check_comparisons(condition: pl.Expr, schema: Schema) -> None:
    """In SQL `day > 2024-01-31` subtracts, and Polars would compare the date with 1992."""
    parts = operands(condition)
    dtypes = [dtype_of(part, pl.LazyFrame(schema=schema)) for part in parts]
    has_date = any(dtype in (pl.Date, pl.Datetime) for dtype in dtypes)
    for part, dtype in zip(parts, dtypes, strict=True) if has_date else ():
        if dtype == pl.String and (names := part.meta.root_names()):
            raise InputError(
                f"{listing(names)} is compared with a date, but holds text; "
                f"in SQL, write DATE({names[0]})"
            )
        if dtype and (dtype.is_numeric() or dtype == pl.String):
            raise InputError(
                f"{listing(condition.meta.root_names())} is compared with a number or text, but "
                "holds dates; in SQL, write a date as DATE '2024-01-31'"
            )
    for part, dtype in zip(parts, dtypes, strict=True):
        if dtype in (pl.Boolean, None):
            check_comparisons(part, schema)


def kept_by(where: pl.Expr, schema: Schema) -> pl.Expr:
    """A filter that is safe to apply: dates meet dates, and a NaN meets no bound."""
    check_comparisons(where, schema)
    return nan_as_null(where, schema)
