"""Tables whose rows are tp, fp, fn and tn: a view of a confusion table, a curve, or bins.

With clusters, a variance is a sum over them of (slopes · the cluster's counts)². So for each row of
a table it is enough to know the `Moments`: the sum, over clusters, of each product of two counts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import combinations_with_replacement
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, divide, sum_by
from polars_clfmetrics.evaluation.classes import Classes
from polars_clfmetrics.evaluation.clusters import Clusters
from polars_clfmetrics.evaluation.confusion.table import Confusion, Marks, View
from polars_clfmetrics.evaluation.formulas import OUTCOMES, Counts, average
from polars_clfmetrics.evaluation.units import Slices, Units, typical
from polars_clfmetrics.kernels.sorted_keys import running_sums
from polars_clfmetrics.reserved import MEASURES
from polars_clfmetrics.threads import cached_property, in_threads

Products: TypeAlias = dict[tuple[str, str], Array]
_PAIRS = list(combinations_with_replacement(OUTCOMES, 2))


@dataclass(frozen=True)
class Moments:
    """One way of clustering, with the methods of `Clusters` for each row of a table."""

    clusters: Clusters
    # The slice of each row of the table.
    slice_ids: Array
    # The sums of products, with or without CR2's `adjustment` of each cluster's counts.
    products: Callable[[bool], Products]
    # The truth, the prediction and the row of each cell that values are given for.
    cells: tuple[Array, ...] = ()

    @classmethod
    def from_products(
        cls, clusters: Clusters, slice_ids: Array, products: Callable[[Array], Products]
    ) -> "Moments":
        """`products` takes a factor for each cluster's counts."""
        ones = np.ones(len(clusters.keys))
        made = cache(lambda is_adjusted: products(clusters.adjustment if is_adjusted else ones))
        return cls(clusters, slice_ids, made)

    @property
    def count(self) -> Array:
        count: Array = self.clusters.count[self.slice_ids]
        return count

    @property
    def df(self) -> Array:
        df: Array = self.clusters.df[self.slice_ids]
        return df

    def squared_totals(self, of_cells: Array, is_adjusted: Array) -> Array:
        table = np.zeros((2, 2, len(self.slice_ids)))
        table[self.cells] = of_cells
        values = dict(zip(["tn", "fp", "fn", "tp"], table.reshape(4, -1), strict=True))
        total = np.zeros(len(self.slice_ids))
        for choice in {bool(is_adjusted.any()), bool(is_adjusted.all())}:
            products = self.products(choice)
            terms = (values[a] * values[b] * products[a, b] * (1 + (a != b)) for a, b in _PAIRS)
            total = np.where(is_adjusted == choice, reduce(np.add, terms).clip(min=0), total)
        return total

    def take(self, index: Array | slice) -> "Moments":
        def products(is_adjusted: bool) -> Products:
            return {pair: sums[index] for pair, sums in self.products(is_adjusted).items()}

        return Moments(self.clusters, self.slice_ids[index], products)


def class_moments(cells: Confusion, clusters: Clusters) -> Moments:
    """For the classes that the cells show."""
    from scipy.sparse import csr_array

    layout, marked = cells.layout, OUTCOMES[:3]
    shape, pairs = (len(cells.truth), len(layout.slice)), [p for p in _PAIRS if "tn" not in p]

    def by_cluster(marks: Marks) -> Any:
        return clusters.cell_weights @ csr_array((np.ones(len(marks.cell)), marks), shape)

    matrices = in_threads(by_cluster, [layout.tp, layout.fp, layout.fn])
    counts = dict(zip(marked, matrices, strict=True))

    def products(factor: Array) -> Products:
        squared = factor**2
        sums = in_threads(lambda pair: squared @ counts[pair[0]].multiply(counts[pair[1]]), pairs)
        by_pair = dict(zip(pairs, sums, strict=True))
        # True negatives are what the others leave of a cluster, so they need no matrix.
        by_pair["tn", "tn"] = clusters.in_slices(squared * clusters.weights**2)[layout.slice]
        for name in marked:
            with_total = (squared * clusters.weights) @ counts[name]
            by_pair[name, "tn"] = with_total - sum(by_pair[pair] for pair in pairs if name in pair)
            by_pair["tn", "tn"] -= with_total + by_pair[name, "tn"]
        return {pair: values[cells.shown] for pair, values in by_pair.items()}

    return Moments.from_products(clusters, layout.slice[cells.shown], products)


