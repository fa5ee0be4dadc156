"""Ranks of models on the same rows, and how far the rows settle them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.inference.estimate import Statistic
from polars_clfmetrics.inference.extremes import pairs_among
from polars_clfmetrics.inference.intervals import Estimate
from polars_clfmetrics.inference.paired import Rivals


class Standings(NamedTuple):
    """Each array is shaped (slice, model)."""

    value: Estimate
    rank: Estimate
    # To the leader.
    difference: Estimate
    # 1 or 0, and NaN for a model without a value.
    could_be_best: Array


def standings(models: Sequence[Statistic], tail: float) -> Standings:
    value = Estimate(*np.transpose([model.estimate(tail) for model in models], (1, 2, 0)))
    rivals, sign = Rivals(models), 1 if models[0].metric.higher_is_better else -1
    is_defined = ~np.isnan(value.value)
    entered = is_defined.sum(axis=1)[:, None, None]
    others = np.maximum(entered - 1, 1)

    # Shaped (slice, model, other model).
    is_behind, one_sided = sign * rivals.gaps < -1e-12, rivals.p_value() / 2
    # The true best has to fend off each of the others. Ranks need every pair to be right.
    is_beaten = is_behind & (one_sided <= 2 * tail / others)
    loses = is_behind & (one_sided <= tail / pairs_among(entered))

    rank = np.where(is_defined, 1 + is_behind.sum(axis=2), np.nan)
    limits = [1 + loses.sum(axis=2), entered[:, 0] - loses.sum(axis=1)]
    best, worst = np.where(np.isnan(value.low), np.nan, limits)

    # The leader was picked for being ahead, so the limit on its side has to hold for any pick.
    usual, strict = rivals.difference(tail), rivals.difference(tail / others)
    gaps = usual._replace(high=strict.high) if sign > 0 else usual._replace(low=strict.low)
    leader = np.nan_to_num(rank, nan=np.inf).argmin(axis=1)
    to_leader = np.array(gaps)[:, np.arange(len(leader)), :, leader].swapaxes(0, 1)
    is_leader = is_defined & (np.arange(len(models)) == leader[:, None])
    difference = Estimate(*np.where(is_leader, 0, to_leader))
    could_be_best = np.where(is_defined, ~is_beaten.any(axis=2), np.nan)
    return Standings(value, Estimate(rank, best, worst), difference, could_be_best)
