"""Small inputs whose answers can be worked out by hand."""

import math
from datetime import date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

from polars_clfmetrics import Clf, InputError, Metric
from tests.helpers import assert_refused, cli


def summary(y, p, *metrics, **options):
    df = pl.DataFrame({"y": y, "p": p})
    return df.clf.summary("y", "p", metrics=metrics, **options).row(0)[1:]


def test_five_rows():
    y, p = [0, 1, 1, 0, 1], [1, 1, 0, 0, 1]
    names = ["accuracy", "precision", "recall", "f1", "f1_macro", "f1_micro", "f1_weighted"]
    assert summary(y, p, *names) == pytest.approx([0.6, 2 / 3, 2 / 3, 2 / 3, 7 / 12, 0.6, 0.6])
    matrix = pl.DataFrame({"y": y, "p": p}).clf.confusion_matrix("y", "p")
    assert matrix.to_dict(as_series=False) == {"y_true": [0, 1], "0": [1, 1], "1": [1, 2]}


def test_default_columns():
    clf = pl.DataFrame({"y": [0, 1], "p": [0, 1], "g": "a", "w": 1}).clf
    assert clf.report("y", "p", by="g").schema == {
        "g": pl.String,
        "label": pl.Int64,
        **dict.fromkeys(["precision", "recall", "f1"], pl.Float64),
        "support": pl.Int64,
    }
    averages = [f"{m}_{a}" for a in ("macro", "weighted") for m in ("precision", "recall", "f1")]
    assert clf.summary("y", "p").columns == ["n", "accuracy", *averages]
    assert clf.summary("y", "p", positive=1).columns == [
        "n",
        "accuracy",
        "precision",
        "recall",
        "f1",
    ]
    assert clf.counts("y", "p", weight="w").columns == [
        "y_true",
        "y_pred",
        "n",
        "weight",
        "weight_sq",
    ]


def test_imbalance_shows_in_specificity():
    cells = pl.DataFrame({"y": [1, 1, 0, 0], "p": [1, 0, 0, 1], "n": [530, 20, 5, 45]})
    found = cells.clf.summary("y", "p", count="n", metrics=["accuracy", "specificity"])
    assert found.row(0) == pytest.approx((600, 535 / 600, 0.1))


@pytest.mark.parametrize("scale", [None, 100_000])
def test_large_counts_do_not_overflow(scale):
    cells = pl.DataFrame({"y": [1, 0, 0, 1], "p": [1, 0, 1, 0], "n": [70_000] * 2 + [10_000] * 2})
    rows = (
        cells.with_columns(pl.int_ranges("n").alias("n")).explode("n") if scale is None else cells
    )
    count = scale and pl.col("n") * scale
    found = rows.clf.summary("y", "p", count=count, metrics=["mcc", "kappa"])
    assert found.row(0) == (160_000 * (scale or 1), 0.75, 0.75)


def test_narrow_counts_do_not_wrap():
    cells = pl.DataFrame({"y": [1] * 3, "p": 1, "n": pl.Series([2**31 - 1] * 3, dtype=pl.Int32)})
    assert cells.clf.report("y", "p", count="n")["support"].item() == 3 * (2**31 - 1)


def test_undefined_is_null_but_f1_is_zero():
    assert summary([1, 1, 0], [0, 0, 0], "precision", "recall", "f1") == (None, 0, 0)
    assert summary([1, 1, 1], [1, 1, 1], "accuracy", "mcc", "kappa") == (1, None, None)
    assert summary([0, 0], [0, 0], "recall", "specificity", "f1_macro") == (None, 1, 1)


def test_averages_with_an_undefined_member():
    y, p = [0, 0, 1, 2], [0, 1, 1, 1]
    assert summary(y, p, "precision_macro") == pytest.approx([4 / 9])
    found = summary(y, p, "precision_macro", "precision_weighted", zero_division=math.nan)
    assert found == pytest.approx([2 / 3, 7 / 9])


def test_each_slice_averages_its_own_classes():
    df = pl.DataFrame({"y": [0, 1, 2, 0, 1], "g": list("uuuvv")})
    assert df.clf.summary("y", "y", by="g")["f1_macro"].to_list() == [1, 1]


