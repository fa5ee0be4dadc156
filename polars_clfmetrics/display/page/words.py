"""The page's words for metrics, for a reader who is no specialist."""

from collections.abc import Sequence

import polars as pl

from polars_clfmetrics.display.text import UNDEFINED, count, figure
from polars_clfmetrics.metrics import TABLE, find_metrics, is_metric

_NAMES = {
    "f1": "F1",
    "roc_auc": "ROC AUC",
    "mcc": "MCC",
    "ece": "calibration error",
    "fpr": "false positive rate",
    "fnr": "false negative rate",
    "lr_positive": "positive likelihood ratio",
    "lr_negative": "negative likelihood ratio",
    "npv": "negative predictive value",
    "ppv": "positive predictive value",
    "n": "rows",
    "support": "rows",
}
_MEANINGS = {
    "accuracy": "the share of rows that were predicted correctly",
    "precision": "of the rows predicted positive, the share that truly are",
    "recall": "of the rows that truly are positive, the share that were found",
    "f1": "a balance of precision and recall, which is high only if both are",
    "selection_rate": "the share of rows that were predicted positive, or selected",
    "fpr": "of the rows that truly are negative, the share wrongly predicted positive",
    "fnr": "of the rows that truly are positive, the share that were missed",
    "specificity": "of the rows that truly are negative, the share that were predicted so",
    "npv": "of the rows predicted negative, the share that truly are",
    "lr_positive": "how many times likelier a positive prediction is for a truly positive row",
    "lr_negative": "how many times as likely a negative prediction is for a truly positive row",
    "answer_rate": "the share of rows that got a usable prediction",
    "roc_auc": "how often a positive row has a higher score than a negative one; 0.5 is chance",
    "average_precision": "precision, averaged over all the thresholds",
    "ece": "how far a score lies, on average, from the real rate among rows with such a score",
    "demographic_parity": "whether groups are selected at the same rate",
    "equal_opportunity": "whether groups have the same recall",
    "equalized_odds": "whether groups have the same recall and the same false positive rate",
    "predictive_parity": "whether groups have the same precision",
}


def spoken(name: str) -> str:
    """As it stands within a sentence."""
    stem = name.removesuffix("_macro")
    said = _NAMES.get(stem) or stem.replace("_", " ")
    return said if stem == name else f"macro {said}"


def title(name: str) -> str:
    said = spoken(name)
    return said[0].upper() + said[1:]


def meaning(name: str) -> str:
    if (stem := name.removesuffix("_macro")) != name:
        return f"{spoken(stem)} for each class in turn, averaged so that all classes count alike"
    if name in _MEANINGS or not is_metric(name):
        return _MEANINGS.get(name, "")
    own = next((metric.name for metric in TABLE if name in metric.aliases), name)
    return _MEANINGS.get(own) or find_metrics(name)[0].about


def spoken_in(table: pl.DataFrame, column: str) -> pl.Expr:
    """For a column of names."""
    names = {name: spoken(name) for name in table[column].unique()}
    return pl.col(column).replace_strict(names, return_dtype=pl.String)


def shown(
    table: pl.DataFrame, name: str, apart_from: Sequence[float] = ()
) -> tuple[pl.Expr, pl.Expr]:
    """A column as text, and its interval where the table has one."""
    column, nothing = pl.selectors.by_name(name).as_expr(), pl.lit(None, pl.Float64)
    dtype = table.schema[name]
    if not dtype.is_float():
        text = count(column) if dtype.is_integer() else column.cast(pl.String)
        return text.fill_null(UNDEFINED), nothing.cast(pl.String)
    low, high = (
        pl.col(n) if n in table.columns else nothing for n in (f"{name}_low", f"{name}_high")
    )
    return figure(column, low, high, apart_from)


def shown_beside_value(name: str) -> pl.Expr:
    """A column with as many digits as `value` needs."""
    return figure(pl.col(name), pl.col("value_low"), pl.col("value_high"))[0]


def counted(column: str, noun: str) -> pl.Expr:
    """`1 row`, `2,000 rows`."""
    ending = pl.when(pl.col(column) == 1).then(pl.lit("")).otherwise(pl.lit("s"))
    return count(pl.col(column)) + f" {noun}" + ending


def series(items: Sequence[str]) -> str:
    """`a, b and c`."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def shares_note(name: str) -> str:
    """`explain_change` gives shares of the metric's denominator."""
    share = find_metrics(name)[0].as_proportion
    if share is None or share.is_of_all_rows:  # without one, it is a mean of each row's loss
        return "A share is of all rows."
    return f"A share is only of the rows that count in {spoken(name)}, and not of all rows."
