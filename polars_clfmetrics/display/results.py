"""Reading a result table for display: its kind, its slices' names, and which rows matter most."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_clfmetrics.errors import InputError, printable
from polars_clfmetrics.metrics import find_metrics, is_metric

EVERYTHING = "All rows"

# The columns that mark each method's table, tried in order. The first one follows the keys.
_KINDS = {
    "worst_slices": ["slice", "rest", "p_adjusted"],
    "fairness": ["metric", "is_reference", "ratio"],
    "compare": ["metric", "baseline", "candidate"],
    "disparity": ["criterion", "groups_used"],
    "calibration": ["bin_low", "observed"],
    "curve": ["threshold", "tp", "fp", "fn", "tn"],
    "report": ["label", "support"],
    "counts": ["y_true", "y_pred", "n"],
    "confusion_matrix": ["y_true"],
    "summary": ["n"],
}


@dataclass(frozen=True)
class Result:
    table: pl.DataFrame
    keys: list[str]

    @classmethod
    def of(cls, table: pl.DataFrame, kind: str, needs: Sequence[str] = ()) -> "Result":
        """The table, if the method `kind` made it."""
        columns = table.columns
        marked = [name for name, marks in _KINDS.items() if {*marks} <= {*columns}]
        # A summary sliced by a column named y_true bears the matrix's mark too.
        if kind not in marked or marked[0] not in (kind, "confusion_matrix"):
            found = f"; this looks like the result of {marked[0]}" if marked else ""
            raise InputError(f"this chart draws the table that df.clf.{kind}(...) returns{found}")
        if absent := [name for name in needs if name not in columns]:
            raise InputError(f"this chart needs the column {absent[0]!r}; add it to `metrics`")
        if table.is_empty() and kind != "worst_slices":
            raise InputError("the table has no rows to draw")
        return cls(table, columns[: columns.index(_KINDS[kind][0])])

    def names(self) -> pl.Series:
        return slice_names(self.table.select(pl.selectors.by_name(self.keys)), self.table.height)

    def metrics(self) -> list[str]:
        """The metric columns, without their bounds."""
        rest = self.table.columns[len(self.keys) + 1 :]
        bounds = {f"{name}_{end}" for name in rest for end in ("low", "high")}
        return [name for name in rest if name not in {*bounds, "support"}]

    def estimates(self, name: str) -> dict[str, pl.Series]:
        """`value`, `low` and `high`. Bounds that the table lacks are null."""
        if name not in self.table.columns:
            raise InputError(
                f"the table has no column {name!r}; it has {', '.join(self.metrics())}"
            )
        blank = pl.repeat(None, self.table.height, eager=True)
        ends = {
            end: self.table.get_column(f"{name}_{end}", default=blank) for end in ("low", "high")
        }
        return {
            k: c.cast(pl.Float64).fill_nan(None)
            for k, c in {"value": self.table[name], **ends}.items()
        }


def slice_names(keys: pl.DataFrame, height: int) -> pl.Series:
    """`region = north, tier = 2` for each row. Keys that `margins` rolled up go unsaid."""

    def name(row: dict[str, object]) -> str:
        grouping = row.pop("grouping", None)
        kept = [
            key
            for key in row
            if grouping is None or key == "label" or f" & {key} & " in f" & {grouping} & "
        ]
        parts = (as_text(row[k]) if k == "label" else f"{k} = {as_text(row[k])}" for k in kept)
        return ", ".join(parts) or EVERYTHING

    names = (
        [name(row) for row in keys.iter_rows(named=True)] if keys.width else [EVERYTHING] * height
    )
    return pl.Series("name", names, pl.String)


def as_text(value: object) -> str:
    return "(null)" if value is None else printable(str(value))


def weakness(metric: str) -> pl.Expr:
    """Smallest for the rows that are most surely bad: an interval's kinder end decides."""
    lower_is_better = is_metric(metric) and find_metrics(metric)[0].higher_is_better is False
    return -pl.coalesce("low", "value") if lower_is_better else pl.coalesce("high", "value")


def left_out(most: int, total: int, which: str) -> str:
    return f"Showing the {most} {which}; {total - most:,} more are left out." * (total > most)


def keep(
    data: pl.DataFrame, column: str, most: int, rank: pl.Expr, which: str
) -> tuple[pl.DataFrame, list[str]]:
    """The rows of the `most` values of a column that rank lowest, and a note if any are cut."""
    ranks = data.group_by(column, maintain_order=True).agg(rank.alias("rank:"))
    if ranks.height <= most:
        return data, []
    kept = ranks.sort("rank:", nulls_last=True, maintain_order=True).head(most)
    note = left_out(most, ranks.height, which)
    return data.join(kept, on=column, how="semi", maintain_order="left"), [note]
