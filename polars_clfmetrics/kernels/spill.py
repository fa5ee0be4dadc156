"""An external merge sort, for more scores than memory holds.

Each batch of rows is sorted and stored in a temporary file, as a sorted run. All runs are then cut
at the same scores, and the pieces between two cuts are read together, as one chunk.
"""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, sum_by
from polars_clfmetrics.errors import NO_ROOM, ClfError
from polars_clfmetrics.kernels.codes import numbered
from polars_clfmetrics.kernels.group import cell_of, count
from polars_clfmetrics.kernels.sorted_keys import rising_order
from polars_clfmetrics.reserved import CELL, MEASURES, WEIGHTS
from polars_clfmetrics.threads import cached_property

# So many bytes stay in memory before a file is made.
MOST_UNSPILLED = 64 << 20
# A chunk has about so many rows, and at most three times as many unless they all tie.
CHUNK_ROWS = 1 << 21
_SPLITTERS_IN_CHUNK = 2048
# A run has these columns, beside each row's cell and its measures. A row is its index in the batch.
SCORE, ROW = "score", "row"
_Item = TypeVar("_Item")


class Spill:
    """The file is the user's alone and has no name, so even a killed process leaves nothing."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MOST_UNSPILLED)  # noqa: SIM115 - see `close`
        self._lock, self._end = Lock(), 0

    def close(self) -> None:
        with suppress(OSError):  # on a full disk it fails to flush, and closes all the same
            self._file.close()

    def reserve(self, dtype: np.dtype[Any], size: int) -> "Stored":
        with self.at(0) as file:
            stored = Stored(self, self._end, dtype, size)
            self._end += dtype.itemsize * size
            if self._end > MOST_UNSPILLED:
                file.rollover()
        return stored

    def put(self, values: Array) -> "Stored":
        stored = self.reserve(values.dtype, len(values))
        stored.write(values)
        return stored

    @contextmanager
    def at(self, offset: int) -> Iterator[Any]:
        """The file at this byte, for one thread at a time."""
        try:
            with self._lock:
                self._file.seek(offset)
                yield self._file
        except OSError as error:
            if error.errno not in NO_ROOM:
                raise
            raise ClfError(
                f"the rows do not fit in memory, and {tempfile.gettempdir()!r} has no room for "
                f"them after {self._end / 1e6:,.0f} MB; free some, or point TMPDIR at a larger disk"
            ) from error


@dataclass(frozen=True)
class Stored:
    """One array in a spill."""

    spill: Spill
    offset: int
    dtype: np.dtype[Any]
    size: int
    # What is added to each value as it is read.
    shift: int = 0

    def read(self) -> Array:
        return self.read_into(np.empty(self.size, self.read_as))

    @property
    def read_as(self) -> np.dtype[Any]:
        return np.dtype(np.int64) if self.shift else self.dtype

    def read_into(self, values: Array, start: int = 0) -> Array:
        """The array may be of a wider dtype."""
        raw = values if values.dtype == self.dtype else np.empty(len(values), self.dtype)
        with self.spill.at(self.offset + start * self.dtype.itemsize) as file:
            file.readinto(raw.data.cast("B"))
        if raw is not values:
            values[:] = raw
        if self.shift:
            values += self.shift
        return values

    def write(self, values: Array, start: int = 0) -> None:
        with self.spill.at(self.offset + start * self.dtype.itemsize) as file:
            file.write(np.ascontiguousarray(values, self.dtype).data.cast("B"))


@dataclass(frozen=True)
class SortedRuns:
    """The runs of one column of scores, each in rising order."""

    spill: Spill
    runs: list[Mapping[str, Stored]] = field(default_factory=list)
    # Evenly spaced scores from each run, which tell where to cut.
    splitters: list[Array] = field(default_factory=list)
    # The lowest and the highest score of each.
    ends: list[Array] = field(default_factory=list)

    def add(self, columns: Mapping[str, Array]) -> None:
        self.runs.append({name: self.spill.put(values) for name, values in columns.items()})
        stride = CHUNK_ROWS // _SPLITTERS_IN_CHUNK or 1
        self.splitters.append(columns[SCORE][stride // 2 :: stride].copy())
        self.ends.append(columns[SCORE][[0, -1]])

    @cached_property
    def dtypes(self) -> dict[str, np.dtype[Any]]:
        """The widest of each column. Cells are stored as narrow as their number was at the time."""
        names = self.runs[0].keys()
        return {name: np.result_type(*{run[name].read_as for run in self.runs}) for name in names}

    @cached_property
    def chunks(self) -> list["StoredChunk"]:
        """From the lowest scores up. Equal scores are never parted."""
        stride = min(CHUNK_ROWS, _SPLITTERS_IN_CHUNK)
        bounds = np.sort(np.concatenate(self.splitters))[stride::stride]
        bounds, repeats = np.unique(bounds, return_counts=True)
        # A score that fills a chunk by itself is cut off on both sides.
        ties = bounds[repeats > 1]

        def cuts(scores: Array) -> Array:
            parts = np.searchsorted(scores, bounds), np.searchsorted(scores, ties, "right")
            return np.sort(np.concatenate([[0, len(scores)], *parts]))

        edges = np.array([cuts(run[SCORE].read()) for run in self.runs]).T
        is_tie = [False, *(tie for n in repeats for tie in ([True, False] if n > 1 else [False]))]
        parts = (
            StoredChunk(self, *chunk) for chunk in zip(edges[:-1], edges[1:], is_tie, strict=True)
        )
        return [chunk for chunk in parts if chunk.size]

    def reserve(self) -> list[Stored]:
        """Room for a number for each row of each run."""
        return [self.spill.reserve(np.dtype(float), run[SCORE].size) for run in self.runs]

    def in_row_order(self, values: Sequence[Stored], batch: int) -> Array:
        ordered = np.empty(values[batch].size)
        ordered[self.runs[batch][ROW].read()] = values[batch].read()
        return ordered


@dataclass(frozen=True)
class StoredChunk:
    """A piece of each run. Where all its scores tie, the rows of each cell are read as one."""

    source: SortedRuns
    starts: Array
    stops: Array
    is_tie: bool

    @property
    def size(self) -> int:
        return int((self.stops - self.starts).sum())

    def read(self, cells: int) -> dict[str, Array]:
        """The score, cell and measures of its rows."""
        dtypes = self.source.dtypes
        measures = [name for name in MEASURES if name in dtypes]
        if not self.is_tie:
            columns = {name: np.empty(self.size, dtypes[name]) for name in (SCORE, CELL, *measures)}
            for run, start, span in self._pieces():
                for name, values in columns.items():
                    self.source.runs[run][name].read_into(values[span], start)
            return columns
        sums: dict[str, Array] = {}
        for run, start, span in self._pieces():
            size = span.stop - span.start
            piece = {name: self._piece(run, name, start, size) for name in (CELL, *measures)}
            for name in {"n", *measures}:
                sums[name] = sums.get(name, 0) + sum_by(piece[CELL], piece.get(name), cells)
        score = self._piece(run, SCORE, start, 1).repeat(cells)
        return {SCORE: score, CELL: np.arange(cells), **sums}

    def write(self, values: Array, targets: Sequence[Stored]) -> None:
        """Store a number for each row that `read` gave, at that row's index in its run."""
        for run, start, span in self._pieces():
            size = span.stop - span.start
            in_run = values[self._piece(run, CELL, start, size) if self.is_tie else span]
            targets[run].write(in_run, start)

    def _pieces(self) -> Iterator[tuple[int, int, slice]]:
        """Each run that has rows here, where they start in it, and their place in the chunk."""
        end = 0
        for run, (start, stop) in enumerate(
            zip(self.starts.tolist(), self.stops.tolist(), strict=True)
        ):
            if stop > start:
                yield run, start, slice(end, end := end + stop - start)

    def _piece(self, run: int, name: str, start: int, size: int) -> Array:
        return self.source.runs[run][name].read_into(
            np.empty(size, self.source.dtypes[name]), start
        )


