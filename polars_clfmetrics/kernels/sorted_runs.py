"""Sorting more scores than memory holds.

Each batch of rows is sorted and stored as a run. All runs are then cut at the same scores, and
the pieces between two cuts are read together, as one range of the scores.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from polars_clfmetrics.arrays import Array, sum_by
from polars_clfmetrics.kernels.spill import Spill, Stored
from polars_clfmetrics.reserved import CELL, MEASURES
from polars_clfmetrics.threads import cached_property

# A range has about so many rows, and at most three times as many unless they all tie.
RANGE_ROWS = 1 << 21
_MARKS_IN_RANGE = 2048
# A run has these columns, beside each row's cell and its measures. A row is its place in the batch.
SCORE, ROW = "score", "row"


@dataclass(frozen=True)
class Runs:
    """The runs of one column of scores, each in rising order."""

    spill: Spill
    runs: list[Mapping[str, Stored]] = field(default_factory=list)
    # Evenly spaced scores from each run, which tell where to cut.
    marks: list[Array] = field(default_factory=list)
    # The lowest and the highest score of each.
    ends: list[Array] = field(default_factory=list)

    def add(self, columns: Mapping[str, Array]) -> None:
        self.runs.append({name: self.spill.put(values) for name, values in columns.items()})
        stride = RANGE_ROWS // _MARKS_IN_RANGE or 1
        self.marks.append(columns[SCORE][stride // 2 :: stride].copy())
        self.ends.append(columns[SCORE][[0, -1]])

    @cached_property
    def dtypes(self) -> dict[str, np.dtype[Any]]:
        """The widest of each column. Cells are stored as narrow as their number was at the time."""
        names = self.runs[0].keys()
        return {name: np.result_type(*{run[name].read_as for run in self.runs}) for name in names}

    @cached_property
    def ranges(self) -> list["Range"]:
        """From the lowest scores up. Equal scores are never parted."""
        step = min(RANGE_ROWS, _MARKS_IN_RANGE)
        bounds = np.sort(np.concatenate(self.marks))[step::step]
        bounds, repeats = np.unique(bounds, return_counts=True)
        # A score that fills a range by itself is cut off on both sides.
        ties = bounds[repeats > 1]

        def cuts(scores: Array) -> Array:
            found = np.searchsorted(scores, bounds), np.searchsorted(scores, ties, "right")
            return np.sort(np.concatenate([[0, len(scores)], *found]))

        places = np.array([cuts(run[SCORE].read()) for run in self.runs]).T
        is_tie = [False, *(tie for n in repeats for tie in ([True, False] if n > 1 else [False]))]
        found = (Range(self, *each) for each in zip(places[:-1], places[1:], is_tie, strict=True))
        return [each for each in found if each.size]

    def reserve(self) -> list[Stored]:
        """Room for a number for each row of each run."""
        return [self.spill.reserve(np.dtype(float), run[SCORE].size) for run in self.runs]

    def in_row_order(self, values: Sequence[Stored], batch: int) -> Array:
        found = np.empty(values[batch].size)
        found[self.runs[batch][ROW].read()] = values[batch].read()
        return found


@dataclass(frozen=True)
class Range:
    """A piece of each run. Where all its scores tie, the rows of each cell are read as one."""

    of: Runs
    starts: Array
    stops: Array
    is_tie: bool

    @property
    def size(self) -> int:
        return int((self.stops - self.starts).sum())

    def read(self, cells: int) -> dict[str, Array]:
        """The score, cell and measures of its rows."""
        dtypes = self.of.dtypes
        measures = [name for name in MEASURES if name in dtypes]
        if not self.is_tie:
            found = {name: np.empty(self.size, dtypes[name]) for name in (SCORE, CELL, *measures)}
            for run, start, place in self._pieces():
                for name, values in found.items():
                    self.of.runs[run][name].read_into(values[place], start)
            return found
        sums: dict[str, Array] = {}
        for run, start, place in self._pieces():
            size = place.stop - place.start
            piece = {name: self._piece(run, name, start, size) for name in (CELL, *measures)}
            for name in {"n", *measures}:
                sums[name] = sums.get(name, 0) + sum_by(piece[CELL], piece.get(name), cells)
        score = self._piece(run, SCORE, start, 1).repeat(cells)
        return {SCORE: score, CELL: np.arange(cells), **sums}

    def write(self, values: Array, targets: Sequence[Stored]) -> None:
        """Store a number for each row that `read` gave, at that row's place in its run."""
        for run, start, place in self._pieces():
            size = place.stop - place.start
            own = values[self._piece(run, CELL, start, size) if self.is_tie else place]
            targets[run].write(own, start)

    def _pieces(self) -> Iterator[tuple[int, int, slice]]:
        """Each run that has rows here, where they start in it, and their place in the range."""
        end = 0
        for run, (start, stop) in enumerate(
            zip(self.starts.tolist(), self.stops.tolist(), strict=True)
        ):
            if stop > start:
                yield run, start, slice(end, end := end + stop - start)

    def _piece(self, run: int, name: str, start: int, size: int) -> Array:
        return self.of.runs[run][name].read_into(np.empty(size, self.of.dtypes[name]), start)
