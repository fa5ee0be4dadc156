"""What a page is asked for, its requirements, and the tables that were found for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import polars as pl

from polars_clfmetrics.display.results import slice_names
from polars_clfmetrics.errors import listing, refusal
from polars_clfmetrics.expressions import constants_beside
from polars_clfmetrics.inference.design import Design
from polars_clfmetrics.inputs.conditions import as_condition
from polars_clfmetrics.methods.fairness import Reference
from polars_clfmetrics.methods.monitor import Watch
from polars_clfmetrics.methods.require import SIGNALS, Condition, Verdict
from polars_clfmetrics.metrics import Metric, find_metrics, is_metric, without_bound
from polars_clfmetrics.options import Columns, Options, Scores
from polars_clfmetrics.sources.frames import Origin

Tables: TypeAlias = Mapping[str, pl.DataFrame]
# Where tables go, and the keys that slice them.
Level: TypeAlias = tuple[dict[str, pl.DataFrame], list[str]]


class Checked(NamedTuple):
    verdict: Verdict
    # The name of the table that it was checked on, and whether that was the one for each slice.
    table: str
    is_sliced: bool


@dataclass(frozen=True)
class Requirements:
    conditions: Sequence[Condition]
    where: Condition | None

    def columns(self, *, scores: bool) -> list[str]:
        """The label metrics, or else the score metrics, that they read as columns."""
        read = self._read(*self.conditions)
        stems = [name for name in dict.fromkeys(map(without_bound, read)) if is_metric(name)]
        return [name for name in stems if find_metrics(name)[0].reads_scores == scores]

    def rows(self, *conditions: Condition) -> list[Metric]:
        """The metrics that they name as rows of a table, as in `metric = 'fnr'`."""
        exprs = self._exprs(*(conditions or self.conditions))
        named = [value for expr in exprs for value in constants_beside("metric", expr)]
        known = (name for name in dict.fromkeys(named) if isinstance(name, str) and is_metric(name))
        return [metric for name in known for metric in find_metrics(name)]

    @property
    def reads_alerts(self) -> bool:
        return any(name in SIGNALS for name in self._read(*self.conditions))

    def checks(self, overall: Tables, sliced: Tables) -> list[Checked]:
        return [each for c in self.conditions for each in self._checks(c, overall, sliced)]

    def _checks(self, condition: Condition, overall: Tables, sliced: Tables) -> list[Checked]:
        """A condition is checked on the first table that has its columns, slice by slice."""
        read, named = self._read(condition), self.rows(condition)
        of_scores = named and all(metric.reads_scores for metric in named)
        of_groups = ["score_fairness" if of_scores else "fairness", "disparity"]
        for name in ("summary", "report", "score_summary", *of_groups, "monitor"):
            tables = [
                (found[name], found is sliced) for found in (sliced, overall) if name in found
            ]
            tables = [each for each in tables if {*read} <= {*each[0].columns}]
            if name not in (*of_groups, "monitor"):
                tables = tables[:1]  # but a gap or an alert counts in the whole as well
            if tables:
                return [
                    Checked(Verdict.from_table(t, condition, self.where), name, s)
                    for t, s in tables
                ]
        raise refusal(
            "no table of the report has all of the columns {}; a requirement can "
            "read metrics, `n`, with {groups} the columns of fairness, such as ratio, and with "
            "{time} alert and sustained",
            listing(read),
        )

    def _exprs(self, *conditions: Condition) -> list[pl.Expr]:
        return [as_condition(c) for c in (*conditions, self.where) if c is not None]

    def _read(self, *conditions: Condition) -> list[str]:
        exprs = self._exprs(*conditions)
        return list(dict.fromkeys(name for expr in exprs for name in expr.meta.root_names()))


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
