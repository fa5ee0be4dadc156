"""The metric table. Every method, expression and command, and the docs, read it."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from math import inf
from typing import Any, Literal, TypeAlias

import polars as pl

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.errors import InputError, listing

# What a formula reads, and how its values become one number.
#   class    tp, fp, fn and tn of one class
#   rows     right and wrong: the rows of a slice predicted exactly, and the others
#   matrix   an aggregation over the classes of a slice
#   ranking  the counts at each distinct score; the values are summed, or the peak is taken
#   loss     the fields of one scored row; the values are averaged
#   bins     one calibration bin; the values are averaged over the bins' rows
Scope: TypeAlias = Literal["class", "rows", "matrix", "ranking", "loss", "bins"]
Average: TypeAlias = Literal["positive", "each", "macro", "weighted", "micro", "samples", "ovo"]


@dataclass(frozen=True, eq=False)
class Metric:
    """A metric: a name, and an expression over the columns `tp`, `fp`, `fn` and `tn`.

    Pass one in `metrics=` wherever a name from the table would go.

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
    scope: Scope = "class"
    # Successes and trials. They give a proportion its closed-form interval and exact tests.
    share: tuple[pl.Expr, pl.Expr] | None = None
    # For a metric that is a rising function of its share, as F1 is of the Jaccard index.
    from_share: Callable[[Array], Array] | None = None
    is_count: bool = False
    needs: Literal["order", "multilabel", "peak", "classes"] | None = None

    @classmethod
    def proportion(cls, name: str, part: pl.Expr, whole: pl.Expr, **details: Any) -> "Metric":
        """A metric that is one sum of counts over another, and so has a Wilson interval."""
        return cls(name, part / whole, share=(part, whole), bounds=(0, 1), **details)

    @property
    def reads_scores(self) -> bool:
        return self.scope in ("ranking", "loss", "bins")

    @property
    def is_averaged(self) -> bool:
        return self.average not in ("positive", "each")

    @property
    def is_proportion(self) -> bool:
        return self.share is not None and not self.is_averaged

    @property
    def is_binary(self) -> bool:
        """Whether it describes the positive class, one against the rest."""
        return self.scope == "class" and self.average == "positive"


tp, fp, fn, tn = pl.col("tp"), pl.col("fp"), pl.col("fn"), pl.col("tn")
_total = tp + fp + fn + tn
_right, _wrong = pl.col("right"), pl.col("wrong")
_LOWER: dict[str, Any] = {"higher_is_better": False}
_NEITHER: dict[str, Any] = {"higher_is_better": None}
_UNIT: dict[str, Any] = {"bounds": (0, 1)}


def _f_beta(beta: float, **details: Any) -> Metric:
    hits = (1 + beta**2) * tp
    return Metric(f"f{beta:g}", hits / (hits + beta**2 * fn + fp), **_UNIT, **details)


def _top_k(k: int) -> Metric:
    about = "rows whose true class is among the k highest scores / rows; any k"
    hit = pl.field("rank") < k
    return Metric(f"top{k}_accuracy", hit, about=about, scope="loss", needs="classes", **_UNIT)


def _agreement(name: str, formula: pl.Expr, about: str, **details: Any) -> Metric:
    return Metric(name, formula, about=about, scope="matrix", bounds=(-1, 1), **details)


# Written without subtracting totals, so that a lone class gives an exact 0 / 0.
_covariance = (tp * tn - fp * fn).sum()
_true_variance = ((tp + fn) * (fp + tn)).sum()
_pred_variance = ((tp + fp) * (fn + tn)).sum()

# Weighted kappa sets the steps between true and predicted class against those of chance.
_true_share, _pred_share = (tp + fn) / _total, (tp + fp) / _total
_true_below, _pred_below = _true_share.cum_sum(), _pred_share.cum_sum()
_chance_steps = (_true_below * (1 - _pred_below) + _pred_below * (1 - _true_below)).sum()
_place = pl.col("place")
_true_place, _pred_place = (_true_share * _place).sum(), (_pred_share * _place).sum()
_chance_steps_sq = (
    (_true_share * (_place - _true_place) ** 2).sum()
    + (_pred_share * (_place - _pred_place) ** 2).sum()
    + (_true_place - _pred_place) ** 2
)

