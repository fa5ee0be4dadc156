"""Sorted scores that were spilled. Each chunk is sorted in memory, and counted among the others."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, Index, sum_by
from polars_clfmetrics.evaluation.rows import PerRow, RowValues, SpilledCells
from polars_clfmetrics.evaluation.sorted_scores.in_memory import InBins, Reiterable, ScoresInMemory
from polars_clfmetrics.evaluation.units import Binary
from polars_clfmetrics.kernels.group import count
from polars_clfmetrics.kernels.sorted_keys import Chunk
from polars_clfmetrics.kernels.spill import SCORE, SortedRuns, StoredChunk
from polars_clfmetrics.reserved import WEIGHTS


class _Part(NamedTuple):
    """The rows of a chunk that belong to a unit."""

    stored: StoredChunk
    # How many rows were read, which of them these are, and the unit of each.
    read: int
    kept: Index
    unit: Array
    rows: ScoresInMemory


@dataclass(frozen=True)
class SpilledScores(Binary):
    """The units are cells. See `ScoresInMemory` for what the methods give."""

    spilled: SpilledCells
    runs: SortedRuns

    def take(self, index: Array) -> Self:
        spilled = replace(self.spilled, cells=self.spilled.cells[index])
        return replace(self, units=self.units.take(index), truth=self.truth[index], spilled=spilled)

    def chunks(self, **options: bool) -> Iterable[Chunk]:
        return Reiterable(lambda: (chunk for _, chunk in self._sorted(options)))

    def for_each_row(self, _: Iterable[Chunk], work: Callable[[Chunk], Array]) -> PerRow:
        stored = self.runs.reserve()
        for part, chunk in self._sorted({"keep_rows": True, "whole_slices": True}):
            values = np.zeros(part.read)
            values[part.kept] = part.rows.with_weightless(work(chunk))
            part.stored.write(values, stored)
        return RowValues(self.spilled, (lambda batch, _: self.runs.in_row_order(stored, batch),))

    def from_taken(self, index: Array, values: PerRow) -> PerRow:
        assert isinstance(values, RowValues)
        return replace(values, spilled=self.spilled)

    def whole_curves(self) -> Iterable[tuple[ScoresInMemory, Callable[[Array], Array | slice]]]:
        return Reiterable(self._whole_curves)

    def in_bins(self, bin_of: Callable[[ScoresInMemory], Array]) -> InBins:
        cells = pl.DataFrame()
        for part in self._parts():
            units, bins, _, scores = part.rows.in_bins(bin_of)
            sums = {name: units.measures.get(name, units.n) for name in self.units.measures}
            rows = pl.DataFrame({"unit": part.unit, "bin": bins, **sums, "scores": scores})
            cells = count(pl.concat([cells, rows]) if cells.width else rows, [*WEIGHTS, "scores"])
        columns = {column.name: column.to_numpy() for column in cells.filter(pl.col("n") > 0)}
        unit, bins, scores = (columns.pop(name) for name in ("unit", "bin", "scores"))
        return InBins(self.units.standing_for(unit, columns), bins, self.truth[unit], scores)

    def _whole_curves(self) -> Iterator[tuple[ScoresInMemory, Callable[[Array], Array]]]:
        """Collapse each unit's rows outside the chunk into one above it and one below.

        The cumulative counts at the chunk's own scores then stay exact.
        """
        units, ends = self.units, np.concatenate(self.runs.ends)
        below = {name: np.zeros_like(total) for name, total in units.measures.items()}
        for part in self._parts():
            rows, score = part.rows.units, part.rows.score
            inside = {name: rows.measures.get(name, rows.n) for name in below}
            passed = {k: below[k] + sum_by(part.unit, inside[k], len(self.truth)) for k in below}
            above = {name: (units.measures[name] - passed[name]).clip(min=0) for name in below}
            low, high = (np.flatnonzero(side["n"]) for side in (below, above))
            unit = np.concatenate([low, part.unit, high])
            measures = {
                k: np.concatenate([below[k][low], inside[k], above[k][high]]) for k in below
            }
            score = np.concatenate(
                [ends.min().repeat(len(low)), score, ends.max().repeat(len(high))]
            )
            whole = ScoresInMemory(units.standing_for(unit, measures), self.truth[unit], score)
            yield whole, partial(_among, part.rows.score)
            below = passed

    def _sorted(self, options: dict[str, bool]) -> Iterator[tuple[_Part, Chunk]]:
        # Shaped (positive or negative, slice), as a chunk's totals are.
        totals, left = (self.class_totals(x).T[::-1] for x in (self.units.weight, self.units.n))
        below = np.zeros_like(totals)
        for part in self._parts():
            (chunk,) = part.rows.chunks(**options)
            rows = chunk.totals
            if "weight" in self.units.measures:
                rows = part.rows.class_totals(part.rows.units.n).T[::-1]
            passed, left = below + chunk.totals, left - rows
            # Counting the rows keeps rounding from leaving some weight where there is none.
            above = np.where(left > 0, (totals - passed).clip(min=0), 0)
            yield part, replace(chunk, totals=totals, outside=(above, below))
            below = passed

    def _parts(self) -> Iterator[_Part]:
        for stored in self.spilled.rows.track(self.runs.chunks, "Ranking"):
            columns = stored.read(self.spilled.rows.cells.height)
            kept, unit, units = self.spilled.select(self.units, columns)
            rows = ScoresInMemory(units, self.truth.take(unit), columns[SCORE][kept])
            yield _Part(stored, len(columns[SCORE]), kept, unit, rows)


SortedScores: TypeAlias = ScoresInMemory | SpilledScores


def _among(in_chunk: Array, scores: Array) -> Array:
    """The indices of the scores that lie within the span of a chunk's own."""
    return np.flatnonzero(len(in_chunk) and (scores >= in_chunk.min()) & (scores <= in_chunk.max()))
