"""The confusion table: from cells of class codes to tp, fp, fn and tn for each slice and class.

A formula reads one view of it. Each view has a row for:

    class    each slice, for one class            micro    each slice, its classes pooled
    shown    each slice and reported class        classes  each slice and class that occurs
    samples  each cell, over its labels           rows     each slice, as `right` and `wrong`
    answers  each slice, with the rows that have a usable prediction as `right`
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, sum_by
from polars_clfmetrics.evaluation.classes import Classes
from polars_clfmetrics.evaluation.clusters import Clusters, ways_of
from polars_clfmetrics.evaluation.formulas import OUTCOMES, Counts
from polars_clfmetrics.evaluation.units import Slices, Units, empty_slices
from polars_clfmetrics.kernels.codes import compact
from polars_clfmetrics.threads import cached_property

View: TypeAlias = Literal["class", "micro", "shown", "classes", "samples", "rows", "answers"]
ROW_VIEWS = ("rows", "answers")


class Marks(NamedTuple):
    """Pairs of a cell and a class that it counts towards, as a sparse matrix has them."""

    cell: Array
    target: Array


@dataclass(frozen=True)
class Confusion:
    """One model's predictions beside the truth. Each unit is a cell."""

    units: Units
    # Class codes, or lists of them.
    truth: pl.Series
    pred: pl.Series
    classes: Classes
    zero_division: float | None = None
    # Whether each listed class has a row in every slice. Otherwise one row stands for all those
    # that a slice lacks: they have the same counts, and that is all that an average needs.
    has_every_class: bool = False
    # Where the slices are the points of a curve, the threshold of each.
    threshold: Array | None = None

    @property
    def slices(self) -> Slices:
        return self.units.slices

    @cached_property
    def multilabel(self) -> bool:
        return self.truth.dtype == pl.List

    @cached_property
    def ways(self) -> list[Clusters]:
        return ways_of(self.units)

    def merged(self) -> "Confusion":
        """With one cell for the units that agree in slice, truth and prediction."""
        if self.multilabel:  # sets of labels seldom repeat
            return self
        ids, size, width = self.slices.ids, self.slices.size, self.classes.missing + 1
        for column in (self.truth, self.pred):
            if size * width > 2**62:
                present, ids = compact(ids, size)
                size = len(present)
            ids, size = ids * width + column.to_numpy(), size * width
        present, ids = compact(ids, size)
        cells = Slices(ids.astype(np.min_scalar_type(len(present))), len(present))
        example = np.empty(cells.size, np.int64)
        example[cells.ids] = np.arange(len(ids))  # any of a cell's units will do
        by_cell = replace(self.units, slices=cells)
        weights = {name: by_cell.total(x) for name, x in by_cell.measures.items() if name != "n"}
        slices = replace(self.slices, ids=self.slices.ids[example])
        units = Units(slices, {"n": by_cell.rows(), **weights}, finer=(self.units, cells))
        return replace(self, units=units, truth=self.truth[example], pred=self.pred[example])

    def counts(self, view: View, weight: Array, label: Any = None) -> Counts:
        """A view, counted in these weights. Its column `slice` tells each row's slice."""
        size, total = self.slices.size, self.units.total
        if view in ROW_VIEWS:
            is_right = self.is_right(view)
            right, wrong = (total(weight * mask) for mask in (is_right, ~is_right))
            return {"slice": np.arange(size), "right": right, "wrong": wrong}
        if view == "samples":
            return self._sample_counts()
        counts = self._class_counts(weight)
        if view == "classes":
            return counts
        if view == "class":
            return self._one_class(counts, label, weight)
        counts = counts | {"copies": self.copies}
        if not self.shown.all():
            counts = {name: values[self.shown] for name, values in counts.items()}
        return counts if view == "shown" else pooled_counts(counts, size)

    def _one_class(self, counts: Counts, label: Any, weight: Array) -> Counts:
        rows, size = np.flatnonzero(self.is_class(label)), self.slices.size
        picked = {name: counts[name][rows] for name in OUTCOMES}
        if len(rows) < size:  # in a slice that lacks the class, every row is a true negative
            ids = counts["slice"][rows]
            picked = {name: sum_by(ids, values, size) for name, values in picked.items()}
            lacking = empty_slices([ids], size)
            picked["tn"][lacking] = self.units.total(weight)[lacking]
        if self.threshold is not None:
            picked["threshold"] = self.threshold
        return {"slice": np.arange(size), **picked}

    def is_class(self, label: Any) -> Array:
        """Which rows of `classes` are for this class, by default the positive one."""
        is_class: Array = self.layout.label == self.classes.code_of(label)
        return is_class

    def per_cell(self, values: Counts) -> Array:
        """From a value for each outcome in each row of `classes`, to their sum for each cell."""
        layout = self.layout
        total: Array = sum_by(layout.slice, values["tn"], self.slices.size)[self.slices.ids]
        for name, marks in [("tp", layout.tp), ("fp", layout.fp), ("fn", layout.fn)]:
            total += sum_by(marks.cell, (values[name] - values["tn"])[marks.target], len(total))
        return total

    @cached_property
    def shown(self) -> Array:
        """Which rows of `classes` are reported and averaged."""
        label = self.layout.label
        if self.classes.listed:
            shown: Array = (label < self.classes.listed) | (label == self._stand_in)
        else:
            shown = self.layout.occurs & (label != self.classes.missing)
        return shown

    def shown_classes(self) -> tuple[Array, Array]:
        """The slice and the class code of each row of `shown`."""
        return self.layout.slice[self.shown], self.layout.label[self.shown]

    def counts_as(self, outcomes: Collection[str], view: View, label: Any) -> Array:
        """Which cells are one of these outcomes, such as the tp and fn of recall's denominator."""
        if view in ROW_VIEWS:
            return np.where(self.is_right(view), "right" in outcomes, "wrong" in outcomes)
        # Where a slice lacks the class, its cells are true negatives without a row to say so.
        rows, if_tn = self.is_class(label), int("tn" in outcomes)
        marked = self.per_cell({name: rows * (int(name in outcomes) - if_tn) for name in OUTCOMES})
        return marked + if_tn > 0

    def is_right(self, view: View = "rows") -> Array:
        """Which cells are predicted exactly or, in the view `answers`, have a usable prediction."""
        layout, right = self.layout, np.ones(len(self.truth), bool)
        if view == "answers":
            is_stray = layout.label >= (self.classes.listed or self.classes.missing)
            for marks in (layout.tp, layout.fp):
                right[marks.cell[is_stray[marks.target]]] = False
        else:
            right[layout.fp.cell] = right[layout.fn.cell] = False
        if self.multilabel:
            right &= self.pred.is_not_null().to_numpy()
        return right

    @property
    def _stand_in(self) -> int:
        """The code of the row that stands for the listed classes that a slice lacks."""
        return self.classes.missing + 1

    @cached_property
    def copies(self) -> Array:
        """How many classes each row of `classes` stands for."""
        layout, listed = self.layout, self.classes.listed
        present = np.bincount(layout.slice[layout.label < listed], minlength=self.slices.size)
        absent: Array = listed - present[layout.slice]
        return np.where(layout.label == self._stand_in, absent, 1)

    def _class_counts(self, weight: Array) -> Counts:
        if weight is self.units.weight:
            return self._weighted_counts
        return self._squared_counts if weight is self.units.squares else self._counted(weight)

    @cached_property
    def _weighted_counts(self) -> Counts:
        return self._counted(self.units.weight)

    @cached_property
    def _squared_counts(self) -> Counts:
        return self._counted(self.units.squares)

    def _counted(self, weight: Array) -> Counts:
        tp, fp, fn, tn = self._outcomes(weight)
        if weight.dtype.kind == "f" and (tn < 1e-4 * (tp + fp + fn)).any():
            # tn is what the others leave of the total, so here rounding could be most of it.
            tn = sum((self._outcomes(part)[3] for part in self._exact_parts(weight)), 0 * tn)
        keys = {"slice": self.layout.slice, "label": self.layout.label}
        return keys | {"tp": tp, "fp": fp, "fn": fn, "tn": tn}

    def _outcomes(self, weight: Array) -> tuple[Array, Array, Array, Array]:
        layout = self.layout
        tp, fp, fn = (
            sum_by(marks.target, weight[marks.cell], len(layout.slice))
            for marks in (layout.tp, layout.fp, layout.fn)
        )
        return tp, fp, fn, self.units.total(weight)[layout.slice] - tp - fp - fn

    def _exact_parts(self, weight: Array) -> Iterator[Array]:
        """Parts that add up to the weights, each so coarse that its own sums do not round."""
        while (weight > 0).any():
            unit = np.spacing(2 * self.units.total(weight))[self.slices.ids]
            coarse = np.floor(weight / unit) * unit
            yield coarse
            weight = weight - coarse

    def _sample_counts(self) -> Counts:
        layout = self.layout
        tp, fp, fn = (
            np.bincount(marks.cell[self.shown[marks.target]], minlength=len(self.truth))
            for marks in (layout.tp, layout.fp, layout.fn)
        )
        labels = sum_by(layout.slice, self.copies * self.shown, self.slices.size)
        tn = labels[self.slices.ids] - tp - fp - fn
        outcomes = {"tp": tp, "fp": fp, "fn": fn, "tn": tn}
        return {"slice": self.slices.ids, "weight": self.units.weight, **outcomes}

    @cached_property
    def layout(self) -> "Layout":
        """Number the pairs of slice and class that occur, and find the cells of each."""
        width, size = self._stand_in + 1, self.slices.size
        truth, pred = self.truth, self.pred
        marks = _set_marks(truth, pred, width) if self.multilabel else _single_marks(truth, pred)
        pairs = [self.slices.ids[cell] * width + label for cell, label in marks]

        always = list(range(self.classes.listed))
        if always and not self.has_every_class:
            always = [self._stand_in]
        forced = np.arange(size)[:, None] * width + np.array(always, np.int64)

        present, rows = compact(np.concatenate([*pairs, forced.ravel()]), size * width)
        *targets, _ = np.split(rows, np.cumsum([len(part) for part in pairs]))
        occurs = np.zeros(len(present), bool)
        occurs[rows[: len(rows) - forced.size]] = True
        tp, fp, fn = (Marks(m.cell, target) for m, target in zip(marks, targets, strict=True))
        slice_ids = present // width
        return Layout(slice_ids, present - slice_ids * width, occurs, tp, fp, fn)


