"""Auditing each class against the rest, where metrics need a positive class and there is none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from polars_clfmetrics.errors import Message, check_limit, listing, refusal
from polars_clfmetrics.evaluation.classes import is_binary
from polars_clfmetrics.evaluation.units import Slices
from polars_clfmetrics.inputs.columns import Inputs
from polars_clfmetrics.metrics import Metric, find_metrics
from polars_clfmetrics.pipeline.sample import Sample
from polars_clfmetrics.pipeline.tables import by_slice
from polars_clfmetrics.values import exact_values

MOST_CLASSES = 2_000


@dataclass(frozen=True)
class EachClass:
    inputs: Inputs
    # The metrics that lack a class, and the others.
    bare: Sequence[Metric]
    others: Sequence[Metric]
    # The classes that are known before any row is read.
    named: Sequence[Any]

    @classmethod
    def from_metrics(cls, metrics: Sequence[Metric], inputs: Inputs) -> "EachClass":
        available = inputs.available("y_pred")
        has_positive = inputs.options.positive is not None or (
            available.scores and not available.class_scores
        )
        bare = [
            m for m in metrics if m.is_for_one_class and not m.takes_whole_rows(available.scores)
        ]
        bare = [] if has_positive else bare
        named = inputs.options.labels or []
        if available.class_scores:
            named = inputs.scores["y_pred"].reported_classes()
        return cls(inputs, bare, [metric for metric in metrics if metric not in bare], named)

    @property
    def is_certain(self) -> bool:
        """Whether the schema shows that no class is the obvious positive one."""
        return bool(self.bare) and not is_binary(self.inputs.labels.dtype, self.named)

    def is_needed(self, sample: Sample, *, is_lazy: bool) -> bool:
        if self.is_certain or not self.bare or self.inputs.scores or sample.classes is None:
            return self.is_certain
        seen = exact_values(sample.classes.values)
        is_needed = not is_binary(self.inputs.labels.dtype, seen)
        if is_needed and is_lazy:  # a plan's columns are fixed before it runs
            raise refusal(
                "the classes are {}, which a lazy call has to know beforehand to give each its "
                "rows; list them in {labels}, or name one with {positive}",
                listing(seen),
            )
        return is_needed

    def planned(self) -> list[Metric]:
        """The metrics that the rows have to be reduced for."""
        if not (self.is_certain and self.inputs.scores):
            return [*self.bare, *self.others]
        return [*(m.of_class(label) for m in self.bare for label in self.named), *self.others]

    def table(
        self, rows: Callable[[Sequence[Metric]], pl.DataFrame], pooled: Sample, strata: Slices
    ) -> pl.DataFrame:
        """The bare metrics for each class that a stratum shows, then the others with no label."""
        stratum_ids, codes, classes = replace(pooled, has_every_class=True).shown_classes()
        shown, labels = np.unique(codes), exact_values(classes)
        way_out = Message("pass fewer {labels}, or name one class with {positive}")
        check_limit(len(shown), MOST_CLASSES, "classes audited", way_out)

        def labelled(table: pl.DataFrame, label: pl.Series) -> pl.DataFrame:
            return table.insert_column(1, label.new_from_index(0, table.height).alias("label"))

        # Any metric shows the columns, though no class may be left to show.
        any_metric = find_metrics("roc_auc_macro" if pooled.classes is None else "accuracy")
        parts = [] if len(shown) else [labelled(rows(any_metric).clear(), classes.clear(1))]
        for code in shown:
            # A class that is predicted, but never true, can lack a score.
            known = [m for m in self.bare if not m.reads_scores or labels[code] in self.named]
            if known:
                table = rows([metric.of_class(labels[code]) for metric in known])
                has_class = np.isin(strata.ids, stratum_ids[codes == code])
                parts.append(labelled(table.filter(has_class[table["slice"]]), classes[[code]]))
        if self.others:
            parts.append(labelled(rows(self.others), classes.clear(1)))
        return by_slice(parts)
