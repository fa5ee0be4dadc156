"""The records of the metrics that read predicted labels."""

from functools import partial
from math import inf
from typing import Any

import polars as pl

from polars_clfmetrics.evaluation.formulas import fn, fp, tn, tp
from polars_clfmetrics.metrics.label_kinds import (
    Answers,
    AtThreshold,
    Count,
    Dropped,
    LikelihoodRatio,
    MeanOfClasses,
    NegativeLikelihoodRatio,
    OddsRatio,
    OfLabelSets,
    OfMatrix,
    OfRows,
    RateDifference,
    Ratio,
    WeightedKappa,
)
from polars_clfmetrics.metrics.metric import Metric, Proportion

_total = tp + fp + fn + tn
_right, _wrong = pl.col("right"), pl.col("wrong")

_LOWER: dict[str, Any] = {"higher_is_better": False}
_NEITHER: dict[str, Any] = {"higher_is_better": None}
_UNIT: dict[str, Any] = {"bounds": (0, 1), "is_checked": True}
_SIGNED: dict[str, Any] = {"bounds": (-1, 1), "is_checked": True}
_RATIO: dict[str, Any] = {"bounds": (0, inf), "is_checked": True}
_count = partial(Count, is_checked=True)
_proportion = partial(Metric.proportion, is_checked=True)
_of_rows = partial(OfRows.proportion, is_checked=True)


def f_beta(beta: float, **details: Any) -> Metric:
    hits = (1 + beta**2) * tp
    return Metric(f"f{beta:g}", hits / (hits + beta**2 * fn + fp), **_UNIT, **details)


_recalls = {"recalls": (tp / (tp + fn)).fill_nan(0), "classes": tp + fn > 0}
# Written without subtracting totals, so that a lone class gives an exact 0 / 0.
_covariances = {
    "covariance": tp * tn - fp * fn,
    "true": (tp + fn) * (fp + tn),
    "pred": (tp + fp) * (fn + tn),
}
_kappa_terms = {"covariance": _covariances["covariance"], "by_chance": (tp + fn) * (fn + tn)}
_covariance, _true, _pred = map(pl.col, _covariances)

# The mean distance, and squared distance, from each class in the order to one drawn by chance.
_distance, _index, _share = pl.col("distance"), pl.col("index"), pl.col("share")
_to_next = (_index.shift(-1) - _index).fill_null(0)
_to_lower = (_share.cum_sum() * _to_next).cum_sum().shift(1, fill_value=0)
_to_higher = (_share.cum_sum(reverse=True).shift(-1, fill_value=0) * _to_next).cum_sum(reverse=True)
_off_centre = (_index - (_share * _index).sum()) ** 2
_squared_distance = _off_centre + (_share * _off_centre).sum()

_threshold = pl.col("threshold")
_odds = pl.when(_threshold.is_between(0, 1, "left")).then(_threshold / (1 - _threshold))

# fmt: off
RECORDS: tuple[Metric, ...] = (
    _count("tp", tp, about="rows of the class, predicted as it"),
    _count("fp", fp, about="other rows, predicted as the class", **_LOWER),
    _count("fn", fn, about="rows of the class, predicted otherwise", **_LOWER),
    _count("tn", tn, about="other rows, predicted otherwise"),
    _count("support", tp + fn, about="tp + fn", **_NEITHER),
    _proportion("precision", tp, tp + fp, about="tp / (tp + fp)", aliases=("ppv",)),
    _proportion("recall", tp, tp + fn, about="tp / (tp + fn)", aliases=("sensitivity", "tpr")),
    f_beta(1, about="2 tp / (2 tp + fp + fn); any F-beta as `f2`, `f0.5`",
           parts=Proportion(2 * tp, 2 * tp + fp + fn)),
    _proportion("specificity", tn, tn + fp, about="tn / (tn + fp)", aliases=("tnr",)),
    _proportion("npv", tn, tn + fn, about="tn / (tn + fn)"),
    _proportion("fpr", fp, fp + tn, about="fp / (fp + tn)", **_LOWER),
    _proportion("fnr", fn, fn + tp, about="fn / (fn + tp)", **_LOWER),
    _proportion("fdr", fp, fp + tp, about="fp / (fp + tp)", **_LOWER),
    _proportion("false_omission_rate", fn, fn + tn, about="fn / (fn + tn)", **_LOWER),
    _proportion("jaccard", tp, tp + fp + fn, about="tp / (tp + fp + fn)"),
    _proportion("selection_rate", tp + fp, _total, about="(tp + fp) / rows", is_two_sided=True),
    _proportion("prevalence", tp + fn, _total, about="(tp + fn) / rows", **_NEITHER),
    Ratio("lift", tp * _total / ((tp + fp) * (tp + fn)), about="precision / prevalence", **_RATIO),
    LikelihoodRatio("lr_positive", tp * (fp + tn) / (fp * (tp + fn)), about="recall / fpr",
                    **_RATIO),
    NegativeLikelihoodRatio("lr_negative", fn * (fp + tn) / (tn * (tp + fn)), **_RATIO, **_LOWER,
                            about="fnr / specificity"),
    OddsRatio("diagnostic_odds_ratio", tp * tn / (fp * fn), about="lr_positive / lr_negative",
              **_RATIO),
    RateDifference("youden", tp / (tp + fn) - fp / (fp + tn), about="recall + specificity − 1",
                   **_SIGNED),
    AtThreshold("net_benefit", (tp - fp * _odds) / _total, bounds=(-inf, 1), is_checked=True,
                about="(tp − fp × t / (1 − t)) / rows, at the threshold t of a curve"),

    _of_rows("accuracy", _right, _right + _wrong, about="rows predicted exactly / rows"),
    _of_rows("error_rate", _wrong, _right + _wrong, about="1 − accuracy", **_LOWER),
    Answers.proportion("answer_rate", _right, _right + _wrong, is_checked=True,
                       about="rows whose prediction is present and among `labels` / rows"),
    Dropped("dropped", pl.col("dropped"), is_checked=True, **_LOWER,
            about='rows that `nulls="drop"` left out'),
    MeanOfClasses("balanced_accuracy", pl.col("recalls") / pl.col("classes"), terms=_recalls,
                  about="mean recall of the classes that occur in the truth", **_UNIT),
    OfMatrix("mcc", _covariance / _true * (_true / _pred).sqrt(), terms=_covariances,
             about="Matthews correlation between truth and prediction", **_SIGNED),
    OfMatrix("kappa", _covariance / pl.col("by_chance"), terms=_kappa_terms,
             about="Cohen's kappa: 1 − errors / errors by chance", **_SIGNED),
    WeightedKappa("kappa_linear", _distance, by_chance=_to_lower + _to_higher, **_SIGNED,
                  about="kappa, each error weighted by its steps along the class order"),
    WeightedKappa("kappa_quadratic", _distance**2, by_chance=_squared_distance, **_SIGNED,
                  about="kappa, each error weighted by the square of its steps"),
    OfLabelSets("hamming_loss", (fp + fn) / _total, average="micro", **_UNIT, **_LOWER,
                about="wrong label decisions / all label decisions (multilabel)"),
)
# fmt: on
