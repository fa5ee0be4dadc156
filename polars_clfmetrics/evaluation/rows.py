"""Values for each row, whether the rows are in memory or spilled.

Spilled rows are read a batch at a time, and the units are then their cells. Code that is written
for arrays serves both, by way of `map_rows` and `reduce_rows`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TypeAlias

import numpy as np

from polars_clfmetrics.arrays import Array, relative
from polars_clfmetrics.evaluation.units import Slices, Units
from polars_clfmetrics.kernels.spill import SpilledRows
from polars_clfmetrics.reserved import CELL, MEASURES
from polars_clfmetrics.threads import cached_property


@dataclass(frozen=True)
class SpilledCells:
    """Some cells of the spilled rows, each of which is a unit."""

    rows: SpilledRows
    # Each unit's cell. The rows of other cells were dropped, or are of no concern.
    cells: Array

    def per_cell(self, values: Array, otherwise: int = 0) -> Array:
        by_cell = np.full(self.rows.cells.height, otherwise, values.dtype)
        by_cell[self.cells] = values
        return by_cell

    @cached_property
    def _unit_of_cell(self) -> Array:
        return self.per_cell(np.arange(len(self.cells)), -1)

    def select(self, units: Units, rows: dict[str, Array]) -> tuple[Array | slice, Array, Units]:
        """Which of these rows are in its cells, the unit of each, and those rows as `Units`."""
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

    spilled: SpilledCells
    # They add up to it. Each takes the batch's number and the cell of each of its rows.
    terms: tuple[Callable[[int, Array], Array], ...]

    def in_batch(self, batch: int, cell: Array) -> Array:
        return reduce(np.add, (term(batch, cell) for term in self.terms))


# An array has one value for all the rows of each unit.
PerRow: TypeAlias = Array | RowValues


def map_rows(work: Callable[..., Array], *operands: PerRow) -> PerRow:
    """`work` treats each row by itself."""
    if (spilled := _spilled_among(operands)) is None:
        return work(*operands)
    sources = [
        operand if isinstance(operand, RowValues) else spilled.per_cell(operand)
        for operand in operands
    ]

    def term(batch: int, cell: Array) -> Array:
        values = (
            x.in_batch(batch, cell) if isinstance(x, RowValues) else x.take(cell) for x in sources
        )
        with np.errstate(all="ignore"):  # dropped rows may hold anything
            return work(*values)

    return RowValues(spilled, (term,))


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


def sum_of_copies(values: PerRow, copies: int, spilled: SpilledCells | None) -> PerRow:
    """From values for several copies of the rows, one after another, to each row's sum."""
    if not isinstance(values, RowValues):
        total: Array = values.reshape(copies, -1).sum(axis=0)
        return total
    assert spilled is not None
    batches, cells = len(spilled.rows.batches), spilled.rows.cells.height

    def in_copy(copy: int, batch: int, cell: Array) -> Array:
        return values.in_batch(copy * batches + batch, cell.astype(np.int64) + copy * cells)

    return RowValues(spilled, tuple(partial(in_copy, copy) for copy in range(copies)))


def reduce_rows(
    work: Callable[..., Array], units: Units, *operands: PerRow, join: np.ufunc = np.add
) -> Array:
    """`work(units, *values)` sums up some rows, and `join` combines what it gives for two lots."""
    if (spilled := _spilled_among(operands)) is None:
        return work(units, *operands)

    def of_batch(batch: int) -> Array:
        stored = spilled.rows.batches[batch]
        rows = {name: stored[name].read() for name in (CELL, *MEASURES) if name in stored}
        kept, unit, row_units = spilled.select(units, rows)
        values = (
            x.in_batch(batch, rows[CELL])[kept] if isinstance(x, RowValues) else x[unit]
            for x in operands
        )
        return work(row_units, *values)

    batches = spilled.rows.track(range(len(spilled.rows.batches)), "Summing")
    return reduce(join, map(of_batch, batches))


def unit_means(units: Units, values: PerRow) -> Array:
    """For each unit, the weighted mean over its rows."""
    if not isinstance(values, RowValues):
        return values
    size = len(units.slices.ids)
    apart = replace(units, slices=Slices(np.arange(size), size), clusters=())
    sums = reduce_rows(lambda rows, in_rows: rows.total(in_rows * rows.weight), apart, values)
    return relative(sums, units.weight)


def _spilled_among(operands: tuple[PerRow, ...]) -> SpilledCells | None:
    return next((operand.spilled for operand in operands if isinstance(operand, RowValues)), None)
