"""The rows that a condition speaks of, such as recall's in `metric <> 'recall' OR ratio >= 0.8`.

Where a table has no such rows the condition holds, though nothing was checked.
"""

import operator
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from polars_clfmetrics.errors import listing
from polars_clfmetrics.expressions import (
    AND,
    NOT,
    OR,
    choice,
    dtype_of,
    is_constant,
    is_made_by,
    is_row_wise,
    operands,
    terms,
)
from polars_clfmetrics.tables.measures import is_measure

_UNEQUAL = (operator.ne, pl.Expr.ne_missing)


class _Term(NamedTuple):
    """A part of a condition, without the NOTs around it."""

    test: pl.Expr
    negated: bool

    @classmethod
    def of(cls, expr: pl.Expr, *, negated: bool = False) -> "_Term":
        if is_made_by(expr, *NOT):
            return cls.of(operands(expr)[0], negated=not negated)
        if is_made_by(expr, *_UNEQUAL):
            return cls(operator.eq(*operands(expr)), not negated)
        if is_made_by(expr, pl.Expr.all, lambda inner: inner.cast(pl.Boolean)):
            return cls.of(operands(expr)[0], negated=negated)
        return cls(expr, negated)

    def joined(self, *, by_or: bool) -> list["_Term"]:
        """The terms that it joins by OR, or else by AND. NOT turns the one into the other."""
        builders = OR if by_or != self.negated else AND
        if not is_made_by(self.test, *builders):
            return [self]
        parts = (_Term.of(part, negated=self.negated) for part in terms(self.test, *builders))
        return [term for part in parts for term in part.joined(by_or=by_or)]


def subjects(condition: pl.Expr, table: pl.DataFrame) -> Iterator[pl.Expr]:
    """Filters on the table's keys, each for rows that the condition holds to a higher bar."""
    yield from _subjects(_Term.of(condition.meta.undo_aliases()), table)


def absence(selector: pl.Expr, table: pl.DataFrame) -> str | None:
    """What the filter asks for and the table lacks, in words; None if it is all there."""
    for name, values in _named_values(selector):
        existing = table[name].unique(maintain_order=True)
        for value in values:
            if not existing.to_frame().select(pl.first().eq(value).any()).item():
                shown = pl.select(value).item()
                return f"no row has {name} = {shown!r}; there is {listing(existing, 30)}"
    names = list(dict.fromkeys(selector.meta.root_names()))
    if not names or table.select(selector.any()).item():
        return None
    rows = table.select(names).unique(maintain_order=True)
    found = listing(rows.to_series() if rows.width == 1 else rows.rows(), 30)
    return f"no row has the {' and '.join(names)} that it asks for; there is {found}"


def _named_values(selector: pl.Expr) -> Iterator[tuple[str, list[pl.Expr]]]:
    """Each column that the filter asks to equal some values, as by = or IN, and those values."""
    for part in _Term.of(selector).joined(by_or=False):
        for test, negated in part.joined(by_or=True):
            if not negated and (found := _equality(test)):
                yield found


def _subjects(term: _Term, table: pl.DataFrame) -> Iterator[pl.Expr]:
    for part in term.joined(by_or=False):
        options = _options(part)
        if len(options) == 1:
            if not _reads_keys(part.test, table):  # `region <> 'test'` alone is a fair demand
                yield from _selectors_inside(part.test, table)
            continue
        on_keys = [option for option in options if _reads_keys(option.test, table)]
        # `region = 'test' OR ...` only excuses rows, and they may well be absent.
        narrowing = [option for option in on_keys if option.negated or _reads_time(option, table)]
        if narrowing and len(on_keys) < len(options):
            yield pl.all_horizontal(test if negated else ~test for test, negated in narrowing)
        for option in options:
            if not _reads_keys(option.test, table):
                yield from _subjects(option, table)


def _options(term: _Term) -> list[_Term]:
    """The ways in which a row can meet the term. A CASE with a branch of TRUE is an OR."""
    if not term.negated and is_made_by(term.test, choice):
        then, otherwise, when = operands(term.test)
        for excused, other, negated in ((then, otherwise, False), (otherwise, then, True)):
            if excused.meta.eq(pl.lit(True)):
                rest = _options(_Term.of(other))
                return [*_Term.of(when, negated=negated).joined(by_or=True), *rest]
    return term.joined(by_or=True)


def _selectors_inside(expr: pl.Expr, table: pl.DataFrame) -> Iterator[pl.Expr]:
    """Tests on keys that choose a bound or filter a column, as in a CASE."""
    for part in operands(expr):
        if _reads_keys(part, table) and dtype_of(part, table.lazy()) == pl.Boolean:
            for term in _Term.of(part).joined(by_or=True):
                yield term.test
        else:
            yield from _selectors_inside(part, table)


def _reads_keys(expr: pl.Expr, table: pl.DataFrame) -> bool:
    names = expr.meta.root_names()
    measured = any(is_measure(name, table.schema[name]) for name in names)
    # A bare flag, as in `NOT alert`, names no value and may be an outcome.
    return bool(names and operands(expr)) and not measured and is_row_wise(expr, table.schema)


def _reads_time(term: _Term, table: pl.DataFrame) -> bool:
    """Whether it is a span of time, as in `day < DATE '2024-03-01' OR ...`."""
    is_time = all(table.schema[name].is_temporal() for name in term.test.meta.root_names())
    return is_time and not _equality(term.test)


def _equality(test: pl.Expr) -> tuple[str, list[pl.Expr]] | None:
    """The column and the values of a test such as `g = 'a'` or `g IN ('a', 'b')`."""
    parts = sorted(operands(test), key=is_constant)
    if len(parts) != 2 or not (parts[0].meta.is_column() and is_constant(parts[1])):
        return None
    name, constant = parts[0].meta.output_name(), pl.select(parts[1]).to_series()
    if constant.dtype == pl.List or len(constant) > 1:
        values = constant.explode() if constant.dtype == pl.List else constant
        return name, [pl.lit(values.slice(i, 1)).first() for i in range(len(values))]
    is_equality = is_made_by(test, operator.eq, pl.Expr.eq_missing, *_UNEQUAL)
    return (name, [parts[1]]) if is_equality and not constant.has_nulls() else None
