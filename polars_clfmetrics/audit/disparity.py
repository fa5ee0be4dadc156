"""`disparity`: the widest gap between groups, for each criterion."""

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, divide, sum_by
from polars_clfmetrics.audit.groups import Groups, exact_gap, read_groups
from polars_clfmetrics.audit.rows import long_table
from polars_clfmetrics.metrics import find_metrics
from polars_clfmetrics.options import Columns, Frame, Options
from polars_clfmetrics.tables.estimate import Share, share_of
from polars_clfmetrics.tables.report import from_tallies
from polars_clfmetrics.tables.tally import Tally

# The rates that each criterion wants equal across groups.
CRITERIA = {
    "demographic_parity": ["selection_rate"],
    "equal_opportunity": ["recall"],
    "equalized_odds": ["recall", "fpr"],
    "predictive_parity": ["precision"],
}


def disparity(
    frame: Frame,
    y_true: Columns | None,
    y_pred: Columns,
    groups: Columns,
    min_size: float,
    options: Options,
) -> Frame:
    criteria = {k: v for k, v in CRITERIA.items() if y_true is not None or v == ["selection_rate"]}
    metrics = find_metrics(sorted({name for rates in criteria.values() for name in rates}))
    labels = read_groups(frame, y_true, y_pred, groups, options)
    group_keys = labels.selection.rolled_up
    labels.selection.hidden = group_keys

    def table(tally: Tally) -> pl.DataFrame:
        found = Groups.of(tally, group_keys, min_size)
        shares = {metric.name: share_of(tally, metric) for metric in metrics}
        columns = {
            name: _gaps(found, [shares[r] for r in rates]) for name, rates in criteria.items()
        }
        rows = long_table("criterion", columns)
        # A stratum's keys are those of its first group.
        first = np.searchsorted(found.strata.ids, rows["slice"])
        rows = rows.with_columns(slice=first)
        return rows if found.keys else rows.clear()

    return from_tallies(frame, labels, metrics, table)


def _gaps(groups: Groups, rates: list[Share]) -> dict[str, Array]:
    """The widest difference and the smallest ratio over the rates. Null if any gap is unknown."""
    strata = groups.strata

    def count(mask: Array) -> Array:
        return sum_by(strata.ids, mask.astype(np.int64), strata.size)

    gaps = []
    used = groups.eligible
    for rate in rates:
        value, usable = divide(rate.part, rate.whole), groups.eligible & (rate.whole > 0)
        low, high = groups.best(-value, usable), groups.best(value, usable)
        difference, ratio = exact_gap(rate.take(low), rate.take(high))
        gaps.append(
            np.where(count(usable) < 2, np.nan, [abs(difference), ratio, value[low], value[high]])
        )
        used = used & usable
    differences, ratios, lowest, highest = np.stack(gaps, axis=1)
    widest = (np.argmax(differences, axis=0), np.arange(strata.size))  # NaN counts as widest
    return {
        "difference": differences[widest],
        # A rate that is zero in every group has no ratio, and no gap either.
        "ratio": np.where(np.isnan(differences[widest]), np.nan, np.fmin.reduce(ratios)),
        "lowest": lowest[widest],
        "highest": highest[widest],
        "groups_used": count(used),
        "groups_left_out": count(~used),
    }
