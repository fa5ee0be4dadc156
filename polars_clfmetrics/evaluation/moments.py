"""How the counts of a table vary between clusters, in time that follows the rows.

With clusters, a variance is a sum over them of (slopes · the cluster's counts)². So for each row of
a table it is enough to know the sum, over clusters, of each product of two counts.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import combinations_with_replacement
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from polars_clfmetrics.arrays import Array, sum_by
from polars_clfmetrics.evaluation.cells import Cells, Marks
from polars_clfmetrics.evaluation.units import Units
from polars_clfmetrics.kernels.sorted_keys import running_sums
from polars_clfmetrics.metrics.formulas import OUTCOMES, Counts
from polars_clfmetrics.threads import in_threads

Products: TypeAlias = dict[tuple[str, str], Array]
_PAIRS = list(combinations_with_replacement(OUTCOMES, 2))


class Moments(NamedTuple):
    of_weights: Products
    of_squares: Products

    @classmethod
    def of(cls, units: Units, products: Callable[[Array], Products]) -> "Moments":
        first = products(units.weight)
        return cls(first, products(units.squares) if units.has_squares else first)

    def squared_totals(self, values: Counts, *, of_squares: bool) -> Array:
        products = self.of_squares if of_squares else self.of_weights
        terms = [values[a] * values[b] * products[a, b] * (1 if a == b else 2) for a, b in _PAIRS]
        total: Array = reduce(np.add, terms).clip(min=0)
        return total

    def take(self, index: Array | slice) -> "Moments":
        return Moments(*({pair: each[pair][index] for pair in each} for each in self))


def of_classes(cells: Cells, matrix: Any, totals: Array, squared_totals: Array) -> Products:
    """For the classes that the cells show, from a sparse matrix of their weights in each cluster.

    `totals` is the whole weight of each, and `squared_totals` the sum of its squares in each slice.
    """
    from scipy.sparse import csr_array

    layout, marked = cells.layout, OUTCOMES[:3]
    shape = len(cells.truth), len(layout.slice)

    def by_cluster(marks: Marks) -> Any:
        return matrix @ csr_array((np.ones(len(marks.cell)), marks), shape)

    counts = dict(
        zip(marked, in_threads(by_cluster, [layout.tp, layout.fp, layout.fn]), strict=True)
    )
    pairs = [(a, b) for a, b in _PAIRS if b != "tn"]
    sums = in_threads(lambda pair: counts[pair[0]].multiply(counts[pair[1]]).sum(axis=0), pairs)
    found = dict(zip(pairs, sums, strict=True))
    # True negatives are what the others leave of a cluster, so they need no matrix of their own.
    found["tn", "tn"] = squared_totals[layout.slice]
    for name in marked:
        with_total = totals @ counts[name]
        found[name, "tn"] = with_total - sum(found[pair] for pair in pairs if name in pair)
        found["tn", "tn"] -= with_total + found[name, "tn"]
    return {pair: values[cells.shown] for pair, values in found.items()}


def of_bins(units: Units, truth: Array) -> Moments:
    """For slices in which every row is predicted positive."""
    apart, row = replace(units, slices=units.pairs), units.slice_of_pair

    def products(weight: Array) -> Products:
        tp, fp = (apart.total(weight * (truth == side)) for side in (1, 0))
        return _changes(row, units.slices.size, {"tp": tp, "fp": fp}, {})

    return Moments.of(units, products)


def of_curve(units: Units, truth: Array, first: Array, point_slices: Array) -> Moments:
    """`first` is the point from which each unit is selected; past the last if it never is."""
    order = np.lexsort((first, units.pairs.ids))
    pair, sizes, size = units.pairs.ids[order], units.pairs.sizes(), len(point_slices)
    slice_of_pair = units.slice_of_pair
    lengths = np.unique(point_slices, return_counts=True)[1]

    def products(weight: Array) -> Products:
        start: Counts = {}
        before: Counts = {}
        after: Counts = {}
        for side, selected, passed in [(1, "tp", "fn"), (0, "fp", "tn")]:
            own = (weight * (truth == side))[order].astype(float)
            start[passed] = sum_by(pair, own, len(sizes))
            after[selected] = running_sums(own, sizes)
            after[passed] = start[passed][pair] - after[selected]
            before |= {selected: after[selected] - own, passed: after[passed] + own}
        at_first = _changes(slice_of_pair, units.slices.size, start, {})
        changes = _changes(first[order], size + 1, after, before)
        return {
            key: at_first[key][point_slices] + running_sums(changes[key][:size], lengths)
            for key in _PAIRS
        }

    return Moments.of(units, products)


def _changes(row: Array, size: int, after: Counts, before: Counts) -> Products:
    """How the products in each row change, as some clusters' counts go from before to after."""
    after, before = (
        {k: v.astype(float, copy=False) for k, v in each.items() if k in OUTCOMES}
        for each in (after, before)
    )

    def change(names: tuple[str, str]) -> Array:
        total = np.zeros(size)
        for sign, counts in [(1, after), (-1, before)]:
            if counts.keys() >= {*names}:
                total += sign * np.bincount(row, counts[names[0]] * counts[names[1]], size)
        return total

    return dict(zip(_PAIRS, in_threads(change, _PAIRS), strict=True))