def bin_moments(clusters: Clusters, truth: Array) -> Moments:
    """For slices in which every row is predicted positive."""
    size = clusters.units.slices.size
    tp, fp = (clusters.totals(truth == side) for side in (1, 0))

    def products(factor: Array) -> Products:
        return _changes(clusters.slice_ids, size, {"tp": tp * factor, "fp": fp * factor}, {})

    return Moments.from_products(clusters, np.arange(size), products)


def curve_moments(clusters: Clusters, truth: Array, first: Array, point_slices: Array) -> Moments:
    """`first` is the point from which each unit is selected; past the last if it never is."""
    units, size = clusters.units, len(point_slices)
    order = np.lexsort((first, clusters.of_units.ids))
    cluster, sizes, first = clusters.of_units.ids[order], clusters.of_units.sizes(), first[order]
    lengths = np.unique(point_slices, return_counts=True)[1]
    weight, truth = units.weight[order], truth[order]

    def products(factor: Array) -> Products:
        start: Counts = {}
        before: Counts = {}
        after: Counts = {}
        for side, selected, passed in [(1, "tp", "fn"), (0, "fp", "tn")]:
            amount = weight * (truth == side) * factor[cluster]
            start[passed] = sum_by(cluster, amount, len(sizes))
            after[selected] = running_sums(amount, sizes)
            after[passed] = start[passed][cluster] - after[selected]
            before |= {selected: after[selected] - amount, passed: after[passed] + amount}
        at_first = _changes(clusters.slice_ids, units.slices.size, start, {})
        changes = _changes(first, size + 1, after, before)
        return {
            key: at_first[key][point_slices] + running_sums(changes[key][:size], lengths)
            for key in _PAIRS
        }

    return Moments.from_products(clusters, point_slices, products)


def _changes(row: Array, size: int, after: Counts, before: Counts) -> Products:
    """How the products in each row change, as some clusters' counts go from before to after."""

    def change(names: tuple[str, str]) -> Array:
        total = np.zeros(size)
        for sign, counts in [(1, after), (-1, before)]:
            if counts.keys() >= {*names}:
                total += sign * np.bincount(row, counts[names[0]] * counts[names[1]], size)
        return total

    return dict(zip(_PAIRS, in_threads(change, _PAIRS), strict=True))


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
        typical_weight = {name: divide(self.squares[name], self.counts[name]) for name in names}
        typical_weight = {
            name: np.where((w > 0) & (w < np.inf), w, np.nan) for name, w in typical_weight.items()
        }
        heaviest = np.nan_to_num(reduce(np.fmax, typical_weight.values()), nan=1)
        if "tp" not in typical_weight:
            return dict.fromkeys(names, heaviest)
        unseen = {}
        for name, opposite in zip(OUTCOMES, reversed(OUTCOMES), strict=True):
            first, second = (
                typical_weight[other] for other in OUTCOMES if other not in (name, opposite)
            )
            lighter, heavier = np.fmin(first, second), np.fmax(first, second)
            weight = np.fmax(
                np.fmin(divide(first * second, typical_weight[opposite]), heavier), lighter
            )
            # Rows that are right are seldom the unseen ones, so their own weight will do.
            weight = np.where(
                np.isnan(typical_weight[name]) | (name in ("fp", "fn")),
                weight,
                typical_weight[name],
            )
            unseen[name] = np.where(np.isnan(weight), heaviest, weight)
        return unseen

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
        """Each row as a slice with two classes, for the metrics that need a whole table."""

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
