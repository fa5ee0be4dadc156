"""`html_report`, and the tables of labels behind it. Each is a public method's own result."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from polars_clfmetrics.display.files import PAGE_FORMATS, format_of, write_atomically
from polars_clfmetrics.display.page.request import Findings, Request
from polars_clfmetrics.display.page.row_findings import add_scores, add_search, add_time
from polars_clfmetrics.errors import InputError, Option, need, refusal
from polars_clfmetrics.evaluation.classes import is_binary
from polars_clfmetrics.inputs.columns import Inputs, Model, Roles
from polars_clfmetrics.inputs.fields import Binder, as_expr, each_column
from polars_clfmetrics.methods.counts import confusion_matrix, counts
from polars_clfmetrics.methods.fairness import GROUP_RATES, disparity, fairness
from polars_clfmetrics.methods.report import report
from polars_clfmetrics.methods.summary import HEADLINE, summary
from polars_clfmetrics.metrics import find_metrics
from polars_clfmetrics.options import Column, Columns, Options, as_list
from polars_clfmetrics.pipeline.sample import design_of
from polars_clfmetrics.reserved import CLUSTER, COUNTS_COLUMNS, KEY
from polars_clfmetrics.sources.frames import FrameSource, Source
from polars_clfmetrics.values import exact_values

MOST_MATRIX_CLASSES = 12
_STORED = "y_true", Model("y_pred")


class Page(str):
    """The page's HTML. The command line also needs its findings, for the exit code."""

    findings: Findings


def html_report(
    source: Source[pl.DataFrame],
    request: Request,
    path: str | os.PathLike[str] | None,
) -> Page:
    need("altair", "jinja2", "vl_convert")
    from polars_clfmetrics.display.page.render import render

    target = None if path is None else Path(path).expanduser()
    format_of(target, PAGE_FORMATS)
    findings = gather(source, request)
    page = Page(render(findings))
    page.findings = findings
    if target is not None:
        write_atomically(target, page.encode())
    return page


def gather(source: Source[pl.DataFrame], request: Request) -> Findings:
    model, options = Model(request.y_pred, request.y_score), request.options
    roles = Roles(request.y_true, [model], request.groups, needs_truth=False)
    frame = source.columns_for(roles, options)
    inputs = _checked(frame, roles, request)
    keys = [key.removeprefix(KEY) for key in inputs.keys]

    groups = (
        frame.select(as_expr("groups", c) for c in as_list(request.groups)).collect_schema().names()
    )
    clusters = {f"{CLUSTER}{place}": check.expr for place, check in enumerate(inputs.cluster)}

    def counted(by: Columns | None, further: Sequence[Column]) -> pl.DataFrame:
        further = [*further, *(expr.alias(name) for name, expr in clusters.items())]
        labels, own = (request.y_true, request.y_pred), replace(request.options, by=by)
        return counts(source, *labels, own, further or None, needs_truth=False)

    # Labels are counted by slices, and again by groups. Every label table comes from those counts.
    cells = counted(options.by, [])
    if not cells["n"].sum():
        raise InputError("there are no rows to report on")
    if options.positive is None and _has_obvious_positive(cells):
        options = replace(options, positive=1)
    n = inputs.weights.columns["n"].sum() if options.count is not None else pl.len()
    rows = frame.select(n).collect().item()
    found = Findings(request, source.origin, rows, keys, groups, options, design_of(inputs))

    weight = "weight" if "weight" in cells.columns else None
    stored = replace(options, by=None, count="n", weight=weight, cluster=[*clusters] or None)
    _add_summaries(found, cells, stored)
    if found.has_truth:
        _add_classes(found, cells, stored)
    if groups:
        # Both at once can be far more cells, so that is only for requirements within slices.
        by = options.by if len(found.group_levels()) > 1 else None
        columns = each_column("groups", request.groups, frame.collect_schema())
        further = [c for c in columns if by is None or c.meta.output_name() not in keys]
        _add_groups(found, counted(by, further), stored)
    for add in (add_search, add_scores, add_time):
        add(found, source)
    found.checks = request.requirements.checks(found.overall, found.sliced)
    return found


def _checked(frame: pl.LazyFrame, roles: Roles, request: Request) -> Inputs:
    """The page sets slices beside the whole, so it refuses the expressions that `margins` does."""
    for name, given in {"y_score": request.y_score, "features": request.features}.items():
        if given is not None and request.y_true is None:
            raise refusal("{} needs {y_true}", Option(name))
    labels = Roles(request.y_true, [Model.from_labels(request.y_pred)], needs_truth=False)
    inputs = Inputs.bind(frame, labels, request.options)
    binder = Binder(frame, inputs.by.exprs, is_rolled_up=True)
    for role, column in roles.named(replace(request.options, by=None)):
        binder.guarded(role, column)
    return inputs


