"""The metric table: one record for each metric, and the families whose names hold a number."""

from collections.abc import Callable

from polars_clfmetrics.metrics import of_labels, of_scores
from polars_clfmetrics.metrics.metric import Metric

TABLE = (*of_labels.RECORDS, *of_scores.RECORDS)

_WHOLE, _SHARE = r"([1-9]\d*)", r"(0\.\d*[1-9]\d*|1(?:\.0+)?|[1-9](?:\.\d+)?e-0*[1-9]\d?)"
# A pattern for the names, and the record for the number in one. The table has one of each.
FAMILIES: dict[str, Callable[[float], Metric]] = {
    r"f(\d+(?:\.\d+)?)": of_labels.f_beta,
    f"top{_WHOLE}_accuracy": of_scores.top_k,
    f"roc_auc_fpr{_SHARE}": of_scores.partial_auc,
    f"recall_at_fpr{_SHARE}": of_scores.recall_at_fpr,
    r"recall_at_fpr(0(?:\.0+)?)": of_scores.recall_at_fpr,
    f"recall_at_precision{_SHARE}": of_scores.recall_at_precision,
    f"precision_at_{_WHOLE}": of_scores.precision_at,
    f"recall_at_{_WHOLE}": of_scores.recall_at,
}