class Track(Protocol):
    """Goes through the items, and shows how far it has come."""

    def __call__(self, items: Sequence[_Item], doing: str, /) -> Iterator[_Item]: ...


class SpillPlan(NamedTuple):
    """What to spill: the columns that seldom repeat, and so cannot be keys of cells."""

    # Those that are read in sorted order.
    ranked: Sequence[str] = ()
    # Those that are read a row at a time. None if nothing is worked out for single rows.
    by_row: Sequence[str] | None = None

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.ranked, *(self.by_row or ())]))


class Batch(NamedTuple):
    """Some rows, ready to be stored. Their `CELL` is a row of `cells`."""

    cells: pl.DataFrame
    # For each ranked column, the rows in its order.
    runs: Mapping[str, Mapping[str, Array]]
    rows: Mapping[str, Array]

    @classmethod
    def from_rows(cls, rows: pl.DataFrame, spill_plan: SpillPlan, sums: Sequence[str]) -> "Batch":
        keyed = rows.drop(name for name in spill_plan.columns if name not in sums)
        cells = count(keyed, [*WEIGHTS, *sums])
        common = {CELL: cell_of(keyed, cells.drop(*MEASURES, *sums, strict=False))}
        common |= {name: _numbers(rows[name]) for name in MEASURES if name in rows}

        def run(name: str) -> dict[str, Array]:
            score = _numbers(rows[name])
            order = rising_order(score)
            ordered = {
                name: values.take(order) for name, values in {SCORE: score, **common}.items()
            }
            return (
                ordered if spill_plan.by_row is None else ordered | {ROW: order.astype(np.uint32)}
            )

        runs = {name: run(name) for name in spill_plan.ranked}
        if spill_plan.by_row is None:
            return cls(cells, runs, {})
        return cls(cells, runs, common | {name: _numbers(rows[name]) for name in spill_plan.by_row})


