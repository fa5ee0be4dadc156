"""An expression gives the frame method's answer or its error, whatever the inputs and options."""

import math

import numpy as np
import polars as pl
import pytest

from polars_clfmetrics import InputError
from polars_clfmetrics.metrics import find_metrics
from tests.helpers import CLASS_METRICS, SLICE_METRICS

SCORE_METRICS = ["roc_auc", "average_precision", "ks", "log_loss", "brier", "ece"]
NAMES = pl.Enum(["ant", "bee", "cat"])
DTYPES = [
    (pl.Int64, pl.Int64),
    (pl.UInt64, pl.Int64),
    (pl.Boolean, pl.UInt8),
    (pl.Float64, pl.Int32),
    (pl.Float32, pl.Float64),
    (pl.String, pl.String),
    (NAMES, pl.Categorical),
    (pl.Date, pl.Date),
]
ROWS, WINDOW = 24, 7


def typed(codes, dtype):
    if dtype in (pl.String, pl.Categorical, NAMES):
        return NAMES.categories.gather(codes).cast(dtype)
    return pl.Series(codes).cast(dtype)


def draw(seed):
    """A table, and a metric with its inputs and options."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    truth, pred = pick(*DTYPES)
    classes = 2 if truth == pl.Boolean else pick(2, 2, 3)
    values = typed(range(classes), truth).to_list()
    df = pl.DataFrame(
        {
            "y": typed(rng.permutation(np.arange(ROWS) % classes), truth),
            "p": typed(rng.integers(0, classes, ROWS), pred),
            "s": rng.random(ROWS).round(1),
            "w": rng.random(ROWS) * (rng.random(ROWS) > 0.3),
            "c": rng.integers(0, 4, ROWS),
            "t": range(ROWS),
            "g": rng.integers(0, 3, ROWS),
        }
    )
    holes = pick([], [], ["p", "s"], ["y", "p", "s", "w", "c"])
    df = df.with_columns(pl.when(pl.Series(rng.random(ROWS) > 0.15)).then(c) for c in holes)

    metric = pick(
        *pick(CLASS_METRICS, CLASS_METRICS, SLICE_METRICS[:7], SLICE_METRICS, SCORE_METRICS)
    )
    (record,) = find_metrics(metric)
    options = {
        "weight": pick(None, None, "w", pl.lit(2.5)),
        "count": pick(None, None, "c"),
        "nulls": pick("raise", "drop", "drop", "wrong"),
        "positive": pick(None, values[0], values[-1]),
        "labels": values[::-1] if record.is_averaged else pick(None, None, values[::-1]),
    }
    if record.reads_scores:
        given = pick(pl.col("s"), pl.col("s"), pl.lit(0.25), pl.col("s").max())
    else:
        options["zero_division"] = pick(None, 0, 1, math.nan)
        given = pick(
            pl.col("p"), pl.col("p"), pl.lit(typed([1], pred).item(), pred), pl.col("p").last()
        )
    return df, record, given, options


def outcome(call):
    try:
        return [None if value is None else repr(round(float(value), 9) + 0) for value in call()]
    except InputError:
        return "refused"


@pytest.mark.parametrize("seed", range(250))
def test_an_expression_equals_the_frame_method(seed):
    df, metric, given, options = draw(seed)
    method = "score_summary" if metric.reads_scores else "summary"
    expr = pl.col("y").clf.metric(metric.name, given, **options)

    def expected(rows):
        table = getattr(rows.clf, method)("y", given, by="g", metrics=metric.name, **options)
        return table.select(pl.when(pl.col("n") > 0).then(metric.name)).to_series()

    assert outcome(lambda: df.select(expr).to_series()) == outcome(
        lambda: expected(df.with_columns(g=0))
    )
    assert outcome(lambda: df.lazy().group_by("g").agg(expr).sort("g").collect()[:, 1]) == outcome(
        lambda: expected(df)
    )
    windows = [df[max(0, t - WINDOW + 1) : t + 1].with_columns(g=t) for t in range(ROWS)]
    assert outcome(lambda: df.rolling("t", period=f"{WINDOW}i").agg(expr)[:, 1]) == outcome(
        lambda: expected(pl.concat(windows))
    )
