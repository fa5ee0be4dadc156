"""From coded cells to tp, fp, fn and tn for each slice and class."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, compact, sum_by
from polars_clfmetrics.counting.classes import Classes
from polars_clfmetrics.counting.slices import Slices
from polars_clfmetrics.metrics import OUTCOMES

MOST_RESULT_ROWS = 25_000_000

# The tables that formulas read.
#   classes   each slice and class that occurs in it       shown    those that are reported
#   positive  each slice, for the positive class           micro    each slice, classes pooled
#   rows      each slice: right and wrong                  samples  each cell, over its labels
View: TypeAlias = Literal["classes", "shown", "positive", "micro", "rows", "samples"]
Counts: TypeAlias = dict[str, Array]


class Marks(NamedTuple):
    """Cells that count towards something, and what each counts towards."""

    cell: Array
    target: Array


@dataclass(frozen=True)
class Tally:
    """Cells laid over slices. Counts are linear in the cells' weights, which can be swapped.

    `cells` holds class codes in `y_true` and `y_pred`, `n`, and perhaps `weight` and `weight_sq`.
    Wherever a method takes weights, a second axis in front holds many sets of them at once.
    """

    cells: pl.DataFrame
    slices: Slices
    classes: Classes
    # Whether each listed class has a row in every slice. Otherwise one row stands for all those
    # that a slice lacks: they have the same counts, and that is all that an average needs.
    has_every_class: bool = False

    @classmethod
    def binary(cls, counts: pl.DataFrame, squares: pl.DataFrame | None = None) -> "Tally":
        """A two-class slice for each row of a table of tp, fp, fn and tn."""

        def stacked(table: pl.DataFrame) -> Array:
            return table.select("tn", "fp", "fn", "tp").to_numpy(order="c").ravel()

        truth, pred = np.tile([[0, 0, 1, 1], [0, 1, 0, 1]], counts.height)
        weight = stacked(counts)
        cells = pl.DataFrame({"y_true": truth, "y_pred": pred, "n": weight}).with_columns(
            weight="n", weight_sq=pl.Series(weight if squares is None else stacked(squares))
        )
        slices = Slices(np.repeat(np.arange(counts.height), 4)[weight > 0], counts.height)
        return cls(
            cells.filter(weight > 0), slices, Classes(pl.Series([0, 1]), positive=1, ordered=2)
        )

    @cached_property
    def multilabel(self) -> bool:
        return self.cells["y_true"].dtype == pl.List

    @cached_property
    def n(self) -> Array:
        return self.cells["n"].to_numpy()

    @cached_property
    def weight(self) -> Array:
        return self.cells["weight"].to_numpy() if "weight" in self.cells else self.n

    @cached_property
    def weight_sq(self) -> Array:
        return self.cells["weight_sq"].to_numpy() if "weight" in self.cells else self.n

    def total(self, weight: Array) -> Array:
        return sum_by(self.slices.ids, weight, self.slices.size)

    def counts(self, view: View, weight: Array) -> Counts:
        """One of the tables that formulas read, as arrays. `slice` tells each row's slice."""
        size = self.slices.size
        if view == "rows":
            right, wrong = (self.total(weight * mask) for mask in (self.right, ~self.right))
            return {"slice": np.arange(size), "right": right, "wrong": wrong}
        if view == "samples":
            return self._sample_counts()
        counts = self._own_counts if weight is self.weight else self._class_counts(weight)
        if view == "classes":
            return counts
        if view == "positive":
            keep = counts["label"] == self.classes.positive
        else:
            keep, counts = self.shown, counts | {"copies": self._copies}
        if not keep.all():
            counts = {name: values[..., keep] for name, values in counts.items()}
        if view == "micro":
            # In floats, as a row counts once for each class and the sum may pass 2⁶³.
            copies = counts["copies"].astype(float)
            pooled = {k: sum_by(counts["slice"], counts[k] * copies, size) for k in OUTCOMES}
            return {"slice": np.arange(size), **pooled}
        return counts

    def squares(self, view: View) -> Counts | None:
        """The same table in squared weights, where there are any."""
        return self.counts(view, self.weight_sq) if "weight_sq" in self.cells else None

    def distances(self, weight: Array) -> Counts:
        """For each row of `classes`: its place in the class order, and the steps of its errors."""
        layout = self._layout
        place = layout.label
        if not self.classes.listed:  # the order is then that of the slice's own classes
            running = np.cumsum(self.shown)
            place = running - running[np.searchsorted(layout.slice, layout.slice)]
        # With one label a row, misses and false alarms list the same cells in the same order.
        steps = np.abs(place[layout.fn.target] - place[layout.fp.target]).astype(float)
        missed = weight[..., layout.fn.cell] * steps
        return {
            "place": place,
            "steps": sum_by(layout.fn.target, missed, len(place)),
            "steps_sq": sum_by(layout.fn.target, missed * steps, len(place)),
        }

    @cached_property
    def shown(self) -> Array:
        """Which rows of `classes` are reported and averaged."""
        label = self._layout.label
        if self.classes.listed:
            shown: Array = (label < self.classes.listed) | (label == self._stand_in)
        else:
            shown = self._layout.occurs & (label != self.classes.missing)
        return shown

    def shown_classes(self) -> tuple[Array, Array]:
        """The slice and the class code of each row of `shown`."""
        return self._layout.slice[self.shown], self._layout.label[self.shown]

    @cached_property
    def right(self) -> Array:
        """Which cells are predicted exactly."""
        right = np.ones(self.cells.height, bool)
        right[self._layout.fp.cell] = right[self._layout.fn.cell] = False
        if self.multilabel:
            right &= self.cells["y_pred"].is_not_null().to_numpy()
        return right

    @property
    def _stand_in(self) -> int:
        """The code of the row that stands for the listed classes that a slice lacks."""
        return self.classes.missing + 1

    @cached_property
    def _copies(self) -> Array:
        """How many classes each row of `classes` stands for."""
        layout, listed = self._layout, self.classes.listed
        present = np.bincount(layout.slice[layout.label < listed], minlength=self.slices.size)
        absent: Array = listed - present[layout.slice]
        return np.where(layout.label == self._stand_in, absent, 1)

    @cached_property
    def _own_counts(self) -> Counts:
        return self._class_counts(self.weight)

    def _class_counts(self, weight: Array) -> Counts:
        tp, fp, fn, tn = self._outcomes(weight)
        if weight.dtype.kind == "f" and (tn < 1e-4 * (tp + fp + fn)).any():
            # tn is what the others leave of the total, so here rounding could be most of it.
            tn = sum((self._outcomes(part)[3] for part in self._exact_parts(weight)), 0 * tn)
        places = {"slice": self._layout.slice, "label": self._layout.label}
        return places | {"tp": tp, "fp": fp, "fn": fn, "tn": tn}

    def _outcomes(self, weight: Array) -> tuple[Array, Array, Array, Array]:
        layout = self._layout
        tp, fp, fn = (
            sum_by(marks.target, weight[..., marks.cell], len(layout.slice))
            for marks in (layout.tp, layout.fp, layout.fn)
        )
        return tp, fp, fn, self.total(weight)[..., layout.slice] - tp - fp - fn

    def _exact_parts(self, weight: Array) -> Iterator[Array]:
        """Parts that add up to the weights, each so coarse that its own sums do not round."""
        while (weight > 0).any():
            unit = np.spacing(2 * self.total(weight))[..., self.slices.ids]
            coarse = np.floor(weight / unit) * unit
            yield coarse
            weight = weight - coarse

    def _sample_counts(self) -> Counts:
        layout = self._layout
        tp, fp, fn = (
            np.bincount(marks.cell[self.shown[marks.target]], minlength=self.cells.height)
            for marks in (layout.tp, layout.fp, layout.fn)
        )
        labels = sum_by(layout.slice, self._copies * self.shown, self.slices.size)
        tn = labels[self.slices.ids] - tp - fp - fn
        return {"slice": self.slices.ids, "tp": tp, "fp": fp, "fn": fn, "tn": tn}

    @cached_property
    def _layout(self) -> "_Layout":
        """Number the pairs of slice and class that occur, and point each mark at its pair."""
        width, size = self._stand_in + 1, self.slices.size
        truth, pred = self.cells["y_true"], self.cells["y_pred"]
        marks = _set_marks(truth, pred, width) if self.multilabel else _single_marks(truth, pred)
        pairs = [self.slices.ids[cell] * width + label for cell, label in marks]

        always = list(range(self.classes.listed))
        if always and not self.has_every_class:
            always = [self._stand_in]
        if self.classes.positive is not None:
            always.append(self.classes.positive)
        forced = np.arange(size)[:, None] * width + np.array(always, np.int64)

        present, rows = compact(np.concatenate([*pairs, forced.ravel()]), size * width)
        *targets, _ = np.split(rows, np.cumsum([len(part) for part in pairs]))
        occurs = np.zeros(len(present), bool)
        occurs[rows[: len(rows) - forced.size]] = True
        tp, fp, fn = (Marks(m.cell, target) for m, target in zip(marks, targets, strict=True))
        slice_ids = present // width
        return _Layout(slice_ids, present - slice_ids * width, occurs, tp, fp, fn)


