"""The records of the metrics that read scores."""

from collections.abc import Callable, Mapping
from functools import partial
from math import inf
from operator import itemgetter
from typing import Any

import polars as pl

from polars_clfmetrics.arrays import ROUNDING
from polars_clfmetrics.evaluation.formulas import fn, fp, tn, tp
from polars_clfmetrics.metrics.cuts import AmongHighest, AtCut
from polars_clfmetrics.metrics.fits import Fit
from polars_clfmetrics.metrics.losses import Calibration, Loss, TopK
from polars_clfmetrics.metrics.metric import Metric
from polars_clfmetrics.metrics.ranking import Peak, Ranking, RocAuc

_LOWER: dict[str, Any] = {"higher_is_better": False}
_UNIT: dict[str, Any] = {"bounds": (0, 1), "is_checked": True}
_fit = partial(Fit, higher_is_better=None, is_checked=True)
_recall, _fpr, _fnr = tp / (tp + fn), fp / (fp + tn), fn / (tp + fn)

_new_tp, _new_fp, _value = pl.col("new_tp"), pl.col("new_fp"), pl.col("value")
_total, _positives, _negatives = pl.col("total"), pl.col("positives"), pl.col("negatives")
_pairs = _positives * _negatives

# A row moves the AUC by how far its share of won pairs, DeLong's placement, lies from the AUC.
_positives_above, _negatives_above = tp - _new_tp / 2, fp - _new_fp / 2
_auc_effects = (
    (1 - _negatives_above / _negatives - _value) / _positives,
    (_positives_above / _positives - _value) / _negatives,
)

# A row moves the precision of every positive at or below it. A positive also adds its own.
_precision, _pull = tp / (tp + fp), _new_tp / (tp + fp)
_ap_sums = {"gained": _pull * (1 - _precision), "lost": _pull * _precision}
_ap_effects = (_precision - _value + pl.col("gained")) / _positives, -pl.col("lost") / _positives

# A row at or above the peak moves the recall there, or the false positive rate.
_gap = tp / _positives - fp / _negatives
_ks_sums = {"peaks": _gap.sign() * (_gap.abs() >= _value - 1e-12)}
_ks_effects = pl.col("peaks").sign() / _positives, -pl.col("peaks").sign() / _negatives


def top_k(k: float) -> Metric:
    about = "rows whose true class is among the k highest scores / rows; any k"
    return _loss(TopK, f"top{k:.0f}_accuracy", partial(_is_in_top, k), bounds=(0, 1), about=about)


def _loss(
    kind: type[Loss], name: str, of_row: Callable[[Mapping[str, pl.Expr]], pl.Expr], **details: Any
) -> Metric:
    terms = {term: pl.col(term) for term in ("true_probability", "squared_error", "rank")}
    return kind(name, of_row(terms), of_row=of_row, is_checked=True, **details)


# Named functions, as a record has to be pickled to reach a worker.
def _surprise(row: Mapping[str, pl.Expr]) -> pl.Expr:
    return -row["true_probability"].log()


def _is_in_top(k: float, row: Mapping[str, pl.Expr]) -> pl.Expr:
    return row["rank"] < k


def partial_auc(limit: float) -> Metric:
    """1 − the area between the curve and full recall, left of the limit, on McClish's scale."""
    room = limit * (fp + tn) - (fp - _new_fp)
    # The share of a threshold's rows that lie left of the limit.
    inside = pl.when(_new_fp > 0).then((room / _new_fp).clip(0, 1)).otherwise(room > 0)
    # A positive adds limit − fpr(score). A negative loses a pair for each positive below it.
    gained = inside * (room - inside * _new_fp / 2)
    lost = pl.col("outscored") - inside * _new_tp / 2
    area = _pairs * (2 * limit - limit**2)
    return Ranking(
        f"roc_auc_fpr{limit:g}",
        (area - _total) / area,
        term=inside * _new_fp * (fn + _new_tp * (1 - inside / 2)),
        effects=(gained / area, -lost / area),
        sums_below={"outscored": inside * _new_tp},
        needs_centring=True,
        negatives_read=limit,
        about="ROC AUC up to that false positive rate, scaled so that chance is 0.5; any rate",
        **_UNIT,
    )


def recall_at_fpr(limit: float) -> Metric:
    about = "best recall among thresholds with at most that false positive rate; any rate"
    excess = _fpr - limit - ROUNDING
    return AtCut(f"recall_at_fpr{limit:g}", _recall, excess=excess, about=about, **_UNIT)


def recall_at_precision(least: float) -> Metric:
    about = "best recall among thresholds with at least that precision; any precision"
    # The root makes its noise the same at every threshold.
    excess = (least - ROUNDING - _precision) * (tp + fp).sqrt()
    return AtCut(f"recall_at_precision{least:g}", _recall, excess=excess, about=about, **_UNIT)


def precision_at(k: float) -> Metric:
    return _among_highest(k, "precision", _precision)


def recall_at(k: float) -> Metric:
    return _among_highest(k, "recall", _recall)


def _among_highest(k: float, name: str, formula: pl.Expr) -> Metric:
    about = f"{name} among the k highest scores, where ties share the places left; any k"
    name = f"{name}_at_{k:.0f}"
    return AmongHighest(name, formula, excess=tp + fp - k, splits_ties=True, about=about, **_UNIT)


# fmt: off
RECORDS: tuple[Metric, ...] = (
    # These two add up what is lost, so that a perfect ranking scores exactly 1.
    RocAuc("roc_auc", (_pairs - _total) / _pairs, term=_new_tp * _negatives_above,
           effects=_auc_effects, **_UNIT,
           about="chance that a positive outscores a negative; a tie counts half"),
    Ranking("average_precision", (_positives - _total) / _positives, term=_new_tp * fp / (tp + fp),
            effects=_ap_effects, sums_below=_ap_sums, is_symmetric=False,
            about="sum over thresholds of precision × gain in recall", **_UNIT),
    Peak("ks", _total, term=(_recall - _fpr).abs(), effects=_ks_effects, sums_below=_ks_sums,
         needs_centring=True, about="largest gap between recall and fpr", **_UNIT),
    partial_auc(0.1),
    recall_at_fpr(0.01),
    recall_at_precision(0.9),
    precision_at(100),
    recall_at(100),
    AtCut("equal_error_rate", (_fpr + _fnr) / 2, excess=_fpr - _fnr, splits_ties=True, **_UNIT,
          **_LOWER, about="fpr where the ROC curve, joined by straight lines, has fpr = fnr"),
    _loss(Loss, "log_loss", _surprise, bounds=(0, inf), **_LOWER,
          about="mean of −ln(probability given to the truth)"),
    _loss(Loss, "brier", itemgetter("squared_error"), bounds=(0, 2), **_LOWER,
          about="mean squared error of the probabilities"),
    Calibration("ece", (pl.col("observed") - pl.col("mean_score")).abs(), **_UNIT, **_LOWER,
                about="mean gap between score and outcome, in 10 equal-width bins"),
    _fit("calibration_slope", pl.col("slope"), has_slope=True,
         about="slope of a logistic fit on the score's log-odds; 1 if calibrated"),
    _fit("calibration_intercept", pl.col("intercept"), has_slope=False,
         about="intercept of that fit with the slope held at 1; 0 if calibrated"),
    top_k(3),
)
# fmt: on