def _by(cells: pl.DataFrame, keys: Sequence[str]) -> Source[pl.DataFrame]:
    """Without the other keys. One named `grouping` would be taken for that of `margins`."""
    named = pl.selectors.by_name(*keys, *COUNTS_COLUMNS, require_all=False)
    return FrameSource(cells.select(named | pl.selectors.starts_with(CLUSTER)))


def _has_obvious_positive(cells: pl.DataFrame) -> bool:
    columns = cells["y_true"], cells["y_pred"]
    classes = [label for column in columns for label in column.drop_nulls().unique()]
    return all(is_binary(column.dtype, classes) for column in columns)


def _add_summaries(found: Findings, cells: pl.DataFrame, stored: Options) -> None:
    binary = stored.positive is not None
    names = ["accuracy", *(name if binary else f"{name}_macro" for name in HEADLINE)]
    telling = names[:3] if binary else ["accuracy"]
    required = found.request.requirements.columns(scores=False)
    if not found.has_truth:
        names = telling = ["selection_rate"]
        if {*required} - {*names}:
            raise refusal("without {y_true}, the only metric is 'selection_rate'")
    names = names + [n for n in required if binary or not find_metrics(n)[0].is_for_one_class]
    for tables, by in found.levels():
        options = replace(stored, metrics=[*dict.fromkeys(names)], by=by)
        tables["summary"] = summary(_by(cells, by), *_STORED, options)
    if found.keys and found.has_truth:
        roles, options = Roles("y_true", [_STORED[1]], found.keys), replace(stored, metrics=telling)
        found.sliced["against_all"] = fairness(_by(cells, found.keys), roles, "overall", 0, options)


def _add_classes(found: Findings, cells: pl.DataFrame, stored: Options) -> None:
    required = (
        [] if stored.positive is not None else found.request.requirements.columns(scores=False)
    )
    names = [*HEADLINE, *(name for name in required if find_metrics(name)[0].is_for_one_class)]
    plain = replace(stored, confidence=None, cluster=None, method="auto", positive=None)
    for tables, by in found.levels():
        rows, options = _by(cells, by), replace(stored, by=by, positive=None)
        tables["report"] = report(rows, *_STORED, replace(options, metrics=[*dict.fromkeys(names)]))
        if cells["y_true"].dtype.is_nested():
            continue
        tables["counts"] = counts(rows, "y_true", "y_pred", replace(plain, by=by))
        classes, shown = found.overall["report"].drop_nulls("label"), stored.labels
        if classes.height > MOST_MATRIX_CLASSES:
            if by:  # a slice's own errors are listed as pairs instead
                continue
            errors = pl.col("support") * (1 - pl.col("recall")).fill_null(0)
            most = classes.sort(errors, descending=True, maintain_order=True)["label"]
            shown = exact_values(most.head(MOST_MATRIX_CLASSES))
        options = replace(plain, by=by, labels=shown)
        tables["confusion_matrix"] = confusion_matrix(rows, "y_true", "y_pred", None, options)


def _add_groups(found: Findings, cells: pl.DataFrame, stored: Options) -> None:
    request, groups, binary = found.request, found.groups, stored.positive is not None
    roles = Roles("y_true" if found.has_truth else None, [_STORED[1]], groups, needs_truth=False)
    usual: Sequence[str] = GROUP_RATES if binary else ["accuracy"]
    names = [*(usual if found.has_truth else ["selection_rate"])]
    for metric in request.requirements.rows():
        if metric.reads_scores and request.y_score is not None:
            continue
        if metric.is_for_one_class and not binary:
            fault = "a requirement compares groups on {!r}, which describes one class"
            raise refusal(fault + "; name that class with {positive}", metric.name)
        names.append(metric.name)
    crossed: dict[str, Any] = {"margins": len(groups) > 1}

    for tables, by in found.group_levels():
        options, rows = replace(stored, by=by, **crossed), _by(cells, [*by, *groups])
        asked = replace(options, metrics=[*dict.fromkeys(names)])
        table = fairness(rows, roles, request.reference, request.min_size, asked)
        tables["fairness"] = found.without_whole(table)
        if binary:
            table = disparity(rows, roles, request.min_size, options)
            tables["disparity"] = found.without_whole(table)
    if not found.has_truth:  # the prediction stands in for the truth, so `tp` is those selected
        options = replace(stored, by=groups, metrics=["tp", "tn"], **crossed)
        found.overall["selected"] = found.without_whole(
            summary(_by(cells, groups), *_STORED, options)
        )
