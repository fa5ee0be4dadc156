"""One record for each metric: those of labels, and then those of scores."""

from collections.abc import Callable, Mapping
from functools import partial
from math import inf
from operator import itemgetter
from typing import Any

import polars as pl

from polars_clfmetrics.arrays import ROUNDING
from polars_clfmetrics.evaluation.formulas import Proportion, fn, fp, tn, tp
from polars_clfmetrics.metrics.cuts import AmongHighest, AtCut
from polars_clfmetrics.metrics.fits import Fit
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
from polars_clfmetrics.metrics.losses import Calibration, Loss, MeanScore, TopK
from polars_clfmetrics.metrics.metric import Metric
from polars_clfmetrics.metrics.ranking import Peak, Ranking, RocAuc
from polars_clfmetrics.metrics.stability import Stability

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
# Only for a function of the ROC curve. See `OfOrder` before you copy it.
_JOINS: dict[str, Any] = {**_UNIT, "joins_negatives": True}
_fit = partial(Fit, higher_is_better=None)
_recall, _fpr, _fnr = tp / (tp + fn), fp / (fp + tn), fn / (tp + fn)

_new_tp, _new_fp, _value = pl.col("new_tp"), pl.col("new_fp"), pl.col("value")
_sum, _positives, _negatives = pl.col("total"), pl.col("positives"), pl.col("negatives")
_pairs = _positives * _negatives

# Influence on the AUC: DeLong's placement, which is the row's share of won pairs, less the AUC.
_positives_above, _negatives_above = tp - _new_tp / 2, fp - _new_fp / 2
_auc_influences = (
    (1 - _negatives_above / _negatives - _value) / _positives,
    (_positives_above / _positives - _value) / _negatives,
)

# On average precision: a row moves the precision of each positive at or below its score, and a
# positive also adds its own.
_precision, _per_selected = tp / (tp + fp), _new_tp / (tp + fp)
_ap_sums = {"gained": _per_selected * (1 - _precision), "lost": _per_selected * _precision}
_ap_influences = (_precision - _value + pl.col("gained")) / _positives, -pl.col("lost") / _positives

# On KS: a row at or above the peak moves the recall there, or the false positive rate.
_gap = tp / _positives - fp / _negatives
_ks_sums = {"peaks": _gap.sign() * (_gap.abs() >= _value - ROUNDING)}
_ks_influences = pl.col("peaks").sign() / _positives, -pl.col("peaks").sign() / _negatives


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
OF_LABELS: tuple[Metric, ...] = (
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


def top_k(k: float) -> Metric:
    about = "rows whose true class is among the k highest scores / rows; any k"
    return _loss(TopK, f"top{k:.0f}_accuracy", partial(_is_in_top, k), bounds=(0, 1), about=about)


def _loss(
    kind: type[Loss], name: str, of_row: Callable[[Mapping[str, pl.Expr]], pl.Expr], **details: Any
) -> Metric:
    terms = {term: pl.col(term) for term in ("score", "true_probability", "squared_error", "rank")}
    return kind(name, of_row(terms), of_row=of_row, **details)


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
        (area - _sum) / area,
        term=inside * _new_fp * (fn + _new_tp * (1 - inside / 2)),
        influences=(gained / area, -lost / area),
        sums_below={"outscored": inside * _new_tp},
        needs_centring=True,
        rests_on=pl.min_horizontal(_positives, _negatives * limit),
        about="ROC AUC up to that false positive rate, scaled so that chance is 0.5; any rate",
        **_JOINS,
    )


def recall_at_fpr(limit: float) -> Metric:
    about = "best recall among thresholds with at most that false positive rate; any rate"
    excess = _fpr - limit - ROUNDING
    return AtCut(f"recall_at_fpr{limit:g}", _recall, excess=excess, about=about, **_JOINS)


def recall_at_precision(least: float) -> Metric:
    about = "best recall among thresholds with at least that precision; any precision"
    # The root makes its noise the same at every threshold.
    excess = (least - ROUNDING - _precision) * (tp + fp).sqrt()
    return AtCut(f"recall_at_precision{least:g}", _recall, excess=excess, about=about, **_JOINS)


