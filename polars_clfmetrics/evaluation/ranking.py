"""Ranking metrics, and each row's influence on them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import ROUNDING, Array, divide, relative
from polars_clfmetrics.evaluation.formulas import Counts, apply, fn, fp, read_by, tn, tp
from polars_clfmetrics.evaluation.influence import Influence, Strata, variance_of
from polars_clfmetrics.evaluation.members import Member
from polars_clfmetrics.evaluation.ranked import Classed, Stretch
from polars_clfmetrics.evaluation.rowwise import PerRow, Rows, each_row, over_rows
from polars_clfmetrics.evaluation.spilled_ranked import AnyRanked, ranked_of
from polars_clfmetrics.evaluation.units import Units, effective
from polars_clfmetrics.kernels.sorted_keys import Steps, running_sums
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.metrics.score_kinds import Ranking

# The share of the other class that a positive, and a negative, is ranked wrongly against. As an
# effect is, it is divided by the weight of the row's own class.
_MISPLACED = [wrong / (fp + tn) / (tp + fn) for wrong in (fp, fn)]


@dataclass(frozen=True)
class Rankings:
    rows: AnyRanked

    @classmethod
    def of(cls, rows: Rows, member: Member) -> "Rankings":
        return cls(ranked_of(rows, member))

    def values(self, metrics: Sequence[Metric]) -> list[Array]:
        return _values(metrics, self.rows.stretches(joins_negatives=True))[0]

    def influence(self, metric: Metric) -> Influence:
        assert isinstance(metric, Ranking)
        rows, units = self.rows, self.rows.units
        stretches = rows.stretches(keep_rows=True, whole_slices=bool(metric.onwards))
        (value,), totals = _values([metric], stretches)
        sizes = totals
        if units.has_squares:
            sizes = effective(sizes, rows.squares.T[::-1])
        # Each class's rows are measured from their own mean, which costs it one of them.
        # Clusters have a correction of their own.
        is_widened = (sizes > 1) & (not units.clusters)
        widening = np.sqrt(np.where(is_widened, divide(sizes, sizes - 1), 1))
        of_slices = dict(zip(["positives", "negatives"], totals, strict=True))
        of_slices |= dict(zip(["if_positive", "if_negative"], widening, strict=True))
        carried = {name: np.zeros(len(value)) for name in metric.onwards}
        sides = zip(metric.effects, ["if_positive", "if_negative"], strict=True)
        formulas = [effect * pl.col(name) for effect, name in sides]
        work = partial(effects_in, formulas, of_slices | {"value": value}, metric.onwards, carried)
        effects = rows.for_each_row(stretches, work)
        effects = effects if metric.are_centred else _centred(rows, effects)
        is_single = _telling(metric, sizes) < 2
        if units.has_squares:
            weights = row_weights(rows, stretches, effects if metric.are_centred else None)
            sizes = relative(totals, weights.T[::-1])

        size = _telling(metric, sizes)
        down, up = value / (size + 0.5), (1 - value) / (size + 0.5)
        if units.has_squares and not metric.is_symmetric:
            # A negative that outweighs the positives could undo many of them at once.
            positive, negative = relative(totals, sizes)
            (lowered,), _ = _values([metric], stretches, np.maximum(negative - positive, 0))
            down = np.maximum(down, value - lowered)
        # A class's only row could have ranked anywhere.
        bias, unseen = np.zeros(len(size)), np.where(is_single, 1 / 12, 0)
        if metric.out_of is None:
            # A peak could as well lie a row further on, and noise lifts it by about its own size.
            unseen = 1 / (size + 1) ** 2
            bias = np.sqrt(variance_of(units, effects) + unseen)
        found = Influence(units, value, effects, down, up, bias, unseen, is_graded=True)
        return found._replace(strata=Strata(rows.truth, sizes.astype(float)))


def row_weights(
    rows: AnyRanked, stretches: Iterable[Stretch], misplaced: PerRow | None = None
) -> Array:
    """`Classed.row_weights`. A row overlaps the other class as far as it is `misplaced`."""
    if misplaced is None:
        misplaced = rows.for_each_row(stretches, partial(effects_in, _MISPLACED, {}, {}, {}))

    def sums(units: Units, truth: Array, own: Array) -> Array:
        squared, totals = own**2 * (units.weight > 0), Classed(units, truth).class_totals
        return np.array([totals(squared * units.weight), totals(squared * units.n)])

    weighed, counted = over_rows(sums, rows.units, rows.truth, misplaced)
    is_rounding = weighed * rows.weights < ROUNDING**2
    return rows.row_weights(np.where(is_rounding, 0, divide(weighed, counted)))


def _telling(metric: Ranking, sizes: Array) -> Array:
    """The rows of the class of which one can move the metric furthest."""
    positives, negatives = sizes
    size: Array = np.minimum(positives, negatives * metric.negatives_read)
    return size if metric.is_symmetric else sizes[0]


def _values(
    metrics: Sequence[Metric], stretches: Iterable[Stretch], ahead: Array | None = None
) -> tuple[list[Array], Array]:
    """Each metric, and the weight of the positives and of the negatives.

    With `ahead`, as if each slice had so much more weight of negatives at its top.
    """
    kinds = [metric for metric in metrics if isinstance(metric, Ranking)]
    formulas = [metric.formula for metric in kinds]
    joins = [np.maximum if metric.out_of is None else np.add for metric in kinds]

    def terms(steps: Steps, counts: Counts) -> list[Array]:
        if ahead is not None:
            counts["fp"] = counts["fp"] + steps.spread(ahead[steps.slices])
        pairs = zip(joins, apply(counts, formulas), strict=True)
        return [join.reduceat(values, steps.starts) for join, values in pairs]

    results = np.zeros((len(kinds), 1))
    for _, ranks in stretches:
        results = np.where(ranks.totals.any(axis=0), results, np.nan)
        runs = ranks.map(terms, below=_reads_below(formulas))
        for steps, parts in zip(ranks.runs, runs, strict=True):
            for result, join, part in zip(results, joins, parts, strict=True):
                result[steps.slices] = join(result[steps.slices], part)
    totals = dict(zip(["positives", "negatives"], ranks.totals, strict=True))
    for result, metric in zip(results, kinds, strict=True):
        if metric.out_of is not None:
            (points,) = apply(totals, [metric.out_of])
            result[:] = divide(points - result, points)
        result.clip(*metric.bounds, out=result)
    return list(results), ranks.totals


def effects_in(
    formulas: Sequence[pl.Expr],
    of_slices: Counts,
    onwards: Mapping[str, pl.Expr],
    carried: Counts,
    stretch: Stretch,
) -> Array:
    """Each row's effect, from a formula for a positive and one for a negative.

    `carried` has each slice's `onwards` sums over the lower stretches, and gains this one's.
    """
    effects = np.empty(len(stretch.truth))

    def fill(steps: Steps, counts: Counts) -> None:
        assert steps.rows is not None
        own = {name: steps.spread(each[steps.slices]) for name, each in of_slices.items()}
        sizes = np.diff(steps.starts, append=len(steps.new_tp))
        terms = apply(counts | own, [*onwards.values()]) if carried else []
        for name, term in zip(carried, terms, strict=True):
            own[name] = running_sums(term[::-1], sizes[::-1])[::-1]
            own[name] += steps.spread(carried[name][steps.slices])
            carried[name][steps.slices] = own[name][steps.starts]
        step = slice(None) if steps.step is None else steps.step
        if_positive, if_negative = (each[step] for each in apply(counts | own, formulas))
        truth = steps.new_tp if steps.step is None else stretch.truth[steps.rows]
        effect = np.where(truth, if_positive, if_negative)
        effects[steps.rows] = np.where(np.isfinite(effect), effect, 0)

    stretch.ranks.map(fill, below=_reads_below([*formulas, *onwards.values()]))
    return effects


def _centred(rows: Classed, effects: PerRow) -> PerRow:
    """Less the mean of each class in each slice."""

    def sums(units: Units, truth: Array, own: Array) -> Array:
        return Classed(units, truth).class_totals(own * units.weight)

    totals = over_rows(sums, rows.units, rows.truth, effects)
    means = relative(totals, rows.weights)
    return each_row(np.subtract, effects, means[rows.units.slices.ids, rows.truth])


def _reads_below(formulas: Sequence[pl.Expr]) -> bool:
    return not read_by(formulas).isdisjoint(["fn", "tn"])
