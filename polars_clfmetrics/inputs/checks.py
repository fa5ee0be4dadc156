"""Checks on values. Each travels as a column, so it holds on rows and on their counts alike."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import polars as pl

from polars_clfmetrics.errors import Message, notes, plural, refusal
from polars_clfmetrics.inputs.fields import Subject
from polars_clfmetrics.options import Nulls
from polars_clfmetrics.reserved import CLASS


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
            found = plural(rows, "row")
            raise refusal("{} has {} in {}; {}", self.subject, self.fault, found, self.way_out)

    def refuse_missing(self, rows: int) -> None:
        if rows:
            fault = "{} is null or NaN in {}; pass {nulls:drop} to leave them out"
            fault += ", or {nulls:wrong} to count them as errors" if self.is_prediction else ""
            raise refusal(fault, self.subject, plural(rows, "row"))


def apply_checks(cells: pl.DataFrame, checks: Sequence[Check], nulls: Nulls) -> pl.DataFrame:
    """Raise for bad values, apply `nulls`, and drop the columns that were only flags."""
    given, incomplete = cells, []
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
        dropped, total = plural(rows_in(given) - rows_in(cells), "row"), f"{rows_in(given):,}"
        notes.info("dropped %s of %s, where %s is null or NaN", dropped, total, cause)
    return cells.drop(check.column for check in checks if check.fault)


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
