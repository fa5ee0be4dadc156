import math

import polars as pl
import pytest
from polars.testing import assert_series_equal
from sklearn.metrics import accuracy_score, f1_score, log_loss, roc_auc_score

from polars_clfmetrics import ClfExpr, InputError, Metric
from tests.helpers import CLASS_METRICS, SLICE_METRICS, assert_same, scored

DF = scored(0, 120).with_columns(t=pl.int_range(120))
y = pl.col("y")


@pytest.mark.parametrize("options", [{}, {"weight": "w", "positive": 0}, {"zero_division": 1}])
def test_every_metric_equals_the_frame_method(options):
    names = CLASS_METRICS + SLICE_METRICS
    exprs = [
        y.clf.metric(
            m, "p", labels=None if m in CLASS_METRICS + SLICE_METRICS[:7] else [0, 1], **options
        )
        for m in names
    ]
    expected = DF.clf.summary("y", "p", by="g", metrics=names, **options).drop("n")
    assert_same(DF.lazy().group_by("g").agg(exprs).sort("g"), expected)


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
@pytest.mark.parametrize(
    ("expr", "oracle"),
    [
        (y.clf.f1("p"), lambda d: f1_score(d["y"], d["p"], zero_division=math.nan)),
        (
            ClfExpr(y == 1).f1(pl.col("s") >= 0.5),
            lambda d: f1_score(d["y"], d["s"] >= 0.5, zero_division=math.nan),
        ),
        (
            y.clf.accuracy(pl.col("s") > pl.col("s").mean()),
            lambda d: (d["y"] == (d["s"] > d["s"].mean())).mean(),
        ),
        (
            y.cast(pl.String).clf.metric(
                "f1_macro", pl.col("p").cast(pl.String), labels=["0", "1"]
            ),
            lambda d: f1_score(d["y"], d["p"], labels=[0, 1], average="macro", zero_division=0),
        ),
        (y.clf.metric("log_loss", "s"), lambda d: log_loss(d["y"], d["s"], labels=[0, 1])),
        (y.clf.roc_auc("s"), lambda d: roc_auc_score(d["y"], d["s"])),
    ],
)
def test_every_context(engine, expr, oracle):
    def check(plan, parts):
        found = plan.collect(engine=engine).to_series(-1)
        expected = pl.Series(
            expr.meta.output_name(), [float(oracle(part)) for part in parts], nan_to_null=True
        )
        assert_series_equal(found, expected.fill_nan(None))

    lazy, groups = DF.lazy(), DF.partition_by("g", as_dict=True)
    check(lazy.select(expr), [DF])
    check(lazy.group_by("g", maintain_order=True).agg(expr), groups.values())
    check(lazy.select(expr.over("g")).head(5), [groups[key,] for key in DF["g"][:5]])
    windows = [DF[max(0, t - 19) : t + 1] for t in range(25)]
    check(lazy.rolling("t", period="20i").agg(expr).head(25), windows)
    check(lazy.select(expr.rolling("t", period="20i")).head(25), windows)
    check(lazy.group_by_dynamic("t", every="50i").agg(expr), DF.iter_slices(50))


def test_empty_input_and_empty_windows_are_null():
    exprs = [y.clf.precision("p"), y.clf.recall("p", positive=0), y.clf.roc_auc("s")]
    assert DF.clear().select(exprs).row(0) == (None, None, None)
    assert DF.rolling("t", period="5i", closed="left").agg(exprs).row(0) == (0, None, None, None)


def test_filtered_inputs():
    heavy, s = pl.col("w") > 1, pl.col("s")
    clf = y.filter(heavy).clf
    found = DF.select(
        clf.roc_auc(s.filter(heavy)),
        clf.f1(s.filter(heavy) >= 0.5),
        clf.recall(pl.col("p").filter(heavy)),
    )
    assert_same(
        found, DF.filter(heavy).select(y.clf.roc_auc(s), y.clf.f1(s >= 0.5), y.clf.recall("p"))
    )


