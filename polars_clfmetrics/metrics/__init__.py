"""What each metric is. Every method, expression and command, and the docs, read the table."""

from polars_clfmetrics.metrics.metric import Metric
from polars_clfmetrics.metrics.table import TABLE, find_metrics, is_metric, without_bound

__all__ = ["TABLE", "Metric", "find_metrics", "is_metric", "without_bound"]
