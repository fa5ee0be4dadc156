"""Score columns: one for each class, each beside whether the row truly is of that class."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from sys import float_info
from typing import Any, NamedTuple, TypeAlias

import polars as pl

from polars_clfmetrics.arrays import Array, OnDemand
from polars_clfmetrics.errors import Message, Method, Option, listing, plural, refusal
from polars_clfmetrics.evaluation.classes import as_classes, choose_positive
from polars_clfmetrics.evaluation.scores import ScoredClasses
from polars_clfmetrics.inputs.checks import Check, rows_in
from polars_clfmetrics.inputs.class_columns import (
    flag_length,
    own_names,
    paired_order,
    scored_classes,
)
from polars_clfmetrics.inputs.fields import Binder, Field, Subject, number_dtype
from polars_clfmetrics.inputs.labels import LabelColumns
from polars_clfmetrics.kernels.class_scores import (
    Kernel,
    by_row,
    is_top_class,
    squared_error,
    true_rank,
    within,
)
from polars_clfmetrics.kernels.group import distinct
from polars_clfmetrics.options import Options, Scores, as_list
from polars_clfmetrics.reserved import OK, SHARED
from polars_clfmetrics.values import (
    as_literal,
    as_series,
    exact_value,
    exact_values,
    inner_dtype,
    is_text,
)

Span: TypeAlias = tuple[float, float]
# Up to here, an expression for each class checks the scores. Past it, a kernel is faster.
_FEW_CLASSES = 30
_EPSILON: dict[object, float] = {pl.Float16: 2.0**-10, pl.Float32: 2.0**-23}
_NO_PROBABILITIES = Message(
    "correct them, or for scores that are not probabilities, such as points or logits, use {} at "
    "every score or at a list of {thresholds}",
    Method("curve", quoted=True),
)


@dataclass(frozen=True)
class Scored:
    """One class's scores."""

    truth: pl.Expr
    score: pl.Expr
    dtype: pl.DataType

    def rounded(self, levels: Array) -> Array:
        """Thresholds in the score's own precision: a Float32 0.7 meets 0.7, as in Polars."""
        precision = self.dtype if self.dtype.is_float() else pl.Float64
        return pl.Series(levels).cast(precision).cast(pl.Float64).to_numpy()


class _Part(NamedTuple):
    """Columns, with the checks that they need and the expressions that they share."""

    columns: Sequence[Field]
    checks: Sequence[Check] = ()
    shared: Sequence[pl.Expr] = ()