def test_classes_that_are_only_predicted_or_not_listed():
    assert summary([0, 0, 0, 1], [0, 0, 2, 1], "balanced_accuracy") == pytest.approx([5 / 6])
    assert summary([0, 1, 2, 2], [0, 2, 2, 1], "f1_micro", labels=[1, 2]) == pytest.approx([1 / 3])
    matrix = pl.DataFrame({"y": [1, 1, 1]}).clf.confusion_matrix("y", "y", labels=[0, 1])
    assert matrix.rows() == [(0, 0, 0), (1, 0, 3)]


def test_weighted_kappa_follows_the_class_order():
    y, p = [1, 2, 4], [1, 4, 4]
    assert summary(y, p, "kappa_quadratic") == pytest.approx([0.8])
    assert summary(y, p, "kappa_quadratic", labels=[1, 2, 3, 4]) == pytest.approx([2 / 3])


def test_a_class_may_be_named_like_a_metric():
    df = pl.DataFrame({"y": ["accuracy", "accuracy", "speed"], "p": ["accuracy", "speed", "speed"]})
    assert df.clf.report("y", "p").filter(label="accuracy")["recall"].item() == 0.5


def test_a_null_key_is_a_slice_and_sorts_last():
    df = pl.DataFrame({"y": [1, 0, 1, 0], "p": [0, 1, 1, 0], "g": [None, None, "u", "u"]})
    assert df.clf.summary("y", "p", by="g", metrics="accuracy").rows() == [
        ("u", 2, 1),
        (None, 2, 0),
    ]
    rolled = df.clf.summary("y", "p", by="g", metrics="accuracy", margins=True)
    assert rolled.rows() == [("u", "g", 2, 1), (None, "g", 2, 0), (None, "(all)", 4, 0.5)]


def test_float32_weights_add_exactly():
    df = pl.DataFrame({"y": [1, 1, 1, 0], "w": pl.Series([16777216, 1, 1, 1], dtype=pl.Float32)})
    for frame in (df, df.lazy()):
        found = frame.clf.summary("y", "y", weight="w", metrics=["tp", "tn"]).lazy().collect()
        assert found.row(0) == (4, 16_777_218, 1)


def test_null_predictions():
    y, p = [1, 0, 1, 0], [1, 0, None, None]
    assert summary(y, p, "accuracy", nulls="drop") == (1,)
    assert summary(y, p, "accuracy", "precision", "recall", nulls="wrong") == (0.5, 1, 0.5)
    df = pl.DataFrame({"y": y, "p": p})
    assert df.clf.report("y", "p", nulls="wrong")["label"].to_list() == [0, 1]
    assert df.clf.confusion_matrix("y", "p", nulls="wrong").rows() == [(0, 1, 0, 1), (1, 0, 1, 1)]
    assert df.clf.counts("y", "p", nulls="wrong")["y_pred"].to_list() == [0, None, 1, None]


def test_dropping_rows_with_missing_weights():
    df = pl.DataFrame({"y": [1, 1, 1, 0], "w": [2.0, None, math.nan, 1.0]})
    for frame in (df, df.lazy()):
        found = frame.clf.counts("y", "y", weight="w", nulls="drop").lazy().collect()
        assert found.rows() == [(0, 0, 1, 1, 1), (1, 1, 1, 2, 4)]


def test_a_threshold_is_compared_in_the_scores_dtype():
    df = pl.DataFrame({"y": [1, 0], "s": pl.Series([0.7, 0.2], dtype=pl.Float32)})
    assert df.clf.summary("y", pl.col("s") >= 0.7, metrics="tp")["tp"].item() == 1


def test_an_expression_may_handle_nan_itself():
    df = pl.DataFrame({"y": [1, 0], "s": [0.9, math.nan]})
    assert df.clf.summary("y", pl.col("s").fill_nan(0) >= 0.5)["accuracy"].item() == 1


def test_own_metrics():
    tp, fp, fn = pl.col("tp"), pl.col("fp"), pl.col("fn")
    cost = Metric("cost", 5 * fn + fp)
    mean_cost = Metric("mean_cost", cost.formula, average="macro")
    threat = Metric.proportion("threat", tp, tp + fp + fn)
    assert summary([1, 1, 0, 1], [0, 0, 1, 1], cost, mean_cost, threat) == (11, 9, 0.25)


