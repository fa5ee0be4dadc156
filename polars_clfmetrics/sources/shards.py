"""Cutting a dataset into shards, and running a job on each under a progress bar."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from threading import Event
from typing import Self, TypeVar

import polars as pl

from polars_clfmetrics.errors import InputError
from polars_clfmetrics.sources.dataset import Dataset, Piece
from polars_clfmetrics.sources.readers import row_count
from polars_clfmetrics.sources.row_groups import Unsuited, open_coded
from polars_clfmetrics.threads import in_threads, pool

_PATIENCE = 1.0
_Item = TypeVar("_Item")
_MOST_SHARD_BYTES = 64 << 20
MOST_SHARD_FILES = 64
# Of shards that send their rows back, so many may be with another executor at once.
_MOST_UNDER_WAY = 16

_Result = TypeVar("_Result")


class Progress:
    """One bar, for each pass in turn. By default only a long run on a terminal shows it."""

    def __init__(self, wanted: bool | None) -> None:
        self._bar, self._due = None, time.monotonic() + (0 if wanted else _PATIENCE)
        if wanted or (wanted is None and sys.stderr and sys.stderr.isatty()):
            from rich import console, progress

            screen = console.Console(stderr=True)
            self._bar = progress.Progress(
                console=screen, transient=not wanted, redirect_stdout=False
            )
            self._task = self._bar.add_task("")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar and self._bar.live.is_started:
            self._bar.stop()

    def begin(self, doing: str, total: int) -> None:
        if self._bar:
            self._bar.reset(self._task, total=total, description=doing)

    def advance(self, done: int) -> None:
        if self._bar:
            self._bar.advance(self._task, done)
            if time.monotonic() >= self._due:
                self._bar.start()

    def track(self, items: Sequence[_Item], doing: str, /) -> Iterator[_Item]:
        self.begin(doing, len(items))
        for item in items:
            yield item
            self.advance(1)


def by_bytes(dataset: Dataset) -> list[Dataset]:
    # Small data gets a shard for each thread. Large data gets many, to share out evenly.
    threads, size = pl.thread_pool_size(), size_of(dataset)
    target = max(size // (8 * threads), min(size // threads + 1, 8 << 20), 1 << 19)
    return list(shards(dataset, min(target, _MOST_SHARD_BYTES)))


def sized_in_rows(dataset: Dataset) -> Dataset:
    """Bytes say little of the memory that rows will take, as files compress unevenly."""

    def sized(piece: Piece) -> Piece:
        return replace(piece, size=row_count(piece.file))

    return replace(dataset, pieces=in_threads(sized, dataset.pieces))


def run_each(
    work: Callable[[Dataset, Event | None], _Result],
    parts: Sequence[Dataset],
    take: Callable[[_Result], None],
    executor: Executor | None,
    progress: Progress,
    *,
    are_large: bool = False,
) -> None:
    """Hand each result to `take` as it comes. Where they `are_large`, few are made ahead."""
    _refuse_forks(executor)
    with ExitStack() as stack:
        stop, most = None, _MOST_UNDER_WAY
        if executor is None:
            executor = stack.enter_context(pool(pl.thread_pool_size()))
            stop, most = Event(), pl.thread_pool_size() + 1
            stack.callback(stop.set)
        waiting, running = iter(parts), dict[Future[_Result], int]()
        stack.callback(lambda: [future.cancel() for future in running])
        progress.begin("Counting", sum(map(size_of, parts)))
        while True:
            for part in islice(waiting, most - len(running) if are_large else None):
                running[executor.submit(work, part, stop)] = size_of(part)
            if not running:
                return
            done = wait(running, return_when=FIRST_COMPLETED).done.pop()
            take(done.result())
            progress.advance(running.pop(done))


def shards(dataset: Dataset, target: int) -> Iterator[Dataset]:
    """Groups of small files and parts of large ones, of about the same size."""
    shard: list[Piece] = []
    for whole in dataset.pieces:
        for piece in _split(whole, target):
            if shard and (
                len(shard) == MOST_SHARD_FILES or sum(p.size for p in shard) >= target * 0.8
            ):
                yield replace(dataset, pieces=shard)
                shard = []
            shard.append(piece)
    if shard:
        yield replace(dataset, pieces=shard)


def _split(piece: Piece, target: int) -> list[Piece]:
    if piece.size <= target:
        return [piece]
    try:
        with open_coded(piece.file) as parquet:
            footer = parquet.metadata
    except Unsuited:
        return [piece]
    groups = footer.num_row_groups
    if not footer.num_rows:
        return [piece]
    size = math.ceil(groups / math.ceil(piece.size / target))
    parts = (range(first, min(first + size, groups)) for first in range(0, groups, size))
    return [
        replace(piece, size=piece.size * len(part) // groups, row_groups=part)
        for part in parts
        if any(footer.row_group(i).num_rows for i in part)
    ]


def size_of(dataset: Dataset) -> int:
    return sum(piece.size for piece in dataset.pieces)


def _refuse_forks(executor: Executor | None) -> None:
    """A fork server, the default from Python 3.14, runs the script's queries before it forks."""
    context = getattr(executor, "_mp_context", None)  # a process pool has no public way to ask
    if context is not None and context.get_start_method() in ("fork", "forkserver"):
        raise InputError(
            "Polars hangs in a forked process; make the pool with "
            'ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"))'
        )
