"""A sample: one model's reduced rows, laid over slices, which give any metric."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, blocks, grouped
from polars_clfmetrics.errors import refusal
from polars_clfmetrics.evaluation.classes import Classes, is_binary
from polars_clfmetrics.evaluation.confusion.table import Confusion
from polars_clfmetrics.evaluation.scores import ScoreTable
from polars_clfmetrics.evaluation.units import Slices, Units
from polars_clfmetrics.inference.design import Design
from polars_clfmetrics.inference.estimate import estimates
from polars_clfmetrics.inference.intervals import Estimate
from polars_clfmetrics.inference.statistic import Statistic, statistic_of
from polars_clfmetrics.inputs.columns import Inputs
from polars_clfmetrics.inputs.reduction import Reduction
from polars_clfmetrics.metrics import Metric, find_metrics
from polars_clfmetrics.options import Options
from polars_clfmetrics.reserved import CODE
from polars_clfmetrics.threads import cached_property, in_threads
from polars_clfmetrics.values import exact_values

_VALUES_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class Sample:
    """Arrays over the units line up with the rows of `table`."""

    reduction: Reduction
    # Checked cells or rows. Where there are predictions, it has the codes of `classes`.
    table: pl.DataFrame
    # The same before any were dropped.
    before_drops: pl.DataFrame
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

    def evidence(self, metric: Metric) -> Confusion | ScoreTable:
        """What the metric's value and influence are computed from."""
        return self.scores if metric.reads_scores or self.classes is None else self.confusion

    def denominator(self, metric: Metric) -> Array:
        """How many rows of each slice the metric is over: for recall, the positives."""
        return metric.denominator(self.evidence(metric))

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
    def scores(self) -> ScoreTable:
        scored = self.inputs.scores[self.model]
        return ScoreTable(scored, self.table, self.units, self.reduction.spilled)

    @cached_property
    def design(self) -> Design:
        return design_of(self.inputs)

    def statistic(self, metric: Metric) -> Statistic:
        """The metric in each slice, and how it would vary from sample to sample."""
        return statistic_of(self.evidence(metric), metric, self.design)

    def estimates(self, metrics: Sequence[Metric]) -> dict[Metric, Estimate]:
        """Each metric's value and limits in each slice. NaN stands for undefined."""
        by_metric: dict[Metric, Estimate] = {}
        for group in grouped(metrics, lambda metric: metric.reads_scores).values():
            by_metric |= estimates(self.evidence(group[0]), group, self.design)
        return {metric: by_metric[metric] for metric in metrics}

    @property
    def is_right(self) -> Array:
        """For each unit, whether its prediction is right, exactly as accuracy counts it."""
        return self.confusion.units.for_finest(self.confusion.is_right())

    def shown_classes(self) -> tuple[Array, Array, pl.Series]:
        """For each class that each slice shows: the slice, and its index in the classes given."""
        if self.classes is not None:
            return *self.confusion.shown_classes(), self.classes.values
        scores, size = self.scores.scored, self.slices.size
        indices = np.arange(len(scores.shown))
        ids = np.repeat(np.arange(size), len(indices))
        return ids, np.tile(indices, size), scores.classes[scores.shown]

    def over(self, slices: Slices) -> "Sample":
        """The same rows, sliced another way."""
        return replace(self, slices=slices)

    def take(self, index: Array) -> "Sample":
        slices = replace(self.slices, ids=self.slices.ids[index])
        return replace(self, table=self.table[index], slices=slices)

    def in_blocks(self, width: int, derive: Callable[["Sample"], pl.DataFrame]) -> pl.DataFrame:
        """`derive` a block of slices at a time, for work that takes `width` values in each."""
        slices = self.slices
        parts = blocks(slices.size, max(1, _VALUES_AT_ONCE // max(width, 1)))
        if len(parts) <= 1:
            return derive(self)
        order = np.argsort(slices.ids, kind="stable")
        starts = np.searchsorted(slices.ids[order], np.arange(slices.size + 1))

        def part(block: slice) -> pl.DataFrame:
            rows = self.take(order[starts[block.start] : starts[block.stop]])
            emptied = slices.emptied[
                (slices.emptied >= block.start) & (slices.emptied < block.stop)
            ]
            renumbered = Slices(
                rows.slices.ids - block.start, block.stop - block.start, (), emptied - block.start
            )
            numbers = (pl.col("slice") + block.start).cast(pl.UInt32)
            return derive(rows.over(renumbered)).with_columns(numbers)

        return pl.concat(in_threads(part, parts), rechunk=False)


def design_of(inputs: Inputs) -> Design:
    options = inputs.options
    tail, is_weighted = (
        None if options.confidence is None else options.tail,
        options.weight is not None,
    )
    return Design(tail, options.method, is_weighted, len(inputs.cluster), inputs.labels.multilabel)


def check_listed_average(metrics: Sequence[Metric], sample: Sample) -> None:
    """An average over `labels` can differ only if they leave a class out, which the rows show."""
    classes = sample.classes
    lists_all = classes and len(sample.table) and classes.listed == len(classes.values)
    if lists_all and not sample.inputs.labels.multilabel:
        for metric in metrics:
            metric.check_can_differ()


def check_group_metrics(metrics: Sequence[Metric], inputs: Inputs, method: str) -> None:
    (selection_rate,) = find_metrics("selection_rate")
    for metric in metrics:
        metric.check_is_rate(method)
        if inputs.options.labels is None and not inputs.labels.multilabel:
            metric.check_can_differ()
        if (
            inputs.roles.y_true is None
            and metric.needs_truth
            and not metric.is_same(selection_rate)
        ):
            raise refusal(
                "without {y_true}, the only metrics are 'selection_rate' and, for {y_score}, "
                "'mean_score' and monitor's 'psi'"
            )