ORDERED = pl.Enum(["z", "m", "a"])


@pytest.mark.parametrize(
    ("classes", "dtype"),
    [
        ([False, True], pl.Boolean),
        ([-128, 127], pl.Int8),
        ([2**63 + 1, 2**63 + 2], pl.UInt64),
        ([-(2**63), 2**63 - 1], pl.Int64),
        ([1, 2**100], pl.Int128),
        ([-1.0, 3.0], pl.Float32),
        ([Decimal(1), Decimal(2)], pl.Decimal(5, 1)),
        (["07", "7"], pl.String),
        (["aa", "zz"], pl.Categorical()),
        (["z", "a"], ORDERED),
        ([date(1969, 1, 1), date(2024, 5, 1)], pl.Date),
        ([datetime(2020, 1, 1), datetime(2024, 5, 1)], pl.Datetime("ms")),
        ([b"a", b"b"], pl.Binary),
    ],
)
def test_labels_and_keys_keep_their_dtype_and_order(classes, dtype):
    low, high = classes
    df = pl.DataFrame({"y": [high, low, low], "p": [high, high, low]}, dict.fromkeys("yp", dtype))
    for frame in (df, df.lazy()):
        report = frame.clf.report("y", "p", metrics="recall").lazy().collect()
        assert report.rows() == [(low, 0.5, 2), (high, 1, 1)]
        assert report["label"].dtype == dtype
        sliced = frame.clf.summary("y", "p", by="y", metrics="tp", positive=high).lazy().collect()
        assert sliced.rows() == [(low, 2, 0), (high, 1, 1)]
        assert sliced["y"].dtype == dtype


@pytest.mark.parametrize(
    ("truth", "pred", "classes"),
    [
        (pl.Series([True, False]), pl.Series([1, 1], dtype=pl.UInt8), [0, 1]),
        (pl.Series([1.0, 0.0]), pl.Series([True, True]), [0, 1]),
        (pl.Series([1, -1]), pl.Series([1, 1], dtype=pl.UInt64), [-1, 1]),
        (pl.Series(["a", "z"], dtype=ORDERED), pl.Series(["a", "a"]), ["z", "a"]),
        (
            pl.Series(["a", "z"], dtype=ORDERED),
            pl.Series(["a", "a"], dtype=pl.Enum(["a"])),
            ["z", "a"],
        ),
        (pl.Series(["z", "a"]), pl.Series(["z", "z"], dtype=pl.Categorical), ["a", "z"]),
        (
            pl.Series(["z", "a"], dtype=pl.Categorical("one")),
            pl.Series(["z", "z"], dtype=pl.Categorical("two")),
            ["a", "z"],
        ),
    ],
)
def test_dtypes_mix(truth, pred, classes):
    df = pl.DataFrame({"y": truth, "p": pred})
    for frame in (df, df.lazy()):
        report = frame.clf.report("y", "p", metrics="recall").lazy().collect()
        assert report.rows() == [(classes[0], 0, 1), (classes[1], 1, 1)]


