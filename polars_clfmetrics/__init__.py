"""Classifier metrics for Polars. Importing this package registers the `.clf` namespace."""

from polars_clfmetrics.errors import ClfError, InputError, RequirementError
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.namespace.expr import ClfExpr
from polars_clfmetrics.namespace.frame import Clf
from polars_clfmetrics.namespace.parquet import count_parquet

__all__ = [
    "Clf",
    "ClfError",
    "ClfExpr",
    "InputError",
    "Metric",
    "RequirementError",
    "count_parquet",
]
