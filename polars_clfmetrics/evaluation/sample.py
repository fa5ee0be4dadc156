"""A sample: one model's reduced rows, laid over slices, which give any metric."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, blocks
from polars_clfmetrics.evaluation.classes import Classes, is_binary
from polars_clfmetrics.evaluation.confusion.table import Confusion
from polars_clfmetrics.evaluation.rowwise import Rows
from polars_clfmetrics.evaluation.scores import Scoring
from polars_clfmetrics.evaluation.units import Slices, Units
from polars_clfmetrics.inputs.columns import Inputs
from polars_clfmetrics.inputs.reduction import Reduction
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.metrics.metric import values_of
from polars_clfmetrics.options import Options
from polars_clfmetrics.reserved import CODE
from polars_clfmetrics.threads import cached_property, in_threads
from polars_clfmetrics.values import exact_values

_VALUES_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class Sample:
    reduction: Reduction
    # Checked cells or rows. Where there are predictions, it has the codes of `classes`.
    table: pl.DataFrame
    # The same before any were dropped.
    given: pl.DataFrame
    slices: Slices
    classes: Classes | None
    model: str
    has_every_class: bool = False

    @property
    def inputs(self) -> Inputs:
        return self.reduction.inputs

    @property
    def options(self) -> Options:
        return self.inputs.options

    @cached_property
    def units(self) -> Units:
        return Units.from_table(self.table, self.slices)

    @cached_property
    def rows(self) -> Rows:
        return Rows(self.table, self.units, self.reduction.spilled)

    def evidence(self, metric: Metric) -> Confusion | Scoring:
        """What the metric's value and influence are computed from."""
        return self.scoring if metric.reads_scores or self.classes is None else self.confusion

    def values(self, metrics: Sequence[Metric]) -> dict[Metric, Array]:
        of_scores = [m for m in metrics if m.reads_scores]
        found = self.scoring.values(of_scores) if of_scores else {}
        others = [m for m in metrics if not m.reads_scores]
        return found | (values_of(others, self.evidence(others[0])) if others else {})

    def rows_behind(self, metric: Metric) -> Array:
        """The rows in each slice's denominator: for recall, the positives. Unweighted."""
        if metric.share is None:
            return self.units.rows()
        counts = self.confusion.counts(metric.view, self.confusion.units.n, metric.label)
        return reduce(np.add, (counts[name] for name in metric.share.counted))

    @property
    def has_positive(self) -> bool:
        """Whether the predictions have a positive class: one that is named, or that is obvious."""
        if self.classes is None or self.options.positive is not None:
            return self.classes is not None
        values = self.classes.values
        return not self.inputs.labels.multilabel and is_binary(values.dtype, exact_values(values))

    @cached_property
    def confusion(self) -> Confusion:
        assert self.classes is not None
        truth, pred = (self.table[CODE + role] for role in ("y_true", self.model))
        shown = self.classes, self.options.zero_division, self.has_every_class
        table, inputs = Confusion(self.units, truth, pred, *shown), self.inputs
        has_other_keys = inputs.cluster or inputs.when or len(inputs.roles.models) > 1
        return table.merged() if self.reduction.keeps_rows or has_other_keys else table

    @cached_property
    def scoring(self) -> Scoring:
        columns = self.inputs.scores[self.model]
        return Scoring(self.rows, columns, self.inputs.given(self.model))

    def shown_classes(self) -> tuple[Array, Array, pl.Series]:
        """For each class that each slice shows: the slice, and its place in the classes given."""
        if self.classes is not None:
            return *self.confusion.shown_classes(), self.classes.values
        scores, size = self.scoring.columns, self.slices.size
        places = np.arange(len(scores.shown))
        ids = np.repeat(np.arange(size), len(places))
        return ids, np.tile(places, size), scores.classes[scores.shown]

    def over(self, slices: Slices) -> "Sample":
        """The same rows, sliced another way."""
        return replace(self, slices=slices)

    def take(self, index: Array) -> "Sample":
        slices = replace(self.slices, ids=self.slices.ids[index])
        return replace(self, table=self.table[index], slices=slices)

    def in_runs(self, width: int, derive: Callable[["Sample"], pl.DataFrame]) -> pl.DataFrame:
        """`derive` a run of slices at a time, for work that takes `width` values in each."""
        slices = self.slices
        runs = blocks(slices.size, max(1, _VALUES_AT_ONCE // max(width, 1)))
        if len(runs) <= 1:
            return derive(self)
        order = np.argsort(slices.ids, kind="stable")
        starts = np.searchsorted(slices.ids[order], np.arange(slices.size + 1))

        def part(run: slice) -> pl.DataFrame:
            rows = self.take(order[starts[run.start] : starts[run.stop]])
            emptied = slices.emptied[(slices.emptied >= run.start) & (slices.emptied < run.stop)]
            own = Slices(rows.slices.ids - run.start, run.stop - run.start, (), emptied - run.start)
            numbers = (pl.col("slice") + run.start).cast(pl.UInt32)
            return derive(rows.over(own)).with_columns(numbers)

        return pl.concat(in_threads(part, runs), rechunk=False)
