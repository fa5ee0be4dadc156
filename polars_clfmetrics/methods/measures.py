"""Telling what a result table measures from what names its rows, wherever the columns stand."""

import polars as pl

from polars_clfmetrics.metrics import find_metrics, is_metric, without_bound

# What tells the rows of one slice apart.
ROW_NAMES = (
    *("slice", "metric", "criterion", "label", "y_true", "threshold", "bin_low", "bin_high"),
    *("model", "window", "feature"),
)
_COUNTS = {"n", "groups_used", "groups_left_out", "rank", "rank_low", "rank_high"}
_FLAGS = {"is_reference", "is_small", "could_be_best", "alert"}
_FIGURES = {
    *("weight", "weight_sq", "value", "rest", "baseline", "candidate", "difference", "ratio"),
    *("p_value", "p_adjusted", "lowest", "highest", "mean_score", "observed", "expected"),
    *("share_before", "share_after", "before", "after", "mix", "within"),
}


def is_measure(name: str, dtype: pl.DataType) -> bool:
    """Whether some method gives a measure of this name and dtype. A key named f1 is not a float."""
    stem = without_bound(name)
    if dtype.is_float():
        return stem in _FIGURES or is_metric(stem)
    if dtype.is_integer():
        return name in _COUNTS or (is_metric(name) and find_metrics(name)[0].is_count)
    return dtype == pl.Boolean and name in _FLAGS
