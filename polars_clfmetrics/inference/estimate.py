"""The interval methods, as records, and the estimates that they give."""

from collections.abc import Callable, Collection, Sequence
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from polars_clfmetrics.arrays import Array, Index, beyond_rounding, relative
from polars_clfmetrics.errors import Option, check_choice, refusal
from polars_clfmetrics.evaluation.formulas import OUTCOMES
from polars_clfmetrics.inference import citations, intervals
from polars_clfmetrics.inference.citations import Citation
from polars_clfmetrics.inference.design import Design, Sampling
from polars_clfmetrics.inference.intervals import (
    Binomial,
    Estimate,
    Limits,
    OfCounts,
    Tail,
    around,
    quantile,
)
from polars_clfmetrics.inference.statistic import Statistic, statistic_of
from polars_clfmetrics.metrics import Metric, find_metrics
from polars_clfmetrics.metrics.label_kinds import OfTwoRates
from polars_clfmetrics.metrics.metric import Evidence, Family, values_of

# What a user can pass as `method`.
Inference: TypeAlias = Literal["auto", "exact", "wald"]
_ANY_FAMILY, _ANY_SAMPLING = get_args(Family), get_args(Sampling)


def _wilson(successes: Array, trials: Array, tail: Tail) -> Limits:
    return intervals.wilson(successes, trials, quantile(tail))


class IntervalMethod(NamedTuple):
    citation: Citation
    # For some of a statistic's slices: limits that the truth passes, on each side, this often.
    limits: Callable[[Statistic, Index, Tail], Limits]
    # What it is valid for.
    families: Collection[Family]
    samplings: Collection[Sampling]
    # The `method` that asks for it. The metrics that it leaves out get those of "auto".
    name: Inference = "auto"
    # For a proportion: the limits that the difference and the ratio of two groups are built from.
    of_counts: OfCounts = _wilson


def for_proportions(
    citation: Citation, formula: OfCounts, sampling: Sampling = "plain", name: Inference = "auto"
) -> IntervalMethod:
    """From a formula on the successes, the trials and the tail."""

    def limits(statistic: Statistic, slices: Index, tail: Tail) -> Limits:
        return statistic.binomial.take(slices).estimate(formula, tail)[1:]

    return IntervalMethod(citation, limits, ["proportion"], [sampling], name, formula)


def method_for(metric: Metric, design: Design) -> IntervalMethod:
    family = metric.family(multilabel=design.is_multilabel)
    valid = [m for m in METHODS if family in m.families and design.sampling in m.samplings]
    return next(m for name in (design.method, "auto") for m in valid if m.name == name)


def check_method(name: str, *, is_weighted: bool, is_clustered: bool) -> None:
    """Refuse a method that is not valid for the way in which the rows were drawn."""
    check_choice("method", name, get_args(Inference))
    samplings = {sampling for m in METHODS if m.name == name for sampling in m.samplings}
    if (is_weighted and "weighted" not in samplings) or (
        is_clustered and "clustered" not in samplings
    ):
        has_weights = "weighted" in samplings
        fault = "{} is for independent rows" + (
            "; with" if has_weights else " of equal weight; with {weight} or"
        )
        raise refusal(fault + " {cluster}, leave it out", Option("method", name))


def estimate(statistic: Statistic, tail: Tail, slices: Index = slice(None)) -> Estimate:
    limits = method_for(statistic.metric, statistic.design).limits(statistic, slices, tail)
    return around(statistic.value[slices], *limits, statistic.metric.bounds)


def estimates(
    evidence: Evidence, metrics: Sequence[Metric], design: Design, comparisons: Tail = 1.0
) -> dict[Metric, Estimate]:
    """The limits are NaN without `confidence`. They hold for the best of so many `comparisons`."""
    by_metric = {
        metric: estimate(statistic_of(evidence, metric, design), design.tail / comparisons)
        for metric in metrics
        if design.tail is not None and not metric.is_count
    }
    for metric, value in values_of([m for m in metrics if m not in by_metric], evidence).items():
        blank = np.broadcast_to(np.nan, value.shape)
        by_metric[metric] = Estimate(value, blank, blank)
    return {metric: by_metric[metric] for metric in metrics}


def _critical(statistic: Statistic, slices: Index, tail: Tail) -> Array:
    """What stands for z in a formula for independent rows: with clusters, t × √(design effect)."""
    if not statistic.design.is_clustered:
        return quantile(tail)
    design_effect, df = statistic.clustered.clustering.take(slices)
    critical: Array = quantile(tail, df) * np.sqrt(design_effect)
    return critical


def _wald(statistic: Statistic, slices: Index, tail: Tail) -> Limits:
    spread = statistic.spread.take(slices)
    formula = intervals.on_log_scale if statistic.metric.is_ratio else intervals.wald
    return formula(spread.value, spread.variance, quantile(tail))


def _korn_graubard(statistic: Statistic, slices: Index, tail: Tail) -> Limits:
    share = statistic.binomial.take(slices)
    design_effect, df = statistic.clustered.clustering.take(slices)
    successes, trials = share.counts()
    kept = (quantile(tail, np.maximum(trials - 1, df)) / quantile(tail, df)) ** 2 / design_effect
    low, high = share.weighed(intervals.clopper_pearson(successes * kept, trials * kept, tail))
    return beyond_rounding(low, share.value), high  # a sliver of one success leaves 1e-300