HALF_PAST_TWO = datetime(2023, 10, 29, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"))


@pytest.mark.parametrize(
    "times",
    [
        [HALF_PAST_TWO, HALF_PAST_TWO.replace(fold=1)],
        [np.datetime64(10**18 + i, "ns") for i in (1, 2)],
        [pd.Timestamp(10**18 + i, tz="Asia/Tokyo") for i in (1, 2)],
        [np.timedelta64(i, "ns") for i in (1, 2)],
    ],
)
def test_times_that_python_takes_for_equal_stay_distinct(times):
    first, second = times
    df = pl.DataFrame(
        {"y": [first, first, second, second], "p": [first, second, second, second]}
    ).with_columns(s=pl.Series([0.1, 0.3, 0.2, 0.4]), hit=pl.col("y") == pl.col("p"))
    for frame in (df, df.lazy()):

        def call(method, *columns, frame=frame, **options):
            return getattr(frame.clf, method)(*columns, **options).lazy().collect()

        recalls = [call("summary", "y", "p", positive=time)["recall"].item() for time in times]
        assert recalls == [0.5, 1]
        for labels in (times[::-1], df["y"].unique().sort(descending=True)):
            assert call("report", "y", "p", labels=labels)["recall"].to_list() == [1, 0.5]
        assert call("confusion_matrix", "y", "p").drop("y_true").rows() == [(1, 1), (0, 2)]
        assert call("score_summary", "y", "s", positive=second)["roc_auc"].item() == 0.75
        audit = call("fairness", None, "hit", groups="y", reference={"y": second})
        assert audit.select("is_reference", "ratio").rows() == [(False, 0.5), (True, 1)]
    assert df.select(pl.col("y").clf.recall("p", positive=first)).item() == 0.5


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
@pytest.mark.parametrize("metric", ["kappa_linear", "kappa_quadratic"])
def test_the_alphabet_is_no_class_order(dtype, metric):
    order = ["mild", "bad", "worst"]
    y, p = [0, 0, 1, 1, 2, 2], [0, 1, 1, 2, 2, 0]
    df = pl.DataFrame({"y": [order[i] for i in y], "p": [order[i] for i in p]}).cast(dtype)
    for call in (
        lambda clf: clf.summary("y", "p", metrics=metric),
        lambda clf: clf.compare("y", "p", "p", metrics=metric),
        lambda clf: clf.fairness("y", "p", groups="y", metrics=metric),
        lambda clf: clf.worst_slices("y", "p", features="y", metric=metric),
    ):
        assert_refused(df, "`labels`, lowest first, or cast the columns to an Enum", call)
    with pytest.raises(InputError, match="class order"):
        df.select(pl.col("y").clf.metric(metric, "p"))
    expected = summary(y, p, metric)
    assert summary(df["y"], df["p"], metric, labels=order) == expected
    assert summary(df["y"].cast(pl.String).cast(pl.Enum(order)), df["p"], metric) == expected
    assert summary(df["y"][:3], df["p"][:3], metric) == pytest.approx(
        summary(y[:3], p[:3], "kappa")
    )


def test_a_matrix_of_some_classes_hides_no_error():
    df = pl.DataFrame({"y": list("ccccddx"), "p": ["c", "?", "!", None, "d", "c", "d"]})
    options = {"labels": ["c", "d"], "nulls": "wrong"}
    counts = df.clf.confusion_matrix("y", "p", **options)
    assert counts.columns == ["y_true", "c", "d", "(missing)", "(other)"]
    assert counts.rows() == [("c", 1, 0, 1, 2), ("d", 1, 1, 0, 0)]
    report = df.clf.report("y", "p", **options)
    for normalize, metric in {"true": "recall", "pred": "precision"}.items():
        matrix = df.clf.confusion_matrix("y", "p", normalize=normalize, **options)
        assert [matrix["c"][0], matrix["d"][1]] == report[metric].to_list()
    assert df[4:].clf.confusion_matrix("y", "p", **options).columns == ["y_true", "c", "d"]


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float32, pl.Boolean])
def test_a_column_of_shape_n_by_1_is_one_column(dtype, tmp_path):
    flat = pl.DataFrame({"y": [1, 0, 1, 0], "p": [1, 0, 0, 0]}).cast(dtype)
    flat = flat.with_columns(s=pl.Series([0.9, 0.4, 0.3, 0.1]), w=pl.Series([1, 2, 1, 2]))
    deep = flat.select(pl.concat_arr(name) for name in flat.columns)
    deep.write_parquet(path := tmp_path / "a.parquet")
    assert deep.clf.summary("y", "p")["f1_macro"].item() == pytest.approx(11 / 15)
    for call in [
        lambda clf: clf.report("y", "p", weight="w"),
        lambda clf: clf.confusion_matrix("y", "p"),
        lambda clf: clf.score_summary("y", "s", metrics=["roc_auc", "brier"]),
        lambda clf: clf.compare("y", "p", pl.lit(1)),
    ]:
        for source in (deep.clf, deep.lazy().clf, Clf.from_parquet(path)):
            assert call(source).lazy().collect().equals(call(flat.clf))
    metrics = pl.col("y").clf.f1("p"), pl.col("y").clf.roc_auc("s")
    assert deep.select(metrics).equals(flat.select(metrics))
    done = cli(f"summary {path} --true y --score s --threshold 0.35")
    assert done.rows[0]["accuracy"] == 0.5
