"""The influence of each confusion cell on a label metric, in time that follows the cells.

Most metrics are a formula on a few sums over the classes. By the chain rule, a cell's influence is
the formula's slope in each sum, times what a row of the cell adds to that sum.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import (
    Array,
    Index,
    beyond_rounding,
    divide,
    relative,
    remainder,
    sum_by,
)
from polars_clfmetrics.evaluation.clusters import TWO_WAY_SIGNS, Clusters
from polars_clfmetrics.evaluation.confusion.outcomes import Outcomes
from polars_clfmetrics.evaluation.confusion.table import ROW_VIEWS, Confusion, Marks, View
from polars_clfmetrics.evaluation.formulas import OUTCOMES, Counts, apply, summands
from polars_clfmetrics.evaluation.influence import Influence, largest, mean_influence, slopes_of
from polars_clfmetrics.kernels.codes import compact

# From the counts of some rows of the view `classes`, and which those are, to what each adds.
Terms: TypeAlias = Callable[[Counts, Index], Counts]
_ALL = slice(None)
# Counts of different cells were summed in different orders, so they agree to fewer digits.
_less = partial(remainder, rounding=1e-9)
# In more clusters than this, leaving one out moves a class as its rows' influences say it does.
_FEW_CLUSTERS = 30


def formula_influence(table: Confusion, formula: pl.Expr, view: View, label: Any) -> Influence:
    """For a formula on a view that has one row for each slice."""
    outcomes, units, ids = Outcomes.from_view(table, view, label), table.units, table.slices.ids

    def value_of(counts: Counts) -> Array:
        return apply(outcomes.counts | counts, [formula])[0]

    weights, value = dict(outcomes.row_weights), value_of({})
    counts = {name: outcomes.counts[name].astype(float) for name in weights}
    slopes = {k: np.where(counts[k] > 0, x, 0) for k, x in slopes_of(value_of, counts).items()}
    # What one more row of each outcome would do.
    moves = {name: value_of({name: counts[name] + weights[name]}) - value for name in weights}
    if view in ROW_VIEWS:
        influences = np.where(table.is_right(view), slopes["right"][ids], slopes["wrong"][ids])
    else:
        counted = table.copies * table.shown if view == "micro" else table.is_class(label)
        influences = table.per_cell({k: slopes[k][table.layout.slice] * counted for k in OUTCOMES})
    if view == "micro" and not table.multilabel:  # an error is a miss and a false alarm at once
        moves["both"], weights["both"] = moves["fn"] + moves["fp"], weights["fn"]

    # The number of rows is fixed, so a row counts only by how it differs from the others.
    mean = relative(units.total(influences * units.weight), units.total(units.weight))
    changes = np.nan_to_num([moves[name] - mean * weights[name] for name in moves])
    down, up = np.maximum(-changes.min(axis=0), 0), np.maximum(changes.max(axis=0), 0)
    return Influence(units, value, influences - mean[ids], down, up)


def samples_influence(
    table: Confusion, formula: pl.Expr, value: Array, bounds: tuple[float, float]
) -> Influence:
    """For the mean over multilabel rows of a formula on each row's own labels."""
    (terms,) = apply(table.counts("samples", table.units.weight), [formula])
    numerator, denominator = summands(terms, table.zero_division)
    terms = np.where(denominator > 0, numerator, value[table.slices.ids])
    highest = largest(terms, table.slices.ids, len(value))
    low, high = np.full(1, max(bounds[0], 0)), np.minimum(bounds[1], highest.clip(1))
    return mean_influence(table.units, terms, value, low, high)


