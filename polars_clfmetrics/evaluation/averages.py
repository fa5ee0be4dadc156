"""Averages of a score metric: over the classes, over their pairs, or with the classes pooled.

An average leaves out the classes, or pairs, for which the metric is undefined.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import starmap
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import BLOCK, Array, blocks, divide, relative
from polars_clfmetrics.evaluation.formulas import summands
from polars_clfmetrics.evaluation.influence import Influence
from polars_clfmetrics.evaluation.rows import PerRow, added, map_rows, sum_of_copies
from polars_clfmetrics.evaluation.scores import OneVsRest, ScoreTable
from polars_clfmetrics.evaluation.sorted_scores.spilled import SortedScores
from polars_clfmetrics.evaluation.units import Slices, Units
from polars_clfmetrics.reserved import CELL
from polars_clfmetrics.threads import cached_property

_InfluenceOf: TypeAlias = Callable[[OneVsRest], Influence]


def class_average(
    classes: Sequence[OneVsRest], values: Iterable[Array], *, by_support: bool
) -> Array:
    """From each class's values."""
    return _mean(classes[0].units, values, classes if by_support else ())[0]


def class_average_influence(
    classes: Sequence[OneVsRest], influence_of: _InfluenceOf, *, by_support: bool
) -> Influence:
    units = classes[0].units

    def times_its_weight(one: OneVsRest) -> Influence:
        part = influence_of(one)
        weight = ~np.isnan(part.value) * (one.support if by_support else 1)
        return part._replace(per_row=map_rows(np.multiply, part.per_row, weight[units.slices.ids]))

    return _mean_influence(units, map(times_its_weight, classes), classes if by_support else ())


def pooled(classes: Sequence[OneVsRest]) -> OneVsRest:
    """For a micro average: a copy of the rows for each class, all in the first class's columns."""
    first, scores = classes[0], classes[0].scores
    table, rows = scores.table, scores.rows

    def copy(number: int, one: OneVsRest) -> pl.DataFrame:
        names = ["truth"] if rows else ["truth", "score"]
        columns = {first.column(name): table[one.column(name)] for name in names}
        if rows:
            columns[CELL] = table[CELL].cast(pl.Int64) + number * rows.cells.height
        return pl.DataFrame(columns)

    copies = pl.concat(starmap(copy, enumerate(classes)), how="vertical_relaxed")
    units = scores.units.take(np.tile(np.arange(table.height), len(classes)))
    all_rows = rows and rows.pooled([one.column("score") for one in classes])
    return OneVsRest(ScoreTable(scores.scored, copies, units, all_rows), first.index)


def pooled_influence(classes: Sequence[OneVsRest], influence_of: _InfluenceOf) -> Influence:
    """A row's influence is that of all its copies."""
    scores, of_copies = classes[0].scores, influence_of(pooled(classes))
    influences = sum_of_copies(of_copies.per_row, len(classes), scores.spilled)
    return of_copies._replace(units=scores.units, per_row=influences, strata=None)


def pair_average(classes: Sequence[OneVsRest], value_of: Callable[[SortedScores], Array]) -> Array:
    """One-vs-one: each class against each other one, on the rows of those two alone."""
    values = (pairs.by_pair(value_of(pairs.rows)) for pairs in _one_vs_one(classes))
    return _mean(classes[0].units, values)[0]


def pair_average_influence(
    classes: Sequence[OneVsRest], influence_of: Callable[[SortedScores], Influence]
) -> Influence:
    units, others = classes[0].units, len(classes) - 1

    def summed(pairs: _Pairs) -> Influence:
        part = influence_of(pairs.rows)
        influences = map_rows(np.multiply, part.per_row, pairs.has_both[part.units.slices.ids])
        influences = pairs.whole.from_taken(pairs.origins, influences)
        value, bias = map(pairs.by_pair, (part.value, part.bias))
        # A row stands in a pair with each of the other classes, and moves them all.
        down, up, unseen = (pairs.by_pair(x) * others for x in (part.down, part.up, part.unseen))
        return Influence(units, value, influences, down, up, bias, unseen, part.is_continuous)

    return _mean_influence(units, map(summed, _one_vs_one(classes)))


