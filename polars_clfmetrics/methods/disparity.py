"""`disparity`: the widest gap between groups, for each criterion."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, sum_by
from polars_clfmetrics.inference.intervals import Estimate
from polars_clfmetrics.inference.selection import widest_gap
from polars_clfmetrics.inference.statistic import Statistic
from polars_clfmetrics.inputs.columns import Roles
from polars_clfmetrics.methods.groups import Groups, check_group_metrics, check_listed_average
from polars_clfmetrics.methods.summary import asked_or
from polars_clfmetrics.options import Options
from polars_clfmetrics.pipeline.driver import run
from polars_clfmetrics.pipeline.plans import for_metrics
from polars_clfmetrics.pipeline.sample import Sample
from polars_clfmetrics.pipeline.tables import long_table
from polars_clfmetrics.sources.frames import Out, Source
from polars_clfmetrics.values import exact_values

_ENDS = ("lowest_group", "highest_group")
# The rates that each criterion wants equal across groups.
CRITERIA = {
    "demographic_parity": ["selection_rate"],
    "equal_opportunity": ["recall"],
    "equalized_odds": ["recall", "fpr"],
    "predictive_parity": ["precision"],
}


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
        groups = Groups.of(sample, min_size)
        statistics = {m.name: sample.statistic(m) for m in metrics}
        columns = {
            criterion: _gaps(groups, [statistics[name] for name in names], tail)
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


def _gaps(groups: Groups, rates: Sequence[Statistic], tail: float | None) -> dict[str, Array]:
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
    names = [" & ".join(str(key[place]) for key in values) for place in range(len(groups.rows))]
    return pl.Series(names, dtype=pl.String)
