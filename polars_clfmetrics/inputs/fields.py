"""Turning the user's columns into expressions that are safe to evaluate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import polars as pl

from polars_clfmetrics.errors import Message, Option, plural, refusal
from polars_clfmetrics.expressions import Schema, spans_rows
from polars_clfmetrics.inputs.conditions import check_expression, is_bare_text, reads_no_column
from polars_clfmetrics.inputs.nans import nan_as_null
from polars_clfmetrics.options import Column, Columns, as_list
from polars_clfmetrics.reserved import KEY
from polars_clfmetrics.values import inner_dtype

# How a message names a column.
Subject: TypeAlias = Option | Message


class Field(NamedTuple):
    expr: pl.Expr
    dtype: pl.DataType
    subject: Subject


class Keys(NamedTuple):
    """Columns that tell rows apart, named with `KEY`. One selector can give several."""

    names: Sequence[str] = ()
    exprs: Sequence[pl.Expr] = ()


@dataclass(frozen=True)
class Binder:
    """It resolves columns against a frame's schema, and reads no rows."""

    source: pl.LazyFrame
    # The keys of `by`. An expression that spans rows is evaluated within each of their slices.
    within: Sequence[pl.Expr] = ()
    is_rolled_up: bool = False

    def field(self, role: str, column: Column) -> Field:
        guarded = self.guarded(role, column)
        schema = self.source.select(column).collect_schema()
        if len(schema) != 1:
            width = plural(len(schema), "column")
            raise refusal("{} must be one column, got {}", Option(role), width)
        ((name, dtype),) = schema.items()
        if isinstance(dtype, pl.Array) and dtype.size == 1:  # NumPy's shape (n, 1) is one column
            guarded, dtype = guarded.arr.first(), inner_dtype(dtype)
        return Field(guarded, dtype, Option(role, column=name))

    def number(self, role: str, column: Column) -> Field:
        """A numeric column, in a dtype that NumPy has."""
        expr, dtype, subject = self.field(role, column)
        wanted = number_dtype(subject, dtype)
        return Field(expr if wanted == dtype else expr.cast(wanted), wanted, subject)

    def keys(self, role: str, columns: Columns | None) -> Keys:
        exprs = [self.guarded(role, key).name.prefix(KEY) for key in as_list(columns)]
        names = []
        for column in as_list(columns):
            schema = self.source.select(column).collect_schema()
            if pl.Object in schema.dtypes() or (isinstance(column, str) and not schema):
                fault = "{} has {!r}, which matches no column of plain values"
                raise refusal(fault, Option(role), column)
            if is_bare_text(key := as_expr(role, column)):
                raise reads_no_column(key)
            names += [KEY + name for name in schema]
        return Keys(names, exprs)

    def name_of(self, role: str, column: Column) -> str:
        return self.source.select(as_expr(role, column)).collect_schema().names()[0]

    def guarded(self, role: str, column: Column) -> pl.Expr:
        """The user's expression, guarded against NaN and kept within each slice."""
        expr = as_expr(role, column)
        if expr.meta.is_column_selection(allow_aliasing=True):
            return expr
        schema = self.source.collect_schema()
        check_expression(expr, schema)
        guarded = nan_as_null(expr, schema)
        if not (self.within and spans_rows(expr, schema)):
            return guarded
        if self.is_rolled_up:
            raise refusal(
                "{} spans rows, as a mean, a rank or a function not marked elementwise does, "
                "so it could differ between a slice and the whole; add it as a column first",
                Option(role),
            )
        return guarded.over(self.within)


def each_column(role: str, columns: Columns | None, schema: Schema) -> list[pl.Expr]:
    """With the columns that a selector picks in its place."""
    exprs: list[pl.Expr] = []
    for expr in (as_expr(role, column) for column in as_list(columns)):
        if expr.meta.has_multiple_outputs() and expr.meta.is_column_selection():
            exprs += map(pl.col, pl.LazyFrame(schema=schema).select(expr).collect_schema())
        else:
            exprs.append(expr)
    return exprs


def as_expr(role: str, column: object) -> pl.Expr:
    if isinstance(column, str):
        return pl.col(column)
    if isinstance(column, pl.Expr):
        return column
    kind = type(column).__name__
    raise refusal("{} must be a column name or an expression, got {}", Option(role), kind)


def number_dtype(subject: Subject, dtype: pl.DataType) -> pl.DataType:
    """The dtype in which NumPy can hold these numbers."""
    if dtype in (pl.Boolean, pl.Null):
        return pl.UInt8()
    if not dtype.is_numeric():
        raise refusal("{} is {}; cast it to a number", subject, dtype)
    if dtype in (pl.Int128, pl.UInt128):  # as a warehouse's SUM is
        return pl.Int64()
    return pl.Float64() if dtype.is_decimal() else dtype
