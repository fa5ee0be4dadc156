"""The dense kernel: count rows by packing their integer keys into one small number."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import BLOCK, Array
from polars_clfmetrics.kernels.codes import from_codes, stored, to_codes
from polars_clfmetrics.threads import in_threads

MOST_CELLS = 1 << 23


class TooSparse(Exception):
    """The keys span more cells than a grid should hold. A hash table suits them better."""


class Grid:
    """Row counts and sums in arrays with one axis for each key, grown as new codes arrive."""

    def __init__(self, most_cells: int) -> None:
        self.most_cells = most_cells
        self.lows: list[int] = []
        self.totals: list[Array] = []

    @property
    def size(self) -> int:
        return self.totals[0].size if self.totals else 0

    def add(self, keys: Sequence[Array], sums: Sequence[Array]) -> None:
        """Count one block of rows."""
        spans = [span_of(key) for key in keys]
        self.merge(spans, count_block(keys, spans, sums, self.most_cells))

    def merge(self, axes: Sequence[range | Array], totals: Sequence[Array]) -> None:
        """Add totals whose axes hold these codes, without repeats."""
        spans = [a if isinstance(a, range) else range(a.min(), a.max() + 1) for a in axes]
        self._cover(spans, totals)
        if all(isinstance(codes, range) for codes in axes):
            for mine, theirs in zip(self.totals, totals, strict=True):
                mine[self._window(spans)] += theirs
            return
        indices = np.zeros(1, np.intp)
        for codes, axis in zip(axes, self.axes(), strict=True):
            offsets = np.arange(len(codes)) if isinstance(codes, range) else codes - codes[0]
            offsets += int(codes[0]) - axis.start
            indices = np.add.outer(indices * len(axis), offsets).ravel()
        for mine, theirs in zip(self.totals, totals, strict=True):
            np.add.at(mine.ravel(), indices, theirs.ravel())

    def axes(self) -> list[range]:
        shape = self.totals[0].shape
        return [range(low, low + size) for low, size in zip(self.lows, shape, strict=True)]

    def cells(self) -> tuple[tuple[Array, ...], list[Array]]:
        """For the cells that hold rows: their offsets from `lows`, and their totals."""
        used = self.totals[0] > 0
        return np.nonzero(used), [total[used] for total in self.totals]

    def _window(self, spans: Sequence[range]) -> tuple[slice, ...]:
        pairs = zip(spans, self.lows, strict=True)
        return tuple(slice(span.start - low, span.stop - low) for span, low in pairs)

    def _cover(self, spans: Sequence[range], like: Sequence[Array]) -> None:
        old_totals, old = self.totals, self.axes() if self.totals else spans
        pairs = zip(old, spans, strict=True)
        new = [range(min(a.start, b.start), max(a.stop, b.stop)) for a, b in pairs]
        if old_totals and new == old:
            return
        shape = _shape(new, self.most_cells)
        self.lows = [span.start for span in new]
        self.totals = [np.zeros(shape, total.dtype) for total in like]
        for total, kept in zip(self.totals, old_totals, strict=False):
            total[self._window(old)] = kept


def span_of(codes: Array) -> range:
    return range(int(codes.min()), int(codes.max()) + 1)


def count_block(
    keys: Sequence[Array], spans: Sequence[range], sums: Sequence[Array], most_cells: int
) -> list[Array]:
    """The row count and the sums of a block, with one axis over each key's span."""
    shape = _shape(spans, most_cells)
    size = math.prod(shape)
    index = packed(keys, spans)
    if size <= 8 and not sums:  # a few vector passes beat bincount, which stalls on few bins
        totals = [np.array([np.count_nonzero(index == cell) for cell in range(size)])]
    else:
        index = index.astype(np.intp)
        totals = [np.zeros(size, np.int64), *(np.zeros(size) for _ in sums)]
        np.add.at(totals[0], index, 1)  # a quarter faster than bincount
        for total, values in zip(totals[1:], sums, strict=True):
            np.add.at(total, index, values)
    return [total.reshape(shape) for total in totals]


