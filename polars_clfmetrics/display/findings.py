"""The tables behind the HTML report. Each is the result of a public method, unaltered."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from polars_clfmetrics.audit.disparity import disparity
from polars_clfmetrics.audit.fairness import GROUP_RATES, Reference, fairness
from polars_clfmetrics.audit.require import Verdict
from polars_clfmetrics.audit.worst import Limits, worst_slices
from polars_clfmetrics.counting.classes import is_number, is_zero_one
from polars_clfmetrics.counting.columns import COUNTS_COLUMNS, KEY, Selection, as_expr
from polars_clfmetrics.counting.group import collected
from polars_clfmetrics.display.requirements import Requirements
from polars_clfmetrics.errors import InputError
from polars_clfmetrics.metrics import find_metrics
from polars_clfmetrics.options import Columns, Options, Scores, as_list
from polars_clfmetrics.scores.calibration import calibration
from polars_clfmetrics.scores.columns import ScoreColumns
from polars_clfmetrics.scores.curve import curve
from polars_clfmetrics.scores.summary import score_summary
from polars_clfmetrics.tables.matrix import confusion_matrix
from polars_clfmetrics.tables.report import HEADLINE, counts, report, summary
from polars_clfmetrics.values import exact_values

MOST_SLICES = 30
_MOST_MATRIX_CLASSES = 300


@dataclass(frozen=True)
class Request:
    y_true: Columns
    y_pred: Columns
    y_score: Scores | None
    groups: Columns | None
    features: Columns | None
    reference: Reference
    min_size: float
    requirements: Requirements
    options: Options


@dataclass
class Findings:
    rows: int
    keys: list[str]
    options: Options
    # Tables over all rows, and the same for each slice, by the name of their method.
    overall: dict[str, pl.DataFrame] = field(default_factory=dict)
    sliced: dict[str, pl.DataFrame] = field(default_factory=dict)
    # The keys of the slices that a reader can switch to, weakest first.
    shown: pl.DataFrame = field(default_factory=pl.DataFrame)
    verdicts: list[Verdict] = field(default_factory=list)


def gather(frame: pl.DataFrame | pl.LazyFrame, request: Request) -> Findings:
    options = request.options
    selection = _checked(frame.lazy(), request)
    n = selection.columns["n"].sum() if options.count is not None else pl.len()
    keys = [key.removeprefix(KEY) for key in selection.keys]
    found = Findings(frame.lazy().select(n).collect().item(), keys, options)

    # Labels are counted once, by slices and groups, and every label table comes from those counts.
    groups: list[str] = []
    further = []
    for column in as_list(request.groups):
        names = frame.lazy().select(as_expr("groups", column)).collect_schema().names()
        groups += names
        further += [] if {*names} <= {*keys} else [column]
    cells = _eager(counts, frame, request.y_true, request.y_pred, options, further or None)
    if not cells["n"].sum():
        raise InputError("there are no rows to report on")
    if options.positive is None and _has_obvious_positive(cells):
        found.options = options = replace(options, positive=1)
    stored = replace(
        options, by=None, count="n", weight="weight" if "weight" in cells.columns else None
    )
    _label_tables(found, cells, stored, request.requirements.columns(scores=False))
    if groups:
        _group_tables(found, cells, groups, request, stored)
    if request.features is not None:
        limits, whole = Limits(2, 30, 10, 0.05), replace(request.options, by=None)
        columns = (request.y_true, request.y_pred, request.features)
        found.overall["worst_slices"] = _eager(
            worst_slices, frame, *columns, "accuracy", limits, whole
        )
    if request.y_score is not None:
        _score_tables(found, frame, request, request.y_score)
    found.verdicts = request.requirements.verdicts(found.overall, found.sliced)
    return found


def _checked(frame: pl.LazyFrame, request: Request) -> Selection:
    """The page sets slices beside the whole, so it refuses the expressions that `margins` does."""
    selection = Selection.start(frame, request.options)
    selection.rolls_up_by = True
    scores = request.y_score
    roles = {
        "y_true": request.y_true,
        "y_pred": request.y_pred,
        "y_score": list(scores.values()) if isinstance(scores, Mapping) else scores,
        "weight": request.options.weight,
        "count": request.options.count,
        "groups": request.groups,
    }
    for role, columns in roles.items():
        for column in as_list(columns):
            selection.evaluable(role, column)
    return selection


def _eager(method: Callable[..., pl.DataFrame | pl.LazyFrame], *arguments: object) -> pl.DataFrame:
    return collected(method(*arguments))


def _sliced(cells: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Without the other keys. One named `grouping` would be taken for that of `margins`."""
    return cells.select(pl.selectors.by_name(*keys, *COUNTS_COLUMNS, require_all=False))


def _has_obvious_positive(cells: pl.DataFrame) -> bool:
    columns = cells["y_true"], cells["y_pred"]
    if not all(is_number(column.dtype) for column in columns):
        return False
    return is_zero_one({label for column in columns for label in column.drop_nulls().unique()})


