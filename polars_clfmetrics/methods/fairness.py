"""`fairness` and `disparity`: each group beside a reference, and the widest gap between groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, sum_by
from polars_clfmetrics.errors import Example, Message, listing, refusal
from polars_clfmetrics.evaluation.units import Slices
from polars_clfmetrics.inference.difference import Contrast
from polars_clfmetrics.inference.estimate import estimate
from polars_clfmetrics.inference.intervals import Estimate
from polars_clfmetrics.inference.selection import against_highest, widest_gap
from polars_clfmetrics.inference.statistic import Statistic
from polars_clfmetrics.inputs.columns import Roles
from polars_clfmetrics.methods.each_class import EachClass
from polars_clfmetrics.methods.summary import asked_or
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Options, least_rows
from polars_clfmetrics.pipeline.driver import run
from polars_clfmetrics.pipeline.plans import for_metrics
from polars_clfmetrics.pipeline.sample import Sample, check_group_metrics, check_listed_average
from polars_clfmetrics.pipeline.tables import bounded, long_table, with_holm
from polars_clfmetrics.reserved import KEY
from polars_clfmetrics.sources.frames import Out, Source
from polars_clfmetrics.values import exact_value, exact_values

Reference: TypeAlias = Literal["largest", "highest", "overall"] | Mapping[str, Any]
GROUP_RATES = ("selection_rate", "recall", "fpr", "precision")
_ENDS = ("lowest_group", "highest_group")
# The rates that each criterion wants equal across groups.
CRITERIA = {
    "demographic_parity": ["selection_rate"],
    "equal_opportunity": ["recall"],
    "equalized_odds": ["recall", "fpr"],
    "predictive_parity": ["precision"],
}


@dataclass(frozen=True)
class Groups:
    """The slices of a sample, seen as groups. `strata.ids` gives each group's stratum."""

    keys: list[pl.Series]
    strata: Slices
    rows: Array
    small: Array
    # Without a null key. The rows that lack one may belong to any of the other groups.
    named: Array
    # Named, and not small or empty, and so fit to be a reference or to set a gap.
    eligible: Array

    @classmethod
    def from_sample(cls, sample: Sample, min_size: float) -> "Groups":
        rows, group_keys = sample.units.rows(), sample.inputs.groups.names
        table = pl.DataFrame([pl.Series("rows", rows), *sample.slices.keys])
        strata = Slices.by_keys(
            table, [name for name in table.columns[1:] if name not in group_keys]
        )
        keys = [key for key in sample.slices.keys if key.name in group_keys]
        small = rows < least_rows(min_size, sum_by(strata.ids, rows, strata.size))[strata.ids]
        named = np.ones(len(rows), bool)
        for key in keys:
            named &= (key.fill_nan(None) if key.dtype.is_float() else key).is_not_null().to_numpy()
        return cls(keys, strata, rows, small, named, named & ~small & (rows > 0))


def fairness(
    source: Source[Out], roles: Roles, reference: Reference, min_size: float, options: Options
) -> Out:
    inputs = source.describe(roles, options)
    metrics = asked_or(inputs, ["selection_rate"] if roles.y_true is None else GROUP_RATES)
    check_group_metrics(metrics, inputs, "fairness")
    _check_reference(reference, [key.removeprefix(KEY) for key in inputs.groups.names])
    each_class = EachClass.from_metrics(metrics, inputs)

    def table(sample: Sample) -> pl.DataFrame:
        check_listed_average(metrics, sample)
        groups = Groups.from_sample(sample, min_size)
        pooled = sample.over(Slices(groups.strata.ids[sample.slices.ids], groups.strata.size))
        allowed = _allowed(groups, reference)

        def columns(metric: Metric) -> dict[str, Array]:
            by_group, overall = sample.statistic(metric), pooled.statistic(metric)
            gaps = _gaps(by_group, overall, groups, allowed, reference, options.tail)
            return (
                {"n": sample.denominator(metric)}
                | bounded("value", estimate(by_group, options.tail))
                | gaps
            )

        def rows(metrics: Sequence[Metric]) -> pl.DataFrame:
            return long_table("metric", {metric.name: columns(metric) for metric in metrics})

        if each_class.is_needed(sample, is_lazy=source.is_lazy):
            return each_class.table(rows, pooled, groups.strata)
        return rows(metrics)

    return run(source, inputs, partial(for_metrics, each_class.planned()), table, finish=with_holm)


