"""Ranking rows that were spilled. Each range of scores is ranked in memory, between the others."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, sum_by
from polars_clfmetrics.evaluation.members import Member
from polars_clfmetrics.evaluation.ranked import Again, Classed, InBins, Ranked, Stretch
from polars_clfmetrics.evaluation.rowwise import Behind, PerRow, Rows, RowValues
from polars_clfmetrics.kernels.codes import to_codes
from polars_clfmetrics.kernels.group import count
from polars_clfmetrics.kernels.spill import SCORE, Range, Runs
from polars_clfmetrics.reserved import WEIGHTS

_Result = TypeVar("_Result")


class _Part(NamedTuple):
    """The rows of a range that are behind a unit."""

    range: Range
    # How many rows were read, which of them these are, and the unit of each.
    read: int
    kept: Array | slice
    unit: Array
    rows: Ranked


@dataclass(frozen=True)
class SpilledRanked(Classed):
    """The units are cells. See `Ranked` for what the methods give."""

    behind: Behind
    runs: Runs

    def take(self, index: Array) -> Self:
        behind = replace(self.behind, cells=self.behind.cells[index])
        return replace(self, units=self.units.take(index), truth=self.truth[index], behind=behind)

    def stretches(self, **options: bool) -> Iterable[Stretch]:
        return Again(lambda: (stretch for _, stretch in self._stretches(options)))

    def for_each_row(self, _: Iterable[Stretch], work: Callable[[Stretch], Array]) -> PerRow:
        stored = self.runs.reserve()
        for part, stretch in self._stretches({"keep_rows": True, "whole_slices": True}):
            values = np.zeros(part.read)
            values[part.kept] = part.rows.with_weightless(work(stretch))
            part.range.write(values, stored)
        return RowValues(self.behind, (lambda batch, _: self.runs.in_row_order(stored, batch),))

    def from_taken(self, index: Array, values: PerRow) -> PerRow:
        assert isinstance(values, RowValues)
        return replace(values, behind=self.behind)

    def whole_curves(self) -> Iterable[tuple[Ranked, Callable[[Array], Array | slice]]]:
        return Again(self._whole_curves)

    def in_bins(self, bin_of: Callable[[Ranked], Array]) -> InBins:
        cells = pl.DataFrame()
        for part in self._parts(lambda part: part):
            units, bins, _, scores = part.rows.in_bins(bin_of)
            sums = {name: units.measures.get(name, units.n) for name in self.units.measures}
            rows = pl.DataFrame({"unit": part.unit, "bin": bins, **sums, "scores": scores})
            cells = count(pl.concat([cells, rows]) if cells.width else rows, [*WEIGHTS, "scores"])
        found = {column.name: column.to_numpy() for column in cells.filter(pl.col("n") > 0)}
        unit, bins, scores = (found.pop(name) for name in ("unit", "bin", "scores"))
        return InBins(self.units.standing_for(unit, found), bins, self.truth[unit], scores)

    def _whole_curves(self) -> Iterator[tuple[Ranked, Callable[[Array], Array]]]:
        """Beside a range's rows, each unit's others stand as one at each end of the scores."""
        units, ends = self.units, np.concatenate(self.runs.ends)
        below = {name: np.zeros_like(total) for name, total in units.measures.items()}
        for part in self._parts(lambda part: part):
            rows, score = part.rows.units, part.rows.score
            own = {name: rows.measures.get(name, rows.n) for name in below}
            passed = {k: below[k] + sum_by(part.unit, own[k], len(self.truth)) for k in below}
            above = {name: (units.measures[name] - passed[name]).clip(min=0) for name in below}
            low, high = (np.flatnonzero(side["n"]) for side in (below, above))
            unit = np.concatenate([low, part.unit, high])
            measures = {k: np.concatenate([below[k][low], own[k], above[k][high]]) for k in below}
            score = np.concatenate(
                [ends.min().repeat(len(low)), score, ends.max().repeat(len(high))]
            )
            whole = Ranked(units.standing_for(unit, measures), self.truth[unit], score)
            yield whole, partial(_among, part.rows.score)
            below = passed

    def _stretches(self, options: dict[str, bool]) -> Iterator[tuple[_Part, Stretch]]:
        def ranked(part: _Part) -> tuple[_Part, Stretch, Array]:
            (stretch,) = part.rows.stretches(**options)
            if "weight" not in self.units.measures:  # then the totals count the rows
                return part, stretch, stretch.ranks.totals
            return part, stretch, part.rows.class_totals(part.rows.units.n).T[::-1]

        # Shaped (positive or negative, slice), as the totals of `Ranks` are.
        totals, left = (self.class_totals(x).T[::-1] for x in (self.units.weight, self.units.n))
        below = np.zeros_like(totals)
        for part, stretch, rows in self._parts(ranked):
            passed, left = below + stretch.ranks.totals, left - rows
            # Counting the rows keeps rounding from leaving some weight where there is none.
            above = np.where(left > 0, (totals - passed).clip(min=0), 0)
            ranks = replace(stretch.ranks, totals=totals, outside=(above, below))
            yield part, stretch._replace(ranks=ranks)
            below = passed

    def _parts(self, prepare: Callable[[_Part], _Result]) -> Iterator[_Result]:
        def read(each: Range) -> _Result:
            found = each.read(self.behind.rows.cells.height)
            kept, unit, units = self.behind.select(self.units, found)
            rows = Ranked(units, self.truth.take(unit), found[SCORE][kept])
            return prepare(_Part(each, len(found[SCORE]), kept, unit, rows))

        return map(read, self.behind.rows.track(self.runs.ranges, "Ranking"))


AnyRanked: TypeAlias = Ranked | SpilledRanked


def ranked_of(rows: Rows, member: Member) -> AnyRanked:
    truth, name = to_codes(rows.table[member.column("truth")]), member.column("score")
    if rows.behind is None:
        return Ranked(rows.units, truth, rows.table[name].to_numpy())
    return SpilledRanked(rows.units, truth, rows.behind, rows.behind.rows.runs[name])


def _among(own: Array, scores: Array) -> Array:
    """The places of the scores that lie within the span of a range's own."""
    return np.flatnonzero(len(own) and (scores >= own.min()) & (scores <= own.max()))
