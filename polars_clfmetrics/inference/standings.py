"""Ranks of models on the same rows, and how far the rows settle them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polars_clfmetrics.arrays import BLOCK, Array, blocks
from polars_clfmetrics.inference.estimate import estimate
from polars_clfmetrics.inference.extremes import pairs_among
from polars_clfmetrics.inference.intervals import Estimate
from polars_clfmetrics.inference.paired import Paired
from polars_clfmetrics.inference.significance import dunnett
from polars_clfmetrics.inference.statistic import Statistic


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
    rivals, sign = Paired(models), 1 if models[0].metric.higher_is_better else -1
    is_defined = ~np.isnan(value.value)
    entered = is_defined.sum(axis=1)[:, None, None]
    others = np.maximum(entered - 1, 1)

    # Shaped (slice, model, other model).
    is_behind, p = sign * rivals.value < -1e-12, rivals.p_value()
    # The true best has to fend off each of the others. Ranks need every pair to be right.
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
    own = variances[np.arange(len(models)), models]
    own = np.where(own > 0, own, np.nan)
    first, second = own[:, :, None], own[:, None, :]
    correlations = (first + second - variances) / (2 * np.sqrt(first * second))
    least: Array = np.fmin.reduce(correlations, axis=(1, 2), initial=1)
    return least.clip(min=0)