def _rates(statistic: Statistic, slices: Index) -> list[Binomial]:
    assert isinstance(statistic.metric, OfTwoRates)
    rates = (rate.of_class(statistic.metric.label) for rate in find_metrics(statistic.metric.rates))
    return [
        Binomial.counted(rate, rate.outcomes(statistic.evidence)).take(slices) for rate in rates
    ]


def _koopman(statistic: Statistic, slices: Index, tail: Tail) -> Limits:
    first, second = (share.effective_counts() for share in _rates(statistic, slices))
    return intervals.koopman(*first, *second, _critical(statistic, slices, tail))


def _newcombe(statistic: Statistic, slices: Index, tail: Tail) -> Limits:
    z = _critical(statistic, slices, tail)
    return intervals.mover_difference(
        *(share.estimate(intervals.wilson, z) for share in _rates(statistic, slices))
    )


def _woolf(statistic: Statistic, slices: Index, tail: Tail) -> Limits:
    table = statistic.metric.outcomes(statistic.evidence).take(slices)
    weights = np.array([table.row_weights[name] for name in OUTCOMES])
    rows = np.array([table.counts[name] for name in OUTCOMES]) / weights
    rows += 0.5 * (rows == 0).any(axis=0)
    tp, fp, fn, tn = rows * weights
    odds = tp / fp * tn / fn
    variance = odds**2 * (1 / rows).sum(axis=0)
    return intervals.on_log_scale(odds, variance, _critical(statistic, slices, tail))


def _delong_newcombe(statistic: Statistic, slices: Index, tail: Tail) -> Limits:
    spread, strata = statistic.spread.take(slices), statistic.influence.strata
    assert strata is not None
    delong = intervals.on_link_scale(
        spread.value, spread.variance, quantile(tail, spread.df), (0, 1)
    )
    positives, negatives = strata.sizes[:, slices]
    z = _critical(statistic, slices, tail)
    newcombe = intervals.newcombe_auc(spread.value, positives, negatives, z)
    return intervals.outer(delong, newcombe)


def _delta(statistic: Statistic, slices: Index, tail: Tail) -> Limits:
    spread, metric = statistic.spread.take(slices), statistic.metric
    z = quantile(tail, spread.df)
    limits = intervals.on_link_scale(spread.value - spread.bias, spread.variance, z, metric.bounds)
    # The variance tells nothing at a bound, and too little on a side that a few rows could make.
    is_void = np.isnan(limits[0]) | (spread.variance == 0)
    is_void |= (statistic.is_uneven | statistic.influence.is_bias_in_doubt)[slices]
    if not (is_void | spread.is_sparse).any():
        return limits
    allowance = spread.limits(tail)
    wider = np.where(spread.is_sparse, intervals.outer(limits, allowance), limits)
    low, high = np.where(is_void, allowance, wider)
    return low, high


def _mean_loss(statistic: Statistic, slices: Index, tail: Tail) -> Limits:
    """A score interval, in which the variance is proportional to the mean (quasi-Poisson)."""
    spread = statistic.spread.take(slices)
    slope = relative(spread.variance, spread.value)
    is_allowed_for = spread.is_sparse[1] | statistic.is_uneven[slices]
    down, up = np.where(slope > 0, -slope, spread.down), np.fmax(slope, spread.up * is_allowed_for)
    return spread._replace(down=down / intervals.MOVE_SHARE, up=up / intervals.MOVE_SHARE).limits(
        tail
    )


def _allowance(statistic: Statistic, slices: Index, tail: Tail) -> Limits:
    return statistic.spread.take(slices).limits(tail)


# Of those that are valid for a metric and a design, the first is used. The manual has this order.
# fmt: off
METHODS = (
    for_proportions(citations.WILSON, _wilson),
    for_proportions(citations.CLOPPER_PEARSON, intervals.clopper_pearson, name="exact"),
    for_proportions(citations.WEIGHTED_WILSON, _wilson, "weighted"),
    IntervalMethod(citations.KORN_GRAUBARD, _korn_graubard, ["proportion"], ["clustered"]),
    IntervalMethod(citations.KOOPMAN, _koopman, ["likelihood ratio"], _ANY_SAMPLING),
    IntervalMethod(citations.WOOLF, _woolf, ["odds ratio"], _ANY_SAMPLING),
    IntervalMethod(citations.NEWCOMBE, _newcombe, ["rate difference"], _ANY_SAMPLING),
    IntervalMethod(citations.DELONG_NEWCOMBE, _delong_newcombe, ["auc"], _ANY_SAMPLING),
    IntervalMethod(citations.JACKKNIFE, _delta, ["class average"], _ANY_SAMPLING),
    IntervalMethod(citations.DELTA, _delta, ["bounded"], _ANY_SAMPLING),
    IntervalMethod(citations.MEAN_LOSS, _mean_loss, ["loss"], _ANY_SAMPLING),
    IntervalMethod(citations.ALLOWANCE, _allowance, _ANY_FAMILY, _ANY_SAMPLING),
    IntervalMethod(citations.WALD, _wald, _ANY_FAMILY, _ANY_SAMPLING, "wald"),
)
# fmt: on
