"""The influence of confusion cells on a label metric, in time that follows the cells.

Most metrics are a formula on a few sums over the classes. So the influence of a cell is the slope
of the formula, times what a row of the cell adds to the sums by way of each class's counts.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from polars_clfmetrics.arrays import Array, beyond_rounding, divide, relative, sum_by
from polars_clfmetrics.evaluation.agreement import agreement
from polars_clfmetrics.evaluation.formulas import OUTCOMES, Counts, apply, summands
from polars_clfmetrics.evaluation.influence import (
    Influence,
    largest,
    of_mean,
    slopes_of,
    variance_of,
)
from polars_clfmetrics.evaluation.outcomes import Outcomes
from polars_clfmetrics.evaluation.tally import Tally
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.metrics.kinds import OfMatrix
from polars_clfmetrics.metrics.metric import View

_Formula: TypeAlias = Callable[[Counts], Array]
# From the counts of some rows of the view `classes`, and which those are, to their terms.
_Terms: TypeAlias = Callable[[Counts, Array | slice], Counts]
_ALL = slice(None)


class Clumps(NamedTuple):
    """What single clusters hold of some classes: an entry for each cluster and class."""

    # The class's row in the view `classes`, and the cluster's own counts for it.
    rows: Array
    counts: Counts


def label_influence(
    tally: Tally, metric: Metric, clumps: Callable[[], Sequence[Clumps]] = tuple
) -> Influence:
    value = tally.values([metric])[metric]
    if metric.view in ("shown", "classes"):
        return _of_class_sums(tally, metric, value, clumps() if metric.is_class_average else ())
    return _BY_VIEW[metric.view](tally, metric, value)


def _of_rows(tally: Tally, metric: Metric, value: Array) -> Influence:
    slopes, steps = _nudged(tally, metric, value)
    ids = tally.slices.ids
    effects = np.where(tally.is_right(metric.view), slopes["right"][ids], slopes["wrong"][ids])
    return _centred(tally, value, effects, list(steps.values()))


def _of_one_table(tally: Tally, metric: Metric, value: Array) -> Influence:
    """For one class, or for the classes pooled."""
    slopes, steps = _nudged(tally, metric, value)
    rows, is_pooled = tally.layout, metric.is_pooled
    counted = tally.copies * tally.shown if is_pooled else tally.is_class(metric.label)
    effects = tally.per_cell({name: slopes[name][rows.slice] * counted for name in OUTCOMES})
    if is_pooled and not tally.multilabel:  # an error is a miss and a false alarm at once
        steps["both"] = _Step(steps["fn"].change + steps["fp"].change, steps["fn"].weight)
    found = _centred(tally, value, effects, list(steps.values()))
    if not metric.is_ratio:
        return found
    # With this step, the upper limit is about that of an interval on the logarithm.
    step = relative(2 * variance_of(tally.units, found.effects), value)
    return found._replace(up=np.maximum(found.up, step))


def _of_class_sums(
    tally: Tally, metric: Metric, value: Array, clumps: Sequence[Clumps]
) -> Influence:
    """For an average over the classes, or another formula on sums over them."""
    table, units = Outcomes.of(tally, "classes"), tally.units
    ids, size = tally.layout.slice, tally.slices.size
    counts = {name: table.counts[name].astype(float) for name in OUTCOMES}
    terms_of, formula = _as_sums(tally, metric)
    terms = terms_of(counts, _ALL)
    slopes = slopes_of(formula, {name: sum_by(ids, term, size) for name, term in terms.items()})

    def change(moved: Counts, rows: Array | slice = _ALL) -> Array:
        """What each class's changing to these counts, alone, would do to the metric."""
        new = terms_of({name: counts[name][rows] for name in OUTCOMES} | moved, rows)
        parts = [slopes[name][ids[rows]] * (new[name] - terms[name][rows]) for name in terms]
        total: Array = np.nan_to_num(np.sum(parts, axis=0))
        return total

    # Taking a whole row away, as the jackknife does, shows what hangs on a class's only row.
    gains, added = {}, {}
    for name, count in counts.items():
        weight = np.ones(1) if table.squares is None else divide(table.squares[name], count)
        left = _less(count, np.maximum(weight, 1e-8 * count))  # less would be lost to rounding
        gains[name] = np.where(count > 0, divide(-change({name: left}), count - left), 0)
        step = table.row_weights[name]
        added[name] = divide(change({name: count + step}), step * np.maximum(tally.copies, 1))
        if not metric.is_class_average:  # the delta method wants the slope itself
            ahead = relative(change({name: 2 * count - left}), count - left)
            gains[name] = (gains[name] + ahead) / 2
    effects = tally.per_cell(gains)
    # A sum, such as a cost, falls with any row that is taken away. That is no bias.
    of_classes = change({name: c * (1 + 1e-4) for name, c in counts.items()}) / 1e-4
    growth = sum_by(ids, of_classes, size)
    growth = np.where(np.abs(growth) > 1e-7 * np.abs(value), growth, 0)
    bias = growth - units.total(effects * units.weight)

    mean_growth = divide(growth, units.total(units.weight))
    effects += (divide(bias, units.total(units.weight)) - mean_growth)[tally.slices.ids]
    down, up = _furthest_moves(tally, metric, added, table.row_weights, mean_growth)

    unseen = np.zeros(size)
    biases = of_classes - sum(gains[name] * counts[name] for name in OUTCOMES)
    # Two ways of clustering both count the clusters in which they cross, so those are taken off.
    for (rows, own), sign in zip(clumps, (1, 1, -1), strict=False):
        # A class can hang on one cluster as on one row, which its rows taken singly do not show.
        exact = change({name: _less(counts[name][rows], own[name]) for name in OUTCOMES}, rows)
        linear = -sum(gains[name][rows] * own[name] for name in OUTCOMES)
        beyond = exact - linear
        bias += sign * sum_by(ids[rows], beyond, size)
        biases += sign * sum_by(rows, beyond, len(ids))
        unseen = (unseen + sign * sum_by(ids[rows], exact**2 - linear**2, size)).clip(min=0)
    if metric.is_class_average:
        # The bias comes from a few small classes, and so is itself as uncertain as their parts.
        unseen += sum_by(ids, biases**2 / np.maximum(tally.copies, 1), size)
    lack = np.zeros(size)
    if metric.is_averaged and tally.classes.listed:
        # A listed class with no rows counts as 0, though with more rows it might be like the rest.
        has_rows = counts["tp"] + counts["fp"] + counts["fn"] > 0
        lack = value - formula({k: sum_by(ids, term * has_rows, size) for k, term in terms.items()})
        lack = beyond_rounding(np.nan_to_num(lack), np.abs(value))
    found = Influence(units, value, np.nan_to_num(effects), down, up, bias + lack, unseen)
    return found._replace(is_bias_in_doubt=lack != 0)


