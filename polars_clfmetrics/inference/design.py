"""The sampling design, which turns influences into a variance and its degrees of freedom.

As in R's `survey`, every estimate hands its influences to this one place.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from polars_clfmetrics.arrays import ROUNDING, Array, beyond_rounding, divide, relative
from polars_clfmetrics.evaluation.clusters import Clusters
from polars_clfmetrics.evaluation.influence import Strata
from polars_clfmetrics.evaluation.units import Units
from polars_clfmetrics.inference.citations import CR2, LINEARISED, TWO_WAY, Citation
from polars_clfmetrics.inputs.columns import Inputs
from polars_clfmetrics.options import Inference


class Way(Protocol):
    """One way of clustering the rows. `Clusters` says what these are."""

    @property
    def count(self) -> Array: ...
    @property
    def df(self) -> Array: ...
    def squared_totals(self, values: Array, is_adjusted: Array, /) -> Array: ...


class Variance(NamedTuple):
    value: Array
    df: Array


class Correction(NamedTuple):
    """What makes the squared totals of few clusters an unbiased variance, in each slice."""

    # NaN under two clusters.
    scale: Array
    # Whether each cluster's total is also adjusted for its own leverage.
    is_adjusted: Array
    df: Array


@dataclass(frozen=True)
class Design:
    # How often the truth may pass each end of an interval. None where no interval is wanted.
    tail: float | None
    method: Inference
    is_weighted: bool
    # How many columns cluster the rows.
    ways: int
    is_multilabel: bool

    @classmethod
    def of(cls, inputs: Inputs) -> "Design":
        options = inputs.options
        return cls(
            None if options.confidence is None else options.tail,
            options.method,
            options.weight is not None,
            len(inputs.cluster),
            inputs.labels.multilabel,
        )

    @property
    def is_clustered(self) -> bool:
        return self.ways > 0

    @property
    def is_wald(self) -> bool:
        return self.method == "wald"

    @property
    def citations(self) -> list[Citation]:
        """Of its variance, where rows are clustered."""
        return [LINEARISED if self.is_wald else CR2, TWO_WAY][: self.ways]

    def correction(self, way: Way, units: Units, counted: Array | None) -> Correction:
        """`counted` marks the units that a value rests on, unless it rests on them all."""
        if self.is_wald:
            scale = divide(way.count, np.where(way.count > 1, way.count - 1, np.nan))
            return Correction(scale, np.zeros(len(scale), bool), scale * np.inf)
        if counted is None:
            return _cr2(way)
        # Which rows count can change along a curve, so each cluster is given the mean leverage.
        # That needs only sums that run along it, and for equal clusters it is CR2 itself.
        total = units.total(units.weight * counted)
        part = _mean_leverage(way.squared_totals(counted, np.zeros(len(total), bool)), total)
        is_whole = total >= (1 - ROUNDING) * units.total(units.weight)
        if not is_whole.any():
            return part
        whole = _cr2(way)
        scale, df = np.where(is_whole, [whole.scale, whole.df], [part.scale, part.df])
        return Correction(scale, is_whole, df)

    def stratified(self, way: Clusters, strata: Strata) -> Correction:
        """For a ranking, each class's part of the variance has its own clusters (Obuchowski)."""
        if self.is_wald:
            return self.correction(way, way.units, None)
        positives = way.totals(strata.truth)
        negatives = beyond_rounding(way.weights - positives, way.weights)
        squares = way.in_slices(positives**2), way.in_slices(negatives**2)
        first = _mean_leverage(squares[0], way.in_slices(positives))
        second = _mean_leverage(squares[1], way.in_slices(negatives))
        overlap = relative(way.in_slices(positives * negatives), np.sqrt(squares[0] * squares[1]))
        share = divide(strata.sizes[1], strata.sizes.sum(axis=0))
        scale = share * first.scale + (1 - share) * second.scale
        return Correction(scale, first.is_adjusted, welch(share, first.df, second.df, overlap))

    def combined(self, by_way: Sequence[Variance]) -> Variance:
        """One way's variance, or from two ways and their crossing (Cameron, Gelbach and Miller)."""
        if len(by_way) == 1:
            return by_way[0]
        first, second, crossed = by_way
        both = first.value + second.value - crossed.value
        # By chance that can fall below the variance of the crossings alone, and even below zero.
        least = np.where(both > 0, 0, crossed.value) if self.is_wald else crossed.value
        value = np.maximum(both, least)
        return Variance(value, np.minimum(first.df, second.df))


def welch(share: Array, df: Array, other_df: Array, overlap: Array | float = 0.0) -> Array:
    """The df of a sum of two variances, of which the first has this share.

    `overlap` is how far they come from the same clusters: the cosine between their sizes.
    """
    first, second = share / np.sqrt(df), (1 - share) / np.sqrt(other_df)
    return divide(np.ones(1), first**2 + second**2 + 2 * overlap * first * second)


def _cr2(way: Way) -> Correction:
    scale = np.where(way.count > 1, 1, np.nan)
    return Correction(scale, np.ones(len(scale), bool), scale * way.df.clip(min=1))


def _mean_leverage(squared_weights: Array, total: Array) -> Correction:
    leverage = divide(squared_weights, total**2)
    leverage = np.where(leverage < 1 - 1e-9, leverage, np.nan)
    df = divide(1 - leverage, leverage).clip(min=1)
    return Correction(1 / (1 - leverage), np.zeros(len(total), bool), df)
