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
    is_logic,
    is_made_by,
    is_row_wise,
    operands,
    terms,
    with_tests,
)
from polars_clfmetrics.metrics import find_metrics, is_metric, without_bound

# What tells the rows of one slice apart.
ROW_NAMES = (
    *("slice", "metric", "criterion", "label", "y_true", "threshold", "bin_low", "bin_high"),
    *("model", "window", "feature"),
)
_COUNTS = {"n", "groups_used", "groups_left_out", "rank", "rank_low", "rank_high"}
_FLAGS = {"is_reference", "is_small", "could_be_best", "alert", "sustained"}
_FIGURES = {
    *("weight", "weight_sq", "value", "rest", "baseline", "candidate", "difference", "ratio"),
    *("p_value", "p_adjusted", "lowest", "highest", "observed", "expected"),
    *("share_before", "share_after", "before", "after", "mix", "within", "smoothed"),
}


def is_measure(name: str, dtype: pl.DataType) -> bool:
    """Whether some method gives a measure of this name and dtype. A key named f1 is not a float."""
    stem = without_bound(name)
    if dtype.is_float():
        return stem in _FIGURES or is_metric(stem)
    if dtype.is_integer():
        return name in _COUNTS or (is_metric(name) and find_metrics(name)[0].is_count)
    return dtype == pl.Boolean and name in _FLAGS


class _Term(NamedTuple):
    """A part of a condition, without the NOTs around it."""

    test: pl.Expr
    negated: bool

    @classmethod
    def unwrapped(cls, expr: pl.Expr, *, negated: bool = False) -> "_Term":
        if is_made_by(expr, *NOT):
            return cls.unwrapped(operands(expr)[0], negated=not negated)
        if is_made_by(expr, operator.ne, pl.Expr.ne_missing):
            return cls.unwrapped(operator.eq(*operands(expr)), negated=not negated)
        if is_made_by(expr, pl.Expr.all, lambda inner: inner.cast(pl.Boolean)):
            return cls.unwrapped(operands(expr)[0], negated=negated)
        if is_made_by(expr, lambda inner, _: inner.eq(False)) and operands(operands(expr)[0]):
            return cls.unwrapped(operands(expr)[0], negated=not negated)
        return cls(expr, negated)

    def joined(self, *, by_or: bool) -> list["_Term"]:
        """The terms that it joins by OR, or else by AND. NOT turns the one into the other."""
        builders = OR if by_or != self.negated else AND
        if not is_made_by(self.test, *builders):
            return [self]
        parts = (
            _Term.unwrapped(part, negated=self.negated) for part in terms(self.test, *builders)
        )
        return [term for part in parts for term in part.joined(by_or=by_or)]

    def atoms(self) -> list["_Term"]:
        """The terms that it joins by either, however deep."""
        if not is_logic(self.test):
            return [self]
        parts = (
            _Term.unwrapped(part, negated=self.negated) for part in terms(self.test, *AND, *OR)
        )
        return [atom for part in parts for atom in part.atoms()]


def subjects(condition: pl.Expr, table: pl.DataFrame) -> Iterator[pl.Expr]:
    """Filters on the table's keys, each for rows that the condition holds to a higher bar."""
    yield from _subjects(_Term.unwrapped(condition.meta.undo_aliases()), table)


def selects(selector: pl.Expr, table: pl.DataFrame) -> pl.Expr:
    """The filter, with a null key as a value that meets no test: `<>` selects it, `=` does not."""

    def holds(part: pl.Expr) -> pl.Expr:
        test, negated = _Term.unwrapped(part)
        if is_logic(test):
            test = with_tests(test, holds)
        else:
            nulls = [_is_null_key(name, table) for name in test.meta.root_names()]
            test = pl.coalesce(test, pl.when(pl.any_horizontal(False, *nulls)).then(False))
        return ~test if negated else test

    return pl.coalesce(selector, holds(selector.meta.undo_aliases()))


def _is_null_key(name: str, table: pl.DataFrame) -> pl.Expr:
    """A measure that is null is unknown, and a key that `margins` rolled up is every value."""
    if is_measure(name, table.schema[name]):
        return pl.lit(False)
    if table.schema.get("grouping") != pl.String:
        return pl.col(name).is_null()
    is_grouped_by = pl.col("grouping").str.split(" & ").list.contains(name)
    return pl.col(name).is_null() & (is_grouped_by | ~is_grouped_by.any())


