"""Limits that allow for a pick from the data: the highest group, a threshold, the best model."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polars_clfmetrics.arrays import BLOCK, ROUNDING, Array, blocks, sum_by
from polars_clfmetrics.evaluation.confusion.outcomes import Outcomes
from polars_clfmetrics.evaluation.units import Slices
from polars_clfmetrics.inference.design import Design
from polars_clfmetrics.inference.difference import Contrast
from polars_clfmetrics.inference.estimate import estimate, estimates
from polars_clfmetrics.inference.intervals import Estimate, Tail, around
from polars_clfmetrics.inference.paired import Paired
from polars_clfmetrics.inference.significance import dunnett
from polars_clfmetrics.inference.statistic import Statistic
from polars_clfmetrics.metrics import Metric


class Gap(NamedTuple):
    """For each stratum. The ends are the indices of two groups, or -1."""

    lowest: Array
    highest: Array
    difference: Estimate
    ratio: Estimate


def pairs_among(groups: Array) -> Array:
    """How many gaps there are to choose from. Dividing a tail by it is Bonferroni's correction."""
    pairs: Array = np.maximum(groups * (groups - 1) / 2, 1)
    return pairs


def threshold_comparisons(thresholds: Array, rows: Array) -> Array:
    """The effective number of comparisons in a search over these thresholds.

    Thresholds that select nearly the same rows succeed or fail together. A new chance comes with
    about each doubling of the rows selected.
    """
    comparisons: Array = np.minimum(thresholds, np.log2(np.maximum(rows, 2))).clip(min=1)
    return comparisons


def at_chosen_thresholds(
    points: Outcomes,
    metrics: Sequence[Metric],
    design: Design,
    bounded: Collection[str],
    comparisons: Tail,
) -> dict[Metric, Estimate]:
    """Limits that hold at whichever threshold is chosen. The search bounds some of the metrics.

    A rate that only rises or falls with the threshold meets its bound on an unbroken run of them.
    Testing in that order and stopping at the first failure needs no correction (Learn then Test).
    """
    in_order = [m for m in metrics if m.name in bounded and m.is_monotone]
    is_plain = design.method == "auto" and design.sampling == "plain"
    by_metric = estimates(points, in_order, replace(design, method="exact") if is_plain else design)
    by_metric |= estimates(points, [m for m in metrics if m not in by_metric], design, comparisons)
    return {metric: by_metric[metric] for metric in metrics}


def against_highest(
    contrast: Contrast, strata: Slices, allowed: Array, tail: float
) -> tuple[Estimate, Estimate, Array]:
    """The difference, the ratio and the p-value, where the reference was picked for being high."""
    is_rival = allowed & ~np.isnan(contrast.a.value)
    groups = sum_by(strata.ids, is_rival.astype(np.int64), strata.size)[strata.ids] + ~is_rival
    # The pick makes every group look low, so only the upper limits need to be wider.
    strict = tail / pairs_among(groups)
    difference = contrast.estimate(tail)._replace(high=contrast.estimate(strict).high)
    ratio = contrast.ratio(tail)._replace(high=contrast.ratio(strict).high)
    # Correcting over the other groups' rows, as Holm does later, makes this all the pairs.
    return difference, ratio, np.minimum(contrast.p_value() * np.maximum(groups / 2, 1), 1)


def widest_gap(
    statistic: Statistic, strata: Slices, usable: Array, tail: float | None, comparisons: int = 1
) -> Gap:
    """Among the `usable` groups of each stratum. It may be the widest of so many `comparisons`."""
    groups = sum_by(strata.ids, usable.astype(np.int64), strata.size)
    lowest, highest = (strata.best(sign * statistic.value, usable) for sign in (-1, 1))
    gap, times = np.where(groups < 2, np.nan, statistic.gap(lowest, statistic, highest))
    limits = np.full((4, strata.size), np.nan)

    def likely_ends(tails: Array, bottom_by: Array, top_by: Array) -> tuple[Estimate, Estimate]:
        """The contrasts, shaped (pair, stratum), between the groups that may be the true ends."""
        bottom, top = strata.best(-bottom_by, usable), strata.best(top_by, usable)
        bottoms, tops = np.array([lowest, lowest, bottom, bottom]), np.array([highest, top] * 2)
        is_same = bottoms == tops
        bottoms, tops = np.where(is_same, lowest, bottoms), np.where(is_same, highest, tops)
        contrast = Contrast(statistic, bottoms.ravel(), statistic, tops.ravel())
        tails = np.tile(tails, 4)
        both = np.reshape([contrast.estimate(tails), contrast.ratio(tails)], (2, 3, 4, strata.size))
        return Estimate(*both[0]), Estimate(*both[1])

    if tail is not None:
        # The gap is at least any pair's, so that limit has to hold for all the pairs at once.
        strict = tail / (pairs_among(groups) * comparisons)
        _, low, high = estimate(statistic, strict[strata.ids])
        least, closest = likely_ends(strict, high, low)
        # It is at most that of the one true pair, so there the usual level will do.
        _, low, high = estimate(statistic, tail)
        most, furthest = likely_ends(np.full(strata.size, tail), low, high)
        gaps = -least.high.min(axis=0), -most.low.min(axis=0)
        ratios = np.fmin.reduce(furthest.low), np.fmin.reduce(closest.high)
        unknown = sum_by(strata.ids, (usable & np.isnan(low)).astype(np.int64), strata.size)
        limits = np.where(unknown > 0, np.nan, [*gaps, *ratios])
    difference = around(np.abs(gap), limits[0], limits[1], (0, np.inf))
    return Gap(lowest, highest, difference, around(times, limits[2], limits[3], (0, 1)))


