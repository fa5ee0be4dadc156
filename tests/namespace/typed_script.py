"""What a typed program does with the package. Strict mypy fails on an `ignore` that is not used."""

from contextlib import suppress
from typing import assert_type

import numpy as np
import polars as pl

from polars_clfmetrics import Clf, ClfExpr, Columns, Metric, Metrics, Nulls


class Stream:
    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return df.__arrow_c_stream__(requested_schema)


def evaluate(
    rows: pl.DataFrame | pl.LazyFrame, by: Columns, metrics: Metrics, nulls: Nulls = "drop"
) -> pl.DataFrame:
    table = Clf(rows).summary("y", "p", by=by, metrics=metrics, nulls=nulls)
    assert_type(table, pl.DataFrame | pl.LazyFrame)
    return table.lazy().collect()


df = pl.DataFrame({"y": [0, 1, 1, 0], "p": [0, 1, 0, 0], "s": [0.1, 0.9, 0.4, 0.3], "g": "a"})
assert_type(Clf(df).report("y", "p"), pl.DataFrame)
assert_type(Clf(Stream()).report("y", "p"), pl.DataFrame)
assert_type(Clf(df.lazy()).curve("y", "s", thresholds=np.linspace(0, 1, 5)), pl.LazyFrame)
assert_type(Clf(df).calibration("y", "s", bins=np.array([0, 0.5, 1])), pl.DataFrame)
assert_type(Clf(df.lazy()).confusion_matrix("y", "p"), pl.DataFrame)
assert_type(ClfExpr(pl.col("y")).f1("p", weight="w"), pl.Expr)

tp, fn = pl.col("tp"), pl.col("fn")
missed = Metric.proportion("missed", fn, tp + fn, higher_is_better=False)
with suppress(TypeError):
    Metric.proportion("missed", fn, tp + fn, higher_is_beter=False)  # type: ignore[call-arg]

accuracy = evaluate(df.lazy(), "g", ["accuracy", missed])["accuracy"].item()
