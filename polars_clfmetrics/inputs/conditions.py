"""Reading the user's conditions."""

import re

import polars as pl

from polars_clfmetrics.arrays import ROUNDING
from polars_clfmetrics.errors import InputError, notes, plural
from polars_clfmetrics.expressions import Schema, bounds_of, dtype_of, is_constant
from polars_clfmetrics.inputs.comparisons import check_expression, check_quotes, reads_no_column
from polars_clfmetrics.inputs.nans import nan_as_null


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
    check_quotes(expr)
    return expr


def check_condition(condition: pl.Expr, schema: Schema) -> None:
    """A plain TRUE or FALSE may stand for a filter. Any other constant is a slip."""
    check_expression(condition, schema)
    is_plain = condition.meta.is_literal() and dtype_of(condition, pl.LazyFrame()) == pl.Boolean
    if is_constant(condition) and not is_plain:
        raise reads_no_column(condition)


def kept_by(where: pl.Expr, schema: Schema) -> pl.Expr:
    """A filter that is safe to apply: like meets like, and a NaN meets no bound."""
    check_condition(where, schema)
    return nan_as_null(where, schema)


def at_bounds(figures: pl.DataFrame, condition: pl.Expr) -> pl.DataFrame:
    """With a figure put on its bound where only rounding parts them, as sums of weights do."""
    moved = []
    for name in {*condition.meta.root_names()}:
        if figures.schema[name] != pl.Float64 or name == "threshold":  # that one is a score
            continue
        figure = pl.col(name)
        for bound in bounds_of(name, condition):
            is_near = (pl.col(name) - bound).abs() < ROUNDING * abs(bound)
            figure = pl.when(is_near).then(bound).otherwise(figure)
        moved.append(figure.alias(name))
    return figures.with_columns(moved)


def kept(rows: pl.LazyFrame, where: pl.Expr | None) -> pl.LazyFrame:
    return rows if where is None else rows.filter(kept_by(where, rows.collect_schema()))


def lost_to_null(rows: pl.LazyFrame, where: pl.Expr) -> int:
    """How many rows the filter drops only because a value that it reads is null or NaN."""
    schema = rows.collect_schema()
    names = [*dict.fromkeys(where.meta.root_names())]
    lacking = [pl.col(name).is_null() for name in names]
    lacking += [pl.col(name).is_nan() for name in names if schema[name].is_float()]
    if not lacking:
        return 0
    # The first test lets Parquet's statistics rule out most row groups unread.
    lost = rows.filter(pl.any_horizontal(lacking), kept_by(where, schema).is_null())
    return int(lost.select(pl.len()).collect().item())


def note_lost(rows: int, where: pl.Expr) -> None:
    if rows:
        names = " or ".join(map(repr, dict.fromkeys(where.meta.root_names())))
        fault = "the filter left out %s where %s is null; to keep them, add a test with IS NULL"
        notes.info(fault, plural(rows, "row"), names)
