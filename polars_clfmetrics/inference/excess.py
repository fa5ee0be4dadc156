"""Testing whether some rows are worse than those around them, for many sets of rows at once.

A row's harm is its influence, signed so that more is worse. Rows are sorted into a few levels of
harm, and a set is known by its sums, shaped (measure, set, level). The measures are the row count
and, when weighted, the weights and their squares. Each way of clustering has one more: what it adds
to the squares.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from polars_clfmetrics.arrays import BLOCK, Array, blocks, divide, relative, remainder
from polars_clfmetrics.evaluation.confusion.table import Confusion
from polars_clfmetrics.evaluation.rows import unit_means
from polars_clfmetrics.evaluation.scores import BINS
from polars_clfmetrics.evaluation.units import Slices, Units
from polars_clfmetrics.inference.design import Design
from polars_clfmetrics.inference.difference import Contrast
from polars_clfmetrics.inference.significance import log_g_test, log_permutation_tail, log_tail
from polars_clfmetrics.inference.statistic import Statistic, statistic_of
from polars_clfmetrics.kernels.codes import compact
from polars_clfmetrics.metrics.metric import confusion_of
from polars_clfmetrics.metrics.score_kinds import OfScores
from polars_clfmetrics.reserved import MEASURES

# Levels of harm, as shares of its range, halve towards the usual row's. Even steps would
# put all the rows in one level, beside a few rare positives or one huge loss.
_DISTANCES = 0.5 ** np.arange(1, 11)
_EDGES = np.sort([*-_DISTANCES, *_DISTANCES])
_MOST_CELLS = 100
# A search reads the far tail, which for a sum of uneven clusters is longer than its variance tells.
_FAR_TAIL = 1.3


class Harm(NamedTuple):
    # Each unit's level, and how many there are. A unit past the last level does not count.
    level: Array
    levels: int
    # From inner and outer sums: ln p that the inner rows are worse than the rest of the outer.
    compare: Callable[[Array, Array], Array]

    def test(self, inner: Array, outer: Array) -> Array:
        if len(inner) > len(MEASURES):
            width = len(MEASURES)
            squares, *shared = inner[width - 1 :].sum(axis=2, keepdims=True)
            times = np.ones((width, *squares.shape))
            times[-1] += np.nan_to_num(divide(np.sum(shared, axis=0), squares), posinf=0)
            inner, outer = inner[:width] * times, outer[:width] * times
        return self.compare(inner, outer)


def harm_of(whole: Statistic, most_levels: int, useful_p: float) -> Harm:
    """A p-value above `useful_p` is of no use to the caller, and may be given as larger."""
    if by_family := _HARMS.get(whole.family):
        return by_family(whole)
    units = whole.influence.units
    harm = -whole.metric.sign * unit_means(units, whole.influence.per_row)
    usual = np.quantile(harm, 0.5, weights=units.measures.get("n"), method="inverted_cdf")
    harm = (harm - usual) / (np.ptp(harm) or 1)
    if whole.is_of_labels and len(harm) <= min(most_levels, _MOST_CELLS):
        cell = units.for_finest(np.arange(len(harm), dtype=np.uint8))
        return Harm(cell, len(harm), partial(_on_cells, whole, harm, useful_p))
    harm = units.for_finest(harm)
    levels, level = compact(np.searchsorted(_EDGES, harm), len(_EDGES) + 1)
    harms = np.bincount(level, harm) / np.bincount(level)
    return Harm(level.astype(np.uint8), len(levels), partial(_permutation, whole.design, harms))


def _of_proportion(whole: Statistic) -> Harm:
    """A row is good, bad, or outside the denominator."""
    is_part, is_counted = whole.metric.cells_counted(whole.evidence)
    level = np.where(is_counted, is_part != whole.metric.higher_is_better, 2).astype(np.uint8)
    return Harm(whole.units.for_finest(level), 2, _fisher)


def _of_bins(whole: Statistic) -> Harm:
    """A level for the negatives and for the positives of each bin."""
    assert isinstance(whole.metric, OfScores)
    (rows,) = whole.metric.classes_in(whole.evidence)
    bins, score = (unit_means(rows.units, values) for values in (rows.bins(), rows.score))
    level, levels = 2 * bins + rows.truth, 2 * BINS
    sizes = np.maximum(np.bincount(level, minlength=levels), 1)
    errors = np.bincount(level, rows.truth - score, levels) / sizes
    return Harm(level.astype(np.uint8), levels, partial(_either_way, whole.design, errors))


_HARMS = {"proportion": _of_proportion, "binned": _of_bins}


def is_worse(sides: Statistic, alpha: float) -> bool:
    """Whether the second slice's own value is significantly worse than that of the first."""
    if isinstance(sides.evidence, Confusion) and sides.metric.as_proportion is None:
        sides = replace(sides, evidence=replace(sides.evidence, units=_levelled(sides.units)))
    return bool(_log_p_worse(sides)[0] <= np.log(alpha))


