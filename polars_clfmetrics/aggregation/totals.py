"""The aggregates that a metric asks of each group, and the figures that are read from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.counting.columns import Selection

# The aggregates of a batch of groups, and a function from them to a figure for each group.
Found: TypeAlias = Sequence[pl.Series]
Figure: TypeAlias = Callable[[Found], Array]


@dataclass
class Totals:
    """Each method adds some aggregates to `exprs`, and returns the function that reads them."""

    selection: Selection
    # True in each row. It is given when an input may be one value, which alone would be one row.
    every_row: pl.Expr | None
    exprs: list[pl.Expr] = field(default_factory=list)

    def add(self, aggregate: pl.Expr) -> Callable[[Found], pl.Series]:
        place = len(self.exprs)
        self.exprs.append(aggregate)
        return lambda found: found[place]

    def kept(self, flag: pl.Expr | None) -> pl.Expr | None:
        """The flag, but false in the rows that do not count. None stands for every row."""
        columns = self.selection.columns
        flags = [] if flag is None else [flag]
        if self.selection.options.nulls == "drop":
            flags += [columns[name].is_not_null() for name in self.selection.checked().values()]
        if "n" in columns:
            flags.append(columns["n"] > 0)
        if self.every_row is not None:
            flags.append(self.every_row)
        return pl.all_horizontal(flags) if flags else None

    def count(self, flag: pl.Expr | None = None) -> Figure:
        """How many of the rows that count have the flag."""
        return self._rows(self.kept(flag))

    def weight(self, flag: pl.Expr | None = None) -> Figure:
        """What those rows weigh."""
        weight = self.selection.columns.get("weight")
        if weight is None:
            return self.count(flag)
        weighs = self.kept(weight > 0 if flag is None else flag & (weight > 0))
        total, rows = self.add(_where(weighs, weight).sum()), self._rows(weighs)
        # A sliding sum keeps a trace of the rows that have left it, so a zero needs the count.
        return lambda found: np.where(rows(found) > 0, total(found).to_numpy(), 0)

    def sum(self, values: pl.Expr) -> Figure:
        total = self.add(_where(self.kept(None), values).sum())
        return lambda found: total(found).to_numpy()

    def checks(self, predictions: Sequence[str]) -> Callable[[Found], None]:
        """Refuse the values that `Selection.clean` refuses."""
        selection = self.selection
        faulty, missing = {}, {}
        for role, name in selection.checked().items():
            column = selection.columns[name]
            if role in selection.faults:
                faulty[role] = self._rows(self._in_every_row(~column))
            if selection.refuses_nulls(role, predictions):
                missing[role] = self._nulls(column)
        weight = self.weight() if "weight" in selection.columns else None

        def check(found: Found) -> None:
            for role, rows in faulty.items():
                selection.refuse_faulty(role, int(rows(found).sum()))
            for role, rows in missing.items():
                selection.refuse_missing(role, int(rows(found).sum()), predictions)
            if weight is not None:
                selection.check_total_weight(weight(found).max(initial=0))

        return check

    def _rows(self, flag: pl.Expr | None) -> Figure:
        columns = self.selection.columns
        if "n" in columns:
            total = self.add(_where(flag, columns["n"]).sum())
        else:
            total = self.add(columns["y_true"].len() if flag is None else flag.sum())

        def read(found: Found) -> Array:
            if "n" in columns:
                self.selection.check_total_rows(max(total(found), default=0))
            return total(found).cast(pl.Int64).to_numpy()

        return read

    def _nulls(self, column: pl.Expr) -> Figure:
        if "n" in self.selection.columns or self.every_row is not None:
            return self._rows(self._in_every_row(column.is_null()))
        nulls = self.add(column.null_count())  # which reads no values
        return lambda found: nulls(found).to_numpy()

    def _in_every_row(self, flag: pl.Expr) -> pl.Expr:
        return flag if self.every_row is None else flag & self.every_row


def _where(flag: pl.Expr | None, values: pl.Expr) -> pl.Expr:
    return values if flag is None else pl.when(flag).then(values).otherwise(0)
