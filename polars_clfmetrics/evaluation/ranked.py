"""One class's rows in the order of their scores: all at once, or a range of scores at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from polars_clfmetrics.arrays import Array, divide, sum_by
from polars_clfmetrics.evaluation.formulas import OUTCOMES, Counts
from polars_clfmetrics.evaluation.rowwise import PerRow
from polars_clfmetrics.evaluation.units import Units
from polars_clfmetrics.kernels.sorted_keys import Ranks, Steps, rank
from polars_clfmetrics.threads import cached_property

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Again(Generic[_Item]):
    """Items that are too large to keep, and so are made anew each time they are gone through."""

    make: Callable[[], Iterator[_Item]]

    def __iter__(self) -> Iterator[_Item]:
        return self.make()


class Stretch(NamedTuple):
    """The rows with weight in a range of the scores. Their counts take in all the other rows."""

    truth: Array
    ranks: Ranks


class InBins(NamedTuple):
    """Units, and the bin, the truth and the weighted sum of the scores of each."""

    units: Units
    bins: Array
    truth: Array
    scores: Array


@dataclass(frozen=True)
class Classed:
    """Units that are each of the class or not."""

    units: Units
    truth: Array

    def class_totals(self, values: Array) -> Array:
        """The sums over the negatives and the positives, shaped (slice, truth)."""
        return sum_by(self._index, values, 2 * self.units.slices.size).reshape(-1, 2)

    @cached_property
    def _index(self) -> Array:
        index: Array = 2 * self.units.slices.ids + self.truth
        return index

    @cached_property
    def weights(self) -> Array:
        return self.class_totals(self.units.weight)

    @cached_property
    def squares(self) -> Array:
        return self.class_totals(self.units.squares)

    def typical_weights(self) -> Array:
        """Σw² / Σw, shaped (slice, truth). A class without rows borrows the other's."""
        typical = divide(self.squares, self.weights)
        return np.where(np.isnan(typical), typical[:, ::-1], typical)

    def row_weights(self, overlapping: Array) -> Array:
        """What one more row of each class could weigh, shaped (slice, truth).

        `overlapping` is the mean weight of each class's rows where they score like the other
        class. If the two weigh alike there, the rows were sampled by their scores, and a heavy row
        of one class could have been of the other. If they were sampled by class, it could not.
        """
        typical = self.typical_weights()
        alike = divide(typical, np.where(overlapping > 0, overlapping, typical)[:, ::-1])
        weights: Array = np.maximum(typical, typical[:, ::-1] * np.minimum(alike, 1))
        return weights


@dataclass(frozen=True)
class Ranked(Classed):
    """Rows in memory. `SpilledRanked` has the same methods for those that are not."""

    score: Array

    def take(self, index: Array) -> Self:
        units = self.units.take(index)
        return replace(self, units=units, truth=self.truth[index], score=self.score[index])

    def weighty(self) -> Self:
        """Without the rows that weigh nothing: their scores are not thresholds."""
        if not self.units.measures or self.units.weight.all():
            return self
        return self.take(np.flatnonzero(self.units.weight))

    def weighed_by(self, weight: Array) -> Self:
        return replace(self, units=Units(self.units.slices, {"weight": weight}))

    def stretches(self, **options: bool) -> Iterable[Stretch]:
        """From the lowest scores up. The options are those of `rank`."""
        rows = self.weighty()
        return [Stretch(rows.truth, rows.rank(**options))]

    def for_each_row(
        self, stretches: Iterable[Stretch], work: Callable[[Stretch], Array]
    ) -> PerRow:
        """From a number for each row of each stretch. Rows without weight get 0."""
        (stretch,) = stretches
        return self.with_weightless(work(stretch))

    def with_weightless(self, values: Array) -> Array:
        if len(values) == len(self.score):
            return values
        return sum_by(np.flatnonzero(self.units.weight), values, len(self.score))

    def from_taken(self, index: Array, values: PerRow) -> PerRow:
        """From values for the rows of `take(index)`, to their sum for each of its own."""
        assert isinstance(values, np.ndarray)
        return np.bincount(index, values, len(self.truth)).astype(float)

    def whole_curves(self) -> Iterable[tuple["Ranked", Callable[[Array], Array | slice]]]:
        """Sets of rows, each with a way to tell the scores at which its curve is that of all."""
        return [(self, lambda _: slice(None))]

    def in_bins(self, bin_of: Callable[["Ranked"], Array]) -> InBins:
        """`bin_of` gives each row's bin."""
        return InBins(
            self.units, bin_of(self), self.truth, self.score.astype(float) * self.units.weight
        )

    def curve(self, points: Array | None = None) -> tuple[Array, Array, Counts]:
        """At each distinct score: the slice, the score, and tp, fp, fn and tn.

        It fills `points` with the point of each row that has weight.
        """
        rows = self.weighty()
        ranks = rows.rank(keep_rows=True)
        ends = np.cumsum([0, *(len(steps.new_tp) for steps in ranks.runs)])
        places = {id(steps): slice(*ends[i : i + 2]) for i, steps in enumerate(ranks.runs)}
        ids, threshold = np.empty(ends[-1], np.int64), np.empty(ends[-1], self.score.dtype)
        outcomes = {name: np.empty(ends[-1], ranks.totals.dtype) for name in OUTCOMES}

        def fill(steps: Steps, counts: Counts) -> None:
            assert steps.rows is not None
            place, first = places[id(steps)], steps.rows
            if points is not None:
                points[first] = place.start + (
                    np.arange(len(first)) if steps.step is None else steps.step
                )
            if steps.step is not None:
                first = first[np.diff(steps.step, prepend=-1) > 0]
            ids[place] = steps.spread(steps.slices)
            threshold[place] = rows.score[first] + threshold.dtype.type(0)
            for name, values in outcomes.items():
                values[place] = counts[name]

        ranks.map(fill, below=True)
        return ids, threshold, outcomes

    def rank(self, **options: bool) -> Ranks:
        slices, weight = self.units.slices, self.units.weight if self.units.measures else None
        return rank(slices.ids, slices.size, self.truth, self.score, weight, **options)
