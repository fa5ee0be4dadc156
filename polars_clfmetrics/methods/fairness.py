"""`fairness`: each group beside a reference."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.errors import Example, Message, listing, refusal
from polars_clfmetrics.evaluation.driver import run
from polars_clfmetrics.evaluation.plans import for_metrics
from polars_clfmetrics.evaluation.sample import Sample
from polars_clfmetrics.evaluation.slices import Slices
from polars_clfmetrics.inference.contrast import Contrast
from polars_clfmetrics.inference.estimate import estimate
from polars_clfmetrics.inference.extremes import against_highest
from polars_clfmetrics.inference.statistic import Statistic
from polars_clfmetrics.inputs.columns import Roles
from polars_clfmetrics.methods.each_class import EachClass
from polars_clfmetrics.methods.groups import Groups, check_group_metrics, check_listed_average
from polars_clfmetrics.methods.layout import bounded, long_table, with_holm
from polars_clfmetrics.methods.summary import asked_or
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Options, Out
from polars_clfmetrics.reserved import KEY
from polars_clfmetrics.sources.frames import Source
from polars_clfmetrics.values import exact_value, exact_values

Reference: TypeAlias = Literal["largest", "highest", "overall"] | Mapping[str, Any]
GROUP_RATES = ("selection_rate", "recall", "fpr", "precision")


def fairness(
    source: Source[Out], roles: Roles, reference: Reference, min_size: float, options: Options
) -> Out:
    inputs = source.describe(roles, options)
    metrics = asked_or(inputs, ["selection_rate"] if roles.y_true is None else GROUP_RATES)
    check_group_metrics(metrics, inputs, "fairness")
    _check_reference(reference, [key.removeprefix(KEY) for key in inputs.groups.names])
    each_class = EachClass.of(metrics, inputs)

    def table(sample: Sample) -> pl.DataFrame:
        check_listed_average(metrics, sample)
        groups = Groups.of(sample, min_size)
        pooled = sample.over(Slices(groups.strata.ids[sample.slices.ids], groups.strata.size))
        allowed = _allowed(groups, reference)

        def columns(metric: Metric) -> dict[str, Array]:
            own, overall = Statistic.of(sample, metric), Statistic.of(pooled, metric)
            gaps = _gaps(own, overall, groups, allowed, reference, options.tail)
            return (
                {"n": sample.rows_behind(metric)}
                | bounded("value", estimate(own, options.tail))
                | gaps
            )

        def rows(metrics: Sequence[Metric]) -> pl.DataFrame:
            return long_table("metric", {metric.name: columns(metric) for metric in metrics})

        if each_class.is_needed(sample, is_lazy=source.is_lazy):
            return each_class.table(rows, pooled, groups.strata)
        return rows(metrics)

    return run(source, inputs, partial(for_metrics, each_class.planned()), table, finish=with_holm)


def _gaps(
    own: Statistic,
    overall: Statistic,
    groups: Groups,
    allowed: Array,
    reference: Reference,
    tail: float,
) -> dict[str, Array]:
    partner, every = groups.strata.ids, np.arange(len(groups.rows))
    if reference == "overall":
        found = Contrast(own, every, overall, partner, is_part=True)
        is_reference = np.zeros(len(partner), bool)
    else:
        merit = own.value if reference == "highest" else groups.rows
        partner = groups.strata.best(merit, allowed)[partner]
        found, is_reference = Contrast(own, every, own, partner), partner == every
    if reference == "highest":
        difference, ratio, p = against_highest(found, groups.strata, allowed, tail)
    else:
        difference, ratio, p = found.estimate(tail), found.ratio(tail), found.p_value()
    gaps = bounded("difference", difference) | bounded("ratio", ratio) | {"p_value": p}
    # A group that is alone in its stratum has no gap, and so passes no gate on one.
    strata, is_peer = groups.strata, groups.named & ~np.isnan(own.value)
    is_alone = np.bincount(strata.ids, is_peer, strata.size)[strata.ids] - is_peer < 1
    lacks_gap = (partner < 0) | (is_alone & bool(groups.keys))
    for name, values in gaps.items():
        # A reference equals itself, with nothing to test.
        is_blank = lacks_gap | (is_reference & (name not in ("difference", "ratio")))
        gaps[name] = np.where(is_blank, np.nan, values)
    return {"is_reference": is_reference, "is_small": groups.small} | gaps


def _check_reference(reference: Reference, names: Sequence[str]) -> None:
    if isinstance(reference, Mapping):
        if not reference or reference.keys() - set(names):
            raise refusal("{reference} must map columns among {} to values", listing(names))
    elif reference not in ("largest", "highest", "overall"):
        raise refusal(
            "{reference} must be one of 'largest', 'highest', 'overall', or map a column to a "
            "value, as in {}",
            Example(repr({names[0]: reference}), f"{names[0]}={reference}"),
        )


def _allowed(groups: Groups, reference: Reference) -> Array:
    """The groups that may be the reference. Of several that match a mapping, the largest is."""
    if not isinstance(reference, Mapping) or not len(groups.rows):
        return groups.eligible
    matches = np.ones(len(groups.rows), bool)
    for key in groups.keys:
        if (name := key.name.removeprefix(KEY)) in reference:
            matches &= np.array([v == exact_value(reference[name]) for v in exact_values(key)])
    if groups.keys and not (matches & groups.eligible).any():
        cause = Message("is null or under {min_size}" if matches.any() else "does not exist")
        existing = pl.DataFrame(groups.keys).unique(maintain_order=True)
        names = existing.to_series() if existing.width == 1 else existing.rows()
        fault = "the reference group {!r} {}; the groups are {}"
        raise refusal(fault, dict(reference), cause, listing(names, 50))
    allowed: Array = matches & groups.eligible
    return allowed
