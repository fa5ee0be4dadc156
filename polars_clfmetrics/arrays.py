"""Small NumPy tools that the kernels share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from threading import Semaphore
from typing import Any, TypeAlias, TypeVar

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


def compact(ids: Array, size: int) -> tuple[Array, Array]:
    """The distinct ids in order, and each id's place among them. Ids lie in `range(size)`."""
    if size > 4 * len(ids) + 4096:
        return _compact_sparse(ids, size)
    present = np.zeros(size, bool)
    present[ids] = True
    if present.all():
        return np.arange(size), ids
    distinct, places = np.flatnonzero(present), np.empty(size, np.int64)
    places[distinct] = np.arange(len(distinct))
    return distinct, places[ids]


def _compact_sparse(ids: Array, size: int) -> tuple[Array, Array]:
    bits = len(ids).bit_length()
    if size.bit_length() + bits > 63 or not len(ids):
        return np.unique(ids, return_inverse=True)
    # Sorting keys of (id, position) is several times faster than sorting positions by id.
    keys = (ids.astype(np.int64, copy=False) << bits) | np.arange(len(ids))
    keys.sort()
    ordered, places = keys >> bits, np.empty(len(ids), np.int64)
    is_first = np.append(True, ordered[1:] != ordered[:-1])
    places[keys & ((1 << bits) - 1)] = np.cumsum(is_first) - 1
    return ordered[is_first], places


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
