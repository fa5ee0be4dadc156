"""Units: rows, or cells of equal rows, each with its weight and the slice that it is in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import DIGITS, Array, divide, relative, sum_by
from polars_clfmetrics.kernels.codes import compact, encode
from polars_clfmetrics.reserved import CLUSTER_IDS, MEASURES
from polars_clfmetrics.threads import cached_property

_Values = TypeVar("_Values")


@dataclass(frozen=True)
class Slices:
    """Which slice each row is in, and the key values of each slice."""

    ids: Array
    size: int
    keys: tuple[pl.Series, ...] = ()
    # The slices whose rows were all dropped.
    emptied: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    # If any rows were dropped, how many each slice had at first.
    rows_before: Array | None = None

    @classmethod
    def by_keys(cls, rows: pl.DataFrame, keys: Sequence[str]) -> "Slices":
        if not keys:
            return cls(np.zeros(rows.height, np.int64), min(rows.height, 1))
        ids, values = encode(rows[keys[0]])
        columns = [values]
        for key in keys[1:]:
            codes, values = encode(rows[key])
            pairs, ids = compact(ids * len(values) + codes, len(columns[0]) * len(values))
            outer, inner = np.divmod(pairs, max(len(values), 1))
            columns = [*(column[outer] for column in columns), values[inner]]
        return cls(ids, len(columns[0]), tuple(columns))

    def best(self, score: Array, among: Array) -> Array:
        """For each slice, the first of these rows with the highest score; -1 if there is none."""
        if score.dtype.kind == "f":  # the order in which weights were summed must not break a tie
            score = pl.Series(score).round_sig_figs(DIGITS).to_numpy()
        candidates = np.flatnonzero(among & ~np.isnan(score))
        ranked = candidates[np.lexsort((-score[candidates], self.ids[candidates]))]
        slices, first = np.unique(self.ids[ranked], return_index=True)
        best = np.full(self.size, -1)
        best[slices] = ranked[first]
        return best

    def row_indices(self) -> list[Array]:
        """The rows of each slice."""
        order = np.argsort(self.ids.astype(np.min_scalar_type(self.size)), kind="stable")
        return np.split(order, np.cumsum(self.sizes()))[:-1]

    def sizes(self) -> Array:
        return sum_by(self.ids, np.broadcast_to(np.int64(1), self.ids.shape), self.size)


def empty_slices(parts: Sequence[Array], size: int) -> Array:
    """The slices that none of these ids name."""
    present = np.zeros(size, bool)
    for ids in parts:
        present[ids] = True
    return np.flatnonzero(~present)


@dataclass(frozen=True)
class Units:
    slices: Slices
    # Those of `n`, `weight` and `weight_sq` that the call has. With none, each unit is one row.
    measures: Mapping[str, Array]
    # For each way of clustering, the number of each unit's cluster.
    clusters: tuple[Array, ...] = ()
    # Where these are cells that finer units were merged into: those, and the cell of each.
    finer: tuple["Units", Slices] | None = None

    @classmethod
    def from_table(cls, table: pl.DataFrame, slices: Slices) -> "Units":
        measures = {name: table[name].to_numpy() for name in MEASURES if name in table}
        clusters = (table[name].to_numpy() for name in CLUSTER_IDS if name in table)
        return cls(slices, measures, tuple(clusters))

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
        """The sum in each slice. It applies no weight, so a cell counts once."""
        return sum_by(self.slices.ids, values, self.slices.size)

    def mean(self, values: Array) -> Array:
        """The weighted mean in each slice."""
        return divide(self.total(values * self.weight), self.total(self.weight))

    def rows(self) -> Array:
        return self.total(self.n) if "n" in self.measures else self.slices.sizes()

    def typical(self) -> Array:
        """The size-biased mean weight in each slice, Σw² / Σw, in which heavy rows count more."""
        if not self.has_squares:
            return np.ones(self.slices.size)
        return relative(self.total(self.squares), self.total(self.weight))

    def equal_rows(self, counted: Array | int = 1) -> Array:
        """How many of the counted rows have weight, where those all weigh alike. Otherwise NaN.

        Cells merge weightless rows with others, so it goes by sums: equal weights give each unit
        the same Σw² / Σw, and each slice a whole number as its effective size.
        """
        weight, squares = self.weight * counted, self.squares * counted
        total, squared = self.total(weight), self.total(squares)
        apart = np.abs(squares - weight * relative(squared, total)[self.slices.ids])
        rows = effective(total, squared)
        is_even = (self.total(apart) <= 1e-9 * squared) & np.isclose(rows, np.rint(rows), 1e-9, 0)
        return np.where(is_even, np.rint(rows), np.nan)

    @property
    def finest(self) -> "Units":
        """The units as they were before any merged. Several models' cells share them."""
        return self if self.finer is None else self.finer[0]

    def for_finest(self, values: _Values) -> _Values | Array:
        """From a value for each of its units, to one for each of the `finest`."""
        return values if self.finer is None else np.asarray(values).take(self.finer[1].ids)

    def take(self, index: Array) -> "Units":
        return self.standing_for(
            index, {name: values[index] for name, values in self.measures.items()}
        )

    def standing_for(self, index: Array, measures: Mapping[str, Array]) -> "Units":
        """New units with these measures. Each has the slice and cluster of a unit in `index`."""
        ids = self.slices.ids[index] if self.slices.size > 1 else np.zeros(len(index), np.int64)
        slices = replace(self.slices, ids=ids)
        return Units(slices, measures, tuple(ids[index] for ids in self.clusters))


def effective(weight: Array, weight_sq: Array) -> Array:
    """Kish's effective sample size: the unweighted rows that would be as informative."""
    return np.where(weight_sq > 0, weight * divide(weight, weight_sq), weight > 0)


def typical(weight: Array, squares: Array, unseen: Array) -> Array:
    """Σw² / Σw over some rows and two more that weigh `unseen`, which steady it where few are."""
    return divide(squares + 2 * unseen**2, weight + 2 * unseen)


@dataclass(frozen=True)
class Binary:
    """Units that are each a positive or a negative."""

    units: Units
    truth: Array

    def class_totals(self, values: Array) -> Array:
        """The sums over the negatives and the positives, shaped (slice, truth)."""
        return sum_by(self._index, values, 2 * self.units.slices.size).reshape(-1, 2)

    @cached_property
    def _index(self) -> Array:
        index: Array = 2 * self.units.slices.ids + self.truth
        return index

    @cached_property
    def weights(self) -> Array:
        return self.class_totals(self.units.weight)

    @cached_property
    def squares(self) -> Array:
        return self.class_totals(self.units.squares)

    def typical_weights(self) -> Array:
        """Σw² / Σw, shaped (slice, truth). A class without rows borrows the other's."""
        typical = divide(self.squares, self.weights)
        return np.where(np.isnan(typical), typical[:, ::-1], typical)

    def row_weights(self, overlapping: Array) -> Array:
        """What one more row of each class could weigh, shaped (slice, truth).

        `overlapping` is the mean weight of each class's rows where they score like the other
        class. If the two weigh alike there, the rows were sampled by their scores, and a heavy row
        of one class could have been of the other. If they were sampled by class, it could not.
        """
        typical = self.typical_weights()
        alike = divide(typical, np.where(overlapping > 0, overlapping, typical)[:, ::-1])
        weights: Array = np.maximum(typical, typical[:, ::-1] * np.minimum(alike, 1))
        return weights
