"""How the counts of a table vary between clusters, in time that follows the rows.

With clusters, a variance is a sum over them of (slopes · the cluster's counts)². So for each row of
a table it is enough to know the sum, over clusters, of each product of two counts.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce
from itertools import combinations_with_replacement
from typing import Any, TypeAlias

import numpy as np

from polars_clfmetrics.arrays import Array, sum_by
from polars_clfmetrics.evaluation.clusters import Clusters
from polars_clfmetrics.evaluation.confusion.table import Confusion, Marks
from polars_clfmetrics.evaluation.formulas import OUTCOMES, Counts
from polars_clfmetrics.kernels.sorted_keys import running_sums
from polars_clfmetrics.threads import in_threads

Products: TypeAlias = dict[tuple[str, str], Array]
_PAIRS = list(combinations_with_replacement(OUTCOMES, 2))


@dataclass(frozen=True)
class Moments:
    """One way of clustering, for a table. It answers as `Clusters` does for its slices."""

    clusters: Clusters
    # The slice of each row of the table.
    slice_ids: Array
    # From whether each cluster's counts are multiplied by its `adjustment`.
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
        found = dict(zip(pairs, sums, strict=True))
        # True negatives are what the others leave of a cluster, so they need no matrix.
        found["tn", "tn"] = clusters.in_slices(squared * clusters.weights**2)[layout.slice]
        for name in marked:
            with_total = (squared * clusters.weights) @ counts[name]
            found[name, "tn"] = with_total - sum(found[pair] for pair in pairs if name in pair)
            found["tn", "tn"] -= with_total + found[name, "tn"]
        return {pair: values[cells.shown] for pair, values in found.items()}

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
            own = weight * (truth == side) * factor[cluster]
            start[passed] = sum_by(cluster, own, len(sizes))
            after[selected] = running_sums(own, sizes)
            after[passed] = start[passed][cluster] - after[selected]
            before |= {selected: after[selected] - own, passed: after[passed] + own}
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
