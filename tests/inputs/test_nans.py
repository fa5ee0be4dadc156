"""A NaN decides nothing: not a prediction, a slice, a group or a filter."""

import math

import polars as pl
import pytest

from polars_clfmetrics import InputError, count_parquet
from tests.helpers import assert_refused, assert_same, cli

s = pl.col("s")


@pytest.mark.parametrize(
    "pred",
    [
        s >= 0.5,
        (s >= 0.5).alias("p"),
        pl.nth(1) >= 0.5,
        pl.sql_expr("s >= 0.5"),
        pl.when(s >= 0.5).then(1).otherwise(0),
        pl.when(s >= 0.5).then(1.0).otherwise(0.0),
        pl.struct("s").struct.field("s") >= 0.5,
        pl.concat_list("s", "x").list.get(0) >= 0.5,
        pl.concat_arr(1 - s, s).arr.arg_max(),
        (s >= 0.5) & pl.col("x").is_finite(),
        pl.col("y") / pl.col("x") >= 0.5,
        (s >= s.min()).over("x") & (s > 0.5),
        pl.when(pl.col("y") > 5).then(math.nan).otherwise(s) >= 0.5,
        (s > s.drop_nans().median()).cast(pl.Int8),
        s > s.fill_nan(None).median(),
        s > s.filter(s.is_finite()).mean(),
        pl.sql_expr("CASE WHEN s >= 0.5 AND LEFT('ab', 1) = 'a' THEN 1 ELSE 0 END"),
        pl.sql_expr("CAST(s >= 0.5 AND SUBSTR(CAST(y AS VARCHAR), 1, 1) <> 'z' AS INT)"),
        pl.any_horizontal(pl.col("^s$") >= 0.5),
        pl.concat_list("s").list.eval(pl.element() >= 0.5).list.first(),
        (s >= 0.5) & (pl.lit(".is_null()") != ".filter("),
    ],
)
def test_a_nan_score_is_not_a_prediction(pred):
    df = pl.DataFrame({"y": [1, 0, 0], "s": [0.9, 0.1, math.nan], "x": [1.0, 1, 0]})
    assert_refused(df, "null or NaN in 1 row", lambda clf: clf.report("y", pred))
    assert df.clf.summary("y", pred, nulls="drop").row(0)[:2] == (2, 1)


@pytest.mark.parametrize(
    "pred",
    [
        pl.coalesce("y", "s") >= 0.5,
        pl.when(s.is_nan()).then(False).otherwise(s >= 0.5),
        s.is_not_nan() & (s >= 0.5),
        pl.all_horizontal(s.is_finite(), s >= 0.5),
        ~(s.is_nan() | (s < 0.5)),
        (s >= 0.5) & (pl.col("y") == 1),
        pl.sql_expr("s >= 0.5 AND s <> CAST('NaN' AS DOUBLE)"),
        s.fill_nan(0).rank() > 1,
    ],
)
def test_a_nan_that_decides_nothing_is_no_error(pred):
    df = pl.DataFrame({"y": [1, 0], "s": [0.9, math.nan]})
    assert df.clf.summary("y", pred).row(0)[:2] == (2, 1)


@pytest.mark.parametrize("nulls", ["raise", "drop"])
@pytest.mark.parametrize(
    "pred", [s.rank(descending=True) <= 1, s >= s.median(), s > s.mean(), (s > 0.5).cum_sum() < 2]
)
def test_a_nan_that_would_sway_other_rows_is_refused(pred, nulls):
    df = pl.DataFrame({"y": [1, 0, 0], "s": [0.9, 0.1, math.nan]})
    assert_refused(df, r"fill_nan\(None\)", lambda clf: clf.report("y", pred, nulls=nulls))
    with pytest.raises(InputError, match=r"fill_nan\(None\)"):
        df.select(pl.col("y").clf.recall(pred, nulls=nulls))


AGES = pl.DataFrame(
    {
        "age": [18, 35, 41, 77, math.nan, math.nan, None],
        "height": [150, 190, 170, 160, 185, 155, 180],
        "y": [1, 0, 1, 1, 0, 1, 1],
        "p": [1, 1, 0, 1, 0, 0, 1],
    },
    strict=False,
)
NULLED = AGES.fill_nan(None)


@pytest.mark.parametrize("key", [pl.col("age") >= 40, pl.col("height", "age") >= 40])
def test_a_key_treats_nan_as_null(key, tmp_path):
    AGES.write_parquet(tmp_path / "rows.parquet")
    for frame in (AGES, AGES.lazy()):
        assert_same(frame.clf.summary("y", "p", by=key), NULLED.clf.summary("y", "p", by=key))
        assert_same(
            frame.clf.fairness("y", "p", groups=key), NULLED.clf.fairness("y", "p", groups=key)
        )
    assert_same(count_parquet(tmp_path, "y", "p", by=key), NULLED.clf.counts("y", "p", by=key))


@pytest.mark.parametrize(
    "where", ["age >= 40", "NOT age < 40", "age <> 35", "age >= 40 OR y = 1", "age >= 40.5"]
)
def test_a_filter_treats_nan_as_null(where, tmp_path):
    expected = NULLED.filter(pl.sql_expr(where)).clf.counts("y", "p")
    for form in ("parquet", "ipc", "csv"):
        getattr(AGES, f"write_{form}")(path := tmp_path / f"rows.{form}")
        assert cli(f"counts {path} --true y --pred p --where '{where}'").rows == expected.to_dicts()
    assert_same(count_parquet(tmp_path / "rows.parquet", "y", "p", where=where), expected)


def test_a_filter_can_ask_for_nan(tmp_path):
    AGES.write_parquet(tmp_path / "rows.parquet")
    for where in (pl.col("age").is_nan(), "age = CAST('NaN' AS DOUBLE)"):
        assert count_parquet(tmp_path, "y", "p", where=where)["n"].sum() == 2


def test_a_nan_meets_no_constraint_on_a_threshold():
    df = pl.DataFrame({"y": [0, 0], "s": [0.2, 0.7]})
    where = pl.col("tp") / pl.col("fn") >= 1
    assert df.clf.best_threshold("y", "s", minimize="fp", where=where)["threshold"].item() is None


def test_a_sum_of_very_many_columns_is_guarded():
    df = pl.DataFrame({f"x{i}": [1.0, 0.0, math.nan if i == 7 else 1.0] for i in range(300)})
    total = sum(pl.col(name) * 0.5 for name in df.columns)
    found = df.with_columns(y=pl.Series([1, 0, 0])).clf.summary("y", total >= 100, nulls="drop")
    assert found.row(0)[:2] == (2, 1)


def test_a_nan_threshold_or_a_nan_in_a_literal_series_decides_nothing():
    df = pl.DataFrame({"y": [1, 0, 0], "s": [0.9, 0.1, math.nan]})
    assert_refused(df, "null or NaN in 3 rows", lambda clf: clf.report("y", s >= math.nan))
    assert_refused(df, "null or NaN in 1 row", lambda clf: clf.report("y", pl.lit(df["s"]) >= 0.5))
