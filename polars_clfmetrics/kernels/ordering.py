"""Sorting and renumbering integer ids."""

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import BLOCK, Array, blocks
from polars_clfmetrics.threads import in_threads


def sort_in_threads(keys: Array) -> None:
    """In place: halve around medians until each thread has a part, then sort the parts."""
    parts = [keys]
    while len(parts) < pl.thread_pool_size() and len(parts[0]) > BLOCK:
        in_threads(lambda part: part.partition(len(part) // 2), parts, needs_polars=False)
        parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
    in_threads(lambda part: part.sort(), parts, needs_polars=False)


class InOrder(NamedTuple):
    """Rows sorted by an id. Those with the i-th distinct id are `rows[edges[i] : edges[i + 1]]`."""

    distinct: Array
    rows: Array
    edges: Array

    @classmethod
    def of(cls, ids: Array, size: int) -> "InOrder":
        """Ids lie in `range(size)`."""
        bits = len(ids).bit_length()
        if size.bit_length() + bits > 63:
            rows = np.argsort(ids, kind="stable")
            ordered = ids[rows]
        else:  # sorting keys of (id, row) is several times faster than sorting rows by id
            rows = np.left_shift(ids, bits, dtype=np.int64)
            rows |= np.arange(len(ids))
            sort_in_threads(rows)
            ordered = rows >> bits
            rows &= (1 << bits) - 1
        is_edge = np.ones(len(ids) + 1, bool)
        np.not_equal(ordered[1:], ordered[:-1], out=is_edge[1:-1])
        edges = np.flatnonzero(is_edge)
        return cls(ordered[edges[:-1]], rows, edges)

    def taken(self, values: Array) -> Array:
        """From a value for each row, to the same in this order."""
        found = np.empty(len(values), values.dtype)
        in_threads(
            lambda part: values.take(self.rows[part], out=found[part], mode="clip"),
            blocks(len(values), 4 * BLOCK),
            needs_polars=False,
        )
        return found

    def places(self) -> Array:
        """Each row's place among the distinct ids."""
        places = np.empty(len(self.rows), np.int64)
        places[self.rows] = np.repeat(np.arange(len(self.distinct)), np.diff(self.edges))
        return places


def is_sparse(ids: Array, size: int) -> bool:
    """Whether to sort them is cheaper than to keep a table of all that they could be."""
    return size > 4 * len(ids) + 4096


def compact(ids: Array, size: int) -> tuple[Array, Array]:
    """The distinct ids in order, and each id's place among them. Ids lie in `range(size)`."""
    if is_sparse(ids, size):
        found = InOrder.of(ids, size)
        return found.distinct, found.places()
    present = np.zeros(size, bool)
    present[ids] = True
    if present.all():
        return np.arange(size), ids
    distinct, places = np.flatnonzero(present), np.empty(size, np.int64)
    places[distinct] = np.arange(len(distinct))
    return distinct, places[ids]


def positions(ordered: Array, wanted: Array) -> Array:
    """Where each wanted value stands among the ordered ones; their number if it is absent."""
    found = np.searchsorted(ordered, wanted)
    return np.where(np.append(ordered, -1)[found] == wanted, found, len(ordered))
