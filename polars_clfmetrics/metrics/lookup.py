"""Finding a metric by its name, which may hold an average or a number."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from polars_clfmetrics.errors import InputError, listing, refusal
from polars_clfmetrics.metrics.metric import Metric
from polars_clfmetrics.metrics.records import NUMBERED, PSI, TABLE

_BY_NAME = {name: metric for metric in (*TABLE, PSI) for name in (metric.name, *metric.aliases)}


def find_metrics(asked: str | Metric | Sequence[str | Metric]) -> list[Metric]:
    """The records for names from the table, each under the name it was asked for by."""
    items = list(asked) if isinstance(asked, Iterable) and not isinstance(asked, str) else [asked]
    metrics = [item if isinstance(item, Metric) else _find(item) for item in items]
    names = [metric.name for metric in metrics]
    if not names or len(set(names)) < len(names):
        raise refusal("{metrics} must name each metric once, got [{}]", listing(names))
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

    known = [*_BY_NAME, *(f"{m.name}_{average}" for m in TABLE for average in m.averages)]
    nearest = get_close_matches(str(name).lower().removesuffix("_score"), known, n=1, cutoff=0.5)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(_BY_NAME)}"
    raise InputError(f"unknown metric {name!r}; {hint}")


def _parse(name: str) -> Metric | None:
    if name in _BY_NAME:
        return _BY_NAME[name]
    for pattern, record in NUMBERED.items():
        if number := re.fullmatch(pattern, name):
            return record(float(number[1]))
    stem, _, suffix = name.rpartition("_")
    if stem and (metric := _parse(stem)) and not metric.is_averaged:
        for average in metric.averages:
            if average == suffix:
                return replace(metric, average=average)
    return None


def needs_scores(metrics: str | Metric | Sequence[str | Metric]) -> bool:
    return bool(metrics) and any(metric.reads_scores for metric in find_metrics(metrics))


def is_from_table(metric: Metric, *names: str) -> bool:
    """Whether it has one of these names, and computes what the table's metric of that name does."""
    return metric.name in names and metric.is_same(_BY_NAME[metric.name])
