"""`require`: conditions that every row of a table must meet."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import polars as pl

from polars_clfmetrics.errors import InputError, RequirementError, listing, plural, refusal
from polars_clfmetrics.expressions import (
    Schema,
    is_constant,
    is_made_by,
    is_row_wise,
    nodes,
    operands,
    selections,
    spelled,
    with_tests,
)
from polars_clfmetrics.inputs.conditions import as_condition, at_bounds, kept_by, reads_no_column
from polars_clfmetrics.inputs.nans import nan_as_null
from polars_clfmetrics.methods.require_scope import ROW_NAMES, absence, selects, subjects
from polars_clfmetrics.metrics import is_metric, without_bound

Condition: TypeAlias = pl.Expr | str
_MOST_LISTED = 20
# The verdicts of `monitor`.
SIGNALS = ("alert", "sustained")
_NO_VERDICT = (
    "A null there is a window with too few rows, or too little reference, to be checked. If it is "
    "still filling or lies in the future, end before it with monitor's `until` (--until). If "
    "windows are often so small, watch longer ones, or fewer slices and metrics"
)
_SKIP_NULLS = (pl.min_horizontal, pl.max_horizontal, pl.sum_horizontal, pl.mean_horizontal)


@dataclass(frozen=True)
class Verdict:
    """One condition, checked on one table."""

    condition: Condition
    where: Condition | None
    checked: pl.DataFrame
    failing: pl.DataFrame
    # Why there was nothing to check, if so. That fails too.
    absence: str | None = None

    @classmethod
    def from_table(
        cls, table: pl.DataFrame, condition: Condition, where: Condition | None
    ) -> "Verdict":
        if is_constant(expr := as_condition(condition)):
            raise reads_no_column(expr)
        if any(not names for names in selections(expr, table.lazy())):
            raise InputError(f"the condition {spelled(condition)} selects no column of the table")
        absent = None if table.height else "the table has no rows"
        if where is not None:
            selected = _selected(table, where)
            absent = absent or absence(as_condition(where), table)
            table = table.filter(selected)
            absent = absent or (None if table.height else "that selects no row")
        absent = absent or _only_references(table, expr)
        holds = holds_in(table, condition)
        for selector in () if absent else subjects(expr, table):
            if missing := absence(selector, table):
                raise InputError(
                    f"the condition {spelled(condition)} speaks of rows that are absent: {missing}"
                )
        return cls(condition, where, table, table.filter(~holds.fill_null(False)), absent)

    def __str__(self) -> str:
        where = "" if self.where is None else f" where {spelled(self.where)}"
        return spelled(self.condition) + where

    def lines(self) -> list[str]:
        """What went wrong, in words; nothing if the condition is met."""
        if self.absence:
            return [f"{self} fails, because {self.absence}"]
        if self.failing.is_empty():
            return []
        more = self.failing.height - _MOST_LISTED
        return [
            f"{self} fails in {self.failing.height:,} of {plural(self.checked.height, 'row')}:",
            *(f"  {_row(row)}" for row in self._telling().iter_rows(named=True)),
            *([f"  and {more:,} more"] if more > 0 else []),
            *([_NO_VERDICT] if self._lacks_verdicts() else []),
        ]

    def _lacks_verdicts(self) -> bool:
        read = as_condition(self.condition).meta.root_names()
        return any(self.failing[name].has_nulls() for name in SIGNALS if name in read)

    def _telling(self) -> pl.DataFrame:
        """The columns that identify a row, and those that the condition reads."""
        read = as_condition(self.condition).meta.root_names() or self.failing.columns
        schema = self.failing.schema
        names = [name for name in schema if name in read or not schema[name].is_float()]
        return self.failing.select(pl.selectors.by_name(names)).head(_MOST_LISTED)


def require(
    table: pl.DataFrame, conditions: Sequence[Condition], where: Condition | None
) -> pl.DataFrame:
    if not conditions:
        raise InputError("require needs a condition, such as 'recall >= 0.8'")
    raise_failures([Verdict.from_table(table, condition, where) for condition in conditions])
    return table


def raise_failures(verdicts: Sequence[Verdict]) -> None:
    if lines := [line for verdict in verdicts for line in verdict.lines()]:
        rows = [v.failing.with_columns(failed_condition=pl.lit(str(v))) for v in verdicts]
        raise RequirementError("\n".join(lines), pl.concat(rows, how="diagonal_relaxed"))


def holds_in(table: pl.DataFrame, condition: Condition) -> pl.Series:
    """For each row: true, false, or null where it is not known."""
    # Polars holds that NaN >= 0.8, so NaN is made null. Aggregates such as min() skip nulls,
    # so a condition that aggregates fails if any value that it reads is missing.
    expr, known = as_condition(condition), table.with_columns(pl.selectors.float().fill_nan(None))
    if absent := [name for name in expr.meta.root_names() if name not in table.columns]:
        fault = "the condition {} reads {}, but the table has only {}"
        fault += "; add it to {metrics}" if is_metric(absent[0]) else ""
        raise refusal(fault, spelled(condition), listing(absent), listing(table.columns, 30))
    guarded, known = kept_by(expr, table.schema), at_bounds(known, expr)
    try:
        verdicts = known.select(expr)
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"cannot check the condition {spelled(condition)}: {cause}") from error
    if not verdicts.width or any(dtype not in (pl.Boolean, pl.Null) for dtype in verdicts.dtypes):
        raise InputError(f"the condition {spelled(condition)} is not true or false; compare it")
    read = [] if is_row_wise(expr, known.schema) else expr.meta.root_names()
    if any(is_made_by(node, *_SKIP_NULLS) for node in nodes(expr)):
        guarded = with_tests(expr.meta.undo_aliases(), partial(_with_every_value, table.schema))
    holds = pl.all_horizontal(guarded, *(pl.col(name).is_not_null() for name in read))
    return known.with_columns(holds.alias("holds"))["holds"]


def _with_every_value(schema: Schema, test: pl.Expr) -> pl.Expr:
    """Null where a node such as `LEAST(recall, precision)` would pass over a missing value."""
    skipping = [node for node in nodes(test) if is_made_by(node, *_SKIP_NULLS)]
    known = [part.is_not_null() for node in skipping for part in operands(node)]
    return pl.when(pl.all_horizontal(True, *known)).then(nan_as_null(test, schema))


def _only_references(table: pl.DataFrame, condition: pl.Expr) -> str | None:
    """Why nothing is checked, if it asks for alerts or gaps in rows that can have none."""
    if table.schema.get("is_reference") != pl.Boolean or not table["is_reference"].all():
        return None
    read = {without_bound(name) for name in condition.meta.root_names()}
    if read & {*SIGNALS}:
        return "it finds only windows of the reference period, which never alert"
    if read & {"difference", "ratio", "p_value", "p_adjusted"}:
        return "it finds only the reference group, so nothing was compared"
    return None


def _selected(table: pl.DataFrame, where: Condition) -> pl.Series:
    expr, selected = as_condition(where), holds_in(table, where)
    if not selected.has_nulls():
        return selected
    # A row without a class, a bin or a threshold stands for a slice that lacks them all.
    is_blank = [pl.col(name).is_null() for name in expr.meta.root_names() if name in ROW_NAMES]
    otherwise = pl.any_horizontal(selects(expr, table), *is_blank)
    known = table.with_columns(pl.selectors.float().fill_nan(None))
    return selected.fill_null(known.with_columns(holds=otherwise)["holds"])


def _row(row: dict[str, object]) -> str:
    def shown(value: object) -> str:
        if isinstance(value, float):
            short = f"{value:.4g}"  # in full where rounding would make it look like the limit
            return short if len(short.strip("-0.")) >= 4 else repr(value)
        return "null" if value is None else repr(value) if isinstance(value, str) else str(value)

    return ", ".join(f"{name}={shown(value)}" for name, value in row.items())
