"""Reading the user's conditions."""

import re

import polars as pl

from polars_clfmetrics.errors import InputError
from polars_clfmetrics.expressions import Schema, dtype_of, operands
from polars_clfmetrics.inputs.nans import nan_as_null
from polars_clfmetrics.messages import listing


def as_condition(condition: pl.Expr | str) -> pl.Expr:
    if isinstance(condition, pl.Expr):
        return condition
    if not isinstance(condition, str):
        raise InputError(f"a condition must be an expression or SQL, got {condition!r}")
    try:
        expr = pl.sql_expr(condition)
    except pl.exceptions.PolarsError as error:
        dotted = re.search(r"[A-Za-z_]\w*\d\.\d\w*", condition)
        hint = f'; a name with a dot goes in double quotes, as "{dotted[0]}"' if dotted else ""
        raise InputError(f"cannot read {condition!r} as an SQL condition: {error}{hint}") from error
    if not expr.meta.undo_aliases().meta.eq(expr):  # SQL reads a stray last word as a name
        raise InputError(f"the SQL condition {condition!r} ends in a word that means nothing")
    return expr


def check_comparisons(condition: pl.Expr, schema: Schema) -> None:
    """In SQL `day > 2024-01-31` subtracts, and Polars would compare the date with 1992."""
    parts = operands(condition)
    dtypes = [dtype_of(part, pl.LazyFrame(schema=schema)) for part in parts]
    has_date = any(dtype in (pl.Date, pl.Datetime) for dtype in dtypes)
    for part, dtype in zip(parts, dtypes, strict=True) if has_date else ():
        is_zoned = isinstance(dtype, pl.Datetime) and dtype.time_zone not in (None, "UTC")
        if is_zoned and pl.Date in dtypes and (names := part.meta.root_names()):
            raise InputError(
                f"{listing(names)} has a time zone, and Polars would take the date beside it for "
                f"midnight in UTC; compare its own date, as with CAST({names[0]} AS DATE) in SQL, "
                "or .dt.date()"
            )
        if dtype == pl.String and (names := part.meta.root_names()):
            raise InputError(
                f"{listing(names)} is compared with a date, but holds text; "
                f"in SQL, write DATE({names[0]})"
            )
        if dtype and dtype.is_numeric() and (names := part.meta.root_names()):
            raise InputError(
                f"{listing(names)} is compared with a date, but holds numbers; "
                "store it as dates, or compare it with a number"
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


def kept(rows: pl.LazyFrame, where: pl.Expr | None) -> pl.LazyFrame:
    return rows if where is None else rows.filter(kept_by(where, rows.collect_schema()))