class Standings(NamedTuple):
    """Each array is shaped (slice, model)."""

    value: Estimate
    rank: Estimate
    # To the leader.
    difference: Estimate
    # 1 or 0, and NaN for a model without a value.
    could_be_best: Array


def standings(models: Sequence[Statistic], tail: float) -> Standings:
    value = Estimate(*np.transpose([estimate(model, tail) for model in models], (1, 2, 0)))
    rivals, sign = Paired(models), models[0].metric.sign
    is_defined = ~np.isnan(value.value)
    entered = is_defined.sum(axis=1)[:, None, None]
    others = np.maximum(entered - 1, 1)

    # Shaped (slice, model, other model).
    is_behind, p = sign * rivals.value < -ROUNDING, rivals.p_value()
    # Being the best takes a comparison with each of the others. Ranks take all the pairs.
    one_sided = np.where(is_behind, rivals.mid_p_value(p) / 2, 1)
    is_beaten = _is_beaten(
        rivals, np.fmin.reduce(one_sided, axis=2, initial=1), others[:, 0], 2 * tail
    )
    loses = is_behind & (p / 2 <= tail / pairs_among(entered))

    rank = np.where(is_defined, 1 + is_behind.sum(axis=2), np.nan)
    limits = [1 + loses.sum(axis=2), entered[:, 0] - loses.sum(axis=1)]
    best, worst = np.where(np.isnan(value.low), np.nan, limits)

    # The leader was picked for being ahead, so the limit on its side has to hold for any pick.
    usual, strict = rivals.estimate(tail), rivals.estimate(tail / others)
    gaps = usual._replace(high=strict.high) if sign > 0 else usual._replace(low=strict.low)
    leader = np.nan_to_num(rank, nan=np.inf).argmin(axis=1)
    to_leader = np.array(gaps)[:, np.arange(len(leader)), :, leader].swapaxes(0, 1)
    is_leader = is_defined & (np.arange(len(models)) == leader[:, None])
    difference = Estimate(*np.where(is_leader, 0, to_leader))
    could_be_best = np.where(is_defined, ~is_beaten, np.nan)
    return Standings(value, Estimate(rank, best, worst), difference, could_be_best)


def _is_beaten(rivals: Paired, least_p: Array, others: Array, alpha: float) -> Array:
    """Hsu's rule: whether a model is further behind any other than the true best would be."""
    is_beaten: Array = least_p * others <= alpha
    # Bonferroni's bound settles most. The rest depend on how the model's differences go together.
    slices, models = np.nonzero(~is_beaten & (least_p <= alpha))
    for block in blocks(len(slices), BLOCK // least_p.shape[1] ** 2 + 1):
        at = slices[block], models[block]
        correlation = _least_correlation(rivals.relative_variance[at[0]], at[1])
        is_beaten[at] = dunnett(least_p[at], others[at[0], 0], correlation) <= alpha
    return is_beaten


def _least_correlation(variances: Array, models: Array) -> Array:
    """Among each model's differences from the others, from the variance of every difference.

    To take them all for as low as this errs on the safe side (Slepian).
    """
    to_others = variances[np.arange(len(models)), models]
    to_others = np.where(to_others > 0, to_others, np.nan)
    first, second = to_others[:, :, None], to_others[:, None, :]
    correlations = (first + second - variances) / (2 * np.sqrt(first * second))
    least: Array = np.fmin.reduce(correlations, axis=(1, 2), initial=1)
    return least.clip(min=0)
