"""Counts and weights at the edge of what their dtypes hold."""

from decimal import Decimal
from fractions import Fraction

import polars as pl
import pytest

from polars_clfmetrics import InputError, count_parquet
from tests.helpers import assert_refused, assert_same

ODD = 2**53 + 1  # the first whole number that a Float64 lacks


def both(df):
    return df, df.lazy()


@pytest.mark.parametrize("dtype", [pl.Int64, pl.UInt64, pl.Int128, pl.Decimal(38, 0)])
def test_huge_counts_stay_exact(dtype):
    df = pl.DataFrame({"y": [1, 1, 0], "p": [1, 0, 0], "s": [0.9, 0.1, 0.1], "g": "u"})
    counts = [Decimal(n) if dtype.is_decimal() else n for n in (ODD, 2, ODD + 2)]
    for frame in both(df.with_columns(n=pl.Series(counts, dtype=dtype))):

        def call(method, *columns, frame=frame, **options):
            return getattr(frame.clf, method)("y", *columns, count="n", **options).lazy().collect()

        report = call("report", "p", metrics=["tp", "tn"])
        assert report.rows() == [(0, ODD + 2, ODD, ODD + 2), (1, ODD, ODD + 2, ODD + 2)]
        assert call("summary", "p", metrics="tp").row(0) == (2 * ODD + 4, ODD)
        assert call("confusion_matrix", "p")["1"].to_list() == [0, ODD]
        assert call("score_report", "s")["support"].item() == ODD + 2
        assert call("score_report", "s", metrics="brier")["support"].item() == ODD + 2
        for thresholds in (None, [0.9]):
            assert call("curve", "s", thresholds=thresholds).row(0)[1:5] == (ODD, 0, 2, ODD + 2)
        assert call("compare", "p", "p", metrics="recall")["n"].item() == ODD + 2


def test_counts_whose_sum_would_wrap_are_refused(tmp_path):
    df = pl.DataFrame({"y": [1, 1, 1, 1, 0], "s": 0.5, "n": 2**62})
    for method in ("summary", "counts", "score_summary", "calibration"):
        assert_refused(
            df, "past the limit", lambda clf, m=method: getattr(clf, m)("y", "y", count="n")
        )
    assert_refused(df, "past the limit", lambda clf: clf.summary("y", "y", count=pl.lit(1e300)))
    with pytest.raises(InputError, match="past the limit"):
        df.select(pl.col("y").clf.accuracy("y", count="n"))
    df.write_parquet(tmp_path / "counts.parquet")
    with pytest.raises(InputError, match="past the limit"):
        count_parquet(tmp_path, "y", "y", count="n")


def test_pooled_counts_do_not_wrap():
    df = pl.DataFrame({"y": range(4), "p": [0, 1, 2, 0], "n": 2**60 + 2**59})
    found = df.clf.summary("y", "p", count="n", metrics="specificity_micro")
    assert found["specificity_micro"].item() == pytest.approx(11 / 12)


@pytest.mark.parametrize("heavy", [1e9, 3e12, 7e16, 1e40])
def test_light_rows_are_not_drowned(heavy):
    df = pl.DataFrame(
        {"y": [1, 1, 0, 0, 0, 0], "p": [1, 1, 0, 0, 0, 1], "w": [heavy, heavy] + [0.3] * 4}
    )
    tp, fp, tn = 2 * Fraction(heavy), Fraction(0.3), 3 * Fraction(0.3)
    kappa = float(2 * tp * tn / ((tp + fp) * (fp + tn) + tp * tn))
    expected = {"specificity": 0.75, "npv": 1, "kappa": kappa, "kappa_linear": kappa}
    for frame in both(df):
        found = frame.clf.summary("y", "p", weight="w", metrics=list(expected)).lazy().collect()
        assert found.row(0)[1:] == pytest.approx(list(expected.values()), rel=1e-9)
    assert df.select(pl.col("y").clf.metric("specificity", "p", weight="w")).item() == (
        pytest.approx(0.75)
    )
    scores = df.with_columns(y=pl.lit(1), s=pl.Series([0.9, 0.9, 0.1, 0.1, 0.1, 0.5]))
    for thresholds in (None, [0.9]):
        curve = scores.clf.curve("y", "s", weight="w", thresholds=thresholds)
        assert curve["fn"][0] == pytest.approx(1.2)


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_weights_whose_products_would_overflow_are_refused(scale):
    df = pl.DataFrame({"y": [1, 0, 1], "p": [1, 0, 0], "w": scale})
    assert_refused(df, "'w' sums to .*rescale", lambda clf: clf.summary("y", "p", weight="w"))


def test_a_row_that_stands_for_none_weighs_nothing(tmp_path):
    df = pl.DataFrame({"y": [1, 1, 0], "p": [1, 1, 1], "n": [0, 3, 2], "w": [9.0, 3, 1]})
    df.write_parquet(tmp_path / "cells.parquet")
    options = {"count": "n", "weight": "w"}
    for frame in both(df):
        assert frame.clf.summary("y", "p", **options).lazy().collect().row(0)[:2] == (5, 0.75)
        brier = frame.clf.score_summary("y", "p", metrics="brier", **options).lazy().collect()
        assert brier.row(0) == (5, 0.25)
    assert df.select(pl.col("y").clf.accuracy("p", **options)).item() == 0.75
    assert_same(
        count_parquet(tmp_path, "y", "p", **options), df[1:].clf.counts("y", "p", **options)
    )


def test_multilabel_supports_do_not_wrap():
    df = pl.DataFrame({"y": [list("abcd"), list("ab")], "n": 2**61})
    lines = df.clf.text_report("y", "y", count="n").splitlines()
    assert lines[-2].split() == ["weighted", "avg", "1.00", "1.00", "1.00", str(6 * 2**61)]
