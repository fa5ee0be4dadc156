"""Classifier metrics for Polars. Importing this package registers the `.clf` namespace."""

from polars_clfmetrics.errors import ClfError, InputError, RequirementError
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.namespace.frame import Clf

__all__ = ["Clf", "ClfError", "InputError", "Metric", "RequirementError"]