def test_own_metrics_and_null_policies():
    df = pl.DataFrame({"y": [1, 0, 1, 1], "p": [1, 0, None, 0]})
    cost = Metric("cost", 5 * pl.col("fn"))
    assert df.select(y.clf.metric(cost, "p", nulls="wrong"), y.clf.recall("p", nulls="drop")).row(
        0
    ) == (10, 0.5)


@pytest.mark.parametrize("weight", [None, 1])
@pytest.mark.parametrize(
    ("columns", "pred", "message"),
    [
        ({"p": [1, None]}, "p", "'p' is null or NaN in 1 row"),
        ({"y": [None, 1]}, "p", "'y' is null or NaN in 1 row"),
        ({"p": [0.9, math.nan]}, pl.col("p") >= 0.5, "null or NaN in 1 row"),
        ({"p": [2, 0]}, "p", "positive class is not obvious"),
        ({"p": [-1, 1]}, "p", "positive class is not obvious"),
        ({"p": [0.9, 0.1]}, "p", "holds scores"),
        ({"p": ["1", "0"]}, "p", "is text"),
    ],
)
def test_bad_input_raises(columns, pred, message, weight):
    df = pl.LazyFrame({"y": [1, 0], "p": [1, 0], "g": 1} | columns)
    expr = y.clf.f1(pred, weight=weight and "g")
    for plan in (
        lambda: df.select(expr),
        lambda: df.group_by("g").agg(expr),
        lambda: df.select(expr.over("g")),
    ):
        with pytest.raises(InputError, match=message):
            plan().collect()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"s": [0.5, 1.5]}, "outside"),
        ({"s": [0.5, math.nan]}, "null or NaN"),
        ({"y": [0, 2]}, "not obvious"),
    ],
)
def test_bad_input_to_a_loss_raises(columns, message):
    with pytest.raises(InputError, match=message):
        pl.DataFrame({"y": [1, 0], "s": [0.5, 0.5]} | columns).select(y.clf.metric("brier", "s"))


def test_refused_at_the_call():
    with pytest.raises(InputError, match="needs `labels`"):
        y.clf.metric("f1_macro", "p")
    with pytest.raises(InputError, match="does not take `by`"):
        y.clf.f1("p", by="g")


@pytest.mark.parametrize("always", [pl.lit(1), y.mode().first(), y.max(), y.mode(), y.head(1)])
def test_a_scalar_prediction_stands_in_every_row(always):
    df = pl.DataFrame({"y": [1, 1, 0, 1, 1, 0, 1, 1, 0, 1], "g": 0})
    exprs = [y.clf.precision(always), y.clf.metric("fp", always), y.clf.accuracy(always)]
    assert df.select(exprs).row(0) == (0.7, 3, 0.7)
    assert df.group_by("g").agg(exprs).row(0) == (0, 0.7, 3, 0.7)
    assert df.select(pl.lit(1).clf.metric("tp", pl.lit(1))).item() == 10


def test_stored_counts_need_their_count():
    counts = DF.clf.counts("y", "p", by="g")
    with pytest.raises(InputError, match='pass count="n"'):
        counts.group_by("g").agg(pl.col("y_true").clf.accuracy("y_pred"))
    assert_same(
        counts.select(pl.col("y_true").clf.accuracy("y_pred", count="n")),
        DF.select(y.clf.accuracy("p")),
    )


def test_a_heavy_row_leaves_no_trace_in_later_windows():
    df = DF.with_columns(w=pl.when(pl.col("t") % 40 == 3).then(1e15).otherwise(pl.col("w") + 0.1))
    found = df.rolling("t", period="9i").agg(y.clf.accuracy("p", weight="w"))["accuracy"]
    windows = (df[max(0, t - 8) : t + 1] for t in range(len(df)))
    expected = [accuracy_score(d["y"], d["p"], sample_weight=d["w"]) for d in windows]
    assert found.to_list() == pytest.approx(expected, abs=1e-9)
