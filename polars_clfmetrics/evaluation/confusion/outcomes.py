"""A table whose rows are tp, fp, fn and tn: a view of a confusion table, a curve, or bins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, divide, sum_by
from polars_clfmetrics.evaluation.classes import Classes
from polars_clfmetrics.evaluation.confusion.moments import Moments, class_moments
from polars_clfmetrics.evaluation.confusion.table import Confusion, View
from polars_clfmetrics.evaluation.formulas import OUTCOMES, Counts, average
from polars_clfmetrics.evaluation.units import Slices, Units, typical
from polars_clfmetrics.reserved import MEASURES
from polars_clfmetrics.threads import cached_property


@dataclass(frozen=True)
class Outcomes:
    counts: Counts
    # The same table in squared weights, where there are any.
    squares: Counts | None = None
    zero_division: float | None = None
    # One for each way of clustering.
    moments: Sequence[Moments] = ()
    # With `squares`: how many rows stand behind each row of the table.
    rows: Array | None = None
    view: View = "class"
    # How many slices there are, where each has several rows to average.
    slices: int = 0

    @classmethod
    def from_view(cls, table: Confusion, view: View, label: Any = None) -> "Outcomes":
        units, squares, rows = table.units, None, None
        counts = table.counts(view, units.weight, label)
        if units.has_squares:
            squares, rows = table.counts(view, units.squares, label), units.rows()[counts["slice"]]
        return cls(counts, squares, table.zero_division, (), rows, view, table.slices.size)

    @classmethod
    def for_each_class(cls, table: Confusion) -> "Outcomes":
        """A row for each of the table's `shown_classes`, as that class against the rest."""
        moments = [class_moments(table, clusters) for clusters in table.ways]
        return replace(cls.from_view(table, "shown"), moments=moments, view="class")

    @cached_property
    def ways(self) -> list[Moments]:
        table = self.confusion
        cells = table.truth.to_numpy(), table.pred.to_numpy(), table.slices.ids
        return [replace(moments, cells=cells) for moments in self.moments]

    def per_slice(self, values: Array, *, by_support: bool) -> Array:
        """From a value for each row, to their mean in each slice where it has several."""
        counts, size = self.counts, self.slices
        if self.view == "shown":
            support = counts["tp"] + counts["fn"] if by_support else None
            return average(
                values, counts["slice"], size, self.zero_division, counts["copies"], support
            )
        if self.view == "samples":
            mean = average(values, counts["slice"], size, self.zero_division, 1, counts["weight"])
            return np.where(sum_by(counts["slice"], counts["weight"], size) > 0, mean, np.nan)
        return values

    @cached_property
    def unseen_weights(self) -> Counts:
        """What a row of each outcome would weigh, to judge from the other outcomes alone.

        Samples are often drawn at one rate for each true class, or for each predicted class. A
        false positive then weighs as a true negative does, or as a true positive, and the
        false negatives show which. With nothing to go by, it takes the heavier.
        """
        names = OUTCOMES if "tp" in self.counts else ("right", "wrong")
        if self.squares is None:
            return dict.fromkeys(names, np.ones(1))
        own = {name: divide(self.squares[name], self.counts[name]) for name in names}
        own = {name: np.where((w > 0) & (w < np.inf), w, np.nan) for name, w in own.items()}
        heaviest = np.nan_to_num(reduce(np.fmax, own.values()), nan=1)
        if "tp" not in own:
            return dict.fromkeys(names, heaviest)
        found = {}
        for name, opposite in zip(OUTCOMES, reversed(OUTCOMES), strict=True):
            first, second = (own[other] for other in OUTCOMES if other not in (name, opposite))
            lighter, heavier = np.fmin(first, second), np.fmax(first, second)
            weight = np.fmax(np.fmin(divide(first * second, own[opposite]), heavier), lighter)
            # Rows that are right are seldom the unseen ones, so their own weight will do.
            weight = np.where(np.isnan(own[name]) | (name in ("fp", "fn")), weight, own[name])
            found[name] = np.where(np.isnan(weight), heaviest, weight)
        return found

    @cached_property
    def row_weights(self) -> Counts:
        """What one more row of each outcome would weigh."""
        if self.squares is None:
            return self.unseen_weights
        squares, unseen = self.squares, self.unseen_weights
        return {name: typical(self.counts[name], squares[name], unseen[name]) for name in unseen}

    def take(self, index: Array | slice) -> "Outcomes":
        def rows(counts: Counts) -> Counts:
            return {name: values[index] for name, values in counts.items()}

        return Outcomes(
            rows(self.counts),
            self.squares and rows(self.squares),
            self.zero_division,
            [moments.take(index) for moments in self.moments],
            None if self.rows is None else self.rows[index],
        )

    @cached_property
    def confusion(self) -> Confusion:
        """A slice of two classes for each row."""

        def stacked(counts: Counts) -> Array:
            return np.column_stack([counts[name] for name in ("tn", "fp", "fn", "tp")]).ravel()

        weight, size = stacked(self.counts), len(self.counts["tp"])
        cells = np.flatnonzero(weight)
        measures = {"n": weight[cells]}
        if self.squares is not None and self.rows is not None:
            # Only a slice's rows are known, and read. So its first cell is given them all.
            n = self.rows[cells // 4] * (np.diff(cells // 4, prepend=-1) > 0)
            sums = n, weight[cells], stacked(self.squares)[cells]
            measures = dict(zip(MEASURES, sums, strict=True))
        units = Units(Slices(cells // 4, size), measures)
        truth, pred = pl.Series(cells // 2 % 2), pl.Series(cells % 2)
        classes, threshold = Classes(pl.Series([0, 1]), ordered=2), self.counts.get("threshold")
        return Confusion(units, truth, pred, classes, self.zero_division, threshold=threshold)
