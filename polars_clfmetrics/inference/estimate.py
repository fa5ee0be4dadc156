"""The interval methods, as records, and the estimates that they give.

A statistic gets the first method in `METHODS` that applies to its metric and design.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polars_clfmetrics.arrays import Array, Index, beyond_rounding, relative
from polars_clfmetrics.evaluation.formulas import OUTCOMES
from polars_clfmetrics.inference import citations, intervals
from polars_clfmetrics.inference.citations import Citation
from polars_clfmetrics.inference.design import Design
from polars_clfmetrics.inference.intervals import Estimate, Limits, Tail, around, quantile
from polars_clfmetrics.inference.shares import Share
from polars_clfmetrics.inference.statistic import Statistic, statistic_of
from polars_clfmetrics.metrics import Metric, find_metrics
from polars_clfmetrics.metrics.label_kinds import (
    LikelihoodRatio,
    OddsRatio,
    OfTwoRates,
    RateDifference,
)
from polars_clfmetrics.metrics.losses import Loss
from polars_clfmetrics.metrics.metric import Evidence, values_of
from polars_clfmetrics.metrics.ranking import RocAuc


class IntervalMethod(NamedTuple):
    citation: Citation
    applies: Callable[[Metric, Design], bool]
    # For some of a statistic's slices: limits that the truth passes, on each side, this often.
    limits: Callable[[Statistic, Index, Tail], Limits]


def method_for(metric: Metric, design: Design) -> IntervalMethod:
    return next(method for method in METHODS if method.applies(metric, design))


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


def _wilson(statistic: Statistic, slices: Index, tail: Tail) -> Limits:
    share = statistic.share.take(slices)
    return share.weighed(intervals.wilson(*share.counts(), quantile(tail)))


def _clopper_pearson(statistic: Statistic, slices: Index, tail: Tail) -> Limits:
    share = statistic.share.take(slices)
    return share.weighed(intervals.clopper_pearson(*share.counts(), tail))


def _korn_graubard(statistic: Statistic, slices: Index, tail: Tail) -> Limits:
    share = statistic.share.take(slices)
    design_effect, df = statistic.clustered.clustering.take(slices)
    successes, trials = share.counts()
    kept = (quantile(tail, np.maximum(trials - 1, df)) / quantile(tail, df)) ** 2 / design_effect
    low, high = share.weighed(intervals.clopper_pearson(successes * kept, trials * kept, tail))
    return beyond_rounding(low, share.value), high  # a sliver of one success leaves 1e-300


def _rates(statistic: Statistic, slices: Index) -> list[Share]:
    assert isinstance(statistic.metric, OfTwoRates)
    rates = (rate.of_class(statistic.metric.label) for rate in find_metrics(statistic.metric.rates))
    return [replace(statistic, metric=rate).share.take(slices) for rate in rates]


def _koopman(statistic: Statistic, slices: Index, tail: Tail) -> Limits:
    first, second = (share.effective_counts() for share in _rates(statistic, slices))
    return intervals.koopman(*first, *second, _critical(statistic, slices, tail))


def _newcombe(statistic: Statistic, slices: Index, tail: Tail) -> Limits:
    z = _critical(statistic, slices, tail)
    return intervals.mover_difference(*(share.wilson(z) for share in _rates(statistic, slices)))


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
    delong = intervals.on_logit_scale(
        spread.value, spread.variance, quantile(tail, spread.df), (0, 1)
    )
    positives, negatives = strata.sizes[:, slices]
    z = _critical(statistic, slices, tail)
    newcombe = intervals.newcombe_auc(spread.value, positives, negatives, z)
    return intervals.outer(delong, newcombe)


def _delta(statistic: Statistic, slices: Index, tail: Tail) -> Limits:
    spread, metric = statistic.spread.take(slices), statistic.metric
    centred = spread.value - spread.bias, spread.variance, quantile(tail, spread.df)
    if metric.is_ratio:
        limits = intervals.on_log_scale(*centred)
    else:
        limits = intervals.on_logit_scale(*centred, metric.bounds)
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
    return spread._replace(down=down / intervals.STEP, up=up / intervals.STEP).limits(tail)


def _allowance(statistic: Statistic, slices: Index, tail: Tail) -> Limits:
    return statistic.spread.take(slices).limits(tail)


def _is_proportion(metric: Metric) -> bool:
    return metric.share is not None


def _is_plain(kind: type[Metric]) -> Callable[[Metric, Design], bool]:
    """Whether a metric is of this kind, and not an average of it."""
    return lambda metric, _: isinstance(metric, kind) and not metric.is_averaged


def _has_link(metric: Metric, design: Design) -> bool:
    """Whether it is a label metric that a logit or a logarithm can free from its bounds."""
    is_bounded = metric.is_ratio or np.isfinite(metric.span)
    return bool(
        metric.reads_labels and is_bounded and not (design.is_multilabel and metric.is_averaged)
    )


# fmt: off
METHODS = (
    IntervalMethod(citations.WALD, lambda _, design: design.is_wald, _wald),
    IntervalMethod(citations.CLOPPER_PEARSON,
                   lambda m, design: _is_proportion(m) and design.method == "exact",
                   _clopper_pearson),
    IntervalMethod(citations.KORN_GRAUBARD,
                   lambda m, design: _is_proportion(m) and design.is_clustered, _korn_graubard),
    IntervalMethod(citations.WEIGHTED_WILSON,
                   lambda m, design: _is_proportion(m) and design.is_weighted, _wilson),
    IntervalMethod(citations.WILSON, lambda m, _: _is_proportion(m), _wilson),
    IntervalMethod(citations.KOOPMAN, _is_plain(LikelihoodRatio), _koopman),
    IntervalMethod(citations.WOOLF, _is_plain(OddsRatio), _woolf),
    IntervalMethod(citations.NEWCOMBE, _is_plain(RateDifference), _newcombe),
    IntervalMethod(citations.DELONG_NEWCOMBE, _is_plain(RocAuc), _delong_newcombe),
    IntervalMethod(citations.JACKKNIFE,
                   lambda m, design: _has_link(m, design) and m.is_class_average, _delta),
    IntervalMethod(citations.DELTA, _has_link, _delta),
    IntervalMethod(citations.MEAN_LOSS,
                   lambda m, _: isinstance(m, Loss) and not m.higher_is_better, _mean_loss),
    IntervalMethod(citations.ALLOWANCE, lambda *_: True, _allowance),
)
# fmt: on
