"""The aggregates that a metric asks of each group, and the figures that are read from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.inputs.checks import check_total_rows
from polars_clfmetrics.inputs.columns import Inputs
from polars_clfmetrics.inputs.reduction import Reduction

# The aggregates of a batch of groups, and a function from them to a figure for each group.
Found: TypeAlias = Sequence[pl.Series]
Figure: TypeAlias = Callable[[Found], Array]


@dataclass
class Totals:
    """Each method adds some aggregates to `exprs`, and returns the function that reads them."""

    reduction: Reduction
    # True in each row. It is given when an input may be one value, which alone would be one row.
    every_row: pl.Expr | None
    # The number of rows, where they may be more than the 2³² that Polars' own length holds.
    length: pl.Expr | None = None
    exprs: list[pl.Expr] = field(default_factory=list)

    @property
    def inputs(self) -> Inputs:
        return self.reduction.inputs

    @property
    def measures(self) -> Mapping[str, pl.Expr]:
        return self.inputs.weights.columns

    def add(self, aggregate: pl.Expr) -> Callable[[Found], pl.Series]:
        place = len(self.exprs)
        self.exprs.append(aggregate)
        return lambda found: found[place]

    def kept(self, flag: pl.Expr | None) -> pl.Expr | None:
        """The flag, but false in the rows that do not count. None stands for every row."""
        flags = [] if flag is None else [flag]
        if self.inputs.options.nulls == "drop":
            flags += [check.expr.is_not_null() for check in self.reduction.all_checks]
        if "n" in self.measures:
            flags.append(self.measures["n"] > 0)
        if self.every_row is not None:
            flags.append(self.every_row)
        return pl.all_horizontal(flags) if flags else None

    def count(self, flag: pl.Expr | None = None) -> Figure:
        """How many of the rows that count have the flag."""
        return self._rows(self.kept(flag))

    def weight(self, flag: pl.Expr | None = None) -> Figure:
        """What those rows weigh."""
        weight = self.measures.get("weight")
        if weight is None:
            return self.count(flag)
        weighs = self.kept(weight > 0 if flag is None else flag & (weight > 0))
        total, rows = self.add(_where(weighs, weight).sum()), self._rows(weighs)
        # A sliding sum keeps a trace of the rows that have left it, so a zero needs the count.
        return lambda found: np.where(rows(found) > 0, total(found).to_numpy(), 0)

    def sum(self, values: pl.Expr) -> Figure:
        total = self.add(_where(self.kept(None), values).sum())
        return lambda found: total(found).to_numpy()

    def checks(self) -> Callable[[Found], None]:
        """Refuse the values that `Reduction.clean` refuses."""
        faulty, missing = [], []
        for each in self.reduction.all_checks:
            if each.fault:
                faulty.append((each.refuse_faulty, self._rows(self._in_every_row(~each.expr))))
            if each.refuses_nulls(self.inputs.options.nulls):
                missing.append((each.refuse_missing, self._nulls(each.expr)))
        weight = self.weight() if "weight" in self.measures else None

        def check(found: Found) -> None:
            for refuse, rows in faulty + missing:
                refuse(int(rows(found).sum()))
            if weight is not None:
                self.inputs.weights.check_total(weight(found).max(initial=0))

        return check

    def _rows(self, flag: pl.Expr | None) -> Figure:
        if "n" in self.measures:
            total = self.add(_where(flag, self.measures["n"]).sum())
        elif flag is not None:
            total = self.add(flag.sum())
        else:
            total = self.add(
                self.inputs.labels.truth.expr.len() if self.length is None else self.length
            )

        def read(found: Found) -> Array:
            if "n" in self.measures:
                check_total_rows(max(total(found), default=0))
            return total(found).cast(pl.Int64).to_numpy()

        return read

    def _nulls(self, column: pl.Expr) -> Figure:
        if "n" in self.measures or self.every_row is not None:
            return self._rows(self._in_every_row(column.is_null()))
        nulls = self.add(column.null_count())  # which reads no values
        return lambda found: nulls(found).to_numpy()

    def _in_every_row(self, flag: pl.Expr) -> pl.Expr:
        return flag if self.every_row is None else flag & self.every_row


def _where(flag: pl.Expr | None, values: pl.Expr) -> pl.Expr:
    return values if flag is None else pl.when(flag).then(values).otherwise(0)