def _gaps(
    by_group: Statistic,
    overall: Statistic,
    groups: Groups,
    allowed: Array,
    reference: Reference,
    tail: float,
) -> dict[str, Array]:
    partner, every = groups.strata.ids, np.arange(len(groups.rows))
    if reference == "overall":
        contrast = Contrast(by_group, every, overall, partner, is_part=True)
        is_reference = np.zeros(len(partner), bool)
    else:
        merit = by_group.value if reference == "highest" else groups.rows
        partner = groups.strata.best(merit, allowed)[partner]
        contrast, is_reference = Contrast(by_group, every, by_group, partner), partner == every
    if reference == "highest":
        difference, ratio, p = against_highest(contrast, groups.strata, allowed, tail)
    else:
        difference, ratio, p = contrast.estimate(tail), contrast.ratio(tail), contrast.p_value()
    gaps = bounded("difference", difference) | bounded("ratio", ratio) | {"p_value": p}
    # A group that is alone in its stratum has no gap, and so passes no gate on one.
    strata, is_peer = groups.strata, groups.named & ~np.isnan(by_group.value)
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


def disparity(source: Source[Out], roles: Roles, min_size: float, options: Options) -> Out:
    if options.count is not None and options.cluster is None and options.method == "auto":
        # Weighted counts without their squares still have gaps, though no intervals.
        plain = replace(options, confidence=None)
        stored = source.describe(replace(roles, keeps_squares=True), plain).weights
        options = options if stored.allows_intervals else plain
    inputs = source.describe(roles, options)
    criteria = {"demographic_parity": ["selection_rate"]} if roles.y_true is None else CRITERIA
    metrics = asked_or(inputs, sorted({name for names in criteria.values() for name in names}))
    if options.metrics is not None or not inputs.labels.predictions:
        criteria = {metric.name: [metric.name] for metric in metrics}
    check_group_metrics(metrics, inputs, "disparity")
    tail = None if options.confidence is None else options.tail

    def table(sample: Sample) -> pl.DataFrame:
        check_listed_average(metrics, sample)
        groups = Groups.from_sample(sample, min_size)
        statistics = {m.name: sample.statistic(m) for m in metrics}
        columns = {
            criterion: _widest_gaps(groups, [statistics[name] for name in names], tail)
            for criterion, names in criteria.items()
        }
        rows, names = long_table("criterion", columns), _group_names(groups)
        rows = rows.with_columns(
            *(names[rows[end].cast(pl.UInt32)].alias(end) for end in _ENDS),
            # A stratum's keys are those of its first group.
            slice=np.searchsorted(groups.strata.ids, rows["slice"]),
        )
        return rows if groups.keys else rows.clear()

    return run(source, inputs, partial(for_metrics, metrics), table, across_groups=True)


def _widest_gaps(
    groups: Groups, rates: Sequence[Statistic], tail: float | None
) -> dict[str, Array]:
    """The widest difference and the smallest ratio over the rates. Null if any gap is unknown."""
    strata = groups.strata
    usable = [groups.eligible & ~np.isnan(rate.value) for rate in rates]
    gaps = [widest_gap(r, strata, u, tail, len(rates)) for r, u in zip(rates, usable, strict=True)]
    # Each is shaped (value or limit, rate, stratum).
    differences = np.stack([gap.difference for gap in gaps], axis=1)
    ratios = np.stack([gap.ratio for gap in gaps], axis=1)
    difference = Estimate(*differences.max(axis=1))
    # A rate that is zero in every group has no ratio, and no gap either.
    least = np.where(np.isnan(ratios[0]), np.inf, ratios).min(axis=1)
    ratio = Estimate(*np.where(np.isnan(difference) | np.isinf(least), np.nan, least))

    def of_widest(values: Sequence[Array]) -> Array:
        picked = np.array(values)[differences[0].argmax(axis=0), np.arange(strata.size)]
        return np.where(np.isnan(difference.value), np.nan, picked)

    pairs = list(zip(rates, gaps, strict=True))
    used = sum_by(strata.ids, np.all(usable, axis=0).astype(np.int64), strata.size)
    return {
        "difference": difference.value,
        "ratio": ratio.value,
        "lowest": of_widest([rate.value[gap.lowest] for rate, gap in pairs]),
        "highest": of_widest([rate.value[gap.highest] for rate, gap in pairs]),
        "groups_used": used,
        "groups_left_out": strata.sizes() - used,
        "lowest_group": of_widest([gap.lowest for gap in gaps]),
        "highest_group": of_widest([gap.highest for gap in gaps]),
        "difference_low": difference.low,
        "difference_high": difference.high,
        "ratio_low": ratio.low,
        "ratio_high": ratio.high,
    }


def _group_names(groups: Groups) -> pl.Series:
    """As text, such as `Asian & Female`, since `margins` mixes groups of different columns."""
    values = [exact_values(key) for key in groups.keys]
    names = [" & ".join(str(key[index]) for key in values) for index in range(len(groups.rows))]
    return pl.Series(names, dtype=pl.String)
