"""Metrics at a threshold that the rows themselves set, such as recall at a false positive rate."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, divide, relative
from polars_clfmetrics.errors import InputError
from polars_clfmetrics.evaluation.formulas import OUTCOMES, Counts, apply, fp, tp
from polars_clfmetrics.evaluation.influence import Influence, slopes_of, variance_of
from polars_clfmetrics.evaluation.scores import OneVsRest
from polars_clfmetrics.kernels.sorted_keys import Block, Chunk
from polars_clfmetrics.metrics.ranking import row_influences, row_weights
from polars_clfmetrics.metrics.score_kinds import OfOrder, chunks_for

# Going down the scores, tp and fp only grow, and fn and tn only shrink.
_GROWTH = np.array([[1], [1], [-1], [-1]])
# How many standard errors the bound is moved each way, to see how the value follows it.
_REACH = 1.96

# The share of a threshold's rows that lie above the cut, and from it the influence of each row.
_size = pl.col("new_tp") + pl.col("new_fp")
_above = ((pl.col("selected") - (tp + fp - _size)) / _size).clip(0, 1)
_INFLUENCES = [
    _above * pl.col(f"of_{selected}") + (1 - _above) * pl.col(f"of_{passed}")
    for selected, passed in [("tp", "fn"), ("fp", "tn")]
]


@dataclass(frozen=True, eq=False, kw_only=True)
class AtCut(OfOrder):
    """A formula on `tp`, `fp`, `fn` and `tn`, at the lowest threshold that has no `excess`."""

    excess: pl.Expr
    # Whether the cut may take a share of the rows that tie. The excess is then linear in it.
    splits_ties: bool = False

    @staticmethod
    def class_values(metrics: Sequence["AtCut"], one: OneVsRest) -> list[Array]:
        exact = np.zeros(one.units.slices.size)
        cuts = _cuts(chunks_for(metrics, one.sorted()), [(m, exact) for m in metrics])
        return [_value(metric, cut) for metric, cut in zip(metrics, cuts, strict=True)]

    def class_influence(self, one: OneVsRest) -> Influence:
        """A row moves the value at the cut, and it also moves the cut (Woodruff's method)."""
        rows, units = one.sorted(), one.units
        chunks = rows.chunks(keep_rows=True)
        # Among tied scores, the cut can stop well short of the bound.
        exact, between = np.zeros(units.slices.size), replace(self, splits_ties=True)
        cut, bound = _cuts(chunks, [(self, exact), (between, exact)])
        value, weights = _value(self, cut), _by_outcome(rows.typical_weights())

        # Half a row of each outcome gives the excess a slope where nothing is selected.
        padded = {name: bound[name] + weights[name] / 2 for name in OUTCOMES}
        pulls = _centred_slopes(self.excess, padded)
        error = _error(self.excess, padded, weights)
        moved = _cuts(chunks, [(self, sign * _REACH * error) for sign in (-1, 1)])
        tighter, looser = (np.nan_to_num(_value(self, other_cut) - value) for other_cut in moved)
        slope = relative(looser - tighter, 2 * _REACH * error)

        at_cut = _centred_slopes(self.formula, cut)
        influence = {name: at_cut[name] - slope * pulls[name] for name in OUTCOMES}
        of_slices = {f"of_{name}": influence[name] for name in OUTCOMES}
        of_slices["selected"] = cut["tp"] + cut["fp"]
        influences = row_influences(rows, chunks, _INFLUENCES, of_slices, {})

        # The furthest that one more row could move it, shaped (down or up, slice).
        signs = np.array([[-1], [1]])
        if units.has_squares:
            weights = _by_outcome(row_weights(rows, chunks))
        moves = [_value(self, cut | {k: cut[k] + weights[k]}) - value for k in OUTCOMES]
        if self.splits_ties:  # one more row above the cut pushes another out
            moves += [influence[name] * weights[name] for name in OUTCOMES]
        reach = np.fmax.reduce([signs * move for move in moves]).clip(min=0)
        if not self.splits_ties:
            # The value can jump further than the slope tells. The allowance reaches such a jump.
            noise = np.array([_error(self.formula, other_cut, weights) for other_cut in moved])
            far = signs * np.array([tighter, looser]) + noise
            lacking = (far.clip(min=0) / _REACH) ** 2 - variance_of(units, influences)
            reach = np.fmax(reach, 2 * relative(lacking.clip(min=0), far))
        return Influence(units, value, influences, *reach)


class AmongHighest(AtCut):
    """The cut lies after a number of rows."""

    def check_for_any_size(self) -> None:
        raise InputError(
            f"{self.name!r} takes a larger share of a smaller slice, which a search would take "
            "for a difference; use a metric such as 'average_precision'"
        )


def _by_outcome(weights: Array) -> Counts:
    """From what a row of each class weighs, shaped (slice, truth)."""
    negative, positive = weights.T
    return {"tp": positive, "fp": negative, "fn": positive, "tn": negative}


def _value(metric: AtCut, cut: Counts) -> Array:
    # Where the bound means nothing even with every row selected, a class is absent.
    every = {"tp": cut["tp"] + cut["fn"], "fp": cut["fp"] + cut["tn"]}
    (excess,) = apply(every | dict.fromkeys(["fn", "tn"], 0 * cut["fn"]), [metric.excess])
    (value,) = apply(cut, [metric.formula])
    return np.where(np.isnan(excess), np.nan, value.clip(*metric.bounds))


def _centred_slopes(formula: pl.Expr, counts: Counts) -> Counts:
    """The number of rows is given, so a row counts only by how it differs from the others."""
    slopes = slopes_of(lambda moved: apply(moved, [formula])[0], counts)
    moments = np.array([[slopes[name] * counts[name], counts[name]] for name in OUTCOMES])
    mean = relative(*moments.sum(axis=0))
    return {name: slopes[name] - mean for name in OUTCOMES}


def _error(formula: pl.Expr, counts: Counts, weights: Counts) -> Array:
    """The formula's standard error, at a threshold that is fixed."""
    slopes = _centred_slopes(formula, counts)
    error: Array = np.sqrt(sum(slopes[k] ** 2 * counts[k] * weights[k] for k in OUTCOMES))
    return error


def _cuts(chunks: Iterable[Chunk], asked: Sequence[tuple[AtCut, Array]]) -> list[Counts]:
    """The counts at each metric's cut, where each slice is allowed so much excess."""

    def in_block(block: Block, counts: Counts) -> list[Array]:
        return [
            _deepest(metric, slack[block.slices], block, counts) * _GROWTH
            for metric, slack in asked
        ]

    deepest = None
    for chunk in chunks:
        if deepest is None:  # nothing is selected
            start = np.vstack([0 * chunk.totals, chunk.totals]) * _GROWTH
            deepest = np.array([start] * len(asked), float)
        for block, reached in zip(chunk.blocks, chunk.map(in_block, below=True), strict=True):
            deepest[..., block.slices] = np.fmax(deepest[..., block.slices], reached)
    assert deepest is not None
    return [dict(zip(OUTCOMES, np.abs(outcomes), strict=True)) for outcomes in deepest]


def _deepest(metric: AtCut, slack: Array, block: Block, counts: Counts) -> Array:
    """The counts at each slice's last allowed point in a block, shaped (outcome, slice), or NaN."""
    (excess,) = apply(counts, [metric.excess])
    allowed = np.where(excess <= np.repeat(slack, block.sizes), np.arange(len(excess)), -1)
    last = np.maximum.reduceat(allowed, block.starts)
    allowed_counts = np.where(last >= 0, [counts[name][last] for name in OUTCOMES], np.nan)
    if not metric.splits_ties:
        return allowed_counts
    # The cut then lies among the rows of the next threshold.
    final = np.append(block.starts[1:], len(excess)) - 1
    following = np.where(last >= 0, last + 1, block.starts).clip(max=final)
    new = np.array([counts["new_tp"][following], counts["new_fp"][following]] * 2, float) * _GROWTH
    before = (np.array([counts[name][following] for name in OUTCOMES]) - new).clip(min=0)
    (start,) = apply(dict(zip(OUTCOMES, before, strict=True)), [metric.excess])
    is_within = (start <= slack) & (slack < excess[following])
    share = np.where(is_within, divide(slack - start, excess[following] - start), 0)
    return np.where(is_within, before + share * new, allowed_counts)
