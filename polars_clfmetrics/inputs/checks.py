"""Checks on values, weights among them. Each is a column, so it holds on rows and counts alike."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from sys import float_info
from typing import Any, NamedTuple

import polars as pl

from polars_clfmetrics.errors import Message, Method, check_limit, notes, plural, refusal
from polars_clfmetrics.inputs.fields import Binder, Field, Subject, number_dtype
from polars_clfmetrics.options import Column, Nulls, Options
from polars_clfmetrics.reserved import CLASS, OK

MOST_ROWS = 2**63 - 1


class Check(NamedTuple):
    """A column that is null where a value is missing and, with a `fault`, false where it is bad."""

    column: str
    expr: pl.Expr
    subject: Subject
    fault: str | Message | None = None
    way_out: str | Message = "correct them"
    is_prediction: bool = False

    def refuses_nulls(self, nulls: Nulls) -> bool:
        return nulls == "raise" or (nulls == "wrong" and not self.is_prediction)

    def refuse_faulty(self, rows: int) -> None:
        if rows:
            extent = plural(rows, "row")
            raise refusal("{} has {} in {}; {}", self.subject, self.fault, extent, self.way_out)

    def refuse_missing(self, rows: int) -> None:
        if rows:
            fault = "{} is null or NaN in {}; pass {nulls:drop} to leave them out"
            fault += ", or {nulls:wrong} to count them as errors" if self.is_prediction else ""
            raise refusal(fault, self.subject, plural(rows, "row"))


def apply_checks(cells: pl.DataFrame, checks: Sequence[Check], nulls: Nulls) -> pl.DataFrame:
    """Raise for bad values, apply `nulls`, and drop the columns that were only flags."""
    before, incomplete = cells, []
    for check in checks:
        column = cells[check.column]
        if check.fault and not column.all():
            check.refuse_faulty(rows_in(cells.filter(~column)))
        if not column.has_nulls():
            continue
        if check.refuses_nulls(nulls):
            check.refuse_missing(rows_in(cells.filter(column.is_null())))
        elif nulls == "drop":
            cells = cells.drop_nulls(check.column)
            incomplete.append(str(check.subject))
    if incomplete:
        cause = " or ".join(dict.fromkeys(incomplete))
        dropped, total = plural(rows_in(before) - rows_in(cells), "row"), f"{rows_in(before):,}"
        notes.info("dropped %s of %s, where %s is null or NaN", dropped, total, cause)
    flags = [check.column for check in checks if check.fault]
    return cells.drop(flags) if flags else cells


def rows_in(cells: pl.DataFrame) -> int:
    """How many of the user's rows these stand for."""
    if CLASS in cells:
        cells = cells.filter(pl.col(CLASS) == 0)
    return int(cells["n"].sum()) if "n" in cells else cells.height


def check_stored_counts(columns: Collection[str], read: Collection[str]) -> None:
    """A table of counts that is taken for rows gives numbers that look right and are not."""
    if not {"y_true", "y_pred", "n"} <= {*columns} or {"y_true", "y_pred"}.isdisjoint(read):
        return
    if "n" not in read:
        raise refusal(
            "these columns are those of a table of counts; pass {count:n}, "
            "or drop 'n' if each row is one prediction"
        )
    if "grouping" in columns and "grouping" not in read:
        raise refusal(
            "counts with a 'grouping' column come from {margins}, and hold each row more than "
            "once; add 'grouping' to {by}, or keep one grouping and drop that column"
        )


@dataclass(frozen=True)
class Weights:
    # Those of `MEASURES` that the call has.
    columns: Mapping[str, pl.Expr]
    checks: Sequence[Check]
    subject: Subject | None

    @classmethod
    def bind(cls, binder: Binder, options: Options, *, keeps_squares: bool) -> "Weights":
        """Squared weights are read for intervals, and with `keeps_squares` wherever they exist."""
        columns: dict[str, pl.Expr] = {}
        checks = []

        def add_weight(role: str, column: Column) -> Subject:
            weight, _, subject = binder.number(role, column)
            weight = weight.cast(pl.Float64)
            if "n" in columns:  # a row that stands for no rows weighs nothing
                weight = pl.when(columns["n"] > 0).then(weight).otherwise(0.0)
            usable = pl.when(weight.is_not_nan()).then(weight.is_between(0, float_info.max))
            checks.append(Check(OK + role, usable, subject, "a negative or infinite value"))
            columns[role] = weight
            return subject

        if options.count is not None:
            columns["n"], check = _row_count(binder.field("count", options.count))
            checks.append(check)
        if options.weight is None:
            return cls(columns, checks, None)
        subject = add_weight("weight", options.weight)
        if keeps_squares or options.confidence is not None:
            if options.count is None:
                columns["weight_sq"] = columns["weight"] * columns["weight"]
            elif "weight_sq" in binder.source.collect_schema():
                add_weight("weight_sq", "weight_sq")
            elif options.confidence is not None:
                raise refusal(
                    "intervals on weighted counts need a 'weight_sq' column, the sum of the "
                    "squared weights; {} writes it, and in SQL it is SUM(weight * weight)",
                    Method("counts", quoted=True),
                )
        return cls(columns, checks, subject)

    @property
    def allows_intervals(self) -> bool:
        return ("weight" in self.columns) == ("weight_sq" in self.columns)

    def check_total(self, total: Any) -> None:
        """Metrics multiply sums of weights, and the products have to fit a Float64."""
        if total and not 1e-100 <= total <= 1e100:
            fault = "{} sums to {}, outside the limits of 1e-100 and 1e100; rescale it"
            raise refusal(fault, self.subject, f"{total:g}")


def check_total_rows(total: int) -> None:
    check_limit(total, MOST_ROWS, "rows", Message("divide {count} by a constant"))


def _row_count(count: Field) -> tuple[pl.Expr, Check]:
    n, dtype, subject = count
    number_dtype(subject, dtype)
    n = n.fill_nan(None) if dtype.is_float() else n if dtype.is_numeric() else n.cast(pl.UInt8)
    size = n.cast(pl.Float64)
    whole = (n == n.floor()) & size.is_between(0, float_info.max)
    # In 128 bits no sum wraps, and one that does not fit 64 is refused afterwards.
    wide = pl.when(size > 2.0**64).then(2**64).otherwise(n.cast(pl.Int128, strict=False))
    # A row with a bad count stands for itself, so that it can be reported.
    rows = pl.when(whole).then(wide).otherwise(1).cast(pl.Int128)
    return rows, Check(OK + "count", whole, subject, "a negative or fractional count")