_new_tp, _new_fp = pl.col("new_tp"), pl.col("new_fp")
_positives, _negatives = pl.col("positives"), pl.col("negatives")

# fmt: off
TABLE = (
    Metric("tp", tp, about="rows of the class, predicted as it", is_count=True),
    Metric("fp", fp, about="other rows, predicted as the class", is_count=True, **_LOWER),
    Metric("fn", fn, about="rows of the class, predicted otherwise", is_count=True, **_LOWER),
    Metric("tn", tn, about="other rows, predicted otherwise", is_count=True),
    Metric("support", tp + fn, about="tp + fn", is_count=True, **_NEITHER),
    Metric.proportion("precision", tp, tp + fp, about="tp / (tp + fp)", aliases=("ppv",)),
    Metric.proportion("recall", tp, tp + fn, about="tp / (tp + fn)",
                      aliases=("sensitivity", "tpr")),
    _f_beta(1, about="2 tp / (2 tp + fp + fn); any F-beta as `f2`, `f0.5`",
            share=(tp, tp + fp + fn), from_share=lambda jaccard: 2 * jaccard / (1 + jaccard)),
    Metric.proportion("specificity", tn, tn + fp, about="tn / (tn + fp)", aliases=("tnr",)),
    Metric.proportion("npv", tn, tn + fn, about="tn / (tn + fn)"),
    Metric.proportion("fpr", fp, fp + tn, about="fp / (fp + tn)", **_LOWER),
    Metric.proportion("fnr", fn, fn + tp, about="fn / (fn + tp)", **_LOWER),
    Metric.proportion("fdr", fp, fp + tp, about="fp / (fp + tp)", **_LOWER),
    Metric.proportion("false_omission_rate", fn, fn + tn, about="fn / (fn + tn)", **_LOWER),
    Metric.proportion("jaccard", tp, tp + fp + fn, about="tp / (tp + fp + fn)"),
    Metric.proportion("selection_rate", tp + fp, _total, about="(tp + fp) / rows"),
    Metric.proportion("prevalence", tp + fn, _total, about="(tp + fn) / rows", **_NEITHER),
    Metric("lift", tp * _total / ((tp + fp) * (tp + fn)), about="precision / prevalence",
           bounds=(0, inf)),
    Metric("lr_positive", tp * (fp + tn) / (fp * (tp + fn)), about="recall / fpr",
           bounds=(0, inf)),
    Metric("lr_negative", fn * (fp + tn) / (tn * (tp + fn)), about="fnr / specificity",
           bounds=(0, inf), **_LOWER),

    Metric.proportion("accuracy", _right, _right + _wrong, scope="rows",
                      about="rows predicted exactly / rows"),
    Metric.proportion("error_rate", _wrong, _right + _wrong, scope="rows",
                      about="1 − accuracy", **_LOWER),
    Metric("balanced_accuracy", (tp / (tp + fn)).fill_nan(None).mean(), scope="matrix",
           about="mean recall of the classes that occur in the truth", **_UNIT),
    _agreement("mcc", _covariance / _true_variance * (_true_variance / _pred_variance).sqrt(),
               "Matthews correlation between truth and prediction"),
    _agreement("kappa", _covariance / ((tp + fn) * (fn + tn)).sum(),
               "Cohen's kappa: 1 − errors / errors by chance"),
    _agreement("kappa_linear", 1 - (pl.col("steps") / _total).sum() / _chance_steps,
               "kappa, each error weighted by its steps along the class order", needs="order"),
    _agreement("kappa_quadratic", 1 - (pl.col("steps_sq") / _total).sum() / _chance_steps_sq,
               "kappa, each error weighted by the square of its steps", needs="order"),
    Metric("hamming_loss", (fp + fn) / _total, average="micro", needs="multilabel",
           about="wrong label decisions / all label decisions (multilabel)", **_UNIT, **_LOWER),

    Metric("roc_auc", _new_fp * (tp - _new_tp / 2) / (_positives * _negatives), scope="ranking",
           about="chance that a positive outscores a negative; a tie counts half", **_UNIT),
    Metric("average_precision", _new_tp * tp / ((tp + fp) * _positives), scope="ranking",
           about="sum over thresholds of precision × gain in recall", **_UNIT),
    Metric("ks", (tp / _positives - fp / _negatives).abs(), scope="ranking", needs="peak",
           about="largest gap between recall and fpr", **_UNIT),
    Metric("log_loss", -pl.field("true_probability").log(), scope="loss", bounds=(0, inf),
           about="mean of −ln(probability given to the truth)", **_LOWER),
    Metric("brier", pl.field("squared_error"), scope="loss", bounds=(0, 2),
           about="mean squared error of the probabilities", **_LOWER),
    Metric("ece", (pl.col("observed") - pl.col("mean_score")).abs(), scope="bins",
           about="mean gap between score and outcome, in 10 equal-width bins", **_UNIT, **_LOWER),
    _top_k(3),
)
# fmt: on

