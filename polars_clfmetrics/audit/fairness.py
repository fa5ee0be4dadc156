"""`fairness`: each group beside a reference."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, divide
from polars_clfmetrics.audit.groups import Groups, exact_gap, read_groups
from polars_clfmetrics.audit.rows import bounded, long_table, with_holm
from polars_clfmetrics.counting.columns import KEY
from polars_clfmetrics.counting.slices import Slices
from polars_clfmetrics.errors import InputError, listing
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Columns, Frame, Options
from polars_clfmetrics.stats.intervals import Estimate, around, difference, ratio
from polars_clfmetrics.stats.significance import fisher, interval_p
from polars_clfmetrics.tables.estimate import Share, estimate, refuse_counts, rows_behind, share_of
from polars_clfmetrics.tables.report import from_tallies
from polars_clfmetrics.tables.tally import Tally
from polars_clfmetrics.values import exact_value, exact_values

Reference: TypeAlias = Literal["largest", "highest", "overall"] | Mapping[str, Any]
GROUP_RATES = ("selection_rate", "recall", "fpr", "precision")


def fairness(
    frame: Frame,
    y_true: Columns | None,
    y_pred: Columns,
    groups: Columns,
    reference: Reference,
    min_size: float,
    options: Options,
) -> Frame:
    metrics = options.metrics_or(*(["selection_rate"] if y_true is None else GROUP_RATES))
    refuse_counts(metrics, "fairness")
    if y_true is None and not all(m.is_binary and m.computes("selection_rate") for m in metrics):
        raise InputError("without `y_true`, the only metric is 'selection_rate'")
    labels = read_groups(frame, y_true, y_pred, groups, options)
    group_keys = labels.selection.rolled_up
    names = [key.removeprefix(KEY) for key in group_keys]
    if not isinstance(reference, Mapping):
        if reference not in ("largest", "highest", "overall"):
            raise InputError(
                "`reference` must be one of 'largest', 'highest', 'overall', or map a column to a "
                f"value, as in {{{names[0]!r}: {reference!r}}}"
            )
    elif not reference or reference.keys() - set(names):
        raise InputError(f"`reference` must map columns among {listing(names)} to values")

    def table(tally: Tally) -> pl.DataFrame:
        found = Groups.of(tally, group_keys, min_size)
        estimates = estimate(tally, metrics, options)
        if reference == "overall":
            pooled = Slices(found.strata.ids[tally.slices.ids], found.strata.size)
            other = Tally(tally.cells, pooled, tally.classes)
            others, allowed = estimate(other, metrics, options), found.eligible
        else:
            other, others, allowed = tally, estimates, _allowed(found, reference)

        def columns(metric: Metric) -> dict[str, Array]:
            own, index = estimates[metric.name], found.strata.ids
            if reference != "overall":
                index = found.best(own.value if reference == "highest" else found.rows, allowed)[
                    index
                ]
            shares = None
            if metric.is_proportion:
                shares = share_of(tally, metric), share_of(other, metric).take(index)
            gap, times, p = _against(
                metric, own, others[metric.name].take(index), shares, reference, options
            )
            is_reference = (index == np.arange(len(index))) & (reference != "overall")
            # A reference equals itself, with nothing to test; a stratum may also have none.
            untested = is_reference | (index < 0)
            gaps = bounded("difference", gap) | bounded("ratio", times) | {"p_value": p}
            for name, values in gaps.items():
                blank = index < 0 if name in ("difference", "ratio") else untested
                gaps[name] = np.where(blank, np.nan, values)
            flags = {"is_reference": is_reference, "is_small": found.small}
            return {"n": rows_behind(tally, metric)} | bounded("value", own) | flags | gaps

        return long_table("metric", {metric.name: columns(metric) for metric in metrics})

    return from_tallies(frame, labels, metrics, table, then=with_holm)


def _allowed(groups: Groups, reference: Reference) -> Array:
    """The groups that may be the reference. Of several that match a mapping, the largest is."""
    if not isinstance(reference, Mapping) or not len(groups.rows):
        return groups.eligible
    matches = np.ones(len(groups.rows), bool)
    for key in groups.keys:
        if (name := key.name.removeprefix(KEY)) in reference:
            matches &= np.array([v == exact_value(reference[name]) for v in exact_values(key)])
    if groups.keys and not (matches & groups.eligible).any():
        cause = "is null or under `min_size`" if matches.any() else "does not exist"
        existing = pl.DataFrame(groups.keys).unique(maintain_order=True)
        names = existing.to_series() if existing.width == 1 else existing.rows()
        raise InputError(
            f"the reference group {dict(reference)!r} {cause}; the groups are {listing(names, 50)}"
        )
    allowed: Array = matches & groups.eligible
    return allowed


def _against(
    metric: Metric,
    own: Estimate,
    other: Estimate,
    shares: tuple[Share, Share] | None,
    reference: Reference,
    options: Options,
) -> tuple[Estimate, Estimate, Array]:
    """The difference, the ratio and the p-value."""
    gap, times = difference(own, other), ratio(own, other)
    if shares is None:
        return gap, times, interval_p(gap, options.level)
    mine, theirs = shares
    # A group is part of the overall figure, so it is tested against the other rows.
    rest = theirs.without(mine) if reference == "overall" else theirs
    p = fisher(*mine.rounded(), *rest.rounded())
    if metric.from_share is not None:
        return gap, times, p
    if reference == "overall":
        outside, others = divide(rest.whole, theirs.whole), rest.wilson(options.level)
        gap = Estimate(*(outside * limit for limit in difference(own, others)))
        # group / overall follows from rest / group, which needs a group rate above zero.
        scaled = [divide(np.ones(1), 1 - outside + outside * r) for r in ratio(others, own)]
        low, high = np.where(own.value > 0, [scaled[2], scaled[1]], times[1:])
        times = Estimate(times.value, low, high)
    exact_difference, exact_ratio = exact_gap(mine, theirs)
    return (
        around(exact_difference, *gap[1:], (-1, 1)),
        around(exact_ratio, *times[1:], (0, np.inf)),
        p,
    )