def _less(count: Array, part: Array) -> Array:
    """What is left, and exactly 0 where that is only rounding."""
    return np.where(count - part > 1e-9 * count, count - part, 0)


def _furthest_moves(
    tally: Tally, metric: Metric, added: Counts, weights: Counts, growth: Array
) -> tuple[Array, Array]:
    """How far down and up one more row could go, from what each outcome of each class `added`."""
    ids, size = tally.layout.slice, tally.slices.size
    # The row is a true negative of every class but those that it concerns.
    as_negative = sum_by(ids, added["tn"] * np.maximum(tally.copies, 1), size) - growth
    can_occur = tally.shown if metric.is_averaged else tally.layout.label < tally.classes.missing
    moves = [(added[name] - added["tn"]) * weights[name] * can_occur for name in ("tp", "fp", "fn")]

    def furthest(sign: int) -> Array:
        right, false_alarm, miss = (largest(sign * move, ids, size) for move in moves)
        wrong = np.maximum(miss, false_alarm) if tally.multilabel else miss + false_alarm
        move: Array = np.maximum(right, wrong) + sign * as_negative * tally.units.typical()
        move = move.clip(min=0)
        # A slope overstates what a very heavy row does to a metric that has an end.
        return move / (1 + move) if np.isfinite(metric.bounds).all() else move

    return furthest(-1), furthest(1)