def packed(keys: Sequence[Array], spans: Sequence[range]) -> Array:
    """Each row's index in a flattened grid with one axis over each key's span."""
    # Narrow integers wrap, which is harmless: the final index fits, and so it is exact.
    narrow = np.min_scalar_type(math.prod(map(len, spans)))
    index, origin = keys[0].astype(narrow), spans[0].start
    for key, span in zip(keys[1:], spans[1:], strict=True):
        index *= len(span)
        index += key.astype(narrow, copy=False)
        origin = origin * len(span) + span.start
    if origin:
        index -= origin % (1 << (8 * narrow.itemsize))
    return index


def count_dense(frame: pl.DataFrame, keys: Sequence[str], sums: Sequence[str]) -> pl.DataFrame:
    """`group_by(keys)` with `n` and `sums`. Raises `TooSparse` before it outgrows the rows."""
    most_cells = min(max(frame.height, 4096), MOST_CELLS)
    columns = [frame[key] for key in keys]
    # Whether a value is null is one more key, and a value that occurs stands in for the null.
    nullable = [column for column in columns if column.has_nulls()]
    inputs = [*map(stored, columns), *(column.is_null() for column in nullable)]
    keys_in, sums_in = [*map(reader, inputs)], [reader(frame[name]) for name in sums]

    def fill(grid: Grid, parts: Iterable[slice]) -> Grid:
        for rows in parts:
            grid.add([read(rows) for read in keys_in], [read(rows) for read in sums_in])
        return grid

    # The first block shows how large the grid is. Merging costs a pass over it, so a large grid
    # takes larger blocks. The threads draw blocks from one iterator, and so finish together.
    first = slice(0, min(frame.height, BLOCK // 4))
    grid = fill(Grid(most_cells), [first])
    rest = _blocks(columns[-1], first.stop, 2 * max(BLOCK, grid.size))
    queue = iter(rest)
    grids = [grid, *(Grid(most_cells) for _ in range(1, min(pl.thread_pool_size(), len(rest))))]
    for other in in_threads(lambda per_thread: fill(per_thread, queue), grids)[1:]:
        if other.totals:
            grid.merge(other.axes(), other.totals)

    offsets, totals = grid.cells()
    axes = list(zip(offsets, grid.lows, strict=True))
    cells = {c.name: from_codes(*axis, c) for c, axis in zip(columns, axes, strict=False)}
    for column, (flags, low) in zip(nullable, axes[len(keys) :], strict=True):
        cells[column.name].scatter(np.flatnonzero(flags + low), None)
    return pl.DataFrame(cells | dict(zip(["n", *sums], totals, strict=True)))


def _blocks(column: pl.Series, start: int, size: int) -> list[slice]:
    """Blocks of about this size that end where the column's chunks end, so as not to copy."""
    edges, parts = list(accumulate(column.chunk_lengths())), []
    while start < len(column):
        edge = edges[bisect_left(edges, min(start + size // 3, len(column)))]
        parts.append(slice(start, edge if edge <= start + 3 * size // 2 else start + size))
        start = parts[-1].stop
    return parts


def reader(column: pl.Series) -> Callable[[slice], Array]:
    """A function from a block of rows to their values, with no null among them."""
    stand_in = pl.lit(column.min() or 0, column.dtype) if column.has_nulls() else None

    def copy(rows: slice) -> Array:
        part = column[rows]
        return to_codes(part.fill_null(stand_in) if part.has_nulls() else part)

    if stand_in is not None or len(column) < BLOCK // 4 * column.n_chunks():
        return copy
    # Each call into Polars hands the GIL over, which stalls the threads. NumPy views do not.
    chunks = [to_codes(chunk) for chunk in column.get_chunks()]
    starts = [0, *accumulate(map(len, chunks))]

    def view(rows: slice) -> Array:
        i = bisect_right(starts, rows.start) - 1
        if rows.stop > starts[i + 1]:
            return copy(rows)
        return chunks[i][rows.start - starts[i] : rows.stop - starts[i]]

    return view


def _shape(spans: Sequence[range], most_cells: int) -> list[int]:
    shape = [span.stop - span.start for span in spans]
    if math.prod(shape) > most_cells or len(shape) > 32:
        raise TooSparse
    return shape