def _levelled(units: Units) -> Units:
    """Weights that sum to 1 in each slice, since a user's metric may be a sum, such as a cost."""
    scale = np.nan_to_num(divide(np.ones(1), units.total(units.weight)), posinf=0)[units.slices.ids]
    measures = units.n, units.weight * scale, units.squares * scale**2
    # Only clusters need the finer units, which are far more.
    finer = (
        (_levelled(units.finest), units.finer[1]) if units.finer and units.finest.clusters else None
    )
    return replace(units, measures=dict(zip(MEASURES, measures, strict=True)), finer=finer)


def _log_p_worse(sides: Statistic) -> Array:
    """One-sided, for each odd slice against the even one before it."""
    inner = np.arange(1, len(sides.value), 2)
    gap = sides.value[inner] - sides.value[inner - 1]
    p = Contrast(sides, inner, sides, inner - 1).p_value() / 2
    is_bad = (sides.metric.sign * gap < 0) & ~np.isnan(p)
    return np.where(is_bad, np.log(np.maximum(p, 1e-300)), 0)


def _on_cells(whole: Statistic, harms: Array, useful_p: float, inner: Array, outer: Array) -> Array:
    """A set can be worse though its rows do no harm to the whole, as when a class is rare in it.

    So a set also counts if its cells differ from the others' at all, and its own value is worse.
    """
    log_p = _permutation(whole.design, harms, inner, outer)
    log_differs = log_g_test(*_effective(inner, outer, harms)[:2])
    # That is slow, so it is tried only where the G-test's ln p is twice the permutation test's.
    likely = np.flatnonzero(log_differs < np.minimum(2 * log_p, np.log(useful_p)))
    confusion = confusion_of(whole.evidence)
    for block in blocks(len(likely), BLOCK // len(harms)):
        sets = likely[block]
        # Shaped (measure, set, side, cell), the rest first.
        rest = np.broadcast_to(outer, inner.shape)[:, sets] - inner[:, sets]
        sums = np.stack([rest.clip(min=0), inner[:, sets]], axis=2).reshape(len(inner), -1)
        used = np.flatnonzero(sums[0] > 0.5)
        side, cell = np.divmod(used, len(harms))
        units = Units(Slices(side, 2 * len(sets)), dict(zip(MEASURES, sums[:, used], strict=False)))
        sides = replace(
            confusion,
            units=_levelled(units),
            truth=confusion.truth[cell],
            pred=confusion.pred[cell],
        )
        # The squared weights have the clusters in them already.
        design = replace(whole.design, ways=0)
        worse = _log_p_worse(statistic_of(sides, whole.metric, design))
        differs_and_worse = np.maximum(log_differs[sets], worse)
        log_p[sets] = np.minimum(log_p[sets], differs_and_worse)
    either: Array = np.minimum(log_p + np.log(2), 0)
    return either


def _fisher(inner: Array, outer: Array) -> Array:
    """One-sided, on good and bad rows. Slices that are plainly not significant are spared it."""
    (good, bad), (other_good, other_bad) = (
        np.rint(side.T) for side in _effective(inner, outer, np.array([0.0, 1.0]))[:2]
    )
    size, other_size = good + bad, other_good + other_bad
    marked, total = bad + other_bad, size + other_size
    mean = divide(size * marked, total)
    spread = mean * divide((total - marked) * other_size, total**2)
    likely = np.flatnonzero((bad > mean) & ((bad - mean) ** 2 > spread / 4))
    log_p = np.zeros(len(bad))
    log_p[likely] = log_tail(bad[likely], marked[likely], size[likely], total[likely])
    return log_p


def _either_way(design: Design, errors: Array, inner: Array, outer: Array) -> Array:
    """Scores can be too high or too low, so each set's own direction in each bin is the harm."""

    def gaps(sums: Array) -> Array:
        weights = sums[min(1, len(sums) - 1)]
        in_bins = (weights * errors).reshape(-1, BINS, 2).sum(axis=2)
        return divide(in_bins, weights.sum(axis=1, keepdims=True))

    inside, rest = gaps(inner), gaps(outer - inner)
    directions = np.sign(np.nan_to_num(inside))
    log_p = _permutation(design, errors * np.repeat(directions, 2, axis=1), inner, outer)
    # Corrected for every choice of directions that could have been made.
    log_p += np.log(2) * np.count_nonzero(directions, axis=1)
    return np.where(np.abs(inside).sum(axis=1) > np.abs(rest).sum(axis=1), np.minimum(log_p, 0), 0)


def _permutation(design: Design, harms: Array, inner: Array, outer: Array) -> Array:
    """ln p of a one-sided permutation test. Plainly insignificant sets skip it, and get 0."""
    inside, rest, harms = _effective(inner, outer, harms)
    both = inside + rest
    share = relative(inside.sum(axis=1), both.sum(axis=1))
    excess, spread = (
        (inside * harms).sum(axis=1),
        (both * harms**2).sum(axis=1) * share * (1 - share),
    )
    likely = np.flatnonzero((excess > 0) & (excess**2 > spread / 4))
    log_p = np.zeros(len(inside))
    bound, saddlepoint = log_permutation_tail(inside[likely], both[likely], harms[likely])
    # The design effect is itself an estimate, so clustered rows get the conservative bound.
    log_p[likely] = bound if design.is_clustered else saddlepoint
    return log_p


def _effective(inner: Array, outer: Array, harms: Array) -> tuple[Array, Array, Array]:
    """The inner rows and the rest as unweighted rows of each level, and the harm of one of each.

    A level's weights set the harm of its rows. A set's weights set only how many rows it has.
    """
    is_weighted, shape = len(inner) > 1, inner.shape[1:]
    outer = np.broadcast_to(outer, inner.shape)
    rest = remainder(outer, inner)
    weights = outer[int(is_weighted)]
    mean = divide((weights * harms).sum(axis=1, keepdims=True), weights.sum(axis=1, keepdims=True))
    harms = np.nan_to_num(np.broadcast_to(harms - mean, shape))
    if not is_weighted:
        return inner[0], rest[0], harms
    typical = np.nan_to_num(divide(outer[2], outer[1]), posinf=0)

    def rows(sums: Array) -> Array:
        _, weight, squares = sums
        variance, usual = (
            (totals * harms**2).sum(axis=1) for totals in (squares, weight * typical)
        )
        return np.nan_to_num(divide(weight, typical * divide(variance, usual)[:, None]), posinf=0)

    return rows(inner), rows(rest), harms * typical


def shared_variance(units: Units, cluster: Array, weight: Array, design_effect: float) -> Array:
    """What each unit adds to the squared weights of a set that has all of its cluster too.

    That is its weight, times that of the others in its cluster, times their correlation.
    """
    squares = units.squares * (weight > 0)
    with_others = weight * np.bincount(cluster, weight)[cluster] - squares
    correlation = divide(np.array((design_effect - 1) * squares.sum()), with_others.sum())
    shared: Array = with_others * np.fmin(_FAR_TAIL * correlation, 1)
    return shared


def cluster_share_inside(
    units: Units, cluster: Array, weight: Array, bins: Array, members: Array
) -> tuple[Array, Array]:
    """The share of a row's cluster that lies in each set of bins: if the row does, and at all."""
    from scipy.sparse import csr_array

    shape = cluster.max() + 1, members.shape[1]
    totals = csr_array((weight.astype(float), (cluster, bins)), shape)
    pairs = (totals.T @ totals).toarray()
    pairs -= np.diag(np.bincount(bins, units.squares * (weight > 0), shape[1]))
    from_inside = members @ pairs
    if_inside = divide((from_inside * members).sum(axis=1), from_inside.sum(axis=1))
    return np.nan_to_num(if_inside), relative(from_inside.sum(axis=1), pairs.sum())
