"""`Metric`: the kind that users make, a formula for one class. The other kinds override it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import reduce
from math import inf
from numbers import Real
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias, TypedDict, Unpack

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, Index, beyond_rounding, grouped
from polars_clfmetrics.errors import InputError, Method, check_choice, refusal
from polars_clfmetrics.evaluation.confusion.influence import (
    Terms,
    class_sums_influence,
    formula_influence,
    samples_influence,
)
from polars_clfmetrics.evaluation.confusion.outcomes import Outcomes
from polars_clfmetrics.evaluation.confusion.table import Confusion, View
from polars_clfmetrics.evaluation.formulas import (
    OUTCOMES,
    Counts,
    Proportion,
    apply,
    check_formula,
    summands,
)
from polars_clfmetrics.evaluation.influence import Influence
from polars_clfmetrics.evaluation.scores import ScoredClasses, ScoreTable

Average: TypeAlias = Literal["positive", "macro", "weighted", "micro", "samples", "ovo"]
# What a kind has the rows reduced to. For labels: confusion cells, or only the slices' sizes.
# For scores: their order, in each class or pair of classes; sums of losses; each row's own; or,
# for quantiles, both their order and each row's own.
Reads: TypeAlias = Literal[
    "cells", "sizes", "order", "pairs", "losses", "scores", "log-odds", "quantiles"
]
Evidence: TypeAlias = Confusion | Outcomes | ScoreTable

# The interval methods each name the families of metric that they are for.
Family: TypeAlias = Literal[
    "proportion",
    "likelihood ratio",
    "odds ratio",
    "rate difference",
    "auc",
    "class average",
    "bounded",
    "loss",
    "binned",
    "other",
]

_VIEWS: dict[Average, View] = {"positive": "class", "micro": "micro", "samples": "samples"}


class Available(NamedTuple):
    """What a call has to compute a metric from."""

    predictions: bool
    scores: ScoredClasses | None = None
    multilabel: bool = False
    thresholds: bool = False
    drops_rows: bool = False
    reference_period: bool = False

    @property
    def class_scores(self) -> bool:
        """Whether there is a score for each class."""
        return self.scores is not None and not self.scores.is_lone


class Details(TypedDict, total=False):
    """The fields of a `Metric` that a proportion leaves open."""

    about: str
    aliases: tuple[str, ...]
    higher_is_better: bool | None
    average: Average
    is_two_sided: bool
    is_checked: bool


@dataclass(frozen=True, eq=False)
class Metric:
    """A metric: a name, and an expression over the columns `tp`, `fp`, `fn` and `tn`.

    Pass one in `metrics=` wherever a name from the table would go. `name` is its column, and
    `formula` gives its value for one class. `about` describes it. `higher_is_better` is None if
    neither way is, `bounds` are the lowest and highest that it can be, and `average` is
    "positive", "macro", "weighted", "micro" or "samples".

    >>> cost = Metric("cost", 5 * pl.col("fn") + pl.col("fp"), higher_is_better=False)
    >>> df = pl.DataFrame({"y": [1, 1, 0], "p": [0, 1, 1]})
    >>> df.clf.summary("y", "p", metrics=[cost]).row(0)
    (3, 6.0)
    """

    name: str
    formula: pl.Expr
    _: KW_ONLY
    about: str = ""
    aliases: tuple[str, ...] = ()
    higher_is_better: bool | None = True
    bounds: tuple[float, float] = (-inf, inf)
    average: Average = "positive"
    # Whether a change either way is worth an alert, though one way may count as better.
    is_two_sided: bool = field(default=False, repr=False)
    parts: Proportion | None = field(default=None, repr=False)
    # The class that it describes in place of the positive one.
    label: Any = field(default=None, repr=False)
    # Skips the checks below. They take a millisecond, so the tests run them on the table.
    is_checked: bool = field(default=False, repr=False)

    # The suffixes that its name can take.
    averages: ClassVar[tuple[Average, ...]] = ("macro", "weighted", "micro", "samples")
    has_classes: ClassVar[bool] = True
    reads_scores: ClassVar[bool] = False
    # For a kind that has intervals of its own, unless it is averaged.
    named_family: ClassVar[Family | None] = None
    is_count: ClassVar[bool] = False
    is_ratio: ClassVar[bool] = False
    needs_probabilities: ClassVar[bool] = False
    needs_truth: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.is_checked or self.reads_scores:
            return
        if not (isinstance(self.name, str) and self.name):
            raise InputError(f"a metric's name must be text, got {self.name!r}")
        check_choice("higher_is_better", self.higher_is_better, [True, False, None])
        check_choice("average", self.average, ["positive", *self.averages])
        ends = self.bounds if isinstance(self.bounds, Sequence) else ()
        if not (len(ends) == 2 and all(isinstance(e, Real) for e in ends) and ends[0] < ends[1]):
            raise refusal("{bounds} must be (lowest, highest), got {!r}", self.bounds)
        check_formula(self.name, self.formula)
        if self.parts is not None:
            _check_proportion(self.name, self.parts)

    @classmethod
    def proportion(
        cls, name: str, part: pl.Expr, whole: pl.Expr, **details: Unpack[Details]
    ) -> Self:
        """A metric that is one sum of counts, `part`, over another, `whole`.

        It has Wilson's interval and exact tests. `name` and `details` are as in `Metric`.
        """
        if not (isinstance(part, pl.Expr) and isinstance(whole, pl.Expr)):
            raise InputError(f"the part and the whole of {name!r} must be Polars expressions")
        return cls(name, part / whole, parts=Proportion(part, whole), bounds=(0, 1), **details)

    def of_class(self, label: Any) -> Self:
        return replace(self, label=label, is_checked=True)

    def against(self, reference: Callable[[], Evidence]) -> Self:
        """With what it needs to know of the reference period's rows, if anything."""
        return self

    def is_same(self, other: "Metric") -> bool:
        """Whether the two compute one thing. A name proves nothing."""
        is_alike = (self.reads, self.view, self.average) == (other.reads, other.view, other.average)
        return is_alike and self.formula.meta.eq(other.formula)

    @property
    def reads(self) -> Reads:
        return "cells"

    @property
    def reads_labels(self) -> bool:
        return self.reads == "cells"

    @property
    def sign(self) -> int:
        """What its values are multiplied by to make higher better; 0 if neither way is."""
        return {True: 1, False: -1, None: 0}[self.higher_is_better]

    @property
    def alerting_sides(self) -> list[Literal["low", "high"]]:
        """The limits whose passing is worth an alert."""
        if self.higher_is_better is None or self.is_two_sided:
            return ["low", "high"]
        return ["low" if self.higher_is_better else "high"]

    @property
    def drift_bounds(self) -> tuple[float, float]:
        """Those between which its log-odds drift from day to day, if its values lie there."""
        return self.bounds

    def harm(self, change: pl.Expr) -> pl.Expr:
        """How bad a change in it is. Where neither way is better, any change is."""
        return -self.sign * change if self.sign else change.abs()

    def column_names(self, *, has_interval: bool) -> list[str]:
        ends = ["_low", "_high"] if has_interval and not self.is_count else []
        return [self.name + end for end in ["", *ends]]

    def without_rounding(self, values: Array) -> Array:
        """Where it can be negative, its 0 is a difference, and rounding may have missed that."""
        return beyond_rounding(values, 1) if self.bounds[0] < 0 else values

    def if_undefined(self, zero_division: float | None) -> float | None:
        return None if self.reads_scores else zero_division

    @property
    def span(self) -> float:
        """The furthest apart that two of its values can lie."""
        return self.bounds[1] - self.bounds[0]

    @property
    def is_averaged(self) -> bool:
        return self.average != "positive"

    @property
    def is_for_one_class(self) -> bool:
        return self.has_classes and not self.is_averaged

    @property
    def view(self) -> View:
        return _VIEWS.get(self.average, "shown")

    @property
    def is_class_average(self) -> bool:
        """Whether it is a mean of the classes' values, which rare classes bias."""
        return self.view == "shown"

    @property
    def as_proportion(self) -> Proportion | None:
        """Its numerator and denominator, if it is a proportion. An average of those is not."""
        return None if self.is_averaged else self.parts

    @property
    def is_mean(self) -> bool:
        """Whether its value on some rows is a weighted mean of its values on their parts."""
        return self.as_proportion is not None

    @property
    def has_fixed_rows(self) -> bool:
        return self.as_proportion is not None and self.as_proportion.has_fixed_rows

    @property
    def is_monotone(self) -> bool:
        return self.as_proportion is not None and self.as_proportion.is_monotone

    def family(self, *, multilabel: bool) -> Family:
        if self.as_proportion is not None:
            return "proportion"
        if self.named_family and not self.is_averaged:
            return self.named_family
        is_bounded = self.is_ratio or self.span < inf
        if self.reads_scores or not is_bounded or (multilabel and self.is_averaged):
            return "other"
        return "class average" if self.is_class_average else "bounded"

    def is_summed(self, classes: int) -> bool:
        """Whether a few sums over the rows give it. Each class averaged costs a few more."""
        is_of_counts = self.reads_labels and self.view not in ("answers", "classes")
        return is_of_counts and (not self.is_averaged or classes <= 30)

    def dtype(self, *, is_weighted: bool) -> pl.DataType:
        """A count keeps the dtype of what it adds up."""
        is_whole = self.is_count and not (self.reads_labels and is_weighted)
        return pl.Int64() if is_whole else pl.Float64()

    def takes_whole_rows(self, scored: ScoredClasses | None) -> bool:
        """Whether it is computed from all of a row's scores together, and so has no class."""
        return False

    @property
    def batch(self) -> Hashable:
        """Metrics that share this are computed together, as each call to Polars takes time."""
        return self.compute, self.view, self.label

    @staticmethod
    def compute(metrics: Sequence[Any], evidence: Evidence) -> list[Array]:
        """The values of one batch, in each slice. NaN stands for undefined."""
        table = metrics[0].outcomes(evidence)
        pairs = zip(metrics, apply(table.counts, [m.formula for m in metrics]), strict=True)
        return [table.per_slice(values, by_support=m.average == "weighted") for m, values in pairs]

    def value(self, evidence: Evidence) -> Array:
        return self.compute([self], evidence)[0]

    def influence(self, evidence: Evidence) -> Influence:
        """Its value, and how far each unit moves that."""
        table = confusion_of(evidence)
        if self.view == "samples":
            return samples_influence(table, self.formula, self.value(table), self.bounds)
        if self.view != "shown":
            return formula_influence(table, self.formula, self.view, self.label)

        def terms(counts: Counts, rows: Index) -> Counts:
            support = counts["tp"] + counts["fn"]
            # Without `labels`, a class is averaged only while it has a row.
            is_there = (support + counts["fp"] > 0) | bool(table.classes.listed)
            weight = table.copies[rows] * table.shown[rows] * is_there
            weight = weight * support if self.average == "weighted" else weight
            total, weight = summands(apply(counts, [self.formula])[0], table.zero_division, weight)
            return {"total": total, "weight": weight}

        return self._class_sums_influence(table, terms, pl.col("total") / pl.col("weight"))

    def _class_sums_influence(self, table: Confusion, terms: Terms, formula: pl.Expr) -> Influence:
        return class_sums_influence(
            table,
            terms,
            formula,
            self.value(table),
            view=self.view,
            is_class_mean=self.is_class_average,
            is_bounded=self.span < inf,
        )

    def outcomes(self, evidence: Evidence) -> Outcomes:
        """The table that its formula reads."""
        if isinstance(evidence, Outcomes) and evidence.view == self.view:
            return evidence
        return Outcomes.from_view(confusion_of(evidence), self.view, self.label)

    def denominator(self, evidence: Evidence) -> Array:
        """How many rows of each slice it is over. They are counted, and never weighted."""
        assert not isinstance(evidence, Outcomes)
        if self.as_proportion is None:
            return evidence.units.rows()
        counts = confusion_of(evidence).counts(self.view, evidence.units.n, self.label)
        return reduce(np.add, (counts[name] for name in self.as_proportion.counted))

    def cells_counted(self, evidence: Evidence) -> list[Array]:
        """For a proportion: whether each cell is in its numerator, and in its denominator."""
        assert self.as_proportion is not None
        table, sides = (
            confusion_of(evidence),
            (self.as_proportion.multiples[0], self.as_proportion.counted),
        )
        return [table.counts_as(outcomes, self.view, self.label) for outcomes in sides]

    def check(self, available: Available) -> None:
        """Refuse a call that lacks what the metric is defined on."""
        if not available.predictions:
            fault = "{!r} needs a threshold; pass {y_pred} to {}, or use {}"
            raise refusal(fault, self.name, Method("summary"), Method("curve"))
        if self.average == "samples":
            self._check_multilabel(available)

    def check_for_one_class(self, elsewhere: str) -> None:
        if not self.is_for_one_class:
            fault = "{!r} describes a slice, not a class; use {}"
            raise refusal(fault, self.name, Method(elsewhere))

    def check_at_thresholds(self) -> None:
        if self.reads_scores:
            fault = "{!r} takes in every threshold, so it has no value at one; use {}"
            raise refusal(fault, self.name, Method("score_summary"))
        self.check(Available(predictions=True, thresholds=True))

    def check_is_mean(self) -> None:
        if not self.is_mean:
            raise InputError(
                f"{self.name!r} on all the rows is no mean of its values on their parts, so "
                "its change does not split; use a proportion such as 'recall', or a loss such as "
                "'brier'"
            )

    def check_as_expression(self, labels: object) -> None:
        if self.is_averaged and self.averages and labels is None:
            raise refusal(
                "{!r} needs {labels} as an expression, "
                "so that every group and window averages the same classes",
                self.name,
            )

    def check_is_rate(self, method: str) -> None:
        if self.is_count:
            fault = f"{self.name!r} is a count, which grows with the rows"
            raise InputError(f"{fault}; {method} needs a rate")

    def check_has_direction(self, consequence: str) -> None:
        if self.higher_is_better is None:
            raise InputError(f"{self.name!r} is neither good nor bad, so {consequence}")

    def check_for_any_size(self) -> None:
        """Refuse a metric by which slices of different sizes differ, whatever their rows."""

    def check_can_differ(self) -> None:
        """With one label a row, some averages over all the classes are a constant, 1 / classes."""
        if self.reads_scores or self.average not in ("macro", "micro"):
            return

        def value(matrix: Array) -> Array:
            tp = matrix.diagonal()
            fp, fn = matrix.sum(axis=0) - tp, matrix.sum(axis=1) - tp
            counts = {"tp": tp, "fp": fp, "fn": fn, "tn": matrix.sum() - tp - fp - fn}
            if self.average == "micro":
                counts = {name: values.sum(keepdims=True) for name, values in counts.items()}
            return np.array(apply(counts, [self.formula])[0].mean())

        # Two unlike confusion matrices, with as many rows and classes.
        matrices = np.array([[[9, 1, 2], [3, 7, 1], [1, 5, 2]], [[2, 4, 1], [1, 3, 6], [2, 1, 11]]])
        if np.isclose(value(matrices[0]), value(matrices[1])):
            raise refusal(
                "{!r} is the same in every group, since each row has just one class; ask for it "
                "without the average, for each class or the {positive} one",
                self.name,
            )

    def _check_multilabel(self, available: Available) -> None:
        if not available.multilabel:
            raise InputError(
                f"{self.name!r} needs multilabel columns; "
                "with one label a row, use 'accuracy' or 'error_rate'"
            )


def values_of(metrics: Sequence[Metric], evidence: Evidence) -> dict[Metric, Array]:
    values: dict[Metric, Array] = {}
    for batch in grouped(metrics, lambda metric: metric.batch).values():
        values.update(zip(batch, batch[0].compute(batch, evidence), strict=True))
    return values


def confusion_of(evidence: Evidence) -> Confusion:
    table = evidence.confusion if isinstance(evidence, Outcomes) else evidence
    assert isinstance(table, Confusion)
    return table


def _check_proportion(name: str, parts: Proportion) -> None:
    one_of_each = pl.DataFrame(np.eye(4), list(OUTCOMES))
    if not one_of_each.select(parts.part.is_between(0, parts.whole).all()).item():
        raise InputError(
            f"{name!r} is no proportion, as its part can lie outside its whole; "
            "use Metric(name, part / whole)"
        )
