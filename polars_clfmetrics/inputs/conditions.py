"""The user's conditions, and the one check on any expression: that it means what it seems to.

Polars compares unlike things without a word. It holds that `0.95 <= accuracy <= 1` at any
accuracy, that `'recall' >= 0.99`, and that every day comes after `2024-03-01`, which is 2020.
"""

import re
from collections.abc import Container, Sequence
from typing import Literal, NamedTuple, TypeAlias

import polars as pl

from polars_clfmetrics.arrays import ROUNDING
from polars_clfmetrics.errors import InputError, listing, notes, plural
from polars_clfmetrics.expressions import (
    EQUALITIES,
    Schema,
    bounds_of,
    dtype_of,
    is_comparison,
    is_constant,
    is_logic,
    is_made_by,
    nodes,
    operands,
    spelled,
)
from polars_clfmetrics.inputs.nans import nan_as_null
from polars_clfmetrics.values import inner_dtype, is_text, leaves

_Kind: TypeAlias = Literal["true or false", "text", "a number", "a date", "a time", "a duration"]
_A_DATE = "in SQL, write a date as DATE '2024-01-31'"
_UTC = (None, "UTC", "Etc/UTC", "GMT", "Etc/GMT")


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


class _Side(NamedTuple):
    expr: pl.Expr
    kind: _Kind


def check_expression(expr: pl.Expr, schema: Schema) -> None:
    """For a gate, a filter, a constraint, a key or a prediction alike."""
    _check_zones(expr, schema)
    rows, expr = pl.LazyFrame(schema=schema), expr.meta.undo_aliases()
    check_quotes(expr, None if _is_fixed(expr) else schema)
    if _is_fixed(expr) and any(is_comparison(node, rows) for node in nodes(expr)):
        raise reads_no_column(expr)
    for node in nodes(expr):
        if _is_fixed(node) and _is_bare_date(node):
            value = pl.select(node).item()
            raise InputError(
                f"a date without quotes is read as arithmetic, here as {value:g}; {_A_DATE}"
            )
        if is_comparison(node, rows):
            _check_sides(node, rows)


def check_quotes(expr: pl.Expr, columns: Container[str] | None = None) -> None:
    """Refuse a test of text alone, as in `'g' <> 'a' OR ...`: that is a name in the wrong quotes.

    A program may well test its own settings so. Given `columns`, only their names are refused.
    """
    rows = pl.LazyFrame()
    for node in filter(_is_fixed, nodes(expr)):
        has_name = any(columns is None or text in columns for text in _texts(node))
        if has_name and (is_comparison(node, rows) or dtype_of(node, rows) == pl.Boolean):
            raise reads_no_column(node)


def is_bare_text(expr: pl.Expr) -> bool:
    """Whether it may be a name in SQL's wrong quotes. A constant that is meant has an alias."""
    is_literal = expr.meta.is_literal() and expr.meta.is_scalar()
    return is_literal and dtype_of(expr, pl.LazyFrame()) == pl.String


def reads_no_column(expr: pl.Expr) -> InputError:
    fault = "a condition, a goal or a key reads no column, so it is the same in every row"
    for text in _texts(expr)[:1]:
        fault += f"; in SQL, '{text}' in single quotes is text, and \"{text}\" is a column"
    return InputError(fault)


def _is_fixed(node: pl.Expr) -> bool:
    """A literal Series is a constant too, but has a value for each row."""
    return is_constant(node) and node.meta.is_scalar()


def _texts(constant: pl.Expr) -> list[str]:
    values = (pl.select(node).to_series() for node in nodes(constant) if node.meta.is_literal())
    return [value[0] for value in values if value.dtype == pl.String and len(value) == 1]


def _is_bare_date(constant: pl.Expr) -> bool:
    """Whether it is a year, a month and a day, in any usual order, that were taken for a sum."""
    parts = [node for node in nodes(constant) if node.meta.is_literal()]
    if len(parts) != 3:
        return False
    first, second, third = (pl.select(part).to_series().to_list() for part in parts)
    numbers = [*first, *second, *third]
    if [type(number) for number in numbers] != [int] * 3:
        return False
    *day_and_month, year = numbers if numbers[2] > 31 else numbers[::-1]
    if not (1900 <= year <= 2200 and all(1 <= number <= 31 for number in day_and_month)):
        return False
    return any(constant.meta.eq(pl.sql_expr(mark.join(map(str, numbers)))) for mark in "-/")


def _check_sides(comparison: pl.Expr, rows: pl.LazyFrame) -> None:
    sides = [_Side(part, kind) for part in operands(comparison) if (kind := _kind(part, rows))]
    for other in sides[1:]:
        pair = sides[0], other
        if other.kind != sides[0].kind and not _is_flag_test(comparison, pair, rows):
            raise InputError(_mismatch(comparison, pair, rows))


def _kind(side: pl.Expr, rows: pl.LazyFrame) -> _Kind | None:
    dtype = dtype_of(side, rows)
    if dtype is None:  # as of `recall >= 0.9 & n`, which cannot be worked out
        return "true or false" if is_comparison(side, rows) else None
    if isinstance(dtype, pl.List) and is_constant(side):  # the values after IN
        dtype = inner_dtype(dtype)
    kinds: dict[_Kind, bool] = {
        "true or false": dtype == pl.Boolean,
        "text": is_text(dtype),
        "a number": dtype.is_numeric(),
        "a date": dtype in (pl.Date, pl.Datetime),
        "a time": dtype == pl.Time,
        "a duration": dtype == pl.Duration,
    }
    return next((kind for kind, is_so in kinds.items() if is_so), None)


