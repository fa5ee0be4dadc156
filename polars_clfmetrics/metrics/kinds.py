"""The kinds of label metric, each with what sets it apart from a formula for one class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import polars as pl

from polars_clfmetrics.arrays import Array, sum_by
from polars_clfmetrics.errors import InputError, Method, refusal
from polars_clfmetrics.evaluation.formulas import Counts, apply, count_of
from polars_clfmetrics.metrics.metric import Given, Metric, View


class Count(Metric):
    """A sum of tp, fp, fn and tn. It keeps their dtype, and has no interval."""

    averages = ()
    is_count = True

    @staticmethod
    def compute(metrics: Sequence[Metric], counts: Counts, slices: int) -> list[Array]:
        return [count_of(counts, metric.formula) for metric in metrics]


class Dropped(Count):
    """The rows of a slice that were left out for a missing value."""

    reads = "rows"
    has_classes = False

    def is_summed(self, classes: int) -> bool:
        return False

    def check(self, given: Given) -> None:
        if given.thresholds:
            fault = "{!r} is the same at every threshold; use {}"
            raise refusal(fault, self.name, Method("score_summary"))


class AtThreshold(Metric):
    """A formula that also reads the `threshold`, which is a probability."""

    averages = ()
    needs_probabilities = True

    def check(self, given: Given) -> None:
        if not given.thresholds:
            fault = "{!r} weighs errors by the threshold; use {}, with that one in {thresholds}"
            raise refusal(fault, self.name, Method("curve"))


class Ratio(Metric):
    """One rate over another. It errs by a factor, so the truth can lie further above than below."""

    is_ratio = True


class OfTwoRates(Metric):
    """A rate among the positives, set against one among the negatives."""

    rates: ClassVar[tuple[str, str]] = ("recall", "fpr")


class LikelihoodRatio(OfTwoRates, Ratio):
    """The first rate over the second."""


class NegativeLikelihoodRatio(LikelihoodRatio):
    rates = ("fnr", "specificity")


class RateDifference(OfTwoRates):
    """The first rate less the second."""


class OddsRatio(Ratio):
    """The odds of a positive prediction among the positives, over those among the negatives."""


class OfLabelSets(Metric):
    """A formula on the pooled counts of multilabel rows."""

    averages = ()

    def check(self, given: Given) -> None:
        super().check(given)
        self._check_multilabel(given)


class OfRows(Metric):
    """A formula over `right` and `wrong`: the rows of a slice predicted exactly, and the others."""

    averages = ()
    has_classes = False
    view: View = "rows"


class Answers(OfRows):
    """Here a row is `right` if its prediction is present and among `labels`."""

    view = "answers"

    def is_summed(self, classes: int) -> bool:
        return False

    def check(self, given: Given) -> None:
        super().check(given)
        if given.drops_rows:
            raise refusal(
                "{!r} counts missing predictions, which {nulls:drop} would hide from it; "
                "pass {nulls:wrong}, or count the rows left out with the metric 'dropped'",
                self.name,
            )


class OfSingleLabels(Metric):
    """What the kinds that read the whole confusion matrix share."""

    averages = ()
    has_classes = False

    def is_summed(self, classes: int) -> bool:
        return False

    def check(self, given: Given) -> None:
        super().check(given)
        if given.multilabel:
            raise InputError(f"{self.name!r} needs one label a row, and these are multilabel")


@dataclass(frozen=True, eq=False, kw_only=True)
class OfMatrix(OfSingleLabels):
    """A formula on sums, over all the classes of a slice, of terms in tp, fp, fn and tn."""

    terms: Mapping[str, pl.Expr]

    view = "classes"

    def terms_of(self, counts: Counts) -> Counts:
        return dict(zip(self.terms, apply(counts, [*self.terms.values()]), strict=True))

    @staticmethod
    def compute(metrics: Sequence[Metric], counts: Counts, slices: int) -> list[Array]:
        def value(metric: Metric) -> Array:
            assert isinstance(metric, OfMatrix)
            terms = metric.terms_of(counts).items()
            sums = {name: sum_by(counts["slice"], term, slices) for name, term in terms}
            return apply(sums, [metric.formula])[0]

        return [value(metric) for metric in metrics]


class MeanOfClasses(OfMatrix):
    """A macro average that has a name of its own."""

    is_class_average = True


@dataclass(frozen=True, eq=False, kw_only=True)
class Agreement(OfSingleLabels):
    """1 − disagreement / that of chance. The formula gives a row's from its `steps`."""

    # The mean disagreement between the class at each `place` and one drawn by their `share`.
    by_chance: pl.Expr

    view = "ordered"
