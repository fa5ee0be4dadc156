"""Classifier metrics for Polars. Importing this package registers the `.clf` namespace."""

from polars_clfmetrics.errors import ClfError, InputError, RequirementError
from polars_clfmetrics.methods.calibration import Strategy
from polars_clfmetrics.methods.compare import Models
from polars_clfmetrics.methods.counts import Normalize
from polars_clfmetrics.methods.curve import Goal, Thresholds
from polars_clfmetrics.methods.fairness import Reference
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.metrics.metric import Average
from polars_clfmetrics.namespace.expr import ClfExpr
from polars_clfmetrics.namespace.frame import Clf, count_parquet
from polars_clfmetrics.options import Column, Columns, Labels, Metrics, Nulls, Scores

__all__ = [
    "Average",
    "Clf",
    "ClfError",
    "ClfExpr",
    "Column",
    "Columns",
    "Goal",
    "InputError",
    "Labels",
    "Metric",
    "Metrics",
    "Models",
    "Normalize",
    "Nulls",
    "Reference",
    "RequirementError",
    "Scores",
    "Strategy",
    "Thresholds",
    "count_parquet",
]
