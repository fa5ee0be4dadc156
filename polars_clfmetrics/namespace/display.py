"""Methods that draw."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_clfmetrics.errors import InputError, need, refusal
from polars_clfmetrics.inference.estimate import Inference
from polars_clfmetrics.methods.fairness import Reference
from polars_clfmetrics.methods.monitor import Watch
from polars_clfmetrics.methods.windows import Duration, Time
from polars_clfmetrics.namespace.base import AnyFrame, Namespace, public
from polars_clfmetrics.options import Column, Columns, Labels, Nulls, Options, Scores, as_list
from polars_clfmetrics.sources.frames import collected

if TYPE_CHECKING:
    from polars_clfmetrics.display.charts.plot import Plot


class DisplayMethods(Namespace[AnyFrame]):
    @property
    def plot(self) -> Plot:
        """Altair charts of a result table, as in `table.clf.plot.report()`. Collects."""
        need("altair")
        from polars_clfmetrics.display.charts.plot import Plot

        return Plot(collected(self._source.rows()))

    @public
    def html_report(
        self,
        y_true: Columns | None,
        y_pred: Columns,
        *,
        y_score: Scores | None = None,
        by: Columns | None = None,
        groups: Columns | None = None,
        features: Columns | None = None,
        time: Column | None = None,
        every: Duration | None = None,
        reference_period: tuple[Time, Time] | None = None,
        require: pl.Expr | str | Sequence[pl.Expr | str] = (),
        require_where: pl.Expr | str | None = None,
        reference: Reference | None = None,
        min_size: float = 0,
        title: str = "Classifier audit",
        notes: str | Sequence[str] = (),
        path: str | os.PathLike[str] | None = None,
        labels: Labels | None = None,
        positive: Any = None,
        weight: Column | None = None,
        count: Column | None = None,
        nulls: Nulls = "raise",
        confidence: float = 0.95,
        cluster: Columns | None = None,
        method: Inference = "auto",
    ) -> str:
        """One HTML page for a reviewer, also written to `path` if given. Collects.

        It says whether the requirements were met, what was audited and what is worst, and then
        gives every table. Conditions in `require` that fail lead the page; they do not raise.
        `require_where` selects the rows that they are checked on, as `where` does in `require`.

        `y_score` adds curves and calibration, `by` slices, `groups` fairness, and `features` a
        search for worst slices. `time`, with `every` and `reference_period`, adds alerts.
        `notes` are paragraphs of your own. With `y_true=None` it audits selection rates alone.
        `reference` is by default the largest group, or for selections the highest.

        >>> df = pl.DataFrame({"y": [0, 1, 1], "p": [0, 1, 0]})
        >>> "Requirements not met" in df.clf.html_report("y", "p", require="accuracy >= 0.9")
        True
        """
        options = Options.from_arguments(locals())
        from polars_clfmetrics.display.page.findings import html_report
        from polars_clfmetrics.display.page.request import Request, Requirements

        if require_where is not None and not as_list(require):
            raise InputError("`require_where` chooses the rows for `require`, which is empty")
        requirements = Requirements(as_list(require), require_where)
        watch = None
        if time is not None and every is not None and reference_period is not None:
            watch = Watch(time, every, None, reference_period)
        elif any(each is not None for each in (time, every, reference_period)):
            raise refusal("{time}, {every} and {reference_period} go together; give all three")
        if groups is None and (reference is not None or min_size):
            raise refusal("{reference} and {min_size} are for {groups}, and none is given")
        if reference is None:
            reference = "highest" if y_true is None else "largest"
        paragraphs = [notes] if isinstance(notes, str) else [*notes]
        request = Request(
            y_true, y_pred, y_score, groups, features, watch, reference, min_size, requirements,
            options, title, paragraphs,
        )  # fmt: skip
        return html_report(self._source.eager(), request, path)