class SpilledRows:
    """A table of the rows' cells, and in the spill what differs from row to row."""

    def __init__(self, spill: Spill, sums: Sequence[str], track: Track) -> None:
        self._spill, self._sums, self.track = spill, [*WEIGHTS, *sums], track
        # In the order of their numbers.
        self.cells = pl.DataFrame()
        self.runs: dict[str, SortedRuns] = {}
        self.batches: list[Mapping[str, Stored]] = []

    def add(self, batch: Batch) -> None:
        renumber = self._merge(batch.cells)
        for name, run in batch.runs.items():
            self.runs.setdefault(name, SortedRuns(self._spill)).add(renumber(run))
        if batch.rows:
            self.batches.append({k: self._spill.put(v) for k, v in renumber(batch.rows).items()})

    def pooled(self, ranked: Sequence[str]) -> "SpilledRows":
        """For a micro average: a copy of the cells for each column, and all the runs as one."""
        pooled, runs = SpilledRows(self._spill, [], self.track), SortedRuns(self._spill)
        pooled.cells, pooled.runs = pl.concat([self.cells] * len(ranked)), {ranked[0]: runs}

        def moved(stored: Mapping[str, Stored], copy: int) -> Mapping[str, Stored]:
            return {**stored, CELL: replace(stored[CELL], shift=copy * self.cells.height)}

        for copy, column in enumerate(self.runs[name] for name in ranked):
            runs.runs.extend(moved(run, copy) for run in column.runs)
            runs.splitters.extend(column.splitters)
            runs.ends.extend(column.ends)
            pooled.batches += [moved(batch, copy) for batch in self.batches]
        return pooled

    def _merge(self, cells: pl.DataFrame) -> Callable[[Mapping[str, Array]], Mapping[str, Array]]:
        """Add a batch's cells to those known, which keep their numbers."""
        both = pl.concat([self.cells, cells]) if self.cells.width else cells
        sums = [name for name in ("n", *self._sums) if name in both]
        ids = numbered(both.drop(sums))
        _, first = np.unique(ids, return_index=True)
        numbers = np.argsort(np.argsort(first))[ids]
        totals = both.group_by(pl.Series(CELL, numbers), maintain_order=True).agg(pl.sum(*sums))
        self.cells = both[np.sort(first)].with_columns(totals.drop(CELL))
        batch_numbers = numbers[both.height - cells.height :].astype(np.min_scalar_type(len(first)))
        return lambda rows: {**rows, CELL: batch_numbers.take(rows[CELL])}


def _numbers(column: pl.Series) -> Array:
    """A row with a missing or unusable value has a cell that says so, so anything can stand in."""
    if column.name == "n":
        column = column.cast(pl.Int64, strict=False)
    values = (column.fill_null(0) if column.has_nulls() else column).to_numpy()
    if values.dtype.kind == "f" and np.isnan(values.max()):
        values = np.where(np.isnan(values), values.dtype.type(0), values)
    return values
