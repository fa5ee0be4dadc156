"""Running work on threads. NumPy and Polars release the GIL, so that it gains."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Semaphore
from typing import TypeVar

import polars as pl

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
