"""Values for each row, where the rows may be spilled and the units are then their cells.

Code that is written for arrays serves both, by way of `each_row` and `over_rows`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, relative
from polars_clfmetrics.evaluation.units import Slices, Units
from polars_clfmetrics.kernels.spill import SpilledRows
from polars_clfmetrics.reserved import CELL, MEASURES
from polars_clfmetrics.threads import cached_property


@dataclass(frozen=True)
class Behind:
    """The spilled rows behind some units."""

    rows: SpilledRows
    # Each unit's cell. The rows of other cells were dropped, or are of no concern.
    cells: Array

    def per_cell(self, values: Array, otherwise: int = 0) -> Array:
        found = np.full(self.rows.cells.height, otherwise, values.dtype)
        found[self.cells] = values
        return found

    @cached_property
    def _unit_of_cell(self) -> Array:
        return self.per_cell(np.arange(len(self.cells)), -1)

    def select(self, units: Units, rows: dict[str, Array]) -> tuple[Array | slice, Array, Units]:
        """Which of some rows are behind a unit, the unit of each, and they as units themselves."""
        kept: Array | slice = slice(None)
        unit = self._unit_of_cell.take(rows[CELL], mode="clip")  # which spares a check
        if len(self.cells) < self.rows.cells.height:
            kept = np.flatnonzero(unit >= 0)
            unit = unit[kept]
        measures = {name: rows[name][kept] for name in MEASURES if name in rows}
        return kept, unit, units.standing_for(unit, measures)


@dataclass(frozen=True)
class RowValues:
    """A value for each spilled row, worked out a batch at a time."""

    behind: Behind
    # They add up to it. Each takes the batch's number and the cell of each of its rows.
    terms: tuple[Callable[[int, Array], Array], ...]

    def of(self, batch: int, cell: Array) -> Array:
        return reduce(np.add, (term(batch, cell) for term in self.terms))


# An array has one value for all the rows of each unit.
PerRow: TypeAlias = Array | RowValues


@dataclass(frozen=True)
class Rows:
    """A reduced table as units, and the rows behind them if those were spilled."""

    table: pl.DataFrame
    units: Units
    spilled: SpilledRows | None = None

    @cached_property
    def behind(self) -> Behind | None:
        return Behind(self.spilled, self.table[CELL].to_numpy()) if self.spilled else None

    def column(self, name: str) -> PerRow:
        if self.behind is None:
            return self.table[name].to_numpy()
        batches = self.behind.rows.batches
        return RowValues(self.behind, (lambda batch, _: batches[batch][name].read(),))

    def weight(self) -> PerRow:
        if self.spilled is None:
            return self.units.weight
        names = [name for name in ("weight", "n") if name in self.spilled.batches[0]]
        return self.column(names[0]) if names else np.ones(self.table.height)


def each_row(work: Callable[..., Array], *operands: PerRow) -> PerRow:
    """`work` treats each row by itself."""
    if (behind := _behind(operands)) is None:
        return work(*operands)
    own = [each if isinstance(each, RowValues) else behind.per_cell(each) for each in operands]

    def term(batch: int, cell: Array) -> Array:
        values = (x.of(batch, cell) if isinstance(x, RowValues) else x.take(cell) for x in own)
        with np.errstate(all="ignore"):  # dropped rows may hold anything
            return work(*values)

    return RowValues(behind, (term,))


def added(total: PerRow | None, part: PerRow) -> PerRow:
    """The total may be changed in place."""
    if total is None:
        return part
    if isinstance(total, RowValues):
        assert isinstance(part, RowValues)
        return replace(total, terms=total.terms + part.terms)
    assert not isinstance(part, RowValues)
    total += part
    return total


def over_rows(
    work: Callable[..., Array], units: Units, *operands: PerRow, join: np.ufunc = np.add
) -> Array:
    """`work(units, *values)` sums up some rows, and `join` combines what it gives for two lots."""
    if (behind := _behind(operands)) is None:
        return work(units, *operands)

    def of_batch(batch: int) -> Array:
        stored = behind.rows.batches[batch]
        rows = {name: stored[name].read() for name in (CELL, *MEASURES) if name in stored}
        kept, unit, own = behind.select(units, rows)
        values = (
            x.of(batch, rows[CELL])[kept] if isinstance(x, RowValues) else x[unit] for x in operands
        )
        return work(own, *values)

    batches = behind.rows.track(range(len(behind.rows.batches)), "Summing")
    return reduce(join, map(of_batch, batches))


def unit_means(units: Units, values: PerRow) -> Array:
    """For each unit, the weighted mean over its rows."""
    if not isinstance(values, RowValues):
        return values
    size = len(units.slices.ids)
    apart = replace(units, slices=Slices(np.arange(size), size), clusters=())
    sums = over_rows(lambda rows, own: rows.total(own * rows.weight), apart, values)
    return relative(sums, units.weight)


def _behind(operands: tuple[PerRow, ...]) -> Behind | None:
    return next((each.behind for each in operands if isinstance(each, RowValues)), None)
