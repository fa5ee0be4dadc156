"""The population stability index: how far a window's scores lie from those of the reference."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from polars_clfmetrics.arrays import ROUNDING, Array, divide
from polars_clfmetrics.errors import Method, refusal
from polars_clfmetrics.evaluation.formulas import apply
from polars_clfmetrics.evaluation.influence import Influence, mean_influence
from polars_clfmetrics.evaluation.rows import PerRow, map_rows
from polars_clfmetrics.evaluation.scores import BINS, OneVsRest
from polars_clfmetrics.evaluation.sorted_scores.quantiles import bisect, nth_smallest
from polars_clfmetrics.evaluation.units import effective
from polars_clfmetrics.metrics.metric import Available, Evidence, Reads
from polars_clfmetrics.metrics.score_kinds import OfScores


def _bins(one: OneVsRest, edges: Array, windows: int) -> PerRow:
    """Each row's bin, numbered through all the slices. So many in a row share their edges."""

    def bin_of_rows(ids: Array, score: Array) -> Array:
        numbered: Array = ids * BINS + bisect(edges, ids // windows, score)
        return numbered

    return map_rows(bin_of_rows, one.units.slices.ids, one.score)


class _Histogram(NamedTuple):
    # Shaped (slice, bin).
    shares: Array
    # The effective number of rows, shaped (slice, 1).
    rows: Array

    @classmethod
    def from_bins(cls, one: OneVsRest, bins: PerRow) -> "_Histogram":
        (weights,) = one.bin_totals(bins, lambda rows, *_: [rows.weight])
        total = weights.sum(axis=1)
        rows = effective(total, one.units.total(one.units.squares))
        return cls(divide(weights, total[:, None]), rows[:, None])

    def filled(self, other: Array) -> Array:
        """Its shares. An empty bin has half a row, but no more than its share of the `other`."""
        half_a_row = divide(np.array(0.5), self.rows)
        return np.where(self.shares == 0, np.minimum(half_a_row, other), self.shares)


@dataclass(frozen=True, eq=False, kw_only=True)
class Stability(OfScores):
    """The sum over the reference's deciles of a formula on their `share` and `expected` share."""

    # The inner edges of each slice's deciles, and the reference's rows in them.
    reference: tuple[Array, _Histogram] | None = field(default=None, repr=False)

    averages = ()
    needs_probabilities = False
    needs_truth = False

    @property
    def reads(self) -> Reads:
        return "quantiles"

    def check(self, available: Available) -> None:
        if not available.reference_period:
            fault = "{!r} sets scores beside those of a reference period; use {}"
            raise refusal(fault, self.name, Method("monitor"))
        super().check(available)

    def against(self, reference: Callable[[], Evidence]) -> Self:
        """A decile is the lowest score that has its share of the weight at or below it."""
        (one,) = self.classes_in(reference())
        total = one.units.total(one.units.weight)
        below = np.outer(total, np.arange(1, BINS)) / BINS - ROUNDING * total.cumsum()[:, None]
        edges = nth_smallest(one.sorted(), below, by_weight=True)
        # A score that fills several deciles has a bin of its own, or it would hide those below it.
        starts_tie = np.diff(edges, append=np.nan) == 0
        starts_tie &= np.diff(edges, prepend=np.nan) != 0
        edges = np.where(starts_tie, np.nextafter(edges, -np.inf), edges)
        return replace(self, reference=(edges, _Histogram.from_bins(one, _bins(one, edges, 1))))

    @staticmethod
    def class_values(metrics: Sequence["Stability"], one: OneVsRest) -> list[Array]:
        return [metric.class_influence(one).value for metric in metrics]

    def class_influence(self, one: OneVsRest) -> Influence:
        """The reference is taken as given. Noise alone makes it χ² over the number of rows."""
        assert self.reference is not None
        edges, reference = self.reference
        # Each of the reference's slices is now a slice for each window.
        windows = one.units.slices.size // max(len(edges), 1)
        bins = _bins(one, edges, windows)
        own = _Histogram.from_bins(one, bins)
        usual = _Histogram(*(part.repeat(windows, axis=0) for part in reference))
        share, expected = own.filled(usual.shares), usual.filled(own.shares)
        # Tied scores leave some bins empty in both, and those add nothing.
        is_used = share != 0
        share, expected = np.where(is_used, [share, expected], 1)
        (parts,) = apply({"share": share.ravel(), "expected": expected.ravel()}, [self.formula])
        value = parts.reshape(share.shape).sum(axis=1)

        slopes = np.log(share / expected) + 1 - expected / share
        terms = map_rows(slopes.ravel().take, bins)
        centre, ends = (own.shares * slopes).sum(axis=1), (slopes.min(axis=1), slopes.max(axis=1))
        # A χ² over n has the variance 2 df / n², which grows by 4 / n times any true distance.
        df, per_row = (is_used.sum(axis=1) - 1).clip(min=1), divide(np.ones(1), own.rows.ravel())
        bias, unseen, up = df * per_row, 2 * df * per_row**2, 4 * per_row
        influence = mean_influence(one.units, terms, centre, *ends)
        return influence._replace(value=value, bias=bias, unseen=unseen, up=up, is_continuous=True)
