"""Reading the user's conditions."""

import re
from collections.abc import Sequence

import polars as pl

from polars_clfmetrics.errors import InputError
from polars_clfmetrics.expressions import COMPARISONS, Schema, dtype_of, is_made_by, operands
from polars_clfmetrics.inputs.nans import nan_as_null
from polars_clfmetrics.inputs.zones import check_zones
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
    check_zones(condition, schema)
    _check_operands(condition, pl.LazyFrame(schema=schema))


def _check_operands(condition: pl.Expr, rows: pl.LazyFrame) -> None:
    parts = operands(condition)
    dtypes = [dtype_of(part, rows) for part in parts]
    if any(dtype in (pl.Date, pl.Datetime) for dtype in dtypes):
        _check_beside_dates(condition, dtypes)
    has_number = any(dtype is not None and dtype.is_numeric() for dtype in dtypes)
    if pl.String in dtypes and has_number and is_made_by(condition, *COMPARISONS):
        raise InputError(
            f"a condition on {listing(condition.meta.root_names())} compares text with a number; "
            "a value such as 03 is text, and goes in quotes, and a number does not"
        )
    for part, dtype in zip(parts, dtypes, strict=True):
        if dtype in (pl.Boolean, None):
            _check_operands(part, rows)


def _check_beside_dates(condition: pl.Expr, dtypes: Sequence[pl.DataType | None]) -> None:
    for part, dtype in zip(operands(condition), dtypes, strict=True):
        names = part.meta.root_names()
        if dtype == pl.String and names:
            raise InputError(
                f"{listing(names)} is compared with a date, but holds text; in SQL, write "
                f"DATE({names[0]}), or TIMESTAMP({names[0]}) if it has a time of day; the "
                "command reads text that ends in Z or an offset with --time-zone"
            )
        if dtype and dtype.is_numeric() and names:
            raise InputError(
                f"{listing(names)} is compared with a date, but holds numbers; "
                "store it as dates, or compare it with a number"
            )
        if dtype and (dtype.is_numeric() or dtype == pl.String):
            raise InputError(
                f"{listing(condition.meta.root_names())} is compared with a number or text, but "
                "holds dates; in SQL, write a date as DATE '2024-01-31'"
            )


def kept_by(where: pl.Expr, schema: Schema) -> pl.Expr:
    """A filter that is safe to apply: dates meet dates, and a NaN meets no bound."""
    check_comparisons(where, schema)
    return nan_as_null(where, schema)


def kept(rows: pl.LazyFrame, where: pl.Expr | None) -> pl.LazyFrame:
    return rows if where is None else rows.filter(kept_by(where, rows.collect_schema()))