_BY_NAME = {name: metric for metric in TABLE for name in (metric.name, *metric.aliases)}


def averages_of(metric: Metric) -> tuple[Average, ...]:
    """The suffixes that a metric's name can take."""
    if metric.is_count or metric.needs in ("multilabel", "classes"):
        return ()
    if metric.scope == "class":
        return ("macro", "weighted", "micro", "samples")
    if metric.scope == "ranking":
        return ("macro", "weighted", "ovo")
    return ("macro", "weighted") if metric.reads_scores else ()


def find_metrics(asked: str | Metric | Sequence[str | Metric]) -> list[Metric]:
    """The records for names from the table, each under the name it was asked for by."""
    items = list(asked) if isinstance(asked, Iterable) and not isinstance(asked, str) else [asked]
    metrics = [_check_own(item) if isinstance(item, Metric) else _find(item) for item in items]
    names = [metric.name for metric in metrics]
    if not names or len(set(names)) < len(names):
        raise InputError(f"`metrics` must name each metric once, got [{listing(names)}]")
    return metrics


def without_bound(column: str) -> str:
    """The metric that a result column belongs to: `recall` for `recall_low`."""
    return column.removesuffix("_low").removesuffix("_high")


def is_metric(name: str) -> bool:
    return _parse(name) is not None


def _find(name: str) -> Metric:
    if isinstance(name, str) and (metric := _parse(name)):
        return replace(metric, name=name)
    from difflib import get_close_matches

    known = [*_BY_NAME, *(f"{m.name}_{average}" for m in TABLE for average in averages_of(m))]
    nearest = get_close_matches(str(name).lower().removesuffix("_score"), known, n=1, cutoff=0.5)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(_BY_NAME)}"
    raise InputError(f"unknown metric {name!r}; {hint}")


def _parse(name: str) -> Metric | None:
    if name in _BY_NAME:
        return _BY_NAME[name]
    if beta := re.fullmatch(r"f(\d+(?:\.\d+)?)", name):
        return _f_beta(float(beta[1]))
    if k := re.fullmatch(r"top([1-9]\d*)_accuracy", name):
        return _top_k(int(k[1]))
    stem, _, suffix = name.rpartition("_")
    if stem and (metric := _parse(stem)) and not metric.is_averaged:
        for average in averages_of(metric):
            if average == suffix:
                return replace(metric, average=average)
    return None


def _check_own(metric: Metric) -> Metric:
    if not isinstance(metric.formula, pl.Expr):
        raise InputError(f"the formula of {metric.name!r} must be a Polars expression")
    strays = set(metric.formula.meta.root_names()) - {"tp", "fp", "fn", "tn"}
    if strays and metric.scope == "class":
        raise InputError(
            f"the formula of {metric.name!r} reads {listing(sorted(strays))}; "
            "it may read only 'tp', 'fp', 'fn' and 'tn'"
        )
    return metric