@dataclass(frozen=True)
class _Pairs:
    """One class against some others. They go in one sort, as slices numbered (pair, slice)."""

    rows: SortedScores
    # For each of its units, the one of `whole` that it is a copy of.
    whole: SortedScores
    origins: Array
    count: int

    @cached_property
    def has_both(self) -> Array:
        has_both: Array = self.rows.weights.min(axis=1) > 0
        return has_both

    def by_pair(self, values: Array | float) -> Array:
        """Shaped (pair, slice)."""
        return np.where(self.has_both, values, np.nan).reshape(self.count, -1)


def _one_vs_one(classes: Sequence[OneVsRest]) -> Iterator[_Pairs]:
    scores, size = classes[0].scores, classes[0].units.slices.size
    true_class = scores.table[scores.scored.column("class", None)].to_numpy()
    for one in classes:
        whole, positives = one.sorted(), np.flatnonzero(true_class == one.index)
        others = np.array([other.index for other in classes if other is not one])
        # Spilled rows cannot be copied, so they stand in one pair at a time.
        at_once = 1 if scores.spilled else BLOCK // max(len(positives), size, 1) + 1
        for block in blocks(len(others), at_once):
            rivals = others[block]
            pair_of = np.full(len(scores.scored.classes), -1)
            pair_of[rivals] = np.arange(len(rivals))
            negatives = np.flatnonzero(pair_of[true_class] >= 0)
            origins = np.append(np.tile(positives, len(rivals)), negatives)
            pair = np.append(
                np.repeat(pair_of[rivals], len(positives)), pair_of[true_class[negatives]]
            )
            both = whole.take(origins)
            slices = Slices(pair * size + both.units.slices.ids, len(rivals) * size)
            rows = replace(both, units=replace(both.units, slices=slices))
            yield _Pairs(rows, whole, origins, len(rivals))


def _mean(
    units: Units, values: Iterable[Array], by_support: Sequence[OneVsRest] = ()
) -> tuple[Array, Array]:
    """The mean in each slice, and the weight in it of each class or pair."""
    supports = _stacked(units, (one.support for one in by_support)) if by_support else 1
    terms, weights = summands(_stacked(units, values), math.nan, supports)
    return divide(terms.sum(axis=0), weights.sum(axis=0)), weights


def _mean_influence(
    units: Units, weighted_parts: Iterable[Influence], by_support: Sequence[OneVsRest] = ()
) -> Influence:
    ids, parts = units.slices.ids, []
    influences: PerRow | None = None
    for part in weighted_parts:  # one at a time, as each has an influence for every row
        influences = added(influences, part.per_row)
        parts.append(part._replace(per_row=influences))
    influences = np.zeros(len(ids)) if influences is None else influences
    mean, weights = _mean(units, (part.value for part in parts), by_support)
    if by_support:  # a row also adds to its class's share of the mean
        pairs = zip(parts, by_support, strict=True)
        gains = (np.nan_to_num(part.value - mean)[ids] * one.truth for part, one in pairs)
        influences = map_rows(np.add, influences, reduce(np.add, gains))
    total = weights.sum(axis=0)
    influences, shares = map_rows(relative, influences, total[ids]), relative(weights, total)

    def shared(name: str) -> Array:
        figures = (np.broadcast_to(getattr(part, name), part.value.shape) for part in parts)
        in_mean: Array = np.nan_to_num(_stacked(units, figures)) * shares
        return in_mean

    # A row that is confused between two classes moves both.
    down, up = (np.sort(shared(name), axis=0)[-2:].sum(axis=0) for name in ("down", "up"))
    bias, unseen = shared("bias").sum(axis=0), (shared("unseen") * shares).sum(axis=0)
    is_continuous = all(part.is_continuous for part in parts)
    return Influence(units, mean, influences, down, up, bias, unseen, is_continuous)


def _stacked(units: Units, parts: Iterable[Array]) -> Array:
    """Shaped (class or pair, slice)."""
    return np.vstack([np.zeros((0, units.slices.size)), *parts])