def _label_tables(
    found: Findings, cells: pl.DataFrame, stored: Options, required: list[str]
) -> None:
    binary, multilabel = stored.positive is not None, cells["y_true"].dtype.is_nested()
    of_class = [] if binary else [name for name in required if find_metrics(name)[0].is_binary]
    required = [name for name in required if name not in of_class]
    headline = ["accuracy", *(name if binary else f"{name}_macro" for name in HEADLINE)]

    def run(
        method: Callable[..., pl.DataFrame], rows: pl.DataFrame, names: list[str], **changes: Any
    ) -> pl.DataFrame:
        options = replace(stored, metrics=list(dict.fromkeys(names)), **changes)
        return method(_sliced(rows, changes.get("by", [])), "y_true", "y_pred", options)

    classes = [*HEADLINE, *of_class]
    found.overall["summary"] = run(summary, cells, headline + required)
    found.overall["report"] = table = run(report, cells, classes)
    if found.keys:
        # Averages have resampled intervals, which many slices get only if a requirement asks.
        closed = headline if binary else ["accuracy"]
        sliced = run(summary, cells, closed + required, by=found.keys)
        if plain := [name for name in headline if name not in sliced.columns]:
            sliced = sliced.hstack(
                run(summary, cells, plain, by=found.keys, confidence=None).select(plain)
            )
        found.sliced["summary"] = sliced
        found.sliced["report"] = run(report, cells, classes, by=found.keys)
        found.shown = (
            sliced.sort("accuracy_high", nulls_last=True, maintain_order=True)
            .select(found.keys)
            .head(MOST_SLICES)
        )
    if not multilabel:
        errors = pl.col("support") * (1 - pl.col("recall"))
        most = table.top_k(_MOST_MATRIX_CLASSES, by=errors)["label"]
        options = replace(
            stored,
            confidence=None,
            labels=exact_values(most) if len(most) < table.height else stored.labels,
        )
        found.overall["confusion_matrix"] = confusion_matrix(
            _sliced(cells, []), "y_true", "y_pred", None, options
        )
        if found.keys:
            rows = cells.join(found.shown, on=found.keys, how="semi", nulls_equal=True)
            options = replace(options, by=found.keys)
            found.sliced["confusion_matrix"] = confusion_matrix(
                _sliced(rows, found.keys), "y_true", "y_pred", None, options
            )


def _group_tables(
    found: Findings, cells: pl.DataFrame, groups: list[str], request: Request, stored: Options
) -> None:
    binary, crossed = stored.positive is not None, len(groups) > 1
    metrics = _group_metrics(request.requirements.rows(), binary=binary)
    columns = ("y_true", "y_pred", groups)

    def tables(by: list[str]) -> dict[str, pl.DataFrame]:
        options = replace(stored, by=by, metrics=metrics, margins=crossed)
        rows = _sliced(cells, [*by, *groups])
        table = fairness(rows, *columns, request.reference, request.min_size, options)
        made = {"fairness": table.filter(pl.col("grouping") != "(all)") if crossed else table}
        if binary:
            made["disparity"] = disparity(rows, *columns, request.min_size, options)
        return made

    found.overall |= tables([])
    # Groups are compared within slices only for the requirements. A slice cannot split itself.
    strata = [key for key in found.keys if key not in groups]
    if strata and request.requirements.conditions:
        found.sliced |= tables(strata)


def _group_metrics(required: list[str], *, binary: bool) -> list[str]:
    for metric in find_metrics(required) if required else ():
        if metric.is_binary and not binary:
            raise InputError(
                f"a requirement compares groups on {metric.name!r}, which describes one class; "
                "name that class with `positive`"
            )
    return list(dict.fromkeys([*(GROUP_RATES if binary else ["accuracy"]), *required]))


def _score_tables(
    found: Findings, frame: pl.DataFrame | pl.LazyFrame, request: Request, y_score: Scores
) -> None:
    # A missing prediction can count as wrong, but a missing score cannot.
    nulls = "raise" if request.options.nulls == "wrong" else request.options.nulls
    options = replace(request.options, nulls=nulls)
    columns = ScoreColumns.read(frame.lazy(), request.y_true, y_score, options)
    thresholds, probabilities = _thresholds(
        frame.lazy(), [scored.score for scored in columns.scored]
    )
    suffix = "" if columns.binary or options.positive is not None else "_macro"
    names = [f"roc_auc{suffix}", f"average_precision{suffix}"]
    extra = [name for name in request.requirements.columns(scores=True) if name not in names]

    def tables(
        rows: pl.DataFrame | pl.LazyFrame, shown: pl.DataFrame | pl.LazyFrame, options: Options
    ) -> dict[str, pl.DataFrame]:
        scores, plain = (request.y_true, y_score), replace(options, confidence=None)
        table = _eager(score_summary, rows, *scores, options)
        if extra:
            table = table.hstack(
                _eager(score_summary, rows, *scores, replace(plain, metrics=extra)).select(extra)
            )
        made = {"score_summary": table, "curve": _eager(curve, shown, *scores, thresholds, plain)}
        if probabilities:
            made["calibration"] = _eager(calibration, shown, *scores, 10, "uniform", options)
        return made

    found.overall |= tables(frame, frame, replace(options, by=None))
    if found.keys:
        shown = frame
        if found.shown.height < found.sliced["summary"].height:
            keys = found.shown.lazy().select(pl.all().name.prefix(KEY))
            keyed = frame.lazy().with_columns(
                as_expr("by", key).name.prefix(KEY) for key in as_list(options.by)
            )
            names = keys.collect_schema().names()
            shown = keyed.join(keys, on=names, how="semi", nulls_equal=True).drop(names)
        found.sliced |= tables(frame, shown, options)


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
