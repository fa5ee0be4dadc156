"""The page's requirements: the metrics that they need, and the tables that they are checked on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from polars_clfmetrics.audit.require import Condition, Verdict
from polars_clfmetrics.counting.conditions import as_condition
from polars_clfmetrics.errors import InputError, listing
from polars_clfmetrics.expressions import constants_beside
from polars_clfmetrics.metrics import find_metrics, is_metric, without_bound

Tables = Mapping[str, pl.DataFrame]


@dataclass(frozen=True)
class Requirements:
    conditions: Sequence[Condition]
    where: Condition | None

    def columns(self, *, scores: bool) -> list[str]:
        """The label metrics, or else the score metrics, that they read as columns."""
        read = self._read(*self.conditions)
        stems = [name for name in dict.fromkeys(map(without_bound, read)) if is_metric(name)]
        return [name for name in stems if find_metrics(name)[0].reads_scores == scores]

    def rows(self) -> list[str]:
        """The metrics that they name as rows of `fairness`, as in `metric = 'fnr'`."""
        exprs = self._exprs(*self.conditions)
        named = [value for expr in exprs for value in constants_beside("metric", expr)]
        return [name for name in dict.fromkeys(named) if isinstance(name, str) and is_metric(name)]

    def verdicts(self, overall: Tables, sliced: Tables) -> list[Verdict]:
        return [self._verdict(condition, overall, sliced) for condition in self.conditions]

    def _verdict(self, condition: Condition, overall: Tables, sliced: Tables) -> Verdict:
        """A condition is checked on the first table that has its columns, slice by slice."""
        read = self._read(condition)
        for name in ("summary", "report", "score_summary", "fairness", "disparity"):
            tables = [found[name] for found in (sliced, overall) if name in found]
            tables = [table for table in tables if {*read} <= {*table.columns}]
            if name not in ("fairness", "disparity"):
                tables = tables[:1]  # but a gap between groups counts in the whole as well
            if verdicts := [Verdict.of(table, condition, self.where) for table in tables]:
                return next((verdict for verdict in verdicts if verdict.lines()), verdicts[0])
        raise InputError(
            f"no table of the report has all of the columns {listing(read)}; a requirement can "
            "read metrics, `n`, and with `groups` the columns of fairness, such as ratio"
        )

    def _exprs(self, *conditions: Condition) -> list[pl.Expr]:
        return [as_condition(c) for c in (*conditions, self.where) if c is not None]

    def _read(self, *conditions: Condition) -> list[str]:
        exprs = self._exprs(*conditions)
        return list(dict.fromkeys(name for expr in exprs for name in expr.meta.root_names()))
