"""Score metrics: each member's value from the reader that the metric names, and their average."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, divide, grouped, relative
from polars_clfmetrics.evaluation.class_pairs import class_pairs
from polars_clfmetrics.evaluation.clusters import Clusters, ways_of
from polars_clfmetrics.evaluation.cuts import Cuts
from polars_clfmetrics.evaluation.fits import Fits
from polars_clfmetrics.evaluation.formulas import summands
from polars_clfmetrics.evaluation.influence import Influence
from polars_clfmetrics.evaluation.losses import Binned, Losses
from polars_clfmetrics.evaluation.members import Member, members
from polars_clfmetrics.evaluation.pooled import Pool
from polars_clfmetrics.evaluation.ranking import Rankings
from polars_clfmetrics.evaluation.rowwise import PerRow, Rows, added, each_row
from polars_clfmetrics.evaluation.units import Units
from polars_clfmetrics.inputs.scores import ScoreColumns
from polars_clfmetrics.kernels.codes import to_codes
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.metrics.metric import Given, Reads
from polars_clfmetrics.threads import cached_property

Reader: TypeAlias = Rankings | Cuts | Losses | Binned | Fits
_READERS: dict[Reads, type[Reader]] = {
    "ranks": Rankings,
    "cuts": Cuts,
    "losses": Losses,
    "bins": Binned,
    "fits": Fits,
}


@dataclass(frozen=True)
class Scoring:
    """One model's reduced scores, laid over slices."""

    rows: Rows
    columns: ScoreColumns
    given: Given

    @property
    def units(self) -> Units:
        return self.rows.units

    @cached_property
    def ways(self) -> list[Clusters]:
        return ways_of(self.units)

    def members(self, metric: Metric) -> list[Member]:
        return members(metric, self.columns, self.given)

    def values(self, metrics: Sequence[Metric]) -> dict[Metric, Array]:
        # Each class is sorted once, for all of its metrics.
        apart = [metric for metric in metrics if not (metric.is_paired or metric.is_pooled)]
        wanted = [(metric, member) for metric in apart for member in self.members(metric)]
        known: dict[tuple[Metric, Member], Array] = {}
        for (reads, member), group in grouped(wanted, lambda w: (w[0].reads, w[1])).items():
            values = self._reader(reads, member).values([metric for metric, _ in group])
            known.update(zip(group, values, strict=True))

        def value(metric: Metric) -> Array:
            each = self.members(metric)
            if metric.is_pooled:
                pooled = Pool(self.rows, each).rows
                return _READERS[metric.reads].of(pooled, each[0]).values([metric])[0]
            if metric.is_paired:
                pairs = class_pairs(self.rows, each)
                return self._mean(metric, self._stacked(part.values(metric) for part in pairs))[0]
            return self._mean(metric, self._stacked(known[metric, member] for member in each))[0]

        return {metric: value(metric) for metric in metrics}

    def influence(self, metric: Metric) -> Influence:
        each, ids = self.members(metric), self.units.slices.ids
        if not metric.is_averaged:
            return self._reader(metric.reads, each[0]).influence(metric)
        if metric.is_pooled:
            pool = Pool(self.rows, each)
            return pool.by_row(_READERS[metric.reads].of(pool.rows, each[0]).influence(metric))
        if metric.is_paired:
            pairs = class_pairs(self.rows, each)
            parts = (part.influence(metric, self.units, len(each) - 1) for part in pairs)
        else:
            parts = (self._of_member(metric, member) for member in each)
        effects: PerRow | None = None
        kept = []
        for part in parts:  # one at a time, as each has an effect for every row
            effects = added(effects, part.effects)
            kept.append(part._replace(effects=effects))
        effects = np.zeros(len(ids)) if effects is None else effects
        values = self._stacked(part.value for part in kept)
        mean, weights = self._mean(metric, values)
        if metric.is_weighted:  # a row also adds to its class's share of the mean
            gains = np.nan_to_num(values - mean)
            own = (gain[ids] * self._truth(m) for gain, m in zip(gains, each, strict=True))
            effects = each_row(np.add, effects, reduce(np.add, own))
        total = weights.sum(axis=0)
        effects = each_row(relative, effects, total[ids])
        shares = relative(weights, total)

        def shared(name: str) -> Array:
            figures = (np.broadcast_to(getattr(part, name), part.value.shape) for part in kept)
            found: Array = np.nan_to_num(self._stacked(figures)) * shares
            return found

        # A row that is confused between two classes moves both.
        down, up = (np.sort(shared(name), axis=0)[-2:].sum(axis=0) for name in ("down", "up"))
        bias, unseen = shared("bias").sum(axis=0), (shared("unseen") * shares).sum(axis=0)
        is_graded = all(part.is_graded for part in kept)
        return Influence(self.units, mean, effects, down, up, bias, unseen, is_graded)

    def support(self, member: Member) -> Array:
        """What the rows of the member's class weigh in each slice."""
        if (summed := member.column("support")) in self.rows.table:
            dtype = pl.Float64 if "weight" in self.rows.table else pl.Int64
            return self.units.total(self.rows.table[summed].cast(dtype).to_numpy())
        return self.units.total(self.units.weight * self._truth(member))

    def _reader(self, reads: Reads, member: Member) -> Reader:
        return _READERS[reads].of(self.rows, member)

    def _truth(self, member: Member) -> Array:
        return to_codes(self.rows.table[member.column("truth")])

    def _of_member(self, metric: Metric, member: Member) -> Influence:
        """With its effects times its weight in the mean."""
        part = self._reader(metric.reads, member).influence(metric)
        weight = ~np.isnan(part.value) * (self.support(member) if metric.is_weighted else 1)
        return part._replace(
            effects=each_row(np.multiply, part.effects, weight[self.units.slices.ids])
        )

    def _stacked(self, parts: Iterable[Array]) -> Array:
        """Shaped (member or pair, slice)."""
        return np.vstack([np.zeros((0, self.units.slices.size)), *parts])

    def _mean(self, metric: Metric, values: Array) -> tuple[Array, Array]:
        """The mean, which leaves out the undefined members, and the weight of each in it."""
        weights: Array | int = 1
        if metric.is_weighted:
            weights = self._stacked(map(self.support, self.members(metric)))
        terms, weights = summands(values, math.nan, weights)
        return divide(terms.sum(axis=0), weights.sum(axis=0)), weights