class Layout(NamedTuple):
    """The rows of the view `classes`, and the cells that are a tp, an fp or an fn of each."""

    slice: Array
    label: Array
    occurs: Array
    tp: Marks
    fp: Marks
    fn: Marks


def pooled_counts(counts: Counts, slices: int) -> Counts:
    """From the view `shown` to `micro`."""
    # In floats, as a row counts once for each class and the sum may pass 2⁶³.
    copies = counts["copies"].astype(float)
    sums = {name: sum_by(counts["slice"], counts[name] * copies, slices) for name in OUTCOMES}
    return {"slice": np.arange(slices), **sums}


def _single_marks(y_true: pl.Series, y_pred: pl.Series) -> list[Marks]:
    truth, pred = y_true.to_numpy(), y_pred.to_numpy()
    hits, misses = np.flatnonzero(truth == pred), np.flatnonzero(truth != pred)
    return [Marks(hits, truth[hits]), Marks(misses, pred[misses]), Marks(misses, truth[misses])]


def _set_marks(y_true: pl.Series, y_pred: pl.Series, width: int) -> list[Marks]:
    """Intersect lists of labels, with no cells × labels matrix, by sorting a key for each entry:

    | cell | label, in `bits` bits | 1 if it is predicted, 0 if it is true |
    """
    bits = width.bit_length()

    def entries(lists: pl.Series, side: int) -> Array:
        lengths = lists.list.len().fill_null(0).to_numpy()
        cell = np.repeat(np.arange(len(lists)) << (bits + 1), lengths)
        cell += 2 * lists.explode(keep_nulls=False).to_numpy() + side
        return cell

    keys = np.concatenate([entries(y_true, 0), entries(y_pred, 1)])
    keys.sort()
    keys = keys[np.diff(keys, prepend=-1) > 0]
    predicted, pairs = (keys & 1).astype(bool), keys >> 1
    second = np.diff(pairs, prepend=-1) == 0
    first = np.roll(second, -1)
    by_outcome = (pairs[mask] for mask in (second, predicted & ~second, ~predicted & ~first))
    return [Marks(part >> bits, part & ((1 << bits) - 1)) for part in by_outcome]
