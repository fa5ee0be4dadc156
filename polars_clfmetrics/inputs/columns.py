"""A call's columns: `Roles` as the user named them, and `Inputs` once bound to a schema."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl
from polars.datatypes import DataTypeClass

from polars_clfmetrics.errors import Example, InputError, Option, check_limit, listing, refusal
from polars_clfmetrics.expressions import columns_read
from polars_clfmetrics.inputs.checks import Check, Weights
from polars_clfmetrics.inputs.fields import Binder, Keys, as_expr, each_column
from polars_clfmetrics.inputs.labels import LabelColumns
from polars_clfmetrics.inputs.scores import ScoreColumns, any_class
from polars_clfmetrics.metrics.metric import Available
from polars_clfmetrics.options import Column, Columns, Options, Scores, as_list
from polars_clfmetrics.reserved import CLUSTER, KEY

MOST_MARGIN_KEYS = 8


class Model(NamedTuple):
    """What one model says of each row: labels, scores or both."""

    y_pred: Columns | None = None
    y_score: Scores | None = None
    # The argument that gave either, where a call has several models.
    role: str | None = None
    # Whether a score for each class may stand in for `y_pred`.
    predicts_top_class: bool = False

    @classmethod
    def from_either(
        cls, y_pred: Columns | None, y_score: Scores | None, role: str | None = None
    ) -> "Model":
        if y_pred is None and y_score is None:
            raise refusal("pass {y_pred}, {y_score} or both")
        return cls(y_pred, y_score, role, predicts_top_class=y_pred is None)

    @classmethod
    def from_labels(cls, y_pred: Columns | None, role: str | None = None) -> "Model":
        if y_pred is None:
            raise refusal("{} names no column", Option(role or "y_pred"))
        return cls.from_either(y_pred, None, role)

    @classmethod
    def from_scores(cls, y_score: Scores | None, role: str | None = None) -> "Model":
        if y_score is None:
            raise refusal("{} names no column", Option(role or "y_score"))
        return cls(None, y_score, role)

    @property
    def name(self) -> str:
        return self.role or "y_pred"

    @property
    def score_role(self) -> str:
        return self.role or "y_score"


@dataclass(frozen=True)
class Roles:
    y_true: Columns | None
    models: Sequence[Model]
    # Further keys. Unlike with `by`, a mean in an expression is over all of their slices together.
    # `margins` rolls them up in place of `by`.
    groups: Columns | None = None
    # Columns that tell cells apart, and slice nothing.
    features: Columns | None = None
    # A column that places each row in time, beside the argument that gave it.
    when: tuple[str, Column] | None = None
    # Whether squared weights are summed even without `confidence`, as stored counts need.
    keeps_squares: bool = False
    # False for a method that can do without `y_true`, as an audit of selection rates can.
    needs_truth: bool = True
    has_reference_period: bool = False

    def named(self, options: Options) -> list[tuple[str, pl.Expr]]:
        """Every column that the user named, beside its role."""
        by_role: list[tuple[str, Scores | None]] = [("y_true", self.y_true)]
        for model in self.models:
            by_role += [(model.name, model.y_pred), (model.score_role, model.y_score)]
        by_role += [("by", options.by), ("groups", self.groups), ("features", self.features)]
        by_role += [] if self.when is None else [self.when]
        by_role += [
            ("weight", options.weight),
            ("count", options.count),
            ("cluster", options.cluster),
        ]
        return [(role, as_expr(role, c)) for role, columns in by_role for c in as_list(columns)]


@dataclass(frozen=True)
class Inputs:
    """The columns of a call, bound to a schema. Binding raises what the schema shows is wrong."""

    source: pl.LazyFrame
    roles: Roles
    options: Options
    by: Keys
    groups: Keys
    features: Keys
    weights: Weights
    # That each column of `cluster` has a value.
    cluster: Sequence[Check]
    # The same for `when`, which the cells hold under the name of its argument.
    when: Sequence[Check]
    labels: LabelColumns
    # By the name of their model.
    scores: Mapping[str, ScoreColumns]

    @classmethod
    def bind(cls, source: pl.LazyFrame, roles: Roles, options: Options) -> "Inputs":
        _refuse_periods(source, roles, options)
        by = Binder(source).keys("by", options.by)
        binder = Binder(source, by.exprs, is_rolled_up=options.margins and roles.groups is None)
        groups = _some_keys(binder, "groups", roles.groups)
        features = _some_keys(binder, "features", roles.features)
        names = [key.removeprefix(KEY) for keys in (by, groups, features) for key in keys.names]
        if len(set(names)) < len(names):
            shown = listing(names)
            raise InputError(f"a slice key is repeated in {shown}; name each once, or alias it")
        if options.margins:
            rolled_up = groups.names or by.names
            check_limit(len(rolled_up), MOST_MARGIN_KEYS, "keys rolled up", "pass fewer keys")
        weights = Weights.bind(binder, options, keeps_squares=roles.keeps_squares)
        labels, scores = _models(binder, roles, options)
        cluster = _cluster(binder, options.cluster)
        when = [] if roles.when is None else [_present(binder, *roles.when, name=roles.when[0])]
        keys = by, groups, features
        return cls(source, roles, options, *keys, weights, cluster, when, labels, scores)

    @property
    def keys(self) -> list[str]:
        """The columns that slice the rows."""
        return [*self.by.names, *self.groups.names]

    def available(self, model: str) -> Available:
        return Available(
            predictions=model in self.labels.predictions,
            scores=self.scores.get(model),
            multilabel=self.labels.multilabel,
            drops_rows=self.options.nulls == "drop",
            reference_period=self.roles.has_reference_period,
        )


def _refuse_periods(source: pl.LazyFrame, roles: Roles, options: Options) -> None:
    """In Arrow and Parquet, pandas keeps January 2024 as the number 648."""
    for name, dtype in source.collect_schema().items():
        is_period = isinstance(dtype, pl.Extension) and dtype.ext_name() == "pandas.period"
        if is_period and name in columns_read([expr for _, expr in roles.named(options)], source):
            raise InputError(
                f"column {name!r} holds pandas' periods, as bare numbers; save their starts, as "
                "with .dt.to_timestamp(), or their text"
            )


def _some_keys(binder: Binder, role: str, columns: Columns | None) -> Keys:
    keys = binder.keys(role, columns)
    if columns is not None and not keys.names:
        raise refusal("{} must name at least one column", Option(role))
    return keys


def _cluster(binder: Binder, columns: Columns | None) -> list[Check]:
    _some_keys(binder, "cluster", columns)
    ways = each_column("cluster", columns, binder.source.collect_schema())
    if len(ways) > 2:
        raise refusal(
            "{cluster} has {} columns, and takes one, or two that cross, such as item and reader; "
            "for one id that is made of several columns, pass {}",
            len(ways),
            Example("pl.struct(...)", "a column that joins them"),
        )
    return [_present(binder, "cluster", column, f"{CLUSTER}{i}") for i, column in enumerate(ways)]


def _present(binder: Binder, role: str, column: Column, name: str) -> Check:
    expr, dtype, subject = binder.field(role, column)
    return Check(name, _null_if_missing(expr, dtype), subject)


def _null_if_missing(expr: pl.Expr, dtype: pl.DataType | DataTypeClass) -> pl.Expr:
    """NaN is missing, and so is an id that lacks any of its parts."""
    if isinstance(dtype, pl.Struct):
        parts = (_null_if_missing(expr.struct[field.name], field.dtype) for field in dtype.fields)
        return pl.when(part.is_not_null() for part in parts).then(expr)
    return expr.fill_nan(None) if dtype.is_float() else expr


def _models(
    binder: Binder, roles: Roles, options: Options
) -> tuple[LabelColumns, dict[str, ScoreColumns]]:
    predicted = {model.name: model.y_pred for model in roles.models if model.y_pred is not None}
    if roles.y_true is None and roles.needs_truth:
        raise refusal("{y_true} names no column")
    if options.nulls == "wrong" and roles.y_true is None:
        raise refusal("{nulls:wrong} needs {y_true}; without it, pass {nulls:drop}")
    y_true, first = roles.y_true, roles.models[0]
    if y_true is None and first.y_pred is None:
        y_true = pl.lit(any_class(binder, first.y_score, options))  # only to give classes a dtype
    scored = {m.score_role: m.y_score for m in roles.models if m.y_score is not None}
    labels = LabelColumns.bind(binder, y_true, predicted, scored, options)
    scores = {
        model.name: ScoreColumns.bind(binder, model.score_role, model.y_score, labels)
        for model in roles.models
        if model.y_score is not None
    }
    tops = {
        model.name: scores[model.name].top_class()
        for model in roles.models
        if model.predicts_top_class and _needs_labels(options) and not labels.multilabel
        if not scores[model.name].is_lone
    }
    if tops:
        truth = labels.truth if roles.y_true is not None else tops[first.name]
        labels = replace(labels, fields={**labels.fields, "y_true": truth, **tops})
    if options.nulls == "wrong" and not labels.predictions:
        raise refusal("a missing score has no rank, so {nulls:wrong} cannot count it")
    return labels, scores


def _needs_labels(options: Options) -> bool:
    return any(metric.reads_labels for metric in options.metrics_or("accuracy"))
