"""Methods that draw."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_clfmetrics.audit.fairness import Reference
from polars_clfmetrics.counting.group import collected
from polars_clfmetrics.errors import InputError
from polars_clfmetrics.namespace.base import Namespace, explains_refusals
from polars_clfmetrics.options import (
    Column,
    Columns,
    Frame,
    Labels,
    Nulls,
    Options,
    Scores,
    as_list,
)

if TYPE_CHECKING:
    from polars_clfmetrics.display.charts import Plot


class DisplayMethods(Namespace[Frame]):
    @property
    def plot(self) -> "Plot":
        """Altair charts of a result table, as in `table.clf.plot.report()`. Collects."""
        from polars_clfmetrics.display.extra import need

        need("altair")
        from polars_clfmetrics.display.charts import Plot

        return Plot(collected(self._frame))

    @explains_refusals
    def html_report(
        self,
        y_true: Columns,
        y_pred: Columns,
        *,
        y_score: Scores | None = None,
        by: Columns | None = None,
        groups: Columns | None = None,
        features: Columns | None = None,
        require: pl.Expr | str | Sequence[pl.Expr | str] = (),
        require_where: pl.Expr | str | None = None,
        reference: Reference = "largest",
        min_size: float = 0,
        title: str = "Classifier audit",
        path: str | os.PathLike[str] | None = None,
        labels: Labels | None = None,
        positive: Any = None,
        weight: Column | None = None,
        count: Column | None = None,
        nulls: Nulls = "raise",
        confidence: float = 0.95,
        seed: int = 0,
    ) -> str:
        """One HTML page of aggregates and charts, also written to `path` if given. Collects.

        `y_score` adds curves and calibration, `by` slices, `groups` fairness, and `features` a
        search for worst slices. Conditions in `require` that fail lead the page; they do not raise.
        `require_where` selects the rows that they are checked on, as `where` does in `require`.

        >>> df = pl.DataFrame({"y": [0, 1, 1], "p": [0, 1, 0]})
        >>> "Requirements not met" in df.clf.html_report("y", "p", require="accuracy >= 0.9")
        True
        """
        options = Options.pick(locals())
        from polars_clfmetrics.display.findings import Request
        from polars_clfmetrics.display.html import html_report
        from polars_clfmetrics.display.requirements import Requirements

        if require_where is not None and not as_list(require):
            raise InputError("`require_where` chooses the rows for `require`, which is empty")
        requirements = Requirements(as_list(require), require_where)
        request = Request(
            y_true, y_pred, y_score, groups, features, reference, min_size, requirements, options
        )
        return html_report(self._frame, request, title, path)
