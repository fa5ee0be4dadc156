"""The contrasts between models on the same rows, for all the pairs of them at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from polars_clfmetrics.arrays import Array, beyond_rounding, divide, relative
from polars_clfmetrics.evaluation.labelling import Labelling
from polars_clfmetrics.evaluation.outcomes import Outcomes
from polars_clfmetrics.evaluation.rowwise import PerRow, over_rows, unit_means
from polars_clfmetrics.evaluation.units import Units, effective
from polars_clfmetrics.inference.clusters import Clustering
from polars_clfmetrics.inference.estimate import Statistic
from polars_clfmetrics.inference.intervals import Estimate, Spread, around, paired_difference
from polars_clfmetrics.inference.significance import mcnemar
from polars_clfmetrics.kernels.products import Coded, products
from polars_clfmetrics.threads import cached_property

# The share of one model's step that the gap between two unrelated scorers has. Set by simulation.
_GRADED = 0.5


@dataclass(frozen=True)
class Rivals:
    """One metric of several models. Arrays are shaped (slice, model, other model)."""

    models: Sequence[Statistic]

    @cached_property
    def gaps(self) -> Array:
        mine, theirs = _both([model.value for model in self.models])
        gaps: Array = mine - theirs
        return gaps

    def difference(self, tail: Array | float) -> Estimate:
        limits = np.zeros((2, *self.gaps.shape))
        if self._is_exact.any():
            limits = np.array(paired_difference(*self._disagreements, tail))
        if not self._is_exact.all():
            limits = np.where(self._is_exact, limits, self._spread.limits(tail))
        reach = self._first.metric.span
        return around(self.gaps, limits[0], limits[1], (-reach, reach))

    def p_value(self) -> Array:
        """Two-sided."""
        p = mcnemar(*self._disagreements[:2]) if self._is_exact.any() else np.zeros(1)
        if not self._is_exact.all():
            p = np.where(self._is_exact, p, self._spread.p_value())
        return np.where(np.isnan(self.gaps), np.nan, p)

    @property
    def _first(self) -> Statistic:
        return self.models[0]

    @cached_property
    def _is_exact(self) -> Array:
        """McNemar's test needs the same rows for both models, all independent and of one weight."""
        share = self._first.metric.share
        if share is None or not share.has_fixed_rows or self._first.is_clustered:
            return np.zeros((len(self.gaps), 1, 1), bool)
        return np.isclose(*self._counted_rows, 1e-9)[:, None, None]

    @cached_property
    def _counted_rows(self) -> tuple[Array, Array]:
        """The rows in a proportion's denominator, and how many equal ones would tell as much."""
        tally = self._first.labels.tally
        units, (_, is_counted) = tally.units, tally.shares(self._first.metric)
        rows, *weights = (
            units.total(x * is_counted) for x in (units.n, units.weight, units.squares)
        )
        return effective(*weights), rows

    @cached_property
    def _disagreements(self) -> tuple[Array, Array, Array]:
        """The rows in only the model's numerator, in only the other's, and in the denominator."""
        hits = [model.labels.tally.shares(model.metric)[0] for model in self.models]
        both = self._products(hits, lambda rows: rows.n)
        mine, theirs = _both(_diagonal(both))
        return mine - both, theirs - both, self._counted_rows[1][:, None, None]

    @cached_property
    def _spread(self) -> Spread:
        influences = [model.influence for model in self.models]
        effects = [each.effects for each in influences]
        # Scores differ a little in every row. Labels differ in few, and may in one not yet seen.
        step = np.maximum(*_both([np.maximum(each.down, each.up) for each in influences]))
        shared = self._products(effects, lambda rows: rows.squares)
        seen = beyond_rounding(_of_differences(shared), step**2)
        if influences[0].is_graded:
            unlike = np.sqrt(relative(seen, np.add(*_both(_diagonal(shared)))))
            step = step * np.where(seen > 0, _GRADED * unlike, 1)
        elif influences[0].units.has_squares:
            by_weight = self._products(effects, lambda rows: rows.weight)
            step = np.fmax(step, self._weighted_step(step, seen, by_weight))

        bias, unseen = (
            _both([np.broadcast_to(getattr(each, name), len(seen)) for each in influences])
            for name in ("bias", "unseen")
        )
        freedom = np.broadcast_to(np.inf, seen.shape)
        apart = Spread(self.gaps, seen + np.add(*unseen), step, step, np.subtract(*bias), freedom)
        return self._clustered(apart, seen) if self._first.is_clustered else apart

    def _weighted_step(self, step: Array, seen: Array, shared: Array) -> Array:
        """The rows on which two models differ may be heavier than the others."""
        units = self._first.influence.units
        heavier = relative(relative(seen, _of_differences(shared)), units.typical()[:, None, None])
        step = step * heavier
        if self._first.metric.share is None:
            return step
        # Among uneven weights, one heavy row that was not seen can outweigh all those that were.
        worth, rows = self._counted_rows
        uneven = 1 / worth.clip(1) - divide(np.ones(1), rows)
        longer: Array = np.fmax(step, 2 * uneven[:, None, None])
        return longer

    def _products(self, columns: Sequence[PerRow], weight: Callable[[Units], Array]) -> Array:
        """From a column for each model, with a value for each of its cells or rows."""

        def summed(rows: Units, *own: Array | Coded) -> Array:
            weights = weight(rows) if rows.measures else None
            return products(rows.slices.ids, rows.slices.size, own, weights)

        first = self._first.evidence
        assert not isinstance(first, Outcomes)
        if not isinstance(first, Labelling) or first.cells is None:
            return over_rows(summed, first.units, *columns)
        pairs = zip(self.models, columns, strict=True)
        return summed(first.units, *(model.coded(column) for model, column in pairs))

    def _clustered(self, apart: Spread, seen: Array) -> Spread:
        totals = []
        for units, effects in (model.by_unit() for model in self.models):
            totals.append(units.cluster_totals(unit_means(units, effects)))
        shared = products(units.slice_of_pair, len(self.gaps), totals)
        parts = zip(*(model.clustering for model in self.models), strict=True)
        inflations, clumps, freedoms = (_both(part) for part in parts)
        freedom = np.minimum(*freedoms)
        # Clusters are measured from a mean that they pull towards themselves.
        together = _of_differences(shared) * (1 + 1 / freedom)
        unseen = apart.variance - seen
        inflation = np.maximum(divide(together + unseen, apart.variance), 1)
        # Where the models have not differed yet, their own clusters are all there is to go by.
        own = np.maximum(*inflations)
        inflation = np.where((apart.variance > 0) & ~np.isnan(own), inflation, own)
        # Either model may be the one whose errors come in clumps.
        step = apart.up * np.fmax(inflation, np.maximum(*clumps)) / inflation
        bias = np.subtract(*_both([model.spread.bias for model in self.models]))
        widened = apart._replace(down=step, up=step, bias=bias)
        return widened.widened(Clustering(inflation, inflation, freedom))


def _both(values: Sequence[Array] | Array) -> tuple[Array, Array]:
    """From an array over the slices for each model: the model's own, and the other's."""
    table = np.transpose(values)
    return table[:, :, None], table[:, None, :]


def _diagonal(shared: Array) -> Array:
    """Shaped (model, slice)."""
    return shared.diagonal(axis1=1, axis2=2).T


def _of_differences(shared: Array) -> Array:
    """From the sums of products, those of squared differences: 0 where only rounding is left."""
    whole = np.add(*_both(_diagonal(shared)))
    return beyond_rounding(np.maximum(whole - 2 * shared, 0), whole)
