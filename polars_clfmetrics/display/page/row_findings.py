"""The tables behind the page that counts of labels cannot give, and that read the rows again."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import grouped
from polars_clfmetrics.display.page.request import Findings, Request
from polars_clfmetrics.expressions import spans_rows
from polars_clfmetrics.inputs.columns import Inputs, Model, Roles
from polars_clfmetrics.inputs.fields import as_expr, each_column
from polars_clfmetrics.methods.calibration import calibration
from polars_clfmetrics.methods.curve import curve
from polars_clfmetrics.methods.explain_change import explain_change
from polars_clfmetrics.methods.fairness import fairness
from polars_clfmetrics.methods.monitor import Watch, monitor
from polars_clfmetrics.methods.summary import HEADLINE, SCORE_HEADLINE, for_slices, score_summary
from polars_clfmetrics.methods.worst_slices import Settings, worst_slices
from polars_clfmetrics.metrics.score_kinds import reading_scores
from polars_clfmetrics.options import Columns, Options, as_list
from polars_clfmetrics.sources.frames import Source
from polars_clfmetrics.values import as_literal, exact_values

# Curves are found for each slice only where there are at most so many.
MOST_SLICES_DRAWN = 100


def add_search(found: Findings, source: Source[pl.DataFrame]) -> None:
    request = found.request
    if request.features is not None:
        roles = Roles(
            request.y_true, [Model.from_labels(request.y_pred)], features=request.features
        )
        settings, whole = Settings(2, 30, 10, 0.05), replace(request.options, by=None)
        found.overall["worst_slices"] = worst_slices(source, roles, settings, whole)


def add_scores(found: Findings, source: Source[pl.DataFrame]) -> None:
    request = found.request
    if request.y_score is None or request.y_true is None:
        return
    options, columns = _for_scores(request.options), (request.y_true, request.y_score)
    roles = Roles(request.y_true, [Model.from_scores(request.y_score)])
    inputs = Inputs.bind(frame := source.columns_for(roles, options), roles, options)
    scores = inputs.scores["y_pred"]
    thresholds, are_chances = _thresholds(frame, [each.score for each in scores.scored])
    names = [*for_slices(inputs, SCORE_HEADLINE), *request.requirements.columns(scores=True)]
    has_one_curve = len(scores.reported()) == 1

    for tables, keys in found.levels():
        own = options if keys else replace(options, by=None)
        asked = replace(own, metrics=[*dict.fromkeys(names)])
        tables["score_summary"] = table = score_summary(source, *columns, asked)
        if not keys or (has_one_curve and table.height <= MOST_SLICES_DRAWN):
            tables["curve"] = curve(source, *columns, thresholds, replace(own, confidence=None))
            if are_chances:
                tables["calibration"] = calibration(source, *columns, 10, "uniform", own)
    if found.groups:
        _add_group_scores(found, source, inputs, are_chances=are_chances)


def _add_group_scores(
    found: Findings, source: Source[pl.DataFrame], inputs: Inputs, *, are_chances: bool
) -> None:
    request, roles, options = found.request, inputs.roles, inputs.options
    schema = inputs.source.collect_schema()
    names = for_slices(inputs, ["roc_auc", "ece"] if are_chances else ["roc_auc"])
    gated = reading_scores(request.requirements.rows())
    names += [metric.name for metric in gated]
    asked = replace(options, metrics=[*dict.fromkeys(names)], margins=len(found.groups) > 1)
    # The highest calibration error is no standard to hold the others to.
    reference = "largest" if request.reference == "highest" else request.reference
    by = {key.meta.output_name(): key for key in each_column("by", options.by, schema)}
    for tables, strata in found.group_levels()[: 1 + bool(gated)]:
        own = replace(asked, by=[by[name] for name in strata])
        table = fairness(
            source, replace(roles, groups=request.groups), reference, request.min_size, own
        )
        tables["score_fairness"] = found.without_whole(table)
    # An expression that spans rows would mean something else within each group.
    spans = any(spans_rows(expr, schema) for _, expr in roles.named(replace(options, by=None)))
    if are_chances and len(inputs.scores["y_pred"].reported()) == 1 and not spans:
        assert request.y_true is not None
        assert request.y_score is not None
        columns = request.y_true, request.y_score
        for group in source.each_column("groups", request.groups):
            table = calibration(source, *columns, 10, "uniform", replace(options, by=group))
            found.calibrations[group.meta.output_name()] = table


def add_time(found: Findings, source: Source[pl.DataFrame]) -> None:
    request, watch = found.request, found.request.watch
    if watch is None:
        return
    names = ["accuracy", "f1_macro"] if found.has_truth else []
    if found.options.positive is not None:
        names = [*(["accuracy", *HEADLINE] if found.has_truth else []), "selection_rate"]
    if "score_summary" in found.overall:
        names.append(found.overall["score_summary"].columns[1])
    is_gated = request.requirements.reads_alerts
    names += [metric.name for metric in request.requirements.rows()] if is_gated else []
    options = replace(found.options, by=None, metrics=[*dict.fromkeys(names)])
    by = _timeless(source, as_list(request.options.by)) if is_gated else []
    shared = watch._replace(alpha=watch.alpha / 2) if by else watch
    found.overall["monitor"] = _watched(request, source, shared, options)
    if by:
        found.sliced["monitor"] = _watched(request, source, shared, replace(options, by=by))
    _add_change(found, source, watch, options)


def _watched(
    request: Request, source: Source[pl.DataFrame], watch: Watch, options: Options
) -> pl.DataFrame:
    """Labels apart from scores, as a row that lacks a score still counts in the label metrics."""
    metrics, tables = options.metrics_or(), []
    for own in grouped(metrics, lambda metric: metric.reads_scores).values():
        model, asked = _model_for(request, replace(options, metrics=own))
        share = watch._replace(alpha=watch.alpha * len(own) / len(metrics))
        tables.append(monitor(source, request.y_true, model, share, asked))
    return pl.concat(tables)


def _model_for(request: Request, options: Options) -> tuple[Model, Options]:
    """The scores or the labels, whichever these metrics read, and the options that suit them."""
    if request.y_score is not None and all(each.reads_scores for each in options.metrics_or()):
        return Model(y_score=request.y_score), _for_scores(options)
    return Model(request.y_pred), options


def _for_scores(options: Options) -> Options:
    """A missing prediction can count as wrong, but a missing score cannot."""
    return replace(options, nulls="raise") if options.nulls == "wrong" else options


def _timeless(source: Source[pl.DataFrame], given: Columns) -> list[pl.Expr]:
    """Each of these columns once, without those of times, which would only repeat the windows."""
    columns = {e.meta.output_name(): e for e in source.each_column("by", given)}
    dtypes = {name: source.field("by", column).dtype for name, column in columns.items()}
    return [
        columns[k] for k, dtype in dtypes.items() if not (dtype.is_temporal() or dtype.is_nested())
    ]


def _add_change(
    found: Findings, source: Source[pl.DataFrame], watch: Watch, options: Options
) -> None:
    """For the metric with the most alerts, over the span of those."""
    request, table = found.request, found.overall["monitor"]
    means = [metric.name for metric in options.metrics_or() if metric.is_mean]
    alerts = table.filter("alert", pl.col("metric").is_in(means))
    given = [*as_list(request.features), *as_list(request.groups), *as_list(request.options.by)]
    features = _timeless(source, given)
    if alerts.is_empty() or not features:
        return
    found.changed = max(means, key=lambda name: (alerts["metric"] == name).sum())
    windows = alerts.filter(metric=found.changed)["window"]
    later = table["window"].filter(table["window"] > windows.tail(1))
    start, *end = (
        as_literal(t, windows.dtype) for t in exact_values(windows.head(1).append(later.head(1)))
    )
    time = as_expr("time", watch.time)
    after = pl.all_horizontal(time >= start, *(time < each for each in end))
    model, asked = _model_for(request, replace(options, metrics=found.changed))
    parts = explain_change(source, request.y_true, model, after, features, asked)
    found.overall["explain_change"] = parts


def _thresholds(frame: pl.LazyFrame, scores: Sequence[pl.Expr]) -> tuple[list[float], bool]:
    """Round thresholds that trace the curves, so that no row's own score is on the page."""
    values = [score.cast(pl.Float64).fill_nan(None) for score in scores]
    ends = pl.min_horizontal(v.min() for v in values), pl.max_horizontal(v.max() for v in values)
    low, high = frame.select(low=ends[0], high=ends[1]).collect().row(0)
    if low is None or (low >= 0 and high <= 1):
        tails = np.geomspace(1e-6, 0.01, 25)
        return [float(f"{t:.7g}") for t in [*np.linspace(0, 1, 101), *tails, *1 - tails]], True
    quantiles = frame.select(values[0].quantile(np.linspace(0, 1, 151).tolist())).collect().item()
    return [-np.inf, *(float(f"{q:.4g}") for q in quantiles)], False
