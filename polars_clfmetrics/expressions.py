"""What a user's expression does, asked of Polars or found by building the same expression."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import Any, TypeAlias

import polars as pl

Schema: TypeAlias = Mapping[str, pl.DataType]
Builder: TypeAlias = Callable[..., pl.Expr]

AND: tuple[Builder, ...] = (operator.and_, pl.all_horizontal)
OR: tuple[Builder, ...] = (operator.or_, pl.any_horizontal)
NOT: tuple[Builder, ...] = (operator.invert,)
EQUALITIES = (operator.eq, operator.ne, pl.Expr.eq_missing, pl.Expr.ne_missing)
COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, *EQUALITIES)
_RANGES = [partial(pl.Expr.is_between, closed=ends) for ends in ("both", "left", "right", "none")]


def choice(then: pl.Expr, otherwise: pl.Expr, when: pl.Expr) -> pl.Expr:
    """`pl.when`, with its operands in the order that `operands` gives them."""
    return pl.when(when).then(then).otherwise(otherwise)


def operands(expr: pl.Expr) -> list[pl.Expr]:
    """The inputs of the top node, left to right."""
    return expr.meta.pop()[::-1]


def nodes(expr: pl.Expr) -> Iterator[pl.Expr]:
    """The expression, and then all that it is made of, left to right."""
    waiting = [expr]
    while waiting:
        yield (node := waiting.pop())
        waiting += node.meta.pop()


def is_made_by(expr: pl.Expr, *builders: Builder) -> bool:
    """Whether the top node is one of these: applied to the operands, it gives `expr` again."""
    if not (parts := operands(expr)):
        return False
    for build in builders:
        try:
            if expr.meta.eq(build(*parts)):
                return True
        except TypeError:  # it takes another number of operands
            continue
    return False


def is_comparison(expr: pl.Expr, rows: pl.LazyFrame) -> bool:
    """Whether the top node sets values beside each other, as `<`, `BETWEEN` and `IN` do."""
    parts = operands(expr)
    if len(parts) != 2:
        return len(parts) == 3 and is_made_by(expr, *_RANGES)
    if is_made_by(expr, *COMPARISONS):
        return True
    # Beside a decimal or a list, SQL uses nodes of its own, which Python has no way to build.
    has_constant = any(is_constant(p) and dtype_of(p, rows) in (pl.Decimal, pl.List) for p in parts)
    return has_constant and dtype_of(expr, rows) in (pl.Boolean, None) and not is_logic(expr)


def is_logic(expr: pl.Expr) -> bool:
    return is_made_by(expr, *AND, *OR)


def terms(expr: pl.Expr, *builders: Builder) -> list[pl.Expr]:
    """What a chain of these nodes joins, however long it is: a, b and c in `a + b + c`."""
    joined, waiting = [], [expr]
    while waiting:
        part = waiting.pop()
        if is_made_by(part, *builders):
            waiting += operands(part)[::-1]
        else:
            joined.append(part)
    return joined


def with_tests(condition: pl.Expr, replace: Callable[[pl.Expr], pl.Expr]) -> pl.Expr:
    """The same AND, OR and NOT, over what `replace` makes of each test that they join."""
    if is_made_by(condition, *NOT):
        return ~with_tests(operands(condition)[0], replace)
    for builders, join in ((AND, pl.all_horizontal), (OR, pl.any_horizontal)):
        if is_made_by(condition, *builders):
            return join(with_tests(term, replace) for term in terms(condition, *builders))
    return replace(condition)


def columns_read(exprs: Iterable[pl.Expr], rows: pl.LazyFrame) -> list[str]:
    """The columns that they read, by name or through a selector."""
    names: list[str] = []
    for expr in exprs:
        names += chain(expr.meta.root_names(), *selections(expr, rows))
    return list(dict.fromkeys(names))


def selections(expr: pl.Expr, rows: pl.LazyFrame) -> Iterator[list[str]]:
    """The columns that each of its selectors stands for."""
    for node in nodes(expr):
        if not operands(node) and node.meta.is_column_selection() and not node.meta.is_column():
            yield rows.select(node).collect_schema().names()


def is_constant(expr: pl.Expr) -> bool:
    """Whether it is a literal, or is computed from literals alone."""
    if expr.meta.root_names():
        return False
    parts = operands(expr)
    return all(map(is_constant, parts)) if parts else expr.meta.is_literal()


def constants_beside(column: str, expr: pl.Expr) -> list[Any]:
    """The values that the expression sets this column beside, as in `g = 'a'` or `g IN ('a')`."""
    parts = operands(expr)
    constants = [value for part in parts for value in constants_beside(column, part)]
    if any(part.meta.eq(pl.col(column)) for part in parts):
        for constant in (pl.select(part).to_series() for part in parts if is_constant(part)):
            constants.extend(constant.explode() if constant.dtype == pl.List else constant)
    return constants


def bounds_of(column: str, expr: pl.Expr) -> list[float]:
    """The numbers among those values."""
    values = constants_beside(column, expr)
    return [float(value) for value in values if isinstance(value, float | int | Decimal)]


def is_row_wise(expr: pl.Expr, schema: Schema) -> bool:
    """Whether it gives each row a value that depends on that row alone, unlike `x > x.mean()`."""
    keeps_rows = expr.meta.is_length_preserving(schema=schema) or expr.meta.is_scalar(schema=schema)
    return keeps_rows and expr.meta.is_row_separable(schema=schema)


def spans_rows(expr: pl.Expr, schema: Schema) -> bool:
    """Whether some node sets rows beside each other, as a mean, a rank or a shift does.

    A literal Series is not row-wise either, but its values are given, whatever the rows.
    """
    if expr.meta.is_literal() or is_separable(expr, schema):
        return False
    inner = [part for part in operands(expr) if not is_separable(part, schema)]
    return not inner or any(spans_rows(part, schema) for part in inner)


def is_separable(expr: pl.Expr, schema: Schema) -> bool:
    """Whether it can be evaluated a batch of rows at a time."""
    try:
        return expr.meta.is_row_separable(schema=schema)
    except pl.exceptions.PolarsError:  # it means nothing outside its parent, as pl.element()
        return True


def dtype_of(expr: pl.Expr, rows: pl.LazyFrame) -> pl.DataType | None:
    """None for an operand that means nothing outside its parent, or that Polars will refuse."""
    try:
        dtypes = rows.select(expr).collect_schema().dtypes()
    except pl.exceptions.PolarsError:
        return None
    return max(dtypes, key=lambda dtype: dtype.is_float(), default=None)  # of several, a float


def spelled(given: pl.Expr | str) -> str:
    """For a person to read: like SQL, as far as it goes. Nothing is ever decided from this."""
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
