"""The metric table. Every method, expression and command, and the docs, read it."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from math import inf
from numbers import Real
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.errors import InputError, check_choice, listing
from polars_clfmetrics.expressions import dtype_of, is_row_wise

# What a formula reads, and how its values become one number.
#   class    tp, fp, fn and tn of one class
#   rows     right and wrong: the rows of a slice predicted exactly, and the others
#   matrix   an aggregation over the classes of a slice
#   ranking  the counts at each distinct score; the values are points lost, or the peak is taken
#   loss     the fields of one scored row; the values are averaged
#   bins     one calibration bin; the values are averaged over the bins' rows
Scope: TypeAlias = Literal["class", "rows", "matrix", "ranking", "loss", "bins"]
Average: TypeAlias = Literal["positive", "macro", "weighted", "micro", "samples", "ovo"]
OUTCOMES = ("tp", "fp", "fn", "tn")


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
    needs: Literal["order", "multilabel", "classes"] | None = None
    # For a loss: its formula, as a function of the terms of a scored row.
    loss: Callable[[Mapping[str, pl.Expr]], pl.Expr] | None = None
    # The points that a ranking can lose. One that loses none scores exactly 1, with no rounding.
    out_of: pl.Expr | None = None
    # Set by the methods that give a row to each class.
    per_class: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name):
            raise InputError(f"a metric's name must be text, got {self.name!r}")
        check_choice("scope", self.scope, get_args(Scope))
        check_choice("higher_is_better", self.higher_is_better, [True, False, None])
        averages = [a for a in get_args(Average) if a != "ovo" or self.scope == "ranking"]
        check_choice("average", self.average, averages)
        ends = self.bounds if isinstance(self.bounds, Sequence) else ()
        if not (len(ends) == 2 and all(isinstance(e, Real) for e in ends) and ends[0] < ends[1]):
            raise InputError(f"`bounds` must be (lowest, highest), got {self.bounds!r}")
        if self.scope == "class" or not isinstance(self.formula, pl.Expr):
            _check_formula(self.name, self.formula)
        if self.scope == "class" and self.share is not None:
            _check_share(self.name, *self.share)

    @classmethod
    def proportion(cls, name: str, part: pl.Expr, whole: pl.Expr, **details: Any) -> "Metric":
        """A metric that is one sum of counts over another, and so has a Wilson interval."""
        if not (isinstance(part, pl.Expr) and isinstance(whole, pl.Expr)):
            raise InputError(f"the part and the whole of {name!r} must be Polars expressions")
        return cls(name, part / whole, share=(part, whole), bounds=(0, 1), **details)

    def computes(self, name: str) -> bool:
        """Whether it has the formula of this metric of the table. Its own name proves nothing."""
        return self.formula.meta.eq(_BY_NAME[name].formula)

    @property
    def reads_scores(self) -> bool:
        return self.scope in ("ranking", "loss", "bins")

    @property
    def is_averaged(self) -> bool:
        return self.average != "positive"

    @property
    def is_proportion(self) -> bool:
        return self.share is not None and not self.is_averaged

    @property
    def is_binary(self) -> bool:
        """Whether it describes the positive class, one against the rest."""
        return self.scope == "class" and not (self.is_averaged or self.per_class)


def _check_formula(name: str, formula: object) -> None:
    """A formula for one class turns each row of tp, fp, fn and tn into one number."""
    subject = f"the formula of {name!r}"
    if not isinstance(formula, pl.Expr):
        raise InputError(f"{subject} must be a Polars expression")
    if strays := sorted({*formula.meta.root_names()} - {*OUTCOMES}):
        raise InputError(f"{subject} reads {listing(strays)}; it may read only {listing(OUTCOMES)}")
    schema = dict.fromkeys(OUTCOMES, pl.Float64())
    dtype = dtype_of(formula, pl.LazyFrame(schema=schema))
    if formula.meta.has_multiple_outputs() or not (
        dtype and (dtype.is_numeric() or dtype == pl.Boolean)
    ):
        raise InputError(f"{subject} must give one number")
    if not is_row_wise(formula, schema):
        raise InputError(
            f"{subject} aggregates, which would mix slices; "
            "write it for one class, and set `average`"
        )


def _check_share(name: str, part: pl.Expr, whole: pl.Expr) -> None:
    one_of_each = pl.DataFrame(np.eye(4), list(OUTCOMES))
    if not one_of_each.select(part.is_between(0, whole).all()).item():
        raise InputError(
            f"{name!r} is no proportion, as its part can lie outside its whole; "
            "use Metric(name, part / whole)"
        )


class _Known(Metric):
    """A record of the table. The tests check these, which spares every import and call."""

    def __post_init__(self) -> None:
        pass


tp, fp, fn, tn = pl.col("tp"), pl.col("fp"), pl.col("fn"), pl.col("tn")
_total = tp + fp + fn + tn
_right, _wrong = pl.col("right"), pl.col("wrong")
_LOWER: dict[str, Any] = {"higher_is_better": False}
_NEITHER: dict[str, Any] = {"higher_is_better": None}
_UNIT: dict[str, Any] = {"bounds": (0, 1)}


def _f_beta(beta: float, **details: Any) -> Metric:
    hits = (1 + beta**2) * tp
    return _Known(f"f{beta:g}", hits / (hits + beta**2 * fn + fp), **_UNIT, **details)


def _loss(name: str, loss: Callable[[Mapping[str, pl.Expr]], pl.Expr], **details: Any) -> Metric:
    terms = {term: pl.col(term) for term in ("true_probability", "squared_error", "rank")}
    return _Known(name, loss(terms), scope="loss", loss=loss, **details)


def _top_k(k: int) -> Metric:
    about = "rows whose true class is among the k highest scores / rows; any k"
    name = f"top{k}_accuracy"
    return _loss(name, lambda row: row["rank"] < k, about=about, needs="classes", **_UNIT)


def _agreement(name: str, formula: pl.Expr, about: str, **details: Any) -> Metric:
    return _Known(name, formula, about=about, scope="matrix", bounds=(-1, 1), **details)


# Written without subtracting totals, so that a lone class gives an exact 0 / 0.
_covariance = (tp * tn - fp * fn).sum()
_true_variance = ((tp + fn) * (fp + tn)).sum()
_pred_variance = ((tp + fp) * (fn + tn)).sum()

# Weighted kappa sets the steps between true and predicted class against those of chance.
_true_share, _pred_share = (tp + fn) / _total, (tp + fp) / _total
_place = pl.col("place")


def _split_by_chance(low: pl.Expr, high: pl.Expr) -> pl.Expr:
    """The chance that one class falls at or below a place, and the other above it."""
    return low.cum_sum() * high.cum_sum(reverse=True).shift(-1)


_crossings = _split_by_chance(_true_share, _pred_share) + _split_by_chance(_pred_share, _true_share)
_chance_steps = (_crossings * (_place.shift(-1) - _place)).sum()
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
    _Known("tp", tp, about="rows of the class, predicted as it", is_count=True),
    _Known("fp", fp, about="other rows, predicted as the class", is_count=True, **_LOWER),
    _Known("fn", fn, about="rows of the class, predicted otherwise", is_count=True, **_LOWER),
    _Known("tn", tn, about="other rows, predicted otherwise", is_count=True),
    _Known("support", tp + fn, about="tp + fn", is_count=True, **_NEITHER),
    _Known.proportion("precision", tp, tp + fp, about="tp / (tp + fp)", aliases=("ppv",)),
    _Known.proportion("recall", tp, tp + fn, about="tp / (tp + fn)",
                      aliases=("sensitivity", "tpr")),
    _f_beta(1, about="2 tp / (2 tp + fp + fn); any F-beta as `f2`, `f0.5`",
            share=(tp, tp + fp + fn), from_share=lambda jaccard: 2 * jaccard / (1 + jaccard)),
    _Known.proportion("specificity", tn, tn + fp, about="tn / (tn + fp)", aliases=("tnr",)),
    _Known.proportion("npv", tn, tn + fn, about="tn / (tn + fn)"),
    _Known.proportion("fpr", fp, fp + tn, about="fp / (fp + tn)", **_LOWER),
    _Known.proportion("fnr", fn, fn + tp, about="fn / (fn + tp)", **_LOWER),
    _Known.proportion("fdr", fp, fp + tp, about="fp / (fp + tp)", **_LOWER),
    _Known.proportion("false_omission_rate", fn, fn + tn, about="fn / (fn + tn)", **_LOWER),
    _Known.proportion("jaccard", tp, tp + fp + fn, about="tp / (tp + fp + fn)"),
    _Known.proportion("selection_rate", tp + fp, _total, about="(tp + fp) / rows"),
    _Known.proportion("prevalence", tp + fn, _total, about="(tp + fn) / rows", **_NEITHER),
    _Known("lift", tp * _total / ((tp + fp) * (tp + fn)), about="precision / prevalence",
           bounds=(0, inf)),
    _Known("lr_positive", tp * (fp + tn) / (fp * (tp + fn)), about="recall / fpr",
           bounds=(0, inf)),
    _Known("lr_negative", fn * (fp + tn) / (tn * (tp + fn)), about="fnr / specificity",
           bounds=(0, inf), **_LOWER),

    _Known.proportion("accuracy", _right, _right + _wrong, scope="rows",
                      about="rows predicted exactly / rows"),
    _Known.proportion("error_rate", _wrong, _right + _wrong, scope="rows",
                      about="1 − accuracy", **_LOWER),
    _Known("balanced_accuracy", (tp / (tp + fn)).fill_nan(None).mean(), scope="matrix",
           about="mean recall of the classes that occur in the truth", **_UNIT),
    _agreement("mcc", _covariance / _true_variance * (_true_variance / _pred_variance).sqrt(),
               "Matthews correlation between truth and prediction"),
    _agreement("kappa", _covariance / ((tp + fn) * (fn + tn)).sum(),
               "Cohen's kappa: 1 − errors / errors by chance"),
    _agreement("kappa_linear", 1 - (pl.col("steps") / _total).sum() / _chance_steps,
               "kappa, each error weighted by its steps along the class order", needs="order"),
    _agreement("kappa_quadratic", 1 - (pl.col("steps_sq") / _total).sum() / _chance_steps_sq,
               "kappa, each error weighted by the square of its steps", needs="order"),
    _Known("hamming_loss", (fp + fn) / _total, average="micro", needs="multilabel",
           about="wrong label decisions / all label decisions (multilabel)", **_UNIT, **_LOWER),

    _Known("roc_auc", _new_tp * (fp - _new_fp / 2), out_of=_positives * _negatives, scope="ranking",
           about="chance that a positive outscores a negative; a tie counts half", **_UNIT),
    _Known("average_precision", _new_tp * fp / (tp + fp), out_of=_positives, scope="ranking",
           about="sum over thresholds of precision × gain in recall", **_UNIT),
    _Known("ks", (tp / (tp + fn) - fp / (fp + tn)).abs(), scope="ranking",
           about="largest gap between recall and fpr", **_UNIT),
    _loss("log_loss", lambda row: -row["true_probability"].log(), bounds=(0, inf),
          about="mean of −ln(probability given to the truth)", **_LOWER),
    _loss("brier", lambda row: row["squared_error"], bounds=(0, 2),
          about="mean squared error of the probabilities", **_LOWER),
    _Known("ece", (pl.col("observed") - pl.col("mean_score")).abs(), scope="bins",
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
    metrics = [item if isinstance(item, Metric) else _find(item) for item in items]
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
