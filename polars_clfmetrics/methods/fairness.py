"""`fairness`: each group beside a reference."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.errors import Example, Message, check_limit, listing, refusal
from polars_clfmetrics.evaluation.classes import is_binary
from polars_clfmetrics.evaluation.units import Slices
from polars_clfmetrics.inference.contrast import Contrast
from polars_clfmetrics.inference.estimate import estimate
from polars_clfmetrics.inference.selection import against_highest
from polars_clfmetrics.inference.statistic import Statistic
from polars_clfmetrics.inputs.columns import Inputs, Roles
from polars_clfmetrics.methods.groups import Groups, check_group_metrics, check_listed_average
from polars_clfmetrics.methods.summary import asked_or
from polars_clfmetrics.metrics import Metric, find_metrics
from polars_clfmetrics.options import Options
from polars_clfmetrics.pipeline.driver import run
from polars_clfmetrics.pipeline.plans import for_metrics
from polars_clfmetrics.pipeline.sample import Sample
from polars_clfmetrics.pipeline.tables import bounded, by_slice, long_table, with_holm
from polars_clfmetrics.reserved import KEY
from polars_clfmetrics.sources.frames import Out, Source
from polars_clfmetrics.values import exact_value, exact_values

Reference: TypeAlias = Literal["largest", "highest", "overall"] | Mapping[str, Any]
GROUP_RATES = ("selection_rate", "recall", "fpr", "precision")
MOST_CLASSES = 2_000


def fairness(
    source: Source[Out], roles: Roles, reference: Reference, min_size: float, options: Options
) -> Out:
    inputs = source.describe(roles, options)
    metrics = asked_or(inputs, ["selection_rate"] if roles.y_true is None else GROUP_RATES)
    check_group_metrics(metrics, inputs, "fairness")
    _check_reference(reference, [key.removeprefix(KEY) for key in inputs.groups.names])
    each_class = EachClass.of(metrics, inputs)

    def table(sample: Sample) -> pl.DataFrame:
        check_listed_average(metrics, sample)
        groups = Groups.of(sample, min_size)
        pooled = sample.over(Slices(groups.strata.ids[sample.slices.ids], groups.strata.size))
        allowed = _allowed(groups, reference)

        def columns(metric: Metric) -> dict[str, Array]:
            own, overall = sample.statistic(metric), pooled.statistic(metric)
            gaps = _gaps(own, overall, groups, allowed, reference, options.tail)
            return (
                {"n": sample.denominator(metric)}
                | bounded("value", estimate(own, options.tail))
                | gaps
            )

        def rows(metrics: Sequence[Metric]) -> pl.DataFrame:
            return long_table("metric", {metric.name: columns(metric) for metric in metrics})

        if each_class.is_needed(sample, is_lazy=source.is_lazy):
            return each_class.table(rows, pooled, groups.strata)
        return rows(metrics)

    return run(source, inputs, partial(for_metrics, each_class.planned()), table, finish=with_holm)


def _gaps(
    own: Statistic,
    overall: Statistic,
    groups: Groups,
    allowed: Array,
    reference: Reference,
    tail: float,
) -> dict[str, Array]:
    partner, every = groups.strata.ids, np.arange(len(groups.rows))
    if reference == "overall":
        found = Contrast(own, every, overall, partner, is_part=True)
        is_reference = np.zeros(len(partner), bool)
    else:
        merit = own.value if reference == "highest" else groups.rows
        partner = groups.strata.best(merit, allowed)[partner]
        found, is_reference = Contrast(own, every, own, partner), partner == every
    if reference == "highest":
        difference, ratio, p = against_highest(found, groups.strata, allowed, tail)
    else:
        difference, ratio, p = found.estimate(tail), found.ratio(tail), found.p_value()
    gaps = bounded("difference", difference) | bounded("ratio", ratio) | {"p_value": p}
    # A group that is alone in its stratum has no gap, and so passes no gate on one.
    strata, is_peer = groups.strata, groups.named & ~np.isnan(own.value)
    is_alone = np.bincount(strata.ids, is_peer, strata.size)[strata.ids] - is_peer < 1
    lacks_gap = (partner < 0) | (is_alone & bool(groups.keys))
    for name, values in gaps.items():
        # A reference equals itself, with nothing to test.
        is_blank = lacks_gap | (is_reference & (name not in ("difference", "ratio")))
        gaps[name] = np.where(is_blank, np.nan, values)
    return {"is_reference": is_reference, "is_small": groups.small} | gaps


def _check_reference(reference: Reference, names: Sequence[str]) -> None:
    if isinstance(reference, Mapping):
        if not reference or reference.keys() - set(names):
            raise refusal("{reference} must map columns among {} to values", listing(names))
    elif reference not in ("largest", "highest", "overall"):
        raise refusal(
            "{reference} must be one of 'largest', 'highest', 'overall', or map a column to a "
            "value, as in {}",
            Example(repr({names[0]: reference}), f"{names[0]}={reference}"),
        )


def _allowed(groups: Groups, reference: Reference) -> Array:
    """The groups that may be the reference. Of several that match a mapping, the largest is."""
    if not isinstance(reference, Mapping) or not len(groups.rows):
        return groups.eligible
    matches = np.ones(len(groups.rows), bool)
    for key in groups.keys:
        if (name := key.name.removeprefix(KEY)) in reference:
            matches &= np.array([v == exact_value(reference[name]) for v in exact_values(key)])
    if groups.keys and not (matches & groups.eligible).any():
        cause = Message("is null or under {min_size}" if matches.any() else "does not exist")
        existing = pl.DataFrame(groups.keys).unique(maintain_order=True)
        names = existing.to_series() if existing.width == 1 else existing.rows()
        fault = "the reference group {!r} {}; the groups are {}"
        raise refusal(fault, dict(reference), cause, listing(names, 50))
    allowed: Array = matches & groups.eligible
    return allowed


@dataclass(frozen=True)
class EachClass:
    inputs: Inputs
    # The metrics that lack a class, and the others.
    bare: Sequence[Metric]
    others: Sequence[Metric]
    # The classes that are known before any row is read.
    named: Sequence[Any]

    @classmethod
    def of(cls, metrics: Sequence[Metric], inputs: Inputs) -> "EachClass":
        given = inputs.given("y_pred")
        has_positive = (inputs.options.positive is not None) or (
            given.scores and not given.class_scores
        )
        bare = [m for m in metrics if m.is_for_one_class and not m.takes_whole_rows(given.scores)]
        bare = [] if has_positive else bare
        named = inputs.options.labels or []
        if given.class_scores:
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
