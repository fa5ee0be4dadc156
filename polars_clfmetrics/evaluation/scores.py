"""One model's scores, and each class against the rest, on which a score metric is defined."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, relative
from polars_clfmetrics.errors import Option, refusal
from polars_clfmetrics.evaluation.classes import choose_positive
from polars_clfmetrics.evaluation.clusters import Clusters, ways_of
from polars_clfmetrics.evaluation.rows import PerRow, RowValues, SpilledCells, map_rows, reduce_rows
from polars_clfmetrics.evaluation.sorted_scores.in_memory import ScoresInMemory
from polars_clfmetrics.evaluation.sorted_scores.spilled import SortedScores, SpilledScores
from polars_clfmetrics.evaluation.units import Units
from polars_clfmetrics.kernels.codes import to_codes
from polars_clfmetrics.kernels.spill import SpilledRows
from polars_clfmetrics.reserved import CELL
from polars_clfmetrics.threads import cached_property
from polars_clfmetrics.values import exact_values

BINS = 10


@dataclass(frozen=True)
class ScoredClasses:
    """The classes that a model scores. Each is known by its index among them."""

    # The argument that gave the scores.
    role: str
    classes: pl.Series
    # Those that are reported and averaged.
    shown: Sequence[int]
    # Whether there is one column, for the positive class against the rest.
    is_lone: bool
    positive: Any

    @property
    def has_top_class(self) -> bool:
        """Whether a metric without an average can be about each row's highest score."""
        return not self.is_lone and self.positive is None

    def index_of(self, label: Any = None) -> int:
        """By default, that of the positive class."""
        if self.is_lone:
            return 0
        if label is None:
            label = choose_positive(self.positive, [*self.indices], [], self.classes.dtype)
        if label not in self.indices:
            raise refusal("{positive} is {!r}, which {} does not score", label, Option(self.role))
        return self.indices[label]

    @cached_property
    def indices(self) -> dict[Any, int]:
        return {label: index for index, label in enumerate(exact_values(self.classes))}

    def reported(self) -> Sequence[int]:
        """The classes of a table with rows for each: `positive` alone if it is given."""
        return self.shown if self.positive is None else [self.index_of()]

    def reported_classes(self) -> list[Any]:
        return exact_values(self.classes[self.reported()])

    def column(self, what: str, index: int | None) -> str:
        """The name in the reduced table of a class's `truth`, its `score` or one of its sums."""
        return f"{what} of {self.role}[{index}]"


@dataclass(frozen=True)
class ScoreTable:
    """The reduced table has a row for each unit."""

    scored: ScoredClasses
    table: pl.DataFrame
    units: Units
    # The rows, where they did not fit in memory. The units are then their cells.
    rows: SpilledRows | None

    @cached_property
    def ways(self) -> list[Clusters]:
        return ways_of(self.units)

    @cached_property
    def spilled(self) -> SpilledCells | None:
        return SpilledCells(self.rows, self.table[CELL].to_numpy()) if self.rows else None

    def per_row(self, name: str) -> PerRow:
        if self.spilled is None:
            return self.table[name].to_numpy()
        batches = self.spilled.rows.batches
        return RowValues(self.spilled, (lambda batch, _: batches[batch][name].read(),))

    def unweighted(self, name: str) -> PerRow:
        """From a column of weighted values: each row's if it was kept, or else its unit's mean."""
        stored = self.rows.batches[0] if self.rows and self.rows.batches else {}
        if name not in stored:
            return relative(self.table[name].to_numpy(), self.units.weight)
        weights = [self.per_row(measure) for measure in ("weight", "n") if measure in stored]
        return map_rows(relative, self.per_row(name), weights[0]) if weights else self.per_row(name)


@dataclass(frozen=True)
class OneVsRest:
    """One class against the rest.

    Without an index it is each row's top class: the score is the highest, and the row is a
    positive if that class is the true one.
    """

    scores: ScoreTable
    index: int | None

    @property
    def units(self) -> Units:
        return self.scores.units

    def column(self, what: str) -> str:
        return self.scores.scored.column(what, self.index)

    @property
    def truth(self) -> Array:
        return to_codes(self.scores.table[self.column("truth")])

    @property
    def score(self) -> PerRow:
        return self.scores.per_row(self.column("score"))

    @property
    def support(self) -> Array:
        """What the rows of the class weigh in each slice."""
        table = self.scores.table
        if (name := self.column("support")) in table:
            dtype = pl.Float64 if "weight" in table else pl.Int64
            return self.units.total(table[name].cast(dtype).to_numpy())
        return self.units.total(self.units.weight * self.truth)

    def bins(self) -> PerRow:
        """Each row's bin among `BINS` of equal width, numbered through all the slices."""

        def bin_of_rows(ids: Array, score: Array) -> Array:
            in_slice = pl.select(bin_of(pl.lit(pl.Series(score)), np.linspace(0, 1, BINS + 1)))
            numbered: Array = ids * BINS + in_slice.to_series().to_numpy()
            return numbered

        return map_rows(bin_of_rows, self.units.slices.ids, self.score)

    def bin_totals(
        self, bins: PerRow, values: Callable[[Units, Array, Array], list[Array]]
    ) -> Array:
        """Sums of some values of each row's truth and score, shaped (value, slice, bin)."""
        size = self.units.slices.size

        def sums(rows: Units, bins: Array, truth: Array, score: Array) -> Array:
            return np.array([np.bincount(bins, x, size * BINS) for x in values(rows, truth, score)])

        totals = reduce_rows(sums, self.units, bins, self.truth, self.score)
        return totals.reshape(len(totals), size, BINS)

    def sorted(self) -> SortedScores:
        name, spilled = self.column("score"), self.scores.spilled
        if spilled is None:
            return ScoresInMemory(self.units, self.truth, self.scores.table[name].to_numpy())
        return SpilledScores(self.units, self.truth, spilled, spilled.rows.runs[name])


def bin_of(score: pl.Expr, edges: Array) -> pl.Expr:
    """Bins close on the right, as scikit-learn's do."""
    inner = pl.Series(edges[1:-1])
    return score.cast(pl.Float64).bin_intervals(inner, labels=False, right_closed=True)
