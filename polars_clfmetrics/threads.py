"""Running work on threads, and never waiting for one that cannot go on.

Polars calls lazy results and metric expressions back on its own workers, and has only so many. If
they all waited for something that needs a worker, nothing would move again. So on such a thread:

- work that needs Polars is done in place, and not on further threads;
- no lock is taken that another thread could hold while it uses Polars;
- queries use the in-memory engine. While a worker waits for the streaming one, it takes up other
  callbacks, one inside the other, until its stack is full.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

import polars as pl

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def is_called_back() -> bool:
    """Whether Python did not start this thread, as it did not start Polars' workers."""
    return isinstance(threading.current_thread(), threading._DummyThread)


def collect(plan: pl.LazyFrame) -> pl.DataFrame:
    return plan.collect(engine="in-memory" if is_called_back() else "auto")


def pool(threads: int) -> Executor:
    """For work that needs Polars. Each call makes its own, as a shared one dies in a fork."""
    return _InPlace() if is_called_back() else ThreadPoolExecutor(threads)


def in_threads(
    work: Callable[[_Item], _Result], items: Sequence[_Item], *, needs_polars: bool = True
) -> list[_Result]:
    """`map`, on as many threads as Polars uses. It and NumPy both release the GIL."""
    threads = min(pl.thread_pool_size(), len(items))
    if threads <= 1:
        return [work(item) for item in items]
    with pool(threads) if needs_polars else ThreadPoolExecutor(threads) as executor:
        return list(executor.map(work, items))


class _InPlace(Executor):
    def submit(self, work: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> Future[_Result]:
        done = Future[_Result]()
        done.set_result(work(*args, **kwargs))
        return done


if TYPE_CHECKING:
    from functools import cached_property as cached_property  # noqa: TID251
else:

    class cached_property:
        """As in Python 3.12. That of 3.11 holds one lock for all instances while it computes."""

        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self._compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self._compute.__name__, self._compute(instance))
