"""Rows that do not fit in memory: a table of their cells, and in a spill what differs by row."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.kernels.codes import numbered
from polars_clfmetrics.kernels.group import cell_of, count
from polars_clfmetrics.kernels.sorted_runs import ROW, SCORE, Runs
from polars_clfmetrics.kernels.spill import Spill, Stored
from polars_clfmetrics.reserved import CELL, MEASURES, WEIGHTS

_Item = TypeVar("_Item")


class Track(Protocol):
    """Goes through the items, and shows how far it has come."""

    def __call__(self, items: Sequence[_Item], doing: str, /) -> Iterator[_Item]: ...


class Reading(NamedTuple):
    """How some columns are read that seldom repeat, and so cannot be keys of cells."""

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
    def of(cls, rows: pl.DataFrame, reading: Reading, sums: Sequence[str]) -> "Batch":
        keyed = rows.drop(name for name in reading.columns if name not in sums)
        cells = count(keyed, [*WEIGHTS, *sums])
        common = {CELL: cell_of(keyed, cells.drop(*MEASURES, *sums, strict=False))}
        common |= {name: _numbers(rows[name]) for name in MEASURES if name in rows}

        def run(name: str) -> dict[str, Array]:
            score = _numbers(rows[name])
            order = np.argsort(score)
            found = {name: each.take(order) for name, each in {SCORE: score, **common}.items()}
            return found if reading.by_row is None else found | {ROW: order.astype(np.uint32)}

        runs = {name: run(name) for name in reading.ranked}
        if reading.by_row is None:
            return cls(cells, runs, {})
        return cls(cells, runs, common | {name: _numbers(rows[name]) for name in reading.by_row})


class SpilledRows:
    def __init__(self, spill: Spill, sums: Sequence[str], track: Track) -> None:
        self._spill, self._sums, self.track = spill, [*WEIGHTS, *sums], track
        # In the order of their numbers.
        self.cells = pl.DataFrame()
        self.runs: dict[str, Runs] = {}
        self.batches: list[Mapping[str, Stored]] = []

    def add(self, batch: Batch) -> None:
        renumber = self._merge(batch.cells)
        for name, run in batch.runs.items():
            self.runs.setdefault(name, Runs(self._spill)).add(renumber(run))
        if batch.rows:
            self.batches.append({k: self._spill.put(v) for k, v in renumber(batch.rows).items()})

    def pooled(self, ranked: Sequence[str]) -> "SpilledRows":
        """As if the rows were added again for each column, in new cells, and all as the first."""
        pooled, runs = SpilledRows(self._spill, [], self.track), Runs(self._spill)
        pooled.cells, pooled.runs = pl.concat([self.cells] * len(ranked)), {ranked[0]: runs}

        def moved(stored: Mapping[str, Stored], place: int) -> Mapping[str, Stored]:
            return {**stored, CELL: replace(stored[CELL], shift=place * self.cells.height)}

        for place, own in enumerate(self.runs[name] for name in ranked):
            runs.runs.extend(moved(run, place) for run in own.runs)
            runs.marks.extend(own.marks)
            runs.ends.extend(own.ends)
            pooled.batches += [moved(batch, place) for batch in self.batches]
        return pooled

    def _merge(self, cells: pl.DataFrame) -> Callable[[Mapping[str, Array]], Mapping[str, Array]]:
        """Add a batch's cells to those known, which keep their numbers."""
        both = pl.concat([self.cells, cells]) if self.cells.width else cells
        sums = [name for name in ("n", *self._sums) if name in both]
        found = numbered(both.drop(sums))
        _, first = np.unique(found, return_index=True)
        numbers = np.argsort(np.argsort(first))[found]
        totals = both.group_by(pl.Series(CELL, numbers), maintain_order=True).agg(pl.sum(*sums))
        self.cells = both[np.sort(first)].with_columns(totals.drop(CELL))
        own = numbers[both.height - cells.height :].astype(np.min_scalar_type(len(first)))
        return lambda rows: {**rows, CELL: own.take(rows[CELL])}


def _numbers(column: pl.Series) -> Array:
    """A row with a missing or unusable value has a cell that says so, so anything can stand in."""
    if column.name == "n":
        column = column.cast(pl.Int64, strict=False)
    values = (column.fill_null(0) if column.has_nulls() else column).to_numpy()
    if values.dtype.kind == "f" and np.isnan(values.max()):
        values = np.where(np.isnan(values), values.dtype.type(0), values)
    return values