@dataclass(frozen=True)
class ScoreColumns(ScoredClasses):
    """The expressions for each scored class."""

    subject: Subject
    labels: LabelColumns
    scored: Sequence[Scored]
    # All of a row's scores, as an Array.
    matrix: pl.Expr
    form_checks: Sequence[Check]
    shared: Sequence[pl.Expr]

    @classmethod
    def bind(
        cls, binder: Binder, role: str, y_score: Scores, labels: LabelColumns
    ) -> "ScoreColumns":
        options, dtype = labels.options, labels.dtype
        names, matrix, scores = _scores(binder, role, y_score, labels)
        if labels.may_hold_flags and isinstance((options.labels or [0])[0], str):
            dtype = pl.String()  # the names of indicators
        listed = as_classes("labels", options.labels or [], dtype)
        if names is None:
            classes = [choose_positive(options.positive, [], listed, dtype)]
        else:
            classes = as_classes(role, names, dtype)
            known = {*classes}
            if absent := [label for label in listed if label not in known]:
                fault = "{labels} has {}, which {} does not score"
                raise refusal(fault, listing(absent), Option(role))
        truths = _truths(role, labels, classes, dtype)
        index_of = {label: index for index, label in enumerate(classes)}

        def scored(index: int) -> Scored:
            score = scores.columns[index]
            return Scored(truths.columns[index].expr, score.expr, score.dtype)

        return cls(
            role,
            as_series(classes, dtype).alias("label"),
            [index_of[label] for label in (listed if listed and names else classes)],
            names is None,
            options.positive,
            scores.columns[0].subject,
            labels,
            OnDemand(len(classes), scored),
            matrix,
            [*truths.checks, *scores.checks],
            [*truths.shared, *scores.shared],
        )

    def truth_and_score(self, index: int | None) -> dict[str, pl.Expr]:
        """The columns of a `OneVsRest`, by their names in the reduced table."""
        if index is None:
            truth, score = self._by_row(is_top_class) > 0, self.matrix.arr.max()
        else:
            truth, score = self.scored[index].truth, self.scored[index].score
        return {self.column("truth", index): truth, self.column("score", index): score}

    def loss_terms(self, index: int | None) -> dict[str, pl.Expr]:
        """What a `Loss` is a function of: for one class, or for all of a row's scores."""
        if index is None:
            chance = self.matrix.arr.get(self.true_index(), null_on_oob=True).cast(pl.Float64)
            errors = self._by_row(squared_error) / (2 if len(self.scored) == 2 else 1)
            score = self.matrix.arr.max().cast(pl.Float64)
            terms = {"squared_error": errors, "rank": self._by_row(true_rank)}
        else:
            # Choosing is four times as fast as casting the truth to a float, which branches.
            score = self.scored[index].score.cast(pl.Float64)
            if_true = pl.when(self.scored[index].truth)
            chance = if_true.then(score).otherwise(1 - score)
            terms = {"squared_error": (score - if_true.then(1.0).otherwise(0.0)) ** 2}
        # As in scikit-learn, a probability is kept one rounding error away from 0 and 1.
        epsilon = _EPSILON.get(self.scored[index or 0].dtype.base_type(), float_info.epsilon)
        return terms | {"score": score, "true_probability": chance.clip(epsilon, 1 - epsilon)}

    def _by_row(self, kernel: Kernel) -> pl.Expr:
        return by_row(kernel, self.matrix, self.true_index(), len(self.scored))

    def true_index(self) -> pl.Expr:
        """The index of each row's one true class among those scored."""
        if self.labels.multilabel:
            return pl.concat_arr(scored.truth for scored in self.scored).arr.arg_max()
        truth, classes = self.labels.truth.expr, self.classes
        if is_text(classes.dtype):
            truth, classes = truth.cast(pl.String), classes.cast(pl.String)
        indices = pl.int_range(len(classes), eager=True)
        return truth.replace_strict(classes, indices, default=None)

    def top_class(self) -> Field:
        """The class with the highest score, and of several the first, as NumPy's argmax gives."""
        index = pl.when(self._is_usable(None)).then(self.matrix.arr.arg_max())
        indices, dtype = pl.int_range(len(self.classes), eager=True), self.classes.dtype
        label = index.replace_strict(indices, self.classes, default=None, return_dtype=dtype)
        return Field(label, dtype, self.subject)

    def check(self, span: Span | None, *, is_prediction: bool = False) -> Check:
        """That no score is missing, and with `span`, that each lies within it."""
        low, high = span or (0, 1)
        noun = "probability" if (low, high) == (0, 1) else "score"
        fault = f"a {noun} outside [{low:g}, {high:g}]"
        usable = self._is_usable(span)
        way_out = _NO_PROBABILITIES if (low, high) == (0, 1) else "correct them"
        return Check(OK + self.role, usable, self.subject, fault, way_out, is_prediction)

    def one_class_check(self, metric: str) -> Check:
        """For multilabel truth: indicators that are one-hot are as good as single labels."""
        truth = self.labels.truth
        marked = pl.sum_horizontal(scored.truth for scored in self.scored)
        return Check(
            f"{OK}{self.role} classes",
            (marked == 1) | truth.expr.is_null(),
            truth.subject,
            f"no true class, or several, though {metric!r} is for one a row,",
            "for multilabel rows, name a positive class, or ask for a `_macro` average",
        )

    def sum_check(self, _: str) -> Check:
        """The probabilities of one row sum to 1. The slack is for scores that were rounded."""
        near = (self.matrix.arr.sum().cast(pl.Float64) - 1).abs().round(6) <= 0.1
        return Check(
            f"{OK}{self.role} sums",
            near | ~self._is_usable((0, 1)).fill_null(False),
            self.subject,
            "probabilities whose sum misses 1 by more than 0.1",
            "divide each row by its sum, or ask for a `_macro` average",
        )

    def finite_check(self, _: str) -> Check:
        infinite = (one.score.cast(pl.Float64).is_infinite() for one in self.scored)
        is_finite = ~pl.any_horizontal(infinite).fill_null(False)
        return Check(
            f"{OK}{self.role} finite", is_finite, self.subject, "an infinite score", "correct them"
        )

    def check_classes(self, cells: pl.DataFrame) -> None:
        """That the classes in clean cells are those that the scores are for."""
        if self.labels.multilabel:
            return
        seen = exact_values(distinct(cells["y_true"]))
        options, dtype = self.labels.options, self.classes.dtype
        if self.is_lone:
            choose_positive(options.positive, seen, options.labels or [], dtype)
        elif strays := [label for label in seen if label not in self.indices]:
            rows = rows_in(cells.filter(pl.col("y_true").is_in(as_series(strays, dtype).implode())))
            raise refusal(
                "{} has {} in {}, but {} scores only {}; score every class",
                *(self.labels.truth.subject, listing(strays), plural(rows, "row")),
                *(Option(self.role), listing(self.classes)),
            )

    def _is_usable(self, span: Span | None) -> pl.Expr:
        if len(self.scored) > _FEW_CLASSES:
            kernel = partial(within, *(span or (-math.inf, math.inf)))
            return by_row(kernel, self.matrix, None, len(self.scored)).fill_nan(None) > 0

        def flag(score: pl.Expr, dtype: pl.DataType) -> pl.Expr:
            is_present = score.is_not_nan() if dtype.is_float() else score.is_not_null()
            return pl.when(is_present).then(True if span is None else score.is_between(*span))

        return pl.all_horizontal(flag(scored.score, scored.dtype) for scored in self.scored)


