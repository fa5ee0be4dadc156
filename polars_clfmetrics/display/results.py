"""Reading a result table for display: its kind, its slices' names, and which rows matter most."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_clfmetrics.display.text import as_text, without_midnights
from polars_clfmetrics.errors import InputError
from polars_clfmetrics.methods.counts import MISSING, OTHER
from polars_clfmetrics.methods.require_scope import ROW_NAMES, is_measure
from polars_clfmetrics.metrics import find_metrics, is_metric
from polars_clfmetrics.values import exact_values

EVERYTHING = "All rows"

# The columns that mark each method's table, tried in order.
_KINDS = {
    "leaderboard": ["metric", "model", "could_be_best"],
    "monitor": ["window", "metric", "alert"],
    "explain_change": ["feature", "value", "mix", "within"],
    "worst_slices": ["slice", "rest", "p_adjusted"],
    "fairness": ["metric", "is_reference", "ratio"],
    "compare": ["metric", "baseline", "candidate"],
    "disparity": ["criterion", "groups_used"],
    "calibration": ["bin_low", "bin_high", "observed"],
    "curve": ["threshold", "tp", "fp", "fn", "tn"],
    "report": ["label", "support"],
    "counts": ["y_true", "y_pred", "n"],
    "confusion_matrix": ["y_true"],
    "summary": ["n"],
}


@dataclass(frozen=True)
class Result:
    """A table, and which of its columns are keys. They may stand anywhere, as after `concat`."""

    table: pl.DataFrame
    keys: list[str]

    @classmethod
    def of(
        cls, table: pl.DataFrame, kind: str, needs: Sequence[str] = (), metric: str | None = None
    ) -> "Result":
        """The table, if the method `kind` made it. `metric` is a column known to be one."""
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
        return cls(table, [key for key in _keys(table, kind, metric) if key not in needs])

    def names(self) -> pl.Series:
        return slice_names(self.table.select(pl.selectors.by_name(self.keys)), self.table.height)

    def metrics(self) -> list[str]:
        """The metric columns, without their bounds."""
        others = {*self.keys, "n", "label", "support"}
        rest = [name for name in self.table.columns if name not in others]
        bounds = {f"{name}_{end}" for name in rest for end in ("low", "high")}
        return [name for name in rest if name not in bounds]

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


def _keys(table: pl.DataFrame, kind: str, metric: str | None) -> list[str]:
    own = {*_KINDS[kind], metric}
    if kind == "confusion_matrix":
        own |= {MISSING, OTHER, *map(str, exact_values(table["y_true"].unique()))}
    else:
        bounded = [name for name in table.columns if f"{name}_low" in table.columns]
        own |= {name + end for name in bounded for end in ("", "_low", "_high")}
        own |= {name for name, dtype in table.schema.items() if is_measure(name, dtype)}
    keys = [name for name in table.columns if name not in own]
    rows = [name for name in _KINDS[kind] if name in (*ROW_NAMES, "value")]

    def tells_apart(names: Sequence[str]) -> bool:
        return (table.select(*names, *rows).n_unique() if names or rows else 1) == table.height

    def may_be_measure(column: pl.Series) -> bool:
        if kind == "confusion_matrix":  # a class that none of these rows has
            return column.dtype.is_numeric() and (column.n_unique() > 1 or not column.sum())
        return kind in ("report", "summary", "curve") and column.dtype.is_float()  # a user's metric

    # A method puts its keys first. A column that was added is a key unless it could be a measure
    # and the rows can be told apart without it.
    first = table.columns[: min(map(table.columns.index, _KINDS[kind]))]
    plain = [name for name in keys if name in first or not may_be_measure(table[name])]
    if plain != keys and tells_apart(plain):
        return plain
    if table.height and kind not in ("calibration", "curve") and not tells_apart(keys):
        keys = [name for name in table.columns if name in (*first, *keys)]  # as one named `rank`
    # Tied scores give bins one edge, and a curve has too many rows to check.
    if kind not in ("calibration", "curve") and table.height and not tells_apart(keys):
        raise InputError(
            "some rows of the table have the same keys, so a chart could not tell them apart; "
            "add a column that does, such as the model's name"
        )
    return keys


def slice_names(keys: pl.DataFrame, height: int) -> pl.Series:
    """`region = north, tier = 2` for each row. Keys that `margins` rolled up go unsaid."""
    groupings = _groupings(keys)

    def name(row: dict[str, object]) -> str:
        kept = groupings[row.pop("grouping")] if groupings else row.keys()
        said = (key for key, value in row.items() if key in kept or value is not None)
        parts = (as_text(row[k]) if k == "label" else f"{k} = {as_text(row[k])}" for k in said)
        return ", ".join(parts) or EVERYTHING

    if not keys.width:
        return pl.repeat(EVERYTHING, height, eager=True).alias("name")
    # A table has many rows for each slice, so only the first of each run is named.
    run = keys.select(pl.struct(pl.all()).rle_id()).to_series()
    firsts = keys.filter(run.is_first_distinct())
    rows = zip(*(exact_values(without_midnights(key)) for key in firsts), strict=True)
    names = [name(dict(zip(keys.columns, row, strict=True))) for row in rows]
    return pl.Series("name", names, pl.String).gather(run)


def _groupings(keys: pl.DataFrame) -> dict[object, set[str]]:
    """The keys that each value of `grouping` keeps. Nothing if the column is not from `margins`."""
    if keys.schema.get("grouping") != pl.String:
        return {}
    groupings: dict[object, set[str]] = {}
    for grouping in keys["grouping"].unique():
        kept = [key for key in keys.columns if f" & {key} & " in f" & {grouping} & "]
        if grouping != "(all)" and len(" & ".join(kept)) != len(grouping or "-"):
            return {}
        groupings[grouping] = {*kept}
    return groupings


def weakness(metric: str) -> pl.Expr:
    """Smallest for the rows that are most surely bad: an interval's kinder end decides."""
    lower_is_better = is_metric(metric) and find_metrics(metric)[0].sign < 0
    return -pl.coalesce("low", "value") if lower_is_better else pl.coalesce("high", "value")


def left_out(most: int, total: int, which: str) -> str:
    if total <= most:
        return ""
    return f"Showing the {most} {which}; {total - most:,} more are left out."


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
