"""Units: rows, or cells of equal rows, with their weights and the slice that each is in."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, divide, relative, sum_by
from polars_clfmetrics.evaluation.slices import Slices
from polars_clfmetrics.kernels.ordering import InOrder, compact, is_sparse
from polars_clfmetrics.reserved import CLUSTER, MEASURES
from polars_clfmetrics.threads import cached_property


@dataclass(frozen=True)
class Units:
    slices: Slices
    # Those of `MEASURES` that the call has. With none, each unit is one row.
    measures: Mapping[str, Array]
    # The number of each unit's cluster.
    cluster: Array | None = None

    @classmethod
    def of(cls, table: pl.DataFrame, slices: Slices) -> "Units":
        measures = {name: table[name].to_numpy() for name in MEASURES if name in table}
        return cls(slices, measures, table[CLUSTER].to_numpy() if CLUSTER in table else None)

    @cached_property
    def n(self) -> Array:
        return self.measures.get("n", np.broadcast_to(np.int64(1), self.slices.ids.shape))

    @property
    def weight(self) -> Array:
        return self.measures.get("weight", self.n)

    @property
    def squares(self) -> Array:
        """The sum of the squared weights of each unit's rows. Only intervals read it."""
        return self.measures.get("weight_sq", self.n)

    @property
    def has_squares(self) -> bool:
        return "weight_sq" in self.measures

    def total(self, values: Array) -> Array:
        """The sum in each slice."""
        return sum_by(self.slices.ids, values, self.slices.size)

    def rows(self) -> Array:
        return self.total(self.n) if "n" in self.measures else self.slices.sizes()

    def typical(self) -> Array:
        """What a row of each slice weighs, as seen from a unit of weight: heavy rows count more."""
        if not self.has_squares:
            return np.ones(self.slices.size)
        return relative(self.total(self.squares), self.total(self.weight))

    def take(self, index: Array) -> "Units":
        return self.standing_for(index, {name: each[index] for name, each in self.measures.items()})

    def standing_for(self, index: Array, measures: Mapping[str, Array]) -> "Units":
        """Units with these measures, each in the slice and cluster of one of its own."""
        ids = self.slices.ids[index] if self.slices.size > 1 else np.zeros(len(index), np.int64)
        slices = replace(self.slices, ids=ids)
        return Units(slices, measures, None if self.cluster is None else self.cluster[index])

    @cached_property
    def cluster_count(self) -> int:
        assert self.cluster is not None
        return int(self.cluster.max(initial=0)) + 1

    @cached_property
    def _pair_of_unit(self) -> tuple[Array, int]:
        """Each unit's pair of slice and cluster, as slice × clusters + cluster, and their range."""
        assert self.cluster is not None
        size, clusters = self.slices.size, self.cluster_count
        keys = self.cluster if size == 1 else self.slices.ids * clusters + self.cluster
        return keys, size * clusters

    @cached_property
    def by_pair(self) -> InOrder:
        return InOrder.of(*self._pair_of_unit)

    @cached_property
    def _compacted(self) -> tuple[Array, Array] | None:
        """The pairs and each unit's place among them, where that needs no sort."""
        return None if is_sparse(*self._pair_of_unit) else compact(*self._pair_of_unit)

    @property
    def pair_keys(self) -> Array:
        """The pairs that occur, in order."""
        return self.by_pair.distinct if self._compacted is None else self._compacted[0]

    @cached_property
    def pairs(self) -> Slices:
        ids = self.by_pair.places() if self._compacted is None else self._compacted[1]
        return Slices(ids, len(self.pair_keys))

    def cluster_totals(self, values: Array, *, of_squares: bool = False) -> Array:
        """For each pair, the sum of the values times the weights, or times the squared weights."""
        if self.measures:
            values = values * (self.squares if of_squares else self.weight)
        return np.bincount(self.pairs.ids, values, self.pairs.size).astype(float, copy=False)

    def over_clusters(self, values: Array) -> Array:
        """From a value for each pair, to their sum in each slice."""
        starts = np.searchsorted(
            self.pair_keys, np.arange(self.slices.size + 1) * self.cluster_count
        )
        present, sums = np.flatnonzero(np.diff(starts)), np.zeros(self.slices.size)
        sums[present] = np.add.reduceat(values, starts[present])
        return sums

    @cached_property
    def squared_sizes(self) -> Array:
        """For each slice, the sum over clusters of their weight, squared."""
        if self._compacted is None and not self.measures:
            sizes = np.diff(self.by_pair.edges)
        else:
            apart = replace(self, slices=self.pairs)
            sizes = apart.total(self.weight) if self.measures else apart.rows()
        return self.over_clusters(sizes.astype(float) ** 2)

    @cached_property
    def slice_of_pair(self) -> Array:
        return self.pair_keys // self.cluster_count


def effective(weight: Array, weight_sq: Array) -> Array:
    """Kish's effective sample size: the unweighted rows that would be as informative."""
    return np.where(weight_sq > 0, weight * divide(weight, weight_sq), weight > 0)


def typical(weight: Array, squares: Array, unseen: Array) -> Array:
    """The typical weight of some rows, and of two more that weigh `unseen`."""
    return divide(squares + 2 * unseen**2, weight + 2 * unseen)