def any_class(binder: Binder, y_score: Scores | None, options: Options) -> Any:
    """One of the classes that the scores are for, found without a truth."""
    if isinstance(y_score, Mapping) or options.labels:
        return next(iter(y_score if isinstance(y_score, Mapping) else options.labels or ()), None)
    if len(as_list(y_score)) > 1:
        return binder.name_of("y_score", as_list(y_score)[0])
    return True if options.positive is None else options.positive


def as_array(scores: Sequence[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
    """Polars needs them to have one dtype, and Float64 holds any score."""
    is_mixed = len({dtype for _, dtype in scores}) > 1
    return pl.concat_arr(expr.cast(pl.Float64) if is_mixed else expr for expr, _ in scores)


def _shared(name: str, expr: pl.Expr) -> tuple[pl.Expr, list[pl.Expr]]:
    """A column in place of an expression that each class would repeat, and its definition."""
    if expr.meta.is_column():
        return expr, []
    return pl.col(SHARED + name), [expr.alias(SHARED + name)]


def _scores(
    binder: Binder, role: str, y_score: Scores, labels: LabelColumns
) -> tuple[Sequence[Any] | None, pl.Expr, _Part]:
    """The class of each column (None for a lone score), all as an Array, and the columns."""
    names, columns = labels.indicated or labels.options.labels, as_list(y_score)
    if not columns:
        raise refusal("{} names no column", Option(role))
    first = binder.field(role, columns[0])
    if isinstance(y_score, Mapping) or len(columns) > 1:
        if isinstance(y_score, Mapping):
            names = [*map(exact_value, y_score)]
        elif labels.indicated is None:
            names = scored_classes(binder, role, columns, names or [])
        else:
            order = paired_order(own_names(binder, role, columns), labels.names)
            columns = [columns[index] for index in order]
        subject = Message("a {} column", Option(role))
        part = _Part([binder.number(role, column)._replace(subject=subject) for column in columns])
        matrix = as_array([(column.expr, column.dtype) for column in part.columns])
    elif first.dtype.is_nested() and first.dtype != pl.Struct:
        if names is None:
            fault = (
                "{} is {}; name its positions with {labels}, in the order of the model's classes"
            )
            raise refusal(fault, first.subject, first.dtype)
        matrix, part = _positions(role, first, len(names))
    else:
        part = _Part([binder.number(role, columns[0])])
        matrix = pl.concat_arr(part.columns[0].expr)
        if not (labels.multilabel or len(names or []) > 2):
            return None, matrix, part
    if len(names or []) != len(part.columns):
        raise refusal(
            "{} has {} a row, which does not match the classes in {labels}; "
            "give one score for each class",
            *(Option(role), plural(len(part.columns), "score")),
        )
    return names, matrix, part


def _positions(role: str, scores: Field, size: int) -> tuple[pl.Expr, _Part]:
    """An Array or a List of scores: as an Array, and as a column for each position."""
    expr, dtype, subject = scores
    checks = []
    if isinstance(dtype, pl.Array):
        size = dtype.size
    else:
        fits = expr.list.len() == size
        fault = Message("a list whose length is not that of {labels} ({})", size)
        checks.append(Check(f"{OK}{role} length", fits.fill_null(True), subject, fault))
        expr = pl.when(fits).then(expr).list.to_array(size)
    item = number_dtype(subject, inner_dtype(dtype))
    matrix, shared = _shared(role, expr.cast(pl.Array(item, size)))
    columns = OnDemand(size, lambda index: Field(matrix.arr.get(index), item, subject))
    return matrix, _Part(columns, checks, shared)


def _truths(role: str, labels: LabelColumns, classes: Sequence[Any], dtype: pl.DataType) -> _Part:
    """For each class, whether the row truly is of it."""
    truth, _, subject = labels.truth
    truth, shared = _shared("y_true", truth) if len(classes) > 1 else (truth, [])
    checks = []
    names = labels.indicated or labels.options.labels
    if labels.may_hold_flags and names:
        names = labels.flag_classes(max([len(names), *map(len, labels.names)]))
    is_named = labels.indicated is not None or labels.may_hold_flags
    if is_named and names and (absent := [label for label in classes if label not in names]):
        lacks = "{y_true} does not indicate" if labels.indicated else "{labels} does not name"
        raise refusal("{} has {}, which " + lacks, Option(role), listing(absent))
    length = indices = None
    if labels.may_hold_flags:
        # As for Arrays, `labels` names the indicators, and otherwise a class is its position.
        length, shared_length = _shared("flags", flag_length(truth))
        indices = [names.index(label) if names else int(label) for label in classes]
        fits = (length == len(names)) if names else (length > max(indices)) & (min(indices) >= 0)
        may_be_sets = (length < 2) & (dtype != pl.String)
        fault = "indicators that do not match the classes scored"
        checks = [Check(f"{OK}{role} flags", truth.is_null() | fits | may_be_sets, subject, fault)]
        shared = shared + shared_length

    def flag(index: int) -> pl.Expr:
        value = as_literal(classes[index], dtype)
        if not labels.multilabel:
            return truth == value
        if labels.indicated is not None:
            return truth.arr.get(labels.indicated.index(classes[index]))
        if length is None or indices is None:
            return truth.list.contains(value)
        is_set = truth.list.get(indices[index], null_on_oob=True) == 1
        if dtype == pl.String:
            return is_set
        return pl.when(length >= 2).then(is_set).otherwise(truth.list.contains(value))

    columns = OnDemand(len(classes), lambda index: Field(flag(index), pl.Boolean(), subject))
    return _Part(columns, checks, shared)
