"""What each metric is, and how its value and its influences follow from the evidence."""

from polars_clfmetrics.metrics.lookup import find_metrics, is_metric, without_bound
from polars_clfmetrics.metrics.metric import Metric
from polars_clfmetrics.metrics.records import TABLE

__all__ = ["TABLE", "Metric", "find_metrics", "is_metric", "without_bound"]
