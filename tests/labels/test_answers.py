"""`answer_rate` and `dropped`, for models that do not always give a usable answer."""

import polars as pl
import pytest
from statsmodels.stats.proportion import proportion_confint

from polars_clfmetrics import Clf
from tests.helpers import assert_refused, assert_same

DF = pl.DataFrame(
    {
        "g": [*"uuuuvv"],
        "y": [*"abab", "other", None],
        "p": ["a", None, "Sorry, no", "a", "other", None],
        "s": [0.9, 0.1, None, 0.4, None, 0.3],
        "k": [1, 2, 3, 4, 5, 6],
    }
)
WRONG = {"metrics": "answer_rate", "nulls": "wrong"}


def test_an_answer_is_present_and_among_the_labels():
    df = DF.drop_nulls("y")
    assert df.clf.summary("y", "p", **WRONG).row(0) == (5, 0.8)
    row = df.clf.summary("y", "p", labels=["a", "b"], confidence=0.95, **WRONG).row(0)
    assert row == pytest.approx((5, 0.4, *proportion_confint(2, 5, method="wilson")))
    rate = pl.col("y").clf.metric("answer_rate", "p", labels=["a", "b"], nulls="wrong", weight="k")
    assert df.select(rate).item() == pytest.approx(5 / 15)


def test_every_label_of_a_set_has_to_be_listed():
    df = pl.DataFrame({"y": [["a"]] * 4, "p": [["a", "b"], ["a", "z"], [], None]})
    assert df.clf.summary("y", "p", labels=["a", "b"], **WRONG).row(0) == (4, 0.5)


def test_dropping_the_missing_answers_first_is_refused():
    options = {"metrics": "answer_rate", "nulls": "drop"}
    assert_refused(DF, 'pass nulls="wrong"', lambda clf: clf.summary("y", "p", **options))


def test_dropped_counts_the_rows_that_each_slice_lost(tmp_path):
    options = {"by": "g", "margins": True, "nulls": "drop", "metrics": "dropped"}
    DF.write_parquet(tmp_path / "rows.parquet")
    table = DF.clf.summary("y", "p", **options)
    assert table.select("n", "dropped").rows() == [(3, 1), (1, 1), (4, 2)]
    for clf in (DF.lazy().clf, Clf.from_parquet(tmp_path)):
        assert_same(clf.summary("y", "p", **options), table)
    assert DF.clf.summary("y", "p", count="k", **options)["dropped"].to_list() == [2, 6, 8]
    scores = DF.clf.score_summary("y", "s", positive="a", **options)
    assert scores.select("n", "dropped").rows() == [(3, 1), (0, 2), (3, 3)]
    assert DF.drop_nulls().clf.summary("y", "p", metrics="dropped").row(0) == (2, 0)


def test_dropped_as_an_expression_counts_a_group_that_lost_every_row():
    dropped = pl.col("y").clf.metric("dropped", "p", nulls="drop")
    assert DF.group_by(pl.col("k") > 5).agg(dropped).sort("k")["dropped"].to_list() == [1, 1]
