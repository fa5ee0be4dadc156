"""One way of clustering the units, and sums over its clusters.

A cluster that spans several slices counts in each of them. Arrays "by cluster" have an entry for
each slice and cluster that share a row, in the order of `keys`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, divide
from polars_clfmetrics.evaluation.units import Slices, Units
from polars_clfmetrics.kernels.codes import InOrder, compact, is_sparse, numbered
from polars_clfmetrics.reserved import CLUSTER_IDS
from polars_clfmetrics.threads import cached_property

# A two-way sum is that by the first way, plus that by the second, less that by their crossing.
TWO_WAY_SIGNS = (1, 1, -1)


def cluster_ids(columns: pl.DataFrame) -> list[pl.Series]:
    """Number the clusters of each column. Two columns also have those in which they cross."""
    ways = [column.to_frame() for column in columns] + [columns] * (columns.width > 1)
    return [pl.Series(name, numbered(way)) for name, way in zip(CLUSTER_IDS, ways, strict=False)]


def ways_of(units: Units) -> list["Clusters"]:
    """Empty for independent rows; one for one column, and three for two, as in `cluster_ids`."""
    finest, cells = units.finer or (units, None)
    return [Clusters(finest, ids, cells) for ids in finest.clusters]


@dataclass(frozen=True)
class Clusters:
    units: Units
    # The number of each unit's cluster.
    ids: Array
    # Each unit's confusion cell, where values are given for those and not for the units.
    cells: Slices | None = None

    def totals(self, values: Array) -> Array:
        """By cluster, the weighted sum of a value for each unit or cell."""
        if self.cells is not None:
            totals: Array = self.cell_weights @ values
            return totals
        if self.units.measures:
            values = values * self.units.weight
        return np.bincount(self.of_units.ids, values, len(self.keys)).astype(float, copy=False)

    def adjusted_totals(self, values: Array, is_adjusted: Array) -> Array:
        """The same, times `adjustment` in the slices that ask for it."""
        if not is_adjusted.any():
            return self.totals(values)
        times = self.adjustment
        if not is_adjusted.all():
            times = np.where(is_adjusted[self.slice_ids], times, 1)
        totals: Array = self.totals(values) * times
        return totals

    def squared_totals(self, values: Array, is_adjusted: Array) -> Array:
        """For each slice, the sum over its clusters of `adjusted_totals`, squared."""
        return self.in_slices(self.adjusted_totals(values, is_adjusted) ** 2)

    def in_slices(self, values: Array) -> Array:
        """From a value by cluster, to their sum in each slice."""
        starts, sums = self._slice_starts, np.zeros(self.units.slices.size)
        present = np.flatnonzero(np.diff(starts))
        sums[present] = np.add.reduceat(values, starts[present])
        return sums

    @cached_property
    def weights(self) -> Array:
        """By cluster."""
        if self.cells is not None:
            return self.totals(np.ones(self.cells.size))
        weight = self.units.weight if self.units.measures else None
        return np.bincount(self.of_units.ids, weight, len(self.keys)).astype(float, copy=False)

    @cached_property
    def count(self) -> Array:
        """How many clusters have weight in each slice."""
        return self.in_slices(np.sign(self.weights))

    @cached_property
    def leverage(self) -> Array:
        """By cluster: its share of the slice's weight."""
        totals = self.in_slices(self.weights)
        shares: Array = self.weights / np.where(totals > 0, totals, 1)[self.slice_ids]
        return shares

    @cached_property
    def adjustment(self) -> Array:
        """By cluster: CR2's factor 1 / √(1 − leverage), which undoes the shrinking of residuals."""
        factor: Array = 1 - self.leverage
        factor[factor <= 0] = 1  # a slice's only cluster
        np.reciprocal(np.sqrt(factor, out=factor), out=factor)
        return factor

    @cached_property
    def df(self) -> Array:
        """Bell and McCaffrey's degrees of freedom in each slice: clusters − 1, if all are equal."""
        scaled = np.square(self.leverage * self.adjustment)
        crossed = self.in_slices(scaled) ** 2 - self.in_slices(np.square(scaled, out=scaled))
        return divide(np.ones(1), self.in_slices(np.square(self.leverage, out=scaled)) + crossed)

    @cached_property
    def cell_weights(self) -> Any:
        """A sparse matrix, shaped (cluster, cell). Without `cells`, each unit is one."""
        from scipy.sparse import csr_array

        units, order = self.units, self._in_order
        index = np.int32 if len(order.rows) < 2**31 else np.int64
        cell = order.rows if self.cells is None else order.taken(self.cells.ids)
        values = order.taken(units.weight).astype(float) if units.measures else np.ones(len(cell))
        shape = len(order.distinct), len(self.ids) if self.cells is None else self.cells.size
        return csr_array((values, cell.astype(index), order.edges.astype(index)), shape)

    @cached_property
    def stride(self) -> int:
        return int(self.ids.max(initial=0)) + 1

    @property
    def keys(self) -> Array:
        """By cluster: slice × `stride` + the cluster's number. They rise."""
        if self.cells is not None or self._compacted is None:
            return self._in_order.distinct
        return self._compacted[0]

    @cached_property
    def slice_ids(self) -> Array:
        """By cluster."""
        return np.repeat(np.arange(self.units.slices.size), np.diff(self._slice_starts))

    @cached_property
    def of_units(self) -> Slices:
        """Each unit's index in the arrays by cluster."""
        ids = self._in_order.indices() if self._compacted is None else self._compacted[1]
        return Slices(ids, len(self.keys))

    @cached_property
    def _slice_starts(self) -> Array:
        return np.searchsorted(self.keys, np.arange(self.units.slices.size + 1) * self.stride)

    @cached_property
    def _unit_keys(self) -> tuple[Array, int]:
        """Each unit's key, and their range."""
        slices = self.units.slices
        keys = self.ids if slices.size == 1 else slices.ids * self.stride + self.ids
        return keys, slices.size * self.stride

    @cached_property
    def _in_order(self) -> InOrder:
        return InOrder.by_id(*self._unit_keys)

    @cached_property
    def _compacted(self) -> tuple[Array, Array] | None:
        """The keys and each unit's index among them, without a sort. That halves an AUC's time."""
        return None if is_sparse(*self._unit_keys) else compact(*self._unit_keys)
