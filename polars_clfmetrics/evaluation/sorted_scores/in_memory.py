"""One class's rows in the order of their scores, where they fit in memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from polars_clfmetrics.arrays import Array, sum_by
from polars_clfmetrics.evaluation.formulas import OUTCOMES, Counts
from polars_clfmetrics.evaluation.rows import PerRow
from polars_clfmetrics.evaluation.units import Binary, Units
from polars_clfmetrics.kernels.sorted_keys import Block, Chunk, sort_scores

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Reiterable(Generic[_Item]):
    """Items that are too large to keep, and so are made anew each time they are gone through."""

    make: Callable[[], Iterator[_Item]]

    def __iter__(self) -> Iterator[_Item]:
        return self.make()


class InBins(NamedTuple):
    """Units, and the bin, the truth and the weighted sum of the scores of each."""

    units: Units
    bins: Array
    truth: Array
    scores: Array


@dataclass(frozen=True)
class ScoresInMemory(Binary):
    """`SpilledScores` has the same methods, for rows that do not fit."""

    score: Array

    def take(self, index: Array) -> Self:
        units = self.units.take(index)
        return replace(self, units=units, truth=self.truth[index], score=self.score[index])

    def with_weight(self) -> Self:
        """Without the rows that weigh nothing: their scores are not thresholds."""
        if not self.units.measures or self.units.weight.all():
            return self
        return self.take(np.flatnonzero(self.units.weight))

    def weighed_by(self, weight: Array) -> Self:
        return replace(self, units=Units(self.units.slices, {"weight": weight}))

    def chunks(self, **options: bool) -> Iterable[Chunk]:
        """The rows that have weight, from the lowest scores up. See `sort_scores` for options."""
        rows = self.with_weight()
        slices, weight = rows.units.slices, rows.units.weight if rows.units.measures else None
        return [sort_scores(slices.ids, slices.size, rows.truth, rows.score, weight, **options)]

    def for_each_row(self, chunks: Iterable[Chunk], work: Callable[[Chunk], Array]) -> PerRow:
        """From a number for each row of each chunk. Rows without weight get 0."""
        (chunk,) = chunks
        return self.with_weightless(work(chunk))

    def with_weightless(self, values: Array) -> Array:
        if len(values) == len(self.score):
            return values
        return sum_by(np.flatnonzero(self.units.weight), values, len(self.score))

    def from_taken(self, index: Array, values: PerRow) -> PerRow:
        """Undo `take(index)` for some values: each row gets the sum over its copies."""
        assert isinstance(values, np.ndarray)
        return np.bincount(index, values, len(self.truth)).astype(float)

    def whole_curves(self) -> Iterable[tuple["ScoresInMemory", Callable[[Array], Array | slice]]]:
        """For each chunk: rows to draw a curve from, and a test of where that curve is exact."""
        return [(self, lambda _: slice(None))]

    def in_bins(self, bin_of: Callable[["ScoresInMemory"], Array]) -> InBins:
        """`bin_of` gives each row's bin."""
        return InBins(
            self.units, bin_of(self), self.truth, self.score.astype(float) * self.units.weight
        )

    def curve(self, points: Array | None = None) -> tuple[Array, Array, Counts]:
        """At each distinct score: the slice, the score, and tp, fp, fn and tn.

        It fills `points` with the point of each row that has weight.
        """
        rows = self.with_weight()
        (chunk,) = rows.chunks(keep_rows=True)
        ends = np.cumsum([0, *(len(block.new_tp) for block in chunk.blocks)])
        spans = {id(block): slice(*ends[i : i + 2]) for i, block in enumerate(chunk.blocks)}
        ids, threshold = np.empty(ends[-1], np.int64), np.empty(ends[-1], self.score.dtype)
        outcomes = {name: np.empty(ends[-1], chunk.totals.dtype) for name in OUTCOMES}

        def fill(block: Block, counts: Counts) -> None:
            assert block.rows is not None
            span, first, ties = spans[id(block)], block.rows, block.threshold
            if points is not None:
                points[first] = span.start + (np.arange(len(first)) if ties is None else ties)
            if ties is not None:
                first = first[np.diff(ties, prepend=-1) > 0]
            ids[span] = np.repeat(block.slices, block.sizes)
            threshold[span] = rows.score[first] + threshold.dtype.type(0)  # never −0
            for name, values in outcomes.items():
                values[span] = counts[name]

        chunk.map(fill, below=True)
        return ids, threshold, outcomes