def _is_flag_test(comparison: pl.Expr, pair: Sequence[_Side], rows: pl.LazyFrame) -> bool:
    """Whether it is like `is_test = 0`. Flags are stored as 0 and 1 as often as Booleans."""
    sides = {side.kind: side.expr for side in pair}
    if sides.keys() != {"true or false", "a number"} or not is_made_by(comparison, *EQUALITIES):
        return False
    flag, number = sides["true or false"], sides["a number"]
    if any(is_comparison(node, rows) for node in nodes(flag)):
        return _is_cut(flag, rows) and not is_constant(number)
    return not is_constant(number) or {*pl.select(number).to_series()} <= {0, 1}


def _is_cut(flag: pl.Expr, rows: pl.LazyFrame) -> bool:
    """Whether it is like `score >= 0.5`, which `= label` may follow without making a range."""
    if not is_comparison(flag, rows) or is_made_by(flag, *EQUALITIES):
        return False
    return not (is_constant(operands(flag)[0]) or any(map(is_logic, nodes(flag))))


def _mismatch(comparison: pl.Expr, pair: Sequence[_Side], rows: pl.LazyFrame) -> str:
    sides = {side.kind: side.expr for side in pair}
    names = listing(dict.fromkeys(comparison.meta.root_names()))
    if "a date" in sides and sides.keys() & {"text", "a number"}:
        return _beside_a_date(names, next(side for side in pair if side.kind != "a date"))
    if "true or false" in sides and is_comparison(first := sides["true or false"], rows):
        return _chained(names, comparison, first)
    if "true or false" in sides:
        way_out = "in SQL, write a flag alone, after NOT, or as in flag = TRUE"
    elif "a duration" in sides or "a time" in sides:
        way_out = "in SQL, write them as in INTERVAL '5 seconds' and TIME '09:30:00'"
    elif is_constant(sides["text"]):
        way_out = "in SQL, a number takes no quotes, and a column's name takes double quotes"
    else:
        way_out = (
            "a value such as 03 is text, and goes in single quotes; for its number, write "
            f"CAST({spelled(sides['text'])} AS DOUBLE)"
        )
    left, right = sorted(sides, reverse=True)
    return f"a condition on {names} compares {left} with {right}; {way_out}"


def _chained(names: str, comparison: pl.Expr, first: pl.Expr) -> str:
    """SQL reads both `0.9 <= x <= 1` and `x > 1 & y < 2` as a comparison of a comparison."""
    (start, middle, *_), end = operands(first), operands(comparison)[-1]
    way_out = (
        "join conditions with AND or OR, not & or |, write a range with BETWEEN, "
        "or CAST the comparison to a number"
    )
    if is_constant(start) and is_constant(end):
        low, high = sorted([start, end], key=lambda bound: pl.select(bound.cast(float)).item())
        between = f"{spelled(middle)} BETWEEN {spelled(low)} AND {spelled(high)}"
        way_out = f"write {between}, or two comparisons joined by AND"
    return f"a condition on {names} compares the true or false of another comparison; {way_out}"


def _beside_a_date(names: str, other: _Side) -> str:
    read = other.expr.meta.root_names()
    if not read:
        return f"{names} is compared with a number or text, but holds dates; {_A_DATE}"
    if other.kind == "text":
        return (
            f"{listing(read)} is compared with a date, but holds text; in SQL, write "
            f"DATE({read[0]}), or TIMESTAMP({read[0]}) if it has a time of day; the "
            "command reads text that ends in Z or an offset with --time-zone"
        )
    return (
        f"{listing(read)} is compared with a date, but holds numbers; "
        "store it as dates, or compare it with a number"
    )


def differs_from_utc(dtype: pl.DataType | None) -> bool:
    """Whether its clock differs from that of UTC."""
    return isinstance(dtype, pl.Datetime) and dtype.time_zone not in _UTC


def _check_zones(expr: pl.Expr, schema: Schema) -> None:
    """Refuse each node that casts such a time, or sets it against one that has no zone."""
    read = (leaf for name in expr.meta.root_names() for leaf in leaves(schema.get(name)))
    if not any(map(differs_from_utc, read)):
        return
    rows, parts = pl.LazyFrame(schema=schema), operands(expr)
    result, *dtypes = (dtype_of(node, rows) for node in [expr, *parts])
    for part, dtype in zip(parts, dtypes, strict=True):
        _check_zones(part, schema)
        if not differs_from_utc(dtype):
            continue
        if result is not None and _lacks_zone(result) and _is_cast(expr, part, result):
            raise _zone_refusal(part, "a cast would give its date and time in UTC")
        if result in (pl.Boolean, pl.Duration, None) and any(map(_lacks_zone, dtypes)):
            raise _zone_refusal(part, "the date or time beside it has none")


def _lacks_zone(dtype: pl.DataType | None) -> bool:
    is_naive = isinstance(dtype, pl.Datetime) and dtype.time_zone is None
    return is_naive or dtype in (pl.Date, pl.Time)


def _is_cast(expr: pl.Expr, part: pl.Expr, dtype: pl.DataType) -> bool:
    return any(expr.meta.eq(part.cast(dtype, strict=strict)) for strict in (True, False))


def _zone_refusal(time: pl.Expr, hazard: str) -> InputError:
    name = time.meta.output_name()
    return InputError(
        f"{name!r} has a time zone, and {hazard}; for its own date, use .dt.date(), or in SQL "
        f"the text STRFTIME({name}, '%F'), as in STRFTIME({name}, '%F') >= '2024-01-31'"
    )
