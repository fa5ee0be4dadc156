"""Bad input is refused with its cause, eagerly and lazily."""

import math
import pickle

import polars as pl
import polars.selectors as cs
import pytest

from polars_clfmetrics import Clf, ClfError, InputError, Metric, count_parquet
from tests.helpers import assert_refused, cli

NINE_KEYS = [pl.col("g").alias(str(i)) for i in range(9)]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"y": ["1", "0"]}, {}, r"'y' is text \(String\), but y_pred column 'p' is numbers"),
        ({"p": [0.9, 0.2]}, {}, "'p' holds scores, not labels.* 2 rows; apply a threshold"),
        ({"p": [math.inf, 1.0]}, {}, "'p' holds scores, not labels.* 1 row"),
        ({"p": [1, None]}, {}, "'p' is null or NaN in 1 row.*drop.*wrong"),
        ({"p": [None, None]}, {}, "'p' is null or NaN in 2 rows"),
        ({"y": [1.0, math.nan]}, {"nulls": "wrong"}, "'y' is null or NaN in 1 row"),
        ({"w": [2, -1]}, {"weight": "w"}, "'w' has a negative or infinite value in 1 row"),
        ({"w": [2, math.inf]}, {"weight": "w", "nulls": "drop"}, "negative or infinite"),
        ({"w": [2, None]}, {"weight": "w", "nulls": "wrong"}, "'w' is null or NaN in 1 row"),
        ({"w": ["2", "1"]}, {"weight": "w"}, "'w' is String; cast it to a number"),
        ({"c": [2.5, 1]}, {"count": "c"}, "'c' has a negative or fractional count in 1 row"),
        ({"c": [-2, 1]}, {"count": "c"}, "negative or fractional"),
        ({"c": [None, 1]}, {"count": "c"}, "'c' is null or NaN in 1 row"),
        ({"y": ["Cat", "Dog"], "p": ["cat ", "dog"]}, {}, "'Cat', 'cat ' differ only in case"),
        ({"y": [[[1]]] * 2}, {}, "labels are single values"),
        ({}, {"metrics": ["precission"]}, "did you mean 'precision'"),
        ({}, {"metrics": ["f1", "f1"]}, "each metric once"),
        ({}, {"metrics": []}, "each metric once"),
        ({}, {"metrics": ["roc_auc"]}, "needs scores"),
        ({}, {"metrics": ["f1_samples"]}, "needs multilabel"),
        ({}, {"metrics": [Metric("n", pl.col("tp"))]}, "'n' has the name of a result column"),
        ({"n": [1, 2]}, {"by": "n"}, "key 'n' has the name of a result column"),
        ({}, {"by": ["g", "g"]}, "key is repeated"),
        ({}, {"by": "^nothing$"}, "matches no column"),
        ({}, {"metrics": 5}, "unknown metric 5"),
        ({}, {"labels": ["x", 1]}, "of one type"),
        ({}, {"by": 3}, "must be a column name or an expression"),
        ({}, {"by": NINE_KEYS, "margins": True}, "9 keys rolled up, past the limit of 8"),
        ({}, {"nulls": "skip"}, "`nulls` must be one of"),
        ({}, {"zero_division": 2}, "`zero_division` must be one of"),
        ({}, {"confidence": 95}, "between 0 and 1"),
        ({}, {"labels": ["0", "1"]}, "label columns are Int64"),
        ({}, {"labels": [0.5]}, "label columns are Int64"),
        ({}, {"labels": [1, 1]}, "each class once"),
        ({}, {"labels": [1], "metrics": "kappa_linear"}, "0 has no place"),
        ({}, {"positive": 2}, "not among the classes 0, 1"),
        ({"y": [1, 2]}, {"metrics": "recall"}, "classes are 0, 1, 2, so the positive class"),
        ({"y": ["a", "b"], "p": ["a", "b"]}, {"metrics": "recall"}, "name it with `positive`"),
    ],
)
def test_bad_input(columns, options, message):
    df = pl.DataFrame({"y": [1, 0], "p": [1, 0], "g": ["u", "v"]} | columns, strict=False)
    assert_refused(df, message, lambda clf: clf.summary("y", "p", **options))


def test_labels_override_the_case_check():
    df = pl.DataFrame({"y": ["A"], "p": ["a"]})
    assert df.clf.summary("y", "p", labels=["A", "a"])["accuracy"].item() == 0


def test_averages_do_not_go_in_a_report():
    df = pl.DataFrame({"y": [1]})
    for name in ("accuracy", "f1_macro"):
        assert_refused(df, "use summary", lambda clf, name=name: clf.report("y", "y", metrics=name))


def test_a_matrix_refuses_clashing_names_and_absurd_sizes():
    df = pl.DataFrame({"y": ["y_true", "g"], "g": 1})
    assert_refused(df, "name of a result column", lambda clf: clf.confusion_matrix("y", "y"))
    assert_refused(df[1:], "name of a class", lambda clf: clf.confusion_matrix("y", "y", by="g"))
    many = pl.DataFrame({"y": "yes", "p": [f"I think {i}" for i in range(10_000)]})
    assert_refused(many, "past the limit.*`labels`", lambda clf: clf.confusion_matrix("y", "p"))
    assert many.clf.confusion_matrix("y", "p", labels=["yes"]).row(0) == ("yes", 0, 10_000)


