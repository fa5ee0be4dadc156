"""Small NumPy tools that the kernels share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from threading import Semaphore
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import polars as pl

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Index: TypeAlias = Array | slice

# Rows that a kernel handles at once: few enough to stay in cache, enough to dwarf Python's cost.
BLOCK = 1 << 17

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def in_threads(work: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """`map`, on as many threads as Polars uses."""
    threads = min(pl.thread_pool_size(), len(items))
    if threads <= 1 or not _may_wait().acquire(blocking=False):
        return [work(item) for item in items]
    try:
        # A pool for each call: a shared one could deadlock when calls nest, and dies in a fork.
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(work, items))
    finally:
        _may_wait().release()


@cache
def _may_wait() -> Semaphore:
    """The caller may be one of Polars' own workers, and the work may call Polars in turn.

    If all of its workers waited for such work, none would be left to do it.
    """
    return Semaphore(pl.thread_pool_size() - 1)


def ahead_of_use(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """`map`, with the next result made on another thread while this one is in use."""
    with ThreadPoolExecutor(1) as pool:
        waiting = None
        for item in items:
            ready, waiting = waiting, pool.submit(work, item)
            if ready is not None:
                yield ready.result()
        if waiting is not None:
            yield waiting.result()


@dataclass(frozen=True)
class OnDemand(Sequence[_Item]):
    """Items that are each made when they are asked for, as most never are."""

    size: int
    make: Callable[[int], _Item]

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, place: Any) -> Any:
        return self.make(range(self.size)[place])


def grouped(items: Sequence[_Item], key: Callable[[_Item], _Result]) -> dict[_Result, list[_Item]]:
    groups: dict[_Result, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def blocks(length: int, size: int = BLOCK) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def sum_by(index: Array, values: Array | None, size: int) -> Array:
    """Add `values`, or else ones, into `size` bins. Integers stay exact."""
    if values is None:
        return np.bincount(index, minlength=size)
    if size == 1:
        return np.array([values.sum(dtype=values.dtype)])
    sums = np.zeros(size, values.dtype)
    np.add.at(sums, index, values)
    return sums


def sort_in_threads(keys: Array) -> None:
    """In place: halve around medians until each thread has a part, then sort the parts."""
    parts = [keys]
    while len(parts) < pl.thread_pool_size() and len(parts[0]) > BLOCK:
        in_threads(lambda part: part.partition(len(part) // 2), parts)
        parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
    in_threads(lambda part: part.sort(), parts)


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


def divide(numerator: Array, denominator: Array) -> Array:
    """Division in which 0 / 0 is quietly NaN."""
    with np.errstate(divide="ignore", invalid="ignore"):
        quotient: Array = numerator / denominator
    return quotient


def relative(part: Array, whole: Array) -> Array:
    """Division in which 0 / 0 is 0."""
    quotient: Array = np.nan_to_num(np.asarray(divide(part, whole)), copy=False)
    return quotient


def beyond_rounding(values: Array, scale: Array | float) -> Array:
    """With exactly 0 for what is only the rounding of numbers of this size."""
    return np.where(np.abs(values) <= 1e-12 * scale, 0, values)


def nullable(name: str, values: Array) -> pl.Series:
    """Kernels mark an undefined value with NaN; results show it as null."""
    return pl.Series(name, values, nan_to_null=True)