def absence(selector: pl.Expr, table: pl.DataFrame) -> str | None:
    """What the filter asks for and the table lacks, in words; None if it is all there."""
    for test, negated in _Term.unwrapped(selector).atoms():
        if not negated and (equality := _equality(test)):
            existing = table.select(equality[0]).unique(maintain_order=True)
            for value in equality[1]:
                if not existing.select(pl.first().eq(value).any()).item():
                    wanted = f"{existing.columns[0]} = {pl.select(value).item()!r}"
                    return f"no row has {wanted}; there is {listing(existing.to_series(), 30)}"
    names = list(dict.fromkeys(selector.meta.root_names()))
    if not names or table.select(selects(selector, table).any()).item():
        return None
    rows = table.select(names).unique(maintain_order=True)
    shown = listing(rows.to_series() if rows.width == 1 else rows.rows(), 30)
    return f"no row has the {' and '.join(names)} that it asks for; there is {shown}"


def _subjects(term: _Term, table: pl.DataFrame) -> Iterator[pl.Expr]:
    for part in term.joined(by_or=False):
        options = _options(part)
        if len(options) == 1:
            if not _picks_rows(part.test, table):  # `region <> 'test'` alone is a fair demand
                yield from _selectors_inside(part.test, table, negated=part.negated)
            continue
        narrowing = [option for option in options if _narrows(option, table)]
        if 0 < len(narrowing) < len(options):
            yield pl.all_horizontal(test if negated else ~test for test, negated in narrowing)
        for option in options:
            if not all(_picks_rows(atom.test, table) for atom in option.atoms()):
                yield from _subjects(option, table)


def _options(term: _Term) -> list[_Term]:
    """The ways in which a row can meet the term. A CASE with a branch of TRUE is an OR."""
    if not term.negated and is_made_by(term.test, choice):
        then, otherwise, when = operands(term.test)
        for excused, other, negated in ((then, otherwise, False), (otherwise, then, True)):
            if excused.meta.eq(pl.lit(True)):
                rest = _options(_Term.unwrapped(other))
                return [*_Term.unwrapped(when, negated=negated).joined(by_or=True), *rest]
    return term.joined(by_or=True)


def _narrows(option: _Term, table: pl.DataFrame) -> bool:
    """Whether it lets off all rows but some that it names, as `metric <> 'recall'` does.

    `region = 'test'` lets off only those that it names, and they may well be absent.
    """

    def is_span_of_time(test: pl.Expr) -> bool:
        is_time = all(table.schema[name].is_temporal() for name in test.meta.root_names())
        return is_time and not _equality(test)

    return all(
        _picks_rows(test, table) and (negated or is_span_of_time(test))
        for test, negated in option.atoms()
    )


def _selectors_inside(expr: pl.Expr, table: pl.DataFrame, *, negated: bool) -> Iterator[pl.Expr]:
    """Tests on keys that choose a bound or filter a column, as in a CASE."""
    for part in () if not negated and _eases_a_bound(expr, table) else operands(expr):
        atoms = _Term.unwrapped(part).atoms() if dtype_of(part, table.lazy()) == pl.Boolean else []
        if selectors := [test for test, _ in atoms if _picks_rows(test, table)]:
            yield from selectors
        else:
            yield from _selectors_inside(part, table, negated=negated)


def _eases_a_bound(test: pl.Expr, table: pl.DataFrame) -> bool:
    """Whether it is like `recall >= CASE WHEN region = 'test' THEN 0 ELSE 0.8 END`."""
    parts = operands(test)
    if len(parts) != 2 or not (parts[0].meta.is_column() and is_made_by(parts[1], choice)):
        return False
    then, otherwise, when = operands(parts[1])
    special = otherwise if _Term.unwrapped(when).negated else then
    if not (is_constant(special) and dtype_of(test, table.lazy()) == pl.Boolean):
        return False
    # A value at the special bound would not do in the other rows.
    at_the_bound = table.with_columns(special.alias(parts[0].meta.output_name()))
    return not at_the_bound.select(test.all()).item()


def _picks_rows(test: pl.Expr, table: pl.DataFrame) -> bool:
    """Whether it sets keys beside values. An unknown column of numbers may be a user's metric."""
    dtypes = {name: table.schema[name] for name in test.meta.root_names()}
    if not dtypes or any(is_measure(*column) for column in dtypes.items()):
        return False
    if not (any(map(is_constant, operands(test))) and is_row_wise(test, table.schema)):
        return False
    return bool(_equality(test)) or not any(dtype.is_numeric() for dtype in dtypes.values())


def _equality(test: pl.Expr) -> tuple[pl.Expr, list[pl.Expr]] | None:
    """The column and the values of a test such as `g = 'a'` or `g IN ('a', 'b')`."""
    parts = sorted(operands(test), key=is_constant)
    if [is_constant(part) for part in parts] != [False, True]:
        return None
    constant = pl.select(parts[1]).to_series()
    if constant.dtype == pl.List or len(constant) > 1:
        values = constant.explode() if constant.dtype == pl.List else constant
        return parts[0], [pl.lit(values.slice(i, 1)).first() for i in range(len(values))]
    is_equality = is_made_by(test, operator.eq, pl.Expr.eq_missing)
    return (parts[0], [parts[1]]) if is_equality and not constant.has_nulls() else None