class _Layout(NamedTuple):
    slice: Array
    label: Array
    occurs: Array
    tp: Marks
    fp: Marks
    fn: Marks


def _single_marks(y_true: pl.Series, y_pred: pl.Series) -> list[Marks]:
    truth, pred = y_true.to_numpy(), y_pred.to_numpy()
    hits, misses = np.flatnonzero(truth == pred), np.flatnonzero(truth != pred)
    return [Marks(hits, truth[hits]), Marks(misses, pred[misses]), Marks(misses, truth[misses])]


def _set_marks(y_true: pl.Series, y_pred: pl.Series, width: int) -> list[Marks]:
    """Intersect lists of labels by sorting (cell, label, side), with no cells × labels matrix."""
    bits = width.bit_length()

    def entries(lists: pl.Series, side: int) -> Array:
        cell = np.repeat(
            np.arange(len(lists)) << bits + 1, lists.list.len().fill_null(0).to_numpy()
        )
        cell += 2 * lists.explode(keep_nulls=False).to_numpy() + side
        return cell

    keys = np.concatenate([entries(y_true, 0), entries(y_pred, 1)])
    keys.sort()
    keys = keys[np.diff(keys, prepend=-1) > 0]
    predicted, pairs = (keys & 1).astype(bool), keys >> 1
    second = np.diff(pairs, prepend=-1) == 0
    first = np.roll(second, -1)
    found = (pairs[mask] for mask in (second, predicted & ~second, ~predicted & ~first))
    return [Marks(part >> bits, part & (1 << bits) - 1) for part in found]