def _of_samples(tally: Tally, metric: Metric, value: Array) -> Influence:
    (terms,) = apply(tally.counts("samples", tally.units.weight), [metric.formula])
    top, bottom = summands(terms, tally.zero_division)
    terms = np.where(bottom > 0, top, value[tally.slices.ids])
    seen = largest(terms, tally.slices.ids, len(value))
    low, high = np.full(1, max(metric.bounds[0], 0)), np.minimum(metric.bounds[1], seen.clip(1))
    return of_mean(tally.units, terms, value, low, high)


def _of_order(tally: Tally, metric: Metric, value: Array) -> Influence:
    _, terms, worst = agreement(tally, metric)
    return of_mean(tally.units, terms, value, np.minimum(worst, value), np.ones(1))


_BY_VIEW: dict[View, Callable[[Tally, Metric, Array], Influence]] = {
    "rows": _of_rows,
    "answers": _of_rows,
    "class": _of_one_table,
    "micro": _of_one_table,
    "samples": _of_samples,
    "ordered": _of_order,
}


class _Step(NamedTuple):
    """What one more row of some outcome would do to the metric, and what it weighs."""

    change: Array
    weight: Array


def _nudged(tally: Tally, metric: Metric, value: Array) -> tuple[Counts, dict[str, _Step]]:
    """The slope of a formula in each of its counts, and the step that a whole row would make."""

    def formula(counts: Counts) -> Array:
        return apply(table.counts | counts, [metric.formula])[0]

    table = Outcomes.of(tally, metric.view, metric.label)
    counts = {name: table.counts[name].astype(float) for name in table.row_weights}
    slopes, steps = slopes_of(formula, counts), {}
    for name, weight in table.row_weights.items():
        slopes[name] = np.where(counts[name] > 0, slopes[name], 0)
        steps[name] = _Step(formula(counts | {name: counts[name] + weight}) - value, weight)
    return slopes, steps


def _centred(tally: Tally, value: Array, effects: Array, steps: Sequence[_Step]) -> Influence:
    """The number of rows is given, so a row counts only by how it differs from the others."""
    units = tally.units
    mean = relative(units.total(effects * units.weight), units.total(units.weight))
    changes = np.nan_to_num([step.change - mean * step.weight for step in steps])
    down, up = np.maximum(-changes.min(axis=0), 0), np.maximum(changes.max(axis=0), 0)
    return Influence(units, value, effects - mean[units.slices.ids], down, up)


def _as_sums(tally: Tally, metric: Metric) -> tuple[_Terms, _Formula]:
    """The terms that each class adds to some sums, and the metric as a formula on those."""
    if isinstance(metric, OfMatrix):
        formulas = [metric.formula]
        return lambda counts, _: metric.terms_of(counts), lambda sums: apply(sums, formulas)[0]

    def terms_of(counts: Counts, rows: Array | slice) -> Counts:
        support = counts["tp"] + counts["fn"]
        # Without `labels`, a class is averaged only while it has a row.
        is_there = (support + counts["fp"] > 0) | bool(tally.classes.listed)
        members = tally.copies[rows] * tally.shown[rows] * is_there
        members = members * support if metric.is_weighted else members
        top, bottom = summands(apply(counts, [metric.formula])[0], tally.zero_division, members)
        return {"top": top, "bottom": bottom}

    return terms_of, lambda sums: divide(sums["top"], sums["bottom"])
