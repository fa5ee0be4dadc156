"""Ranking metrics on each pair of classes, on the rows of those two alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from polars_clfmetrics.arrays import BLOCK, Array, blocks
from polars_clfmetrics.evaluation.influence import Influence
from polars_clfmetrics.evaluation.members import Member
from polars_clfmetrics.evaluation.ranking import Rankings
from polars_clfmetrics.evaluation.rowwise import Rows, each_row
from polars_clfmetrics.evaluation.spilled_ranked import AnyRanked, ranked_of
from polars_clfmetrics.evaluation.units import Slices, Units
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.threads import cached_property


@dataclass(frozen=True)
class Pairs:
    """One class against some others. They go in one sort, as slices numbered (pair, slice)."""

    ranked: AnyRanked
    # For each of its units, the one of `whole` that it is a copy of.
    whole: AnyRanked
    origins: Array
    pairs: int

    def values(self, metric: Metric) -> Array:
        """Shaped (pair, slice)."""
        return self._shaped(Rankings(self.ranked).values([metric])[0])

    def influence(self, metric: Metric, units: Units, rivals: int) -> Influence:
        """With the effects of all the pairs added up, and the rest shaped (pair, slice)."""
        own = Rankings(self.ranked).influence(metric)
        effects = each_row(np.multiply, own.effects, self._has_both[own.units.slices.ids])
        effects = self.whole.from_taken(self.origins, effects)
        value, down, up, bias, unseen = (
            self._shaped(each) for each in (own.value, own.down, own.up, own.bias, own.unseen)
        )
        # A row stands in a pair with each of the other classes, and moves them all.
        down, up, unseen = down * rivals, up * rivals, unseen * rivals
        return Influence(units, value, effects, down, up, bias, unseen, own.is_graded)

    @cached_property
    def _has_both(self) -> Array:
        has: Array = self.ranked.weights.min(axis=1) > 0
        return has

    def _shaped(self, values: Array | float) -> Array:
        return np.where(self._has_both, values, np.nan).reshape(self.pairs, -1)


def class_pairs(rows: Rows, members: Sequence[Member]) -> Iterator[Pairs]:
    scores, size = members[0].scores, rows.units.slices.size
    place = rows.table[Member(scores, None).column("place")].to_numpy()
    for member in members:
        ranked, own = ranked_of(rows, member), np.flatnonzero(place == member.place)
        others = np.array([other.place for other in members if other != member])
        # Spilled rows cannot be copied, so they stand in one pair at a time.
        at_once = 1 if rows.spilled else BLOCK // max(len(own), size, 1) + 1
        for block in blocks(len(others), at_once):
            rivals = others[block]
            pair_of = np.full(len(scores.scored), -1)
            pair_of[rivals] = np.arange(len(rivals))
            theirs = np.flatnonzero(pair_of[place] >= 0)
            origins = np.append(np.tile(own, len(rivals)), theirs)
            pair = np.append(np.repeat(pair_of[rivals], len(own)), pair_of[place[theirs]])
            both = ranked.take(origins)
            slices = Slices(pair * size + both.units.slices.ids, len(rivals) * size)
            yield Pairs(
                replace(both, units=replace(both.units, slices=slices)),
                ranked,
                origins,
                len(rivals),
            )
