"""Reading the user's conditions, and guarding against the ways in which Polars misreads them."""

import re
from collections.abc import Iterator, Mapping
from typing import TypeAlias

import polars as pl

from polars_clfmetrics.errors import InputError, listing

Schema: TypeAlias = Mapping[str, pl.DataType]

_TESTS_FOR_NAN = re.compile(r"\.(is_nan|is_not_nan|is_finite)\(\)$")
_IGNORES_NAN = re.compile(r"\.(is_null|is_not_null|is_infinite|count|len)\(\)$")
_CHANGES_LENGTH = re.compile(r"\.(filter|drop_nulls|drop_nans|slice|gather|unique|explode)\(")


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


def is_row_wise(expr: pl.Expr, schema: Schema) -> bool:
    """Whether each row's value depends on that row alone, unlike `x > x.mean()`.

    Only past such a step does the optimizer move a filter. `meta.is_row_separable` asks the same,
    but before Polars 2.2 it can answer wrongly.
    """
    rows = pl.LazyFrame(schema={**schema, "probe:": pl.Boolean()})
    plan = rows.with_columns(pl.struct(expr).alias("value:")).filter("probe:").explain()
    return plan.lstrip().startswith("WITH_COLUMNS")


def nan_as_null(expr: pl.Expr, schema: Schema) -> pl.Expr:
    """Null wherever a NaN decided the value. Polars holds that NaN >= 0.5.

    A number that the expression itself tests for NaN is taken to be handled.
    """
    nodes = list(_nodes(expr, schema))
    handled = [node.meta.pop()[0] for node, _ in nodes if _TESTS_FOR_NAN.search(str(node))]
    # Below a filter the rows are other rows, so there only the outermost comparison is guarded.
    outermost = bool(_CHANGES_LENGTH.search(str(expr)))
    flags = [
        flag
        for node, dtype in (nodes[:1] if outermost else nodes)
        if not (_holds_floats(dtype) or dtype.is_nested() or _IGNORES_NAN.search(str(node)))
        and not (outermost and _ends_in_a_step(node))
        for operand, kind in _operands(node, schema)
        for number, flag in _nan_flags(operand, kind, schema, whole=outermost)
        if not any(number.meta.eq(other) for other in handled)
    ]
    return pl.when(pl.any_horizontal(flags)).then(None).otherwise(expr) if flags else expr


def check_comparisons(condition: pl.Expr, schema: Schema) -> None:
    """In SQL `day > 2024-01-31` subtracts, and Polars would compare the date with 1992."""
    operands = list(_operands(condition, schema, keep_faulty=True))
    dtypes = [dtype for _, dtype in operands]
    if any(dtype in (pl.Date, pl.Datetime) for dtype in dtypes) and any(
        dtype.is_numeric() or dtype == pl.String for dtype in dtypes
    ):
        raise InputError(
            f"{listing(condition.meta.root_names())} is compared with a number or text, but holds "
            "dates; in SQL, write a date as DATE '2024-01-31'"
        )
    for operand, dtype in operands:
        if dtype == pl.Boolean:
            check_comparisons(operand, schema)


def _nodes(expr: pl.Expr, schema: Schema) -> Iterator[tuple[pl.Expr, pl.DataType]]:
    """The expression and all of its parts, outermost first."""
    for node, dtype in _operands(expr.meta.undo_aliases().alias("whole"), schema):
        yield node, dtype
        for operand, _ in _operands(node, schema):
            yield from _nodes(operand, schema)


def _operands(
    expr: pl.Expr, schema: Schema, *, keep_faulty: bool = False
) -> Iterator[tuple[pl.Expr, pl.DataType]]:
    """Some parts mean nothing outside their parent; with `keep_faulty` they pass as conditions."""
    for part in expr.meta.pop():
        try:
            dtypes = pl.LazyFrame(schema=schema).select(part).collect_schema().dtypes()
        except pl.exceptions.PolarsError:
            dtypes = [pl.Boolean()] if keep_faulty else []
        if dtypes:
            yield part, dtypes[0]


def _nan_flags(
    number: pl.Expr, dtype: pl.DataType, schema: Schema, *, whole: bool
) -> Iterator[tuple[pl.Expr, pl.Expr]]:
    """A number, and where it is NaN. One that spans rows, as a mean does, defers to its inputs."""
    if not _holds_floats(dtype) or number.meta.is_literal():
        return
    if not (whole or is_row_wise(number, schema)):
        for operand, kind in _operands(number, schema):
            yield from _nan_flags(operand, kind, schema, whole=False)
    elif dtype.is_float():
        yield number, number.is_nan()
    else:
        items = number.arr.to_list() if dtype == pl.Array else number
        yield number, items.list.eval(pl.element().is_nan()).list.any()


def _holds_floats(dtype: pl.DataType) -> bool:
    return (dtype.inner if isinstance(dtype, pl.List | pl.Array) else dtype).is_float()


def _ends_in_a_step(node: pl.Expr) -> bool:
    """Whether it is a method call, as `.filter(...)` is, and not a comparison in brackets."""
    return not str(node).endswith("]")
