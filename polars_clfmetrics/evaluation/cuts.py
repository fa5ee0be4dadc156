"""Metrics at a threshold that the rows themselves set, such as recall at a false positive rate."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, divide, relative
from polars_clfmetrics.evaluation.formulas import OUTCOMES, Counts, apply, fp, tp
from polars_clfmetrics.evaluation.influence import Influence, slopes_of, variance_of
from polars_clfmetrics.evaluation.members import Member
from polars_clfmetrics.evaluation.ranked import Stretch
from polars_clfmetrics.evaluation.ranking import effects_in, row_weights
from polars_clfmetrics.evaluation.rowwise import Rows
from polars_clfmetrics.evaluation.spilled_ranked import AnyRanked, ranked_of
from polars_clfmetrics.kernels.sorted_keys import Steps
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.metrics.score_kinds import AtCut

# Going down the scores, tp and fp only grow, and fn and tn only shrink.
_GROWTH = np.array([[1], [1], [-1], [-1]])
# How many standard errors the bound is moved each way, to see how the value follows it.
_REACH = 1.96

# The share of a step's rows that lie above the cut, and from it the effect of each class's rows.
_size = pl.col("new_tp") + pl.col("new_fp")
_above = ((pl.col("selected") - (tp + fp - _size)) / _size).clip(0, 1)
_EFFECTS = [
    _above * pl.col(f"of_{selected}") + (1 - _above) * pl.col(f"of_{passed}")
    for selected, passed in [("tp", "fn"), ("fp", "tn")]
]


@dataclass(frozen=True)
class Cuts:
    rows: AnyRanked

    @classmethod
    def of(cls, rows: Rows, member: Member) -> "Cuts":
        return cls(ranked_of(rows, member))

    def values(self, metrics: Sequence[Metric]) -> list[Array]:
        exact = np.zeros(self.rows.units.slices.size)
        cuts = _cuts(
            self.rows.stretches(joins_negatives=True), [(metric, exact) for metric in metrics]
        )
        return [_value(metric, cut) for metric, cut in zip(metrics, cuts, strict=True)]

    def influence(self, metric: Metric) -> Influence:
        """A row moves the value at the cut, and it also moves the cut (Woodruff's method)."""
        assert isinstance(metric, AtCut)
        rows, units = self.rows, self.rows.units
        stretches = rows.stretches(keep_rows=True)
        # Among tied scores, the cut can stop well short of the bound.
        exact, between = np.zeros(units.slices.size), replace(metric, splits_ties=True)
        cut, bound = _cuts(stretches, [(metric, exact), (between, exact)])
        value, weights = _value(metric, cut), _by_outcome(rows.typical_weights())

        # Half a row of each outcome gives the excess a slope where nothing is selected.
        padded = {name: bound[name] + weights[name] / 2 for name in OUTCOMES}
        pulls = _centred_slopes(metric.excess, padded)
        error = _error(metric.excess, padded, weights)
        moved = _cuts(stretches, [(metric, sign * _REACH * error) for sign in (-1, 1)])
        tighter, looser = (np.nan_to_num(_value(metric, each) - value) for each in moved)
        slope = relative(looser - tighter, 2 * _REACH * error)

        own = _centred_slopes(metric.formula, cut)
        effect = {name: own[name] - slope * pulls[name] for name in OUTCOMES}
        of_slices = {f"of_{name}": effect[name] for name in OUTCOMES}
        of_slices["selected"] = cut["tp"] + cut["fp"]
        effects = rows.for_each_row(stretches, partial(effects_in, _EFFECTS, of_slices, {}, {}))

        # The steps are shaped (down or up, slice).
        signs = np.array([[-1], [1]])
        if units.has_squares:
            weights = _by_outcome(row_weights(rows, stretches))
        moves = [_value(metric, cut | {k: cut[k] + weights[k]}) - value for k in OUTCOMES]
        if metric.splits_ties:  # one more row above the cut pushes another out
            moves += [effect[name] * weights[name] for name in OUTCOMES]
        steps = np.fmax.reduce([signs * move for move in moves]).clip(min=0)
        if not metric.splits_ties:
            # The value can jump further than the slope tells. This step reaches such a jump.
            noise = np.array([_error(metric.formula, each, weights) for each in moved])
            far = signs * np.array([tighter, looser]) + noise
            lacking = (far.clip(min=0) / _REACH) ** 2 - variance_of(units, effects)
            steps = np.fmax(steps, 2 * relative(lacking.clip(min=0), far))
        return Influence(units, value, effects, *steps)


def _by_outcome(weights: Array) -> Counts:
    """From what a row of each class weighs, shaped (slice, truth)."""
    negative, positive = weights.T
    return {"tp": positive, "fp": negative, "fn": positive, "tn": negative}


def _value(metric: Metric, cut: Counts) -> Array:
    assert isinstance(metric, AtCut)
    # Where the bound means nothing even with every row selected, a class is absent.
    every = {"tp": cut["tp"] + cut["fn"], "fp": cut["fp"] + cut["tn"]}
    (excess,) = apply(every | dict.fromkeys(["fn", "tn"], 0 * cut["fn"]), [metric.excess])
    (value,) = apply(cut, [metric.formula])
    return np.where(np.isnan(excess), np.nan, value.clip(*metric.bounds))


def _centred_slopes(formula: pl.Expr, counts: Counts) -> Counts:
    """The number of rows is given, so a row counts only by how it differs from the others."""
    slopes = slopes_of(lambda each: apply(each, [formula])[0], counts)
    moments = np.array([[slopes[name] * counts[name], counts[name]] for name in OUTCOMES])
    mean = relative(*moments.sum(axis=0))
    return {name: slopes[name] - mean for name in OUTCOMES}


def _error(formula: pl.Expr, counts: Counts, weights: Counts) -> Array:
    """The formula's standard error, at a threshold that is fixed."""
    slopes = _centred_slopes(formula, counts)
    error: Array = np.sqrt(sum(slopes[k] ** 2 * counts[k] * weights[k] for k in OUTCOMES))
    return error


def _cuts(stretches: Iterable[Stretch], asked: Sequence[tuple[Metric, Array]]) -> list[Counts]:
    """The counts at each metric's cut, where each slice is allowed so much excess."""

    def deepest_of_run(steps: Steps, counts: Counts) -> list[Array]:
        return [
            _deepest(metric, slack[steps.slices], steps, counts) * _GROWTH
            for metric, slack in asked
        ]

    deepest = None
    for _, ranks in stretches:
        if deepest is None:  # nothing is selected
            start = np.vstack([0 * ranks.totals, ranks.totals]) * _GROWTH
            deepest = np.array([start] * len(asked), float)
        for steps, found in zip(ranks.runs, ranks.map(deepest_of_run, below=True), strict=True):
            deepest[..., steps.slices] = np.fmax(deepest[..., steps.slices], found)
    assert deepest is not None
    return [dict(zip(OUTCOMES, np.abs(each), strict=True)) for each in deepest]


def _deepest(metric: Metric, slack: Array, steps: Steps, counts: Counts) -> Array:
    """The counts at each slice's last allowed point in a run, shaped (outcome, slice), or NaN."""
    assert isinstance(metric, AtCut)
    (excess,) = apply(counts, [metric.excess])
    allowed = np.where(excess <= steps.spread(slack), np.arange(len(excess)), -1)
    last = np.maximum.reduceat(allowed, steps.starts)
    found = np.where(last >= 0, [counts[name][last] for name in OUTCOMES], np.nan)
    if not metric.splits_ties:
        return found
    # The cut then lies within the step that follows.
    final = np.append(steps.starts[1:], len(excess)) - 1
    step = np.where(last >= 0, last + 1, steps.starts).clip(max=final)
    new = np.array([counts["new_tp"][step], counts["new_fp"][step]] * 2, float) * _GROWTH
    before = (np.array([counts[name][step] for name in OUTCOMES]) - new).clip(min=0)
    (start,) = apply(dict(zip(OUTCOMES, before, strict=True)), [metric.excess])
    is_within = (start <= slack) & (slack < excess[step])
    share = np.where(is_within, divide(slack - start, excess[step] - start), 0)
    return np.where(is_within, before + share * new, found)