def precision_at(k: float) -> Metric:
    return _among_highest(k, "precision", _precision)


def recall_at(k: float) -> Metric:
    return _among_highest(k, "recall", _recall)


def _among_highest(k: float, name: str, formula: pl.Expr) -> Metric:
    about = f"{name} among the k highest scores, where ties share the places left; any k"
    name = f"{name}_at_{k:.0f}"
    return AmongHighest(name, formula, excess=tp + fp - k, splits_ties=True, about=about, **_JOINS)


# fmt: off
OF_SCORES: tuple[Metric, ...] = (
    # These two add up what is lost, so that a perfect ranking scores exactly 1.
    RocAuc("roc_auc", (_pairs - _sum) / _pairs, term=_new_tp * _negatives_above,
           influences=_auc_influences, **_JOINS,
           about="chance that a positive outscores a negative; a tie counts half"),
    Ranking("average_precision", (_positives - _sum) / _positives, term=_new_tp * fp / (tp + fp),
            influences=_ap_influences, sums_below=_ap_sums, rests_on=_positives,
            allows_for_heavy_negatives=True,
            about="sum over thresholds of precision × gain in recall", **_JOINS),
    Peak("ks", _sum, term=(_recall - _fpr).abs(), influences=_ks_influences, sums_below=_ks_sums,
         needs_centring=True, about="largest gap between recall and fpr", **_JOINS),
    partial_auc(0.1),
    recall_at_fpr(0.01),
    recall_at_precision(0.9),
    precision_at(100),
    recall_at(100),
    AtCut("equal_error_rate", (_fpr + _fnr) / 2, excess=_fpr - _fnr, splits_ties=True, **_JOINS,
          **_LOWER, about="fpr where the ROC curve, joined by straight lines, has fpr = fnr"),
    _loss(Loss, "log_loss", _surprise, bounds=(0, inf), **_LOWER,
          about="mean of −ln(probability given to the truth)"),
    _loss(Loss, "brier", itemgetter("squared_error"), bounds=(0, 2), **_LOWER,
          about="mean squared error of the probabilities"),
    _loss(MeanScore, "mean_score", itemgetter("score"), **_NEITHER,
          about="mean of the scores, to set beside `prevalence`; it needs no truth"),
    Calibration("ece", (pl.col("observed") - pl.col("mean_score")).abs(), **_UNIT, **_LOWER,
                about="mean gap between score and outcome, in 10 equal-width bins"),
    _fit("calibration_slope", pl.col("slope"), has_slope=True,
         about="slope of a logistic fit on the score's log-odds; 1 if calibrated"),
    _fit("calibration_intercept", pl.col("intercept"), has_slope=False,
         about="intercept of that fit with the slope held at 1; 0 if calibrated"),
    top_k(3),
)
# fmt: on


TABLE = (*OF_LABELS, *OF_SCORES)

# It stands apart, as only `monitor` has a reference period.
PSI = Stability(
    "psi",
    (_share - pl.col("expected")) * (_share / pl.col("expected")).log(),
    about="population stability index of the scores, over the reference's deciles",
    bounds=(0, inf),
    **_LOWER,
)

_WHOLE, _SHARE = r"([1-9]\d*)", r"(0\.\d*[1-9]\d*|1(?:\.0+)?|[1-9](?:\.\d+)?e-0*[1-9]\d?)"

# A pattern for the names, and the record for the number in one. The table has one of each.
NUMBERED: dict[str, Callable[[float], Metric]] = {
    r"f(\d+(?:\.\d+)?)": f_beta,
    f"top{_WHOLE}_accuracy": top_k,
    f"roc_auc_fpr{_SHARE}": partial_auc,
    f"recall_at_fpr{_SHARE}": recall_at_fpr,
    r"recall_at_fpr(0(?:\.0+)?)": recall_at_fpr,
    f"recall_at_precision{_SHARE}": recall_at_precision,
    f"precision_at_{_WHOLE}": precision_at,
    f"recall_at_{_WHOLE}": recall_at,
}
