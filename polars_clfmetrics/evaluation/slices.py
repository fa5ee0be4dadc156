"""Slices: the distinct values of some keys, numbered in sorted order."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import DIGITS, Array, sum_by
from polars_clfmetrics.inputs.checks import rows_in
from polars_clfmetrics.kernels.codes import compact, encode
from polars_clfmetrics.kernels.group import count


@dataclass(frozen=True)
class Slices:
    """Which slice each row is in, and the key values of each slice."""

    ids: Array
    size: int
    keys: tuple[pl.Series, ...] = ()
    # The slices whose rows were all dropped.
    emptied: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    # If any rows were dropped, how many each slice had at first.
    given: Array | None = None

    @classmethod
    def of(cls, rows: pl.DataFrame, keys: Sequence[str]) -> "Slices":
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

    @classmethod
    def of_kept(cls, rows: pl.DataFrame, given: pl.DataFrame, keys: Sequence[str]) -> "Slices":
        """The slices of all the rows that were `given`, though only `rows` are left."""
        if rows.height == given.height:
            return cls.of(rows, keys)
        if not keys:
            ids = np.zeros(rows.height, np.int64)
            return cls(ids, 1, (), unnamed([ids], 1), np.array([rows_in(given)]))
        sizes = count(given.select(pl.selectors.by_name(*keys, "n", require_all=False)))
        found = cls.of(pl.concat([rows.select(keys), sizes.select(keys)]), keys)
        ids, own = np.split(found.ids, [rows.height])
        at_first = sum_by(own, sizes["n"].cast(pl.Int64).to_numpy(), found.size)
        return cls(ids, found.size, found.keys, unnamed([ids], found.size), at_first)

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

    def members(self) -> list[Array]:
        """The rows of each slice."""
        order = np.argsort(self.ids.astype(np.min_scalar_type(self.size)), kind="stable")
        return np.split(order, np.cumsum(self.sizes()))[:-1]

    def sizes(self) -> Array:
        if self.size == 1:
            return np.array([len(self.ids)])
        return sum_by(self.ids, np.broadcast_to(np.int64(1), self.ids.shape), self.size)


def unnamed(parts: Sequence[Array], size: int) -> Array:
    """The slices that none of these ids name."""
    present = np.zeros(size, bool)
    for ids in parts:
        present[ids] = True
    return np.flatnonzero(~present)
