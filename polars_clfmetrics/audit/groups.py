"""What `fairness` and `disparity` share: groups within strata, and which of them count."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, divide, sum_by
from polars_clfmetrics.counting.columns import Selection
from polars_clfmetrics.counting.labels import LabelColumns
from polars_clfmetrics.counting.slices import Slices
from polars_clfmetrics.errors import InputError
from polars_clfmetrics.options import Columns, Frame, Options, as_list, least_rows
from polars_clfmetrics.tables.estimate import Share
from polars_clfmetrics.tables.tally import Tally


def read_groups(
    frame: Frame, y_true: Columns | None, y_pred: Columns, groups: Columns, options: Options
) -> LabelColumns:
    """Labels, sliced by the strata in `by` and then by the groups, which `margins` rolls up."""
    selection = Selection.start(frame, options, groups=as_list(groups))
    if y_true is not None:
        return LabelColumns.add(selection, {"y_true": y_true, "y_pred": y_pred})
    if options.nulls == "wrong":
        raise InputError('nulls="wrong" needs `y_true`; without it, pass nulls="drop"')
    # Selection rates ignore the truth, so the prediction can stand in for it.
    labels = LabelColumns.add(selection, {"y_true": y_pred, "y_pred": y_pred})
    selection.subjects["y_true"] = selection.subjects["y_pred"]
    return labels


@dataclass(frozen=True)
class Groups:
    """The slices of a tally, seen as groups. `strata.ids` gives each group's stratum."""

    keys: list[pl.Series]
    strata: Slices
    rows: Array
    small: Array
    # Not small, empty or null, and so fit to be a reference or to set a gap.
    eligible: Array

    @classmethod
    def of(cls, tally: Tally, group_keys: Sequence[str], min_size: float) -> "Groups":
        rows = tally.total(tally.n)
        table = pl.DataFrame([pl.Series("rows", rows), *tally.slices.keys])
        strata = Slices.of(table, [name for name in table.columns[1:] if name not in group_keys])
        keys = [key for key in tally.slices.keys if key.name in group_keys]
        small = rows < least_rows(min_size, sum_by(strata.ids, rows, strata.size))[strata.ids]
        eligible = ~small & (rows > 0)
        for key in keys:
            eligible &= (
                (key.fill_nan(None) if key.dtype.is_float() else key).is_not_null().to_numpy()
            )
        return cls(keys, strata, rows, small, eligible)

    def best(self, score: Array, among: Array) -> Array:
        """For each stratum, the first group with the highest score; -1 if there is none."""
        candidates = np.flatnonzero(among & ~np.isnan(score))
        ranked = candidates[np.lexsort((-score[candidates], self.strata.ids[candidates]))]
        strata, first = np.unique(self.strata.ids[ranked], return_index=True)
        best = np.full(self.strata.size, -1)
        best[strata] = ranked[first]
        return best


def exact_gap(a: Share, b: Share) -> tuple[Array, Array]:
    """a − b and a / b, cross-multiplied so that 60 in 100 against 75 in 100 is exactly 0.8."""
    left, right = a.part * b.whole, b.part * a.whole
    return divide(left - right, a.whole * b.whole), np.where(right > 0, divide(left, right), np.nan)