def class_sums_influence(
    table: Confusion,
    terms_of: Terms,
    formula: pl.Expr,
    value: Array,
    *,
    view: View,
    is_class_mean: bool,
    is_bounded: bool,
) -> Influence:
    """For a formula on sums over the classes of the view `shown` or `classes`.

    A mean of the classes' values is biased by the rare ones, so it gets Tukey's jackknife.
    """
    outcomes, units = Outcomes.from_view(table, "classes"), table.units
    ids, size, copies = table.layout.slice, table.slices.size, np.maximum(table.copies, 1)
    counts = {name: outcomes.counts[name].astype(float) for name in OUTCOMES}
    terms = terms_of(counts, _ALL)

    def value_of(sums: Counts) -> Array:
        return apply(sums, [formula])[0]

    slopes = slopes_of(value_of, {name: sum_by(ids, term, size) for name, term in terms.items()})

    def change(moved: Counts, rows: Index = _ALL) -> Array:
        """What each class's changing to these counts, alone, would do to the metric."""
        new = terms_of({name: counts[name][rows] for name in OUTCOMES} | moved, rows)
        parts = [slopes[name][ids[rows]] * (new[name] - terms[name][rows]) for name in terms]
        total: Array = np.nan_to_num(np.sum(parts, axis=0))
        return total

    # Taking a whole row away, as the jackknife does, shows what hangs on a class's only row.
    gains, added = {}, {}
    for name, count in counts.items():
        weight = np.ones(1) if outcomes.squares is None else divide(outcomes.squares[name], count)
        left = _less(count, np.maximum(weight, 1e-8 * count))  # less would be lost to rounding
        gains[name] = np.where(count > 0, divide(-change({name: left}), count - left), 0)
        one_row = outcomes.row_weights[name]
        added[name] = divide(change({name: count + one_row}), one_row * copies)
        if not is_class_mean:  # the delta method wants the slope itself
            ahead = relative(change({name: 2 * count - left}), count - left)
            gains[name] = (gains[name] + ahead) / 2
    influences = table.per_cell(gains)
    # A sum, such as a cost, falls with any row that is taken away. That is no bias.
    class_growth = change({name: c * (1 + 1e-4) for name, c in counts.items()}) / 1e-4
    growth = sum_by(ids, class_growth, size)
    growth = np.where(np.abs(growth) > 1e-7 * np.abs(value), growth, 0)
    bias = growth - units.total(influences * units.weight)

    mean_growth = divide(growth, units.total(units.weight))
    influences += (divide(bias, units.total(units.weight)) - mean_growth)[table.slices.ids]
    can_occur = table.shown if view == "shown" else table.layout.label < table.classes.missing
    moves = _largest_moves(table, added, outcomes.row_weights, mean_growth, can_occur)
    # A slope overstates what a very heavy row does to a metric that has an end.
    down, up = (move / (1 + move) if is_bounded else move for move in moves)

    unseen, absent_bias = np.zeros(size), np.zeros(size)
    if is_class_mean:
        class_bias = class_growth - sum(gains[name] * counts[name] for name in OUTCOMES)
        # A class can hang on one cluster as on one row, so whole clusters are left out too.
        for clusters, sign in zip(table.ways, TWO_WAY_SIGNS, strict=False):
            rows, held = _held_by_clusters(table, clusters)
            exact = change({name: _less(counts[name][rows], held[name]) for name in OUTCOMES}, rows)
            linear = -sum(gains[name][rows] * held[name] for name in OUTCOMES)
            bias += sign * sum_by(ids[rows], exact - linear, size)
            class_bias += sign * sum_by(rows, exact - linear, len(ids))
            unseen = (unseen + sign * sum_by(ids[rows], exact**2 - linear**2, size)).clip(min=0)
        # The bias comes from a few small classes, and so is itself as uncertain as their parts.
        unseen += sum_by(ids, class_bias**2 / copies, size)
    if view == "shown" and table.classes.listed:
        # A listed class with no rows counts as 0, though with more rows it might be like the rest.
        has_rows = counts["tp"] + counts["fp"] + counts["fn"] > 0
        without = value_of({k: sum_by(ids, term * has_rows, size) for k, term in terms.items()})
        absent_bias = beyond_rounding(np.nan_to_num(value - without), np.abs(value))
    influence = Influence(
        units, value, np.nan_to_num(influences), down, up, bias + absent_bias, unseen
    )
    return influence._replace(is_bias_in_doubt=absent_bias != 0)


def _largest_moves(
    table: Confusion, added: Counts, weights: Counts, growth: Array, can_occur: Array
) -> Iterator[Array]:
    """How far one more row could move it down, then up, from what each outcome has `added`."""
    ids, size = table.layout.slice, table.slices.size
    # The row is a true negative of every class but those that it concerns.
    as_negative = sum_by(ids, added["tn"] * np.maximum(table.copies, 1), size) - growth
    moves = [(added[name] - added["tn"]) * weights[name] * can_occur for name in ("tp", "fp", "fn")]
    for sign in (-1, 1):
        right, false_alarm, miss = (largest(sign * move, ids, size) for move in moves)
        wrong = np.maximum(miss, false_alarm) if table.multilabel else miss + false_alarm
        yield (np.maximum(right, wrong) + sign * as_negative * table.units.typical()).clip(min=0)


def _held_by_clusters(table: Confusion, clusters: Clusters) -> tuple[Array, Counts]:
    """For each cluster and small class: its row in the view `classes`, and the cluster's counts."""
    from scipy.sparse import csr_array

    layout, counts = table.layout, table.counts("classes", table.units.weight)
    cluster_weight = clusters.in_slices(clusters.weights * clusters.leverage)
    is_small = counts["tp"] + counts["fn"] < _FEW_CLUSTERS * cluster_weight[layout.slice]
    kept = [
        Marks(*(part[is_small[marks.target]] for part in marks))
        for marks in (layout.tp, layout.fp, layout.fn)
    ]
    cell = np.concatenate([marks.cell for marks in kept])
    if not len(cell):
        return (cell, dict.fromkeys(OUTCOMES, np.zeros(0)))
    # A column for each class's tp, fp and fn.
    column = np.concatenate([3 * marks.target + outcome for outcome, marks in enumerate(kept)])
    weights, classes = clusters.cell_weights, len(layout.slice)
    marked = csr_array((np.ones(len(cell)), (cell, column)), (len(table.truth), 3 * classes))
    held = (weights @ marked).tocoo()
    keys = held.row.astype(np.int64) * classes + held.col // 3
    entries, entry = compact(keys, weights.shape[0] * classes)
    tp, fp, fn = sum_by(3 * entry + held.col % 3, held.data, 3 * len(entries)).reshape(-1, 3).T
    cluster, row = np.divmod(entries, classes)
    whole = clusters.weights[cluster]
    tn = beyond_rounding(whole - tp - fp - fn, whole)
    return (row, {"tp": tp, "fp": fp, "fn": fn, "tn": tn})
