"""The page's requirements: the metrics that they need, and the tables that they are checked on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import polars as pl

from polars_clfmetrics.errors import listing, refusal
from polars_clfmetrics.expressions import constants_beside
from polars_clfmetrics.inputs.conditions import as_condition
from polars_clfmetrics.methods.require import Condition, Verdict
from polars_clfmetrics.metrics import Metric, find_metrics, is_metric, without_bound

Tables: TypeAlias = Mapping[str, pl.DataFrame]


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
        return "alert" in self._read(*self.conditions)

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
                return [Checked(Verdict.of(t, condition, self.where), name, s) for t, s in tables]
        raise refusal(
            "no table of the report has all of the columns {}; a requirement can "
            "read metrics, `n`, with {groups} the columns of fairness, such as ratio, and with "
            "{time} alert",
            listing(read),
        )

    def _exprs(self, *conditions: Condition) -> list[pl.Expr]:
        return [as_condition(c) for c in (*conditions, self.where) if c is not None]

    def _read(self, *conditions: Condition) -> list[str]:
        exprs = self._exprs(*conditions)
        return list(dict.fromkeys(name for expr in exprs for name in expr.meta.root_names()))
