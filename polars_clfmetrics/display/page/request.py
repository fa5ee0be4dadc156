"""What a page is asked for, and the tables that were found for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import polars as pl

from polars_clfmetrics.display.page.requirements import Checked, Requirements
from polars_clfmetrics.display.results import slice_names
from polars_clfmetrics.inference.design import Design
from polars_clfmetrics.methods.fairness import Reference
from polars_clfmetrics.methods.monitor import Watch
from polars_clfmetrics.options import Columns, Options, Scores
from polars_clfmetrics.sources.frames import Origin

# Where tables go, and the keys that slice them.
Level: TypeAlias = tuple[dict[str, pl.DataFrame], list[str]]


@dataclass(frozen=True)
class Request:
    y_true: Columns | None
    y_pred: Columns
    y_score: Scores | None
    groups: Columns | None
    features: Columns | None
    watch: Watch | None
    reference: Reference
    min_size: float
    requirements: Requirements
    options: Options
    title: str
    notes: Sequence[str]


@dataclass
class Findings:
    request: Request
    origin: Origin
    rows: int
    # The names of the columns of `by`, and of `groups`.
    keys: list[str]
    groups: list[str]
    # Those of the request, with the positive class if it is obvious.
    options: Options
    design: Design
    # Tables over all rows, and the same for each slice. Most have the name of their method.
    overall: dict[str, pl.DataFrame] = field(default_factory=dict)
    sliced: dict[str, pl.DataFrame] = field(default_factory=dict)
    # A table of calibration for each column of `groups`.
    calibrations: dict[str, pl.DataFrame] = field(default_factory=dict)
    # The metric whose change `explain_change` has split.
    changed: str = ""
    checks: list[Checked] = field(default_factory=list)

    @property
    def has_truth(self) -> bool:
        return self.request.y_true is not None

    def levels(self) -> list[Level]:
        return [(self.overall, []), *([(self.sliced, self.keys)] if self.keys else [])]

    def group_levels(self) -> list[Level]:
        """Groups are compared within slices only for requirements. A slice cannot split itself."""
        strata = [key for key in self.keys if key not in self.groups]
        is_gated = strata and self.request.requirements.conditions
        return [(self.overall, []), *([(self.sliced, strata)] if is_gated else [])]

    def without_whole(self, table: pl.DataFrame) -> pl.DataFrame:
        """Crossed groups are rolled up, and the last roll-up leaves nothing to compare."""
        return table.filter(pl.col("grouping") != "(all)") if len(self.groups) > 1 else table

    def keys_of(self, table: pl.DataFrame) -> list[str]:
        return [name for name in table.columns if name in (*self.keys, *self.groups, "grouping")]

    def names(self, table: pl.DataFrame) -> pl.Series:
        """The slice or the group of each row."""
        return slice_names(table.select(pl.selectors.by_name(self.keys_of(table))), table.height)
