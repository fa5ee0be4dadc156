"""Every metric stays within its bounds, where rounding is most likely to push it out."""

import numpy as np
import polars as pl
import pytest

from polars_clfmetrics.metrics import TABLE, find_metrics
from tests.helpers import CLASS_METRICS, SLICE_METRICS

SCORE_METRICS = [
    name
    for metric in TABLE
    if metric.reads_scores
    for name in (metric.name, *(f"{metric.name}_{average}" for average in metric.averages))
]


def extremes(seed):
    """Slices that are all right, all wrong or mixed, with weights over many orders of magnitude."""
    rng, rows = np.random.default_rng(seed), 1500
    classes, g = int(rng.integers(2, 6)), rng.integers(0, 150, rows)
    y = np.minimum(rng.geometric(0.5, rows) - 1, classes - 1)
    p = np.choose(g % 3, [y, classes - 1 - y, rng.integers(0, classes, rows)])
    scores = np.eye(classes)[p] + rng.integers(0, 3, (rows, classes)) * (g % 2 / 10)[:, None]
    weight = [np.ones(rows), rng.random(rows), 10.0 ** rng.uniform(-9, 9, rows)][seed % 3]
    scores /= scores.sum(axis=1, keepdims=True)
    return pl.DataFrame({"g": g, "y": y, "p": p, "s": scores, "w": weight}), range(classes)


@pytest.mark.parametrize("seed", range(9))
def test_every_metric_stays_within_its_bounds(seed):
    df, labels = extremes(seed)
    options, first = {"by": "g", "weight": "w" if seed % 3 else None}, pl.col("s").arr.first()
    y = pl.col("y").clf
    rolling = [y.metric(m, "p", positive=0, weight="w") for m in [*CLASS_METRICS, "accuracy"]]
    tables = [
        df.clf.report("y", "p", metrics=CLASS_METRICS, **options),
        df.clf.summary("y", "p", metrics=SLICE_METRICS + CLASS_METRICS, positive=0, **options),
        df.clf.score_summary("y", "s", labels=labels, positive=0, metrics=SCORE_METRICS, **options),
        df.clf.curve("y", first, positive=0, metrics=[*CLASS_METRICS, "mcc", "kappa"], **options),
        df.sort("g").rolling("g", period="1i").agg(rolling),
    ]
    for table in tables:
        for column in table.drop("g", "n", "label", "threshold", strict=False):
            (metric,) = find_metrics(column.name)
            low, high = (0, np.inf) if metric.is_count else metric.bounds
            assert low <= column.min() <= column.max() <= high, column.name
