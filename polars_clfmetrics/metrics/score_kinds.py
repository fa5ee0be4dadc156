"""What the kinds of score metric share: each is defined on one class, and averaged from there."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias

from polars_clfmetrics.arrays import Array, grouped
from polars_clfmetrics.errors import InputError, Method, check_limit, refusal
from polars_clfmetrics.evaluation.averages import (
    class_average,
    class_average_influence,
    pooled,
    pooled_influence,
)
from polars_clfmetrics.evaluation.influence import Influence
from polars_clfmetrics.evaluation.scores import OneVsRest, ScoredClasses, ScoreTable
from polars_clfmetrics.evaluation.sorted_scores.spilled import SortedScores
from polars_clfmetrics.kernels.sorted_keys import Chunk
from polars_clfmetrics.metrics.metric import Available, Average, Evidence, Metric, Reads

MOST_PAIRED_CLASSES = 100
# What every row has to meet: it has one true class, its scores sum to 1, or they are finite.
RowRule: TypeAlias = Literal["one class", "distribution", "finite"]


@dataclass(frozen=True, eq=False, kw_only=True)
class OfScores(Metric):
    """A kind gives `class_values` and `class_influence`, and the averages follow."""

    # With a score for each class and no `positive`: whether the bare metric is about each row's
    # top class. Otherwise it needs a positive class, or an average.
    on_top_class: bool = True

    averages: ClassVar[tuple[Average, ...]] = ("macro", "weighted")
    reads_scores = True
    needs_probabilities = True

    @staticmethod
    def class_values(metrics: Sequence[Any], one: OneVsRest) -> list[Array]:
        """The values of one batch, for one class against the rest."""
        raise NotImplementedError

    def class_influence(self, one: OneVsRest) -> Influence:
        raise NotImplementedError

    @property
    def batch(self) -> Hashable:
        return self.class_values

    @staticmethod
    def compute(metrics: Sequence["OfScores"], evidence: Evidence) -> list[Array]:
        """Each class is read, or sorted, once for all of its metrics."""
        classes = {m: m.classes_in(evidence) for m in metrics}
        singly = [
            (m, one) for m in metrics if m.average not in ("micro", "ovo") for one in classes[m]
        ]
        values: dict[tuple[Metric, int | None], Array] = {}
        for index, pairs in grouped(singly, lambda pair: pair[1].index).items():
            batch = [metric for metric, _ in pairs]
            computed = batch[0].class_values(batch, pairs[0][1])
            values.update(zip([(metric, index) for metric in batch], computed, strict=True))
        return [
            m.averaged(classes[m], (values[m, one.index] for one in classes[m])) for m in metrics
        ]

    def averaged(self, classes: Sequence[OneVsRest], values: Iterable[Array]) -> Array:
        """`values` has each class's own, where the average is made of those."""
        if self.average == "micro":
            return self.class_values([self], pooled(classes))[0]
        return class_average(classes, values, by_support=self.average == "weighted")

    def influence(self, evidence: Evidence) -> Influence:
        classes, by_support = self.classes_in(evidence), self.average == "weighted"
        if not self.is_averaged:
            return self.class_influence(*classes)
        if self.average == "micro":
            return pooled_influence(classes, self.class_influence)
        return class_average_influence(classes, self.class_influence, by_support=by_support)

    def classes_in(self, evidence: Evidence) -> list[OneVsRest]:
        assert isinstance(evidence, ScoreTable)
        return [OneVsRest(evidence, index) for index in self.indices(evidence.scored)]

    def indices(self, scored: ScoredClasses) -> Sequence[int | None]:
        """The classes that it is computed on. None stands for the top class."""
        if self.average == "ovo":
            way_out = "use the macro average"
            check_limit(len(scored.shown), MOST_PAIRED_CLASSES, "classes paired", way_out)
        if self.is_averaged:
            return scored.shown
        return [None if self.takes_whole_rows(scored) else scored.index_of(self.label)]

    def takes_whole_rows(self, scored: ScoredClasses | None) -> bool:
        is_bare = not self.is_averaged and self.label is None
        return self.on_top_class and is_bare and scored is not None and scored.has_top_class

    def row_rules(self, available: Available) -> list[RowRule]:
        return (
            ["one class"] if available.multilabel and self._needs_one_true_class(available) else []
        )

    def check(self, available: Available) -> None:
        if not available.scores:
            fault = "{!r} needs scores, not labels; use {}, or pass {y_score}"
            raise refusal(fault, self.name, Method("score_summary"))
        if self._needs_one_true_class(available) and not available.class_scores:
            raise InputError(
                f"{self.name!r} needs one true class a row, and a score for each class"
            )

    def _needs_one_true_class(self, available: Available) -> bool:
        return self.average == "ovo" or self.takes_whole_rows(available.scores)


@dataclass(frozen=True, eq=False, kw_only=True)
class OfOrder(OfScores):
    """What the kinds share that read only the order of the scores."""

    # Unlike a loss, it is usually asked of one class.
    on_top_class: bool = False
    # A shortcut for rare positives. It is safe only if the value is the same when neighbouring
    # scores that have no positive count as one, as it is for any function of the ROC curve.
    joins_negatives: bool = False

    averages: ClassVar[tuple[Average, ...]] = ("macro", "weighted", "micro")
    needs_probabilities = False

    @property
    def reads(self) -> Reads:
        return "pairs" if self.average == "ovo" else "order"


def reading_scores(metrics: Iterable[Metric]) -> list[OfScores]:
    return [metric for metric in metrics if isinstance(metric, OfScores)]


def score_span(metrics: Iterable[Metric]) -> tuple[float, float] | None:
    """Where the scores have to lie for these metrics, if anywhere."""
    return (0, 1) if any(metric.needs_probabilities for metric in metrics) else None


def chunks_for(metrics: Sequence[OfOrder], rows: SortedScores) -> Iterable[Chunk]:
    """For their values alone."""
    return rows.chunks(joins_negatives=all(metric.joins_negatives for metric in metrics))
