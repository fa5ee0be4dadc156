"""A user's expression written out for a person to read. Nothing is ever decided from this."""

import operator
import re

import polars as pl

from polars_clfmetrics.expressions import Builder, choice, is_constant, is_made_by, operands

_FORMS: dict[Builder, str] = {
    operator.lt: "{} < {}",
    operator.le: "{} <= {}",
    operator.gt: "{} > {}",
    operator.ge: "{} >= {}",
    operator.eq: "{} = {}",
    operator.ne: "{} <> {}",
    operator.add: "{} + {}",
    operator.sub: "{} - {}",
    operator.mul: "{} * {}",
    operator.truediv: "{} / {}",
    operator.and_: "{} AND {}",
    operator.or_: "{} OR {}",
    operator.invert: "NOT {}",
    pl.Expr.is_between: "{} BETWEEN {} AND {}",
    pl.Expr.is_in: "{} IN {}",
    pl.Expr.is_null: "{} IS NULL",
    pl.Expr.is_not_null: "{} IS NOT NULL",
    (lambda text: text.str.to_lowercase()): "LOWER({})",
    (lambda text: text.str.to_uppercase()): "UPPER({})",
    choice: "{0} if {2}, else {1}",
}


def spelled(given: pl.Expr | str) -> str:
    """Text stays as it is. An expression reads like SQL, as far as its steps are common ones."""
    if isinstance(given, str):
        return given
    expr = given.meta.undo_aliases()
    if expr.meta.is_column():
        return expr.meta.output_name()
    if is_constant(expr) and len(values := pl.select(expr).to_series()) == 1:
        return _constant(values.to_list()[0])
    for build, form in _FORMS.items():
        if is_made_by(expr, build):
            return form.format(*map(_as_operand, operands(expr)))
    return re.sub(r"\bdyn (float|int): ", "", str(expr))


def _as_operand(expr: pl.Expr) -> str:
    is_compound = not is_constant(expr) and is_made_by(expr, *_FORMS)
    return f"({spelled(expr)})" if is_compound else spelled(expr)


def _constant(value: object) -> str:
    if isinstance(value, list):
        return f"({', '.join(map(_constant, value))})"
    return repr(value) if isinstance(value, str) else "null" if value is None else str(value)
