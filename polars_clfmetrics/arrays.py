"""Small NumPy tools that the kernels share."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias, TypeVar

import numpy as np
import polars as pl

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

# Rows that a kernel handles at once: few enough to stay in cache, enough to dwarf Python's cost.
BLOCK = 1 << 17

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def in_threads(work: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """`map`, on as many threads as Polars uses."""
    threads = min(pl.thread_pool_size(), len(items))
    if threads <= 1:
        return [work(item) for item in items]
    # A pool for each call: a shared one could deadlock when calls nest, and dies in a fork.
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


def blocks(length: int, size: int = BLOCK) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def sum_by(index: Array, values: Array | None, size: int) -> Array:
    """Add `values`, or else ones, into `size` bins along their last axis. Integers stay exact."""
    if values is None:
        return np.bincount(index, minlength=size)
    if values.ndim == 2:
        shifted = index + size * np.arange(len(values))[:, None]
        sums = sum_by(shifted.ravel(), values.ravel(), size * len(values))
        return sums.reshape(len(values), size)
    if size == 1:
        return np.array([values.sum(dtype=values.dtype)])
    sums = np.zeros(size, values.dtype)
    np.add.at(sums, index, values)
    return sums


def compact(ids: Array, size: int) -> tuple[Array, Array]:
    """The distinct ids in order, and each id's place among them. Ids lie in `range(size)`."""
    if size > 4 * len(ids) + 4096:
        return np.unique(ids, return_inverse=True)
    present = np.zeros(size, bool)
    present[ids] = True
    if present.all():
        return np.arange(size), ids
    return np.flatnonzero(present), (np.cumsum(present) - 1)[ids]


def divide(numerator: Array, denominator: Array) -> Array:
    """Division in which 0 / 0 is quietly NaN."""
    with np.errstate(divide="ignore", invalid="ignore"):
        quotient: Array = numerator / denominator
    return quotient


def nullable(name: str, values: Array) -> pl.Series:
    """Kernels mark an undefined value with NaN; results show it as null."""
    return pl.Series(name, values, nan_to_null=True)