def test_counts_are_not_mistaken_for_rows(tmp_path):
    counts = pl.DataFrame({"y": [1, 1, 0], "g": 1}).clf.counts("y", "y", by="g", margins=True)
    for table in (counts, counts.with_columns(day=1), counts.select(counts.columns[::-1])):
        for call in (
            lambda clf: clf.report("y_true", "y_pred"),
            lambda clf: clf.summary("y_true", pl.lit(1)),
            lambda clf: clf.fairness(None, "y_pred", groups="g"),
            lambda clf: clf.score_summary("y_true", "y_pred"),
            lambda clf: clf.html_report("y_true", "y_pred"),
        ):
            assert_refused(table, 'pass count="n"', call)
        assert_refused(table, "more than once", lambda c: c.report("y_true", "y_pred", count="n"))
        table.write_parquet(tmp_path / "counts.parquet")
        with pytest.raises(InputError, match='pass count="n"'):
            count_parquet(tmp_path, "y_true", "y_pred")
        by = cs.by_name("grouping")
        assert table.clf.summary("y_true", "y_pred", by=by, count="n")["n"].to_list() == [3, 3]
    assert_refused(counts, "as `weight`", lambda clf: clf.report("y", "y", sample_weight="n"))


def test_error_types():
    assert issubclass(InputError, ClfError)
    assert issubclass(InputError, ValueError)
    with pytest.raises(pl.exceptions.ColumnNotFoundError):
        pl.DataFrame({"y": [1]}).clf.report("y", "nope")
    with pytest.raises(InputError, match="got dict"):
        Clf({"y": [1]})


@pytest.mark.parametrize(
    ("options", "option", "column"),
    [
        ({"weight": "w"}, "weight", "w"),
        ({"y_score": "w"}, "y_score", "w"),
        ({"confidence": 2}, "confidence", None),
        ({"positive": 7}, "positive", None),
    ],
)
def test_an_error_carries_its_option_and_its_column(options, option, column):
    df = pl.DataFrame({"y": [0, 1], "w": [1.0, None]})
    for frame in (df, df.lazy()):
        with pytest.raises(InputError) as raised:
            frame.clf.summary("y", "y", **options).lazy().collect()
        for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
            assert (error.option, error.column, str(error)) == (option, column, str(raised.value))


def test_the_command_respells_its_own_words_and_not_the_users(tmp_path):
    labels = ["`by` {by}", 'nulls="drop"', "use report"]
    pl.DataFrame({"y": labels, "p": labels}).write_parquet(tmp_path / "a")
    error = cli(f"summary {tmp_path / 'a'} --true y --pred p --metrics recall").err
    assert """'`by` {by}', 'nulls="drop"', 'use report', so""" in error
    assert "name it with --positive" in error


@pytest.mark.parametrize(
    ("method", "columns"),
    [
        *((name, {"y_pred": "y"}) for name in ("counts", "confusion_matrix", "text_report")),
        *((name, {"y_score": "s"}) for name in ("score_summary", "curve", "calibration")),
        ("leaderboard", {"models": ["y"]}),
        ("compare", {"baseline": "y", "candidate": "y"}),
    ],
)
def test_none_names_no_column(method, columns):
    call = getattr(pl.DataFrame({"y": [0, 1], "s": [0.2, 0.7]}).clf, method)
    columns = {"y_true": "y", **columns}
    for role in columns:
        with pytest.raises(InputError, match=f"`{role}` names no column"):
            call(**columns | {role: None})


@pytest.mark.parametrize("method", ["report", "summary"])
def test_a_prediction_is_not_its_own_truth(method):
    with pytest.raises(InputError, match="`y_true` names no column"):
        getattr(pl.DataFrame({"p": ["a", "b"]}).clf, method)(None, "p")


def test_a_comparison_beside_classes_of_text_is_told_to_compare_those_too():
    df = pl.DataFrame({"y": ["ill", "well"], "s": [0.9, 0.2]})
    with pytest.raises(InputError, match="make both true or false"):
        df.clf.summary("y", pl.col("s") >= 0.5, positive="ill")
    with pytest.raises(InputError, match="in place of `threshold`, pass a comparison"):
        df.clf.summary("y", y_score="s", threshold=0.5)


def test_a_key_does_not_take_a_zoned_time_for_its_date_in_utc():
    ts, day = pl.col("ts"), pl.date(2024, 3, 21)
    df = pl.select(ts=pl.datetime(2024, 3, 21, pl.int_range(24), time_zone="Asia/Tokyo"), y=1)
    for key in [ts >= day, ts.cast(pl.Date), ts.cast(pl.Datetime("ms")), (ts >= day).cast(int)]:
        with pytest.raises(InputError, match=r"use \.dt\.date\(\)"):
            df.clf.summary("y", "y", by=key)
    for key in [ts.dt.date(), ts.dt.truncate("1d"), ts.dt.replace_time_zone(None) >= day]:
        assert df.clf.summary("y", "y", by=key)["n"].to_list() == [24]
    in_utc = df.with_columns(ts.dt.convert_time_zone("Etc/UTC"))
    assert in_utc.clf.summary("y", "y", by=ts.cast(pl.Date))["n"].to_list() == [9, 15]
