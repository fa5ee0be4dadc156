"""Keeping a NaN from deciding an expression. Polars holds that NaN >= 0.5, and ranks NaN first."""

import math
import operator
from collections.abc import Sequence
from functools import reduce

import polars as pl

from polars_clfmetrics.errors import InputError, listing
from polars_clfmetrics.expressions import (
    AND,
    COMPARISONS,
    EQUALITIES,
    NOT,
    OR,
    Builder,
    Schema,
    choice,
    dtype_of,
    is_constant,
    is_logic,
    is_made_by,
    is_separable,
    operands,
    terms,
    with_tests,
)
from polars_clfmetrics.values import inner_dtype

_ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.truediv)
# Nodes that look for a NaN, pass over it, or never see a value.
_SAFE: tuple[Builder, ...] = (
    *(pl.Expr.is_nan, pl.Expr.is_not_nan, pl.Expr.is_finite, pl.Expr.is_infinite),
    *(pl.Expr.is_null, pl.Expr.is_not_null, pl.Expr.null_count, pl.Expr.count, pl.Expr.len),
    *(pl.Expr.min, pl.Expr.max, lambda lists: lists.list.len(), lambda arrays: arrays.arr.len()),
)


def nan_as_null(expr: pl.Expr, schema: Schema) -> pl.Expr:
    """The expression, but null in each row where a NaN decided it.

    A NaN that would sway other rows, by way of a mean or a rank, raises when the query runs.
    """
    guard = _Guard(schema)
    undecided = guard.undecided(expr.meta.undo_aliases())
    return guard.blanked(expr, undecided + guard.refusals)


class _Guard:
    def __init__(self, schema: Schema) -> None:
        self.schema, self.rows = schema, pl.LazyFrame(schema=schema)
        # Expressions that raise if a NaN sways other rows, and are otherwise false.
        self.refusals: list[pl.Expr] = []

    def undecided(self, expr: pl.Expr) -> list[pl.Expr]:
        """Conditions, any of which is true in the rows where a NaN decided the value."""
        if is_made_by(expr, *_ARITHMETIC):  # it passes a NaN on, and a sum may have many terms
            return [flag for term in terms(expr, *_ARITHMETIC) for flag in self.undecided(term)]
        if not (parts := operands(expr)) or (dtype := dtype_of(expr, self.rows)) is None:
            return []
        if dtype == pl.Boolean and is_logic(expr):
            if not any(map(self.undecided, terms(expr, *AND, *OR, *NOT))):
                return []
            return [self._by_logic(expr).is_null() & expr.is_not_null()]
        if is_made_by(expr, choice):
            return self._of_choice(expr)

        flags = [flag for part in parts for flag in self.undecided(part)]
        spans = not is_separable(expr, self.schema) and all(
            is_separable(part, self.schema) for part in parts
        )
        # A NaN that stays a NaN has decided nothing yet.
        if (spans or not _holds_floats(dtype)) and not _is_safe(expr, dtype):
            flags += [flag for part in parts for flag in self._nans(part)]
        if flags and (spans or not self._lines_up(expr, parts)):
            self.refusals.append(_refusal(flags, expr))
            return []
        return flags

    def blanked(self, expr: pl.Expr, flags: Sequence[pl.Expr]) -> pl.Expr:
        """Null where any flag is true."""
        if not flags:
            return expr
        # Where a selector makes several columns, each has to keep its own flags.
        several = len(self.rows.select(expr).collect_schema()) > 1
        flagged = _either(flags) if several else pl.any_horizontal(flags)
        return pl.when(~flagged).then(expr)

    def _by_logic(self, expr: pl.Expr) -> pl.Expr:
        """A condition with null for its undecided parts, so that `null OR true` is still true."""
        return with_tests(expr, lambda test: self.blanked(test, self.undecided(test)))

    def _of_choice(self, expr: pl.Expr) -> list[pl.Expr]:
        """A chain of `when`s. Only the tests that a row reaches, and its branch, can decide it."""
        branches = []
        while is_made_by(expr, choice):
            then, expr, when = operands(expr)
            branches.append((when, self.undecided(when), self.undecided(then)))
        flags = self.undecided(expr)
        for when, of_test, of_branch in reversed(branches):
            if flags or of_branch:
                flags = [pl.when(when).then(_either(of_branch)).otherwise(_either(flags))]
            flags = of_test + flags
        return flags

    def _nans(self, part: pl.Expr) -> list[pl.Expr]:
        dtype = dtype_of(part, self.rows)
        if dtype is None or not _holds_floats(dtype):
            return []
        if part.meta.is_literal() and part.meta.is_scalar():
            return [pl.lit(True)] if _is_nan(part) else []
        if dtype.is_float():
            return [part.is_nan().fill_null(False)]
        items = part.arr.to_list() if dtype == pl.Array else part
        return [items.list.eval(pl.element().is_nan()).list.any().fill_null(False)]

    def _lines_up(self, expr: pl.Expr, parts: Sequence[pl.Expr]) -> bool:
        """Whether the node has a row for each row of its operands, unlike a filter."""

        def keeps_rows(node: pl.Expr) -> bool:
            return node.meta.is_length_preserving(schema=self.schema)

        def is_scalar(node: pl.Expr) -> bool:
            return node.meta.is_scalar(schema=self.schema)

        parts = [part for part in parts if dtype_of(part, self.rows) and not is_constant(part)]
        columns = [part for part in parts if not is_scalar(part)]
        if not columns or is_made_by(expr, *COMPARISONS):
            return True
        return not is_scalar(expr) and all(keeps_rows(c) == keeps_rows(expr) for c in columns)


def _either(flags: Sequence[pl.Expr]) -> pl.Expr:
    return reduce(operator.or_, flags, pl.lit(False))


def _is_safe(expr: pl.Expr, dtype: pl.DataType) -> bool:
    """Whether the node only packs its operands away, or deals with NaN on purpose."""
    if dtype == pl.Struct or is_made_by(expr, *_SAFE):
        return True
    # SQL has no is_nan, and writes x = CAST('NaN' AS DOUBLE).
    return is_made_by(expr, *EQUALITIES) and any(map(_is_nan, operands(expr)))


def _is_nan(part: pl.Expr) -> bool:
    value = pl.select(part).to_series() if is_constant(part) else pl.Series()
    return value.dtype.is_float() and len(value) == 1 and math.isnan(value[0] or 0)


def _holds_floats(dtype: pl.DataType) -> bool:
    return inner_dtype(dtype).is_float()


def _refusal(flags: Sequence[pl.Expr], node: pl.Expr) -> pl.Expr:
    names = listing(dict.fromkeys(node.meta.root_names()))

    def refuse(has_nan: pl.Series) -> pl.Series:
        if has_nan.any():
            raise InputError(
                f"an expression on {names} takes a NaN for a number in a step over many rows, "
                "such as a mean, a rank or a function that is not marked elementwise; make it "
                "null first, as with fill_nan(None)"
            )
        return has_nan

    anywhere = pl.any_horizontal(flag.any() for flag in flags)
    return anywhere.map_batches(refuse, pl.Boolean, is_elementwise=True)
