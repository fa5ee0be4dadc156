"""Score metrics, curves and calibration give scikit-learn's numbers."""

import math

import numpy as np
import polars as pl
import pytest
from scipy.stats import ks_2samp, norm
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve
from statsmodels.stats.proportion import proportion_confint

from polars_clfmetrics import InputError
from tests.helpers import assert_refused, assert_same, close, counting_source, scored

s = pl.col("s")
SHAPES = {
    "distinct": s,
    "tied": s.round(1),
    "logits": (s / (1 - s)).log(),
    "signed zeros": (s - 0.5).round(0) * 0 + (s > 0.8),
    "float32": (s - 0.3).cast(pl.Float32),
    "float32 probabilities": s.cast(pl.Float32),
    "integers": (s * 20 - 10).cast(pl.Int8),
    "huge integers": (s * 2**40).cast(pl.Int64) * 2**12 - 2**51,
    "last bits": pl.when(s > 0.9).then(-1e300).otherwise(0.5 + (s * 50).floor() * 2**-53),
}


def widened(scores):
    """The same values. Given Float32, scikit-learn 1.10 rounds precision to Float32 too."""
    return scores.cast(pl.Float64) if scores.dtype == pl.Float32 else scores


def each_slice(df, table, weight):
    for (key,), rows in df.group_by("g"):
        yield rows, table.filter(g=key), {"sample_weight": rows[weight] if weight else None}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("rows", [90, 300_000])
def test_ranking_metrics(shape, weight, rows):
    df = scored(rows, rows).with_columns(SHAPES[shape].alias("s"))
    table = df.clf.score_summary("y", "s", by="g", weight=weight, margins=True)
    whole = (df, table.filter(grouping="(all)"), {"sample_weight": df[weight] if weight else None})
    for part, found, kwargs in [whole, *each_slice(df, table, weight)]:
        oracles = sk.roc_auc_score, sk.average_precision_score
        expected = [oracle(part["y"], widened(part["s"]), **kwargs) for oracle in oracles]
        assert found.row(0)[2:] == pytest.approx((len(part), *expected), abs=1e-9)


def test_many_slices_with_very_different_weights():
    df = scored(0, 300_000).with_columns(g=pl.row_index() % 20_000)
    df = df.with_columns(pl.col("w") * 10.0 ** (-3 * (pl.col("g") % 7).cast(pl.Int64)))
    for weight in (None, "w"):
        table = df.clf.score_summary("y", "s", by="g", weight=weight)
        for key in range(8700, 8760):
            rows = df.filter(g=key)
            expected = sk.roc_auc_score(rows["y"], rows["s"], sample_weight=weight and rows["w"])
            assert table["roc_auc"][key] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("weight", [None, "w"])
def test_losses_ks_and_ece(weight):
    df = scored(1, 400)
    table = df.clf.score_summary(
        "y", "s", by="g", weight=weight, metrics=["log_loss", "brier", "ece", "ks"]
    )
    streamed = df.lazy().clf.score_summary(
        "y", "s", by="g", weight=weight, metrics=["log_loss", "brier"]
    )
    assert_same(streamed, table.drop("ece", "ks"))
    for rows, found, kwargs in each_slice(df, table, weight):
        y, score = rows["y"].to_numpy(), rows["s"].to_numpy()
        w = rows["w"].to_numpy() if weight else np.ones(len(y))
        ece = np.abs(np.bincount((score * 10).astype(int), w * (y - score))).sum() / w.sum()
        fpr, tpr, _ = sk.roc_curve(y, score, **kwargs)
        ks = np.abs(tpr - fpr).max() if weight else ks_2samp(score[y == 1], score[y == 0]).statistic
        expected = sk.log_loss(y, score, **kwargs), sk.brier_score_loss(y, score, **kwargs), ece, ks
        assert found.row(0)[2:] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("form", ["mapping", "array", "list", "columns"])
def test_multiclass(weight, form):
    rng, names = np.random.default_rng(0), ["a", "b", "c", "d"]
    y = rng.integers(0, 4, 300)
    raw = rng.integers(1, 5, (300, 4)) + 2 * np.eye(4)[y]
    p = raw / raw.sum(axis=1, keepdims=True)
    df = pl.DataFrame(p, names).with_columns(y=np.array(names)[y], w=rng.random(300))
    score, options = {
        "mapping": ({name: name for name in names}, {}),
        "array": (pl.concat_arr(names), {"labels": names}),
        "list": (pl.concat_list(names), {"labels": names}),
        "columns": (names, {}),
    }[form]
    kw, hot = {"sample_weight": df["w"] if weight else None}, np.eye(4)[y]
    expected = {
        "roc_auc_macro": sk.roc_auc_score(y, p, multi_class="ovr", **kw),
        "roc_auc_weighted": sk.roc_auc_score(y, p, multi_class="ovr", average="weighted", **kw),
        "average_precision_macro": sk.average_precision_score(hot, p, **kw),
        "average_precision_weighted": sk.average_precision_score(hot, p, average="weighted", **kw),
        "log_loss": sk.log_loss(y, p, **kw),
        "brier": sk.brier_score_loss(y, p, **kw),
        "top2_accuracy": sk.top_k_accuracy_score(y, p, k=2, **kw),
    } | ({} if weight else {"roc_auc_ovo": sk.roc_auc_score(y, p, multi_class="ovo")})
    options["weight"] = weight
    for frame in (df, df.lazy()):
        table = (
            frame.clf.score_summary("y", score, metrics=list(expected), **options).lazy().collect()
        )
        assert table.row(0)[1:] == pytest.approx(list(expected.values()), abs=1e-9)
        for method, extra in [
            ("score_report", {}),
            ("score_report", {"metrics": "brier"}),
            ("score_report", {"metrics": "ece"}),
            ("curve", {}),
            ("curve", {"thresholds": 5}),
            ("best_threshold", {}),
            ("calibration", {}),
            ("calibration", {"strategy": "quantile"}),
        ]:
            table = getattr(frame.clf, method)("y", score, **options, **extra).lazy().collect()
            assert table["label"].unique(maintain_order=True).to_list() == names
            alone = getattr(df.clf, method)("y", "c", positive="c", weight=weight, **extra)
            assert_same(table.filter(label="c").select(alone.columns), alone)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("weight", [None, "w"])
def test_curves(shape, weight):
    df = scored(2, 200).with_columns(SHAPES[shape].alias("s"))
    table = df.clf.curve("y", "s", by="g", weight=weight)
    assert table["threshold"].dtype == df["s"].dtype
    for rows, found, kwargs in each_slice(df, table, weight):
        fpr, tpr, thresholds = sk.roc_curve(
            rows["y"], widened(rows["s"]), drop_intermediate=False, **kwargs
        )
        precision = sk.precision_recall_curve(rows["y"], widened(rows["s"]), **kwargs)[0][-2::-1]
        assert found["threshold"].to_list() == thresholds[1:].tolist()
        expected = np.column_stack([fpr[1:], tpr[1:], precision])
        assert found.select("fpr", "recall", "precision").to_numpy() == pytest.approx(
            expected, abs=1e-9
        )


@pytest.mark.parametrize("thresholds", [None, 11, [0.7, -1, 0.3, math.inf]])
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
@pytest.mark.parametrize("weight", [None, "w"])
def test_a_threshold_reproduces_its_row(thresholds, dtype, weight):
    df = scored(3, 200).with_columns(s.round(1).cast(dtype))
    for names in (["npv", "lift", "f1"], ["accuracy", "mcc", "recall"]):
        options = {"weight": weight, "confidence": 0.9}
        table = (
            df.lazy().clf.curve("y", "s", thresholds=thresholds, metrics=names, **options).collect()
        )
        for row in table[::2].iter_slices(1):
            metrics = ["tp", "fp", "fn", "tn", *names]
            again = df.clf.summary("y", s >= row["threshold"].item(), metrics=metrics, **options)
            assert_same(row.drop("threshold"), again.drop("n"))


def test_best_threshold():
    df = scored(4, 600).with_columns(y=pl.when(g="w").then(0).otherwise("y"))
    curve = df.clf.curve("y", "s", by="g", metrics=["precision", "recall", "f1"])
    cost = 5 * pl.col("fn") + pl.col("fp")
    for options, allowed, merit in [
        ({}, True, pl.col("f1")),
        ({"minimize": cost}, True, -cost),
        ({"minimize": "fp", "where": "recall >= 0.9"}, pl.col("recall") >= 0.9, -pl.col("fp")),
    ]:
        best = curve.filter(allowed).group_by("g").agg(pl.col("threshold").get(merit.arg_max()))
        found = df.lazy().clf.best_threshold("y", "s", by="g", **options).collect()
        assert dict(found.select("g", "threshold").rows()) == {"w": None} | dict(best.rows())


@pytest.mark.parametrize(("thresholds", "looks"), [([0.6], 1), ([0.4, 0.6], 2), (None, 10)])
def test_the_bounds_of_a_best_threshold_allow_for_the_search(thresholds, looks):
    df, safe = scored(4, 1024), pl.col("precision_low") >= 0.65
    curve = df.clf.curve("y", "s", thresholds=thresholds, confidence=1 - 0.05 / looks).filter(safe)
    best = df.clf.best_threshold(
        "y", "s", maximize="recall", where=safe, thresholds=thresholds, confidence=0.95
    )
    assert_same(best, curve[curve["recall"].arg_max()])


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
@pytest.mark.parametrize("digits", [1, 9])
@pytest.mark.parametrize("bins", [1, 7, 10])
def test_calibration(strategy, digits, bins):
    df = scored(5, 333).with_columns(s.round(digits))
    table = df.clf.calibration("y", "s", by="g", bins=bins, strategy=strategy, confidence=0.95)
    for rows, found, _ in each_slice(df, table, None):
        expected = calibration_curve(rows["y"], rows["s"], n_bins=bins, strategy=strategy)
        assert (
            pytest.approx(np.array(expected)) == found.select("observed", "mean_score").to_numpy().T
        )
        wilson = proportion_confint(
            expected[0] * found["n"].to_numpy(), found["n"].to_numpy(), method="wilson"
        )
        assert (
            pytest.approx(np.array(wilson))
            == found.select("observed_low", "observed_high").to_numpy().T
        )


METHODS = [
    ("score_summary", {"confidence": 0.9}),
    ("score_summary", {"metrics": ["log_loss", "brier"]}),
    ("score_report", {"metrics": ["ece", "ks"]}),
    ("curve", {"confidence": 0.9}),
    ("curve", {"thresholds": 4}),
    ("best_threshold", {}),
    ("calibration", {"bins": [0, 0.25, 1]}),
    ("calibration", {"strategy": "quantile"}),
]


@pytest.mark.parametrize(("method", "options"), METHODS)
def test_counts_lazy_frames_and_no_rows(method, options):
    df = scored(6, 300).with_columns(s.round(1))
    cells = df.group_by("g", "y", "s").agg(
        n=pl.len(), weight=pl.sum("w"), weight_sq=(pl.col("w") ** 2).sum()
    )
    source, reads = counting_source(df)

    def call(frame, **more):
        return getattr(frame.clf, method)("y", "s", by="g", **options, **more)

    plan = call(source)
    assert reads == []
    assert_same(plan, call(df))
    assert reads == [{"columns": {"g", "y", "s"}, "filtered": False}]
    assert_same(call(cells, count="n"), call(df))
    assert_same(call(cells, count="n", weight="weight"), call(df, weight="w"))
    assert_same(call(df.clear()), call(df).clear())
    holes = df.with_columns(pl.when(pl.col("w") > 1).then(s).otherwise(math.nan))
    assert_same(call(holes, nulls="drop"), call(df.filter(pl.col("w") > 1)))


def placements(y, score):
    """From every pair of a positive and a negative."""
    wins = (np.sign(score[y == 1, None] - score[y == 0]) + 1) / 2
    return wins.mean(axis=1), wins.mean(axis=0)


def delong(parts):
    return math.sqrt(sum(part.var(ddof=1) / len(part) for part in parts))


def test_on_many_rows_intervals_are_delongs():
    df = scored(7, 9000).with_columns(s.round(1), t=(s + pl.col("w") / 9).round(2))
    alone = df.clf.score_summary("y", "s", by="g", confidence=0.95, method="wald")
    paired = df.lazy().clf.compare("y", "s", "t", by="g", metrics="roc_auc").collect()
    for rows, found, _ in each_slice(df, alone, None):
        old, new = (placements(rows["y"].to_numpy(), rows[name].to_numpy()) for name in "st")
        auc, z = old[0].mean(), norm.ppf([0.025, 0.975])
        limits = found.select("roc_auc_low", "roc_auc_high").row(0)
        assert limits - auc == pytest.approx(z * delong(old))
        change, error = new[0].mean() - auc, delong([b - a for a, b in zip(old, new, strict=True)])
        row = paired.filter(g=rows["g"][0])
        limits = row.select("difference_low", "difference_high").row(0)
        assert limits - change == pytest.approx(z * error, rel=1e-3)
        assert norm.isf(row["p_value"].item() / 2) == pytest.approx(abs(change) / error, rel=0.01)


def test_the_macro_interval_of_two_mirrored_classes_is_the_binary_one():
    df, options = scored(8, 200), {"confidence": 0.95, "method": "wald"}
    macro = df.clf.score_summary("y", {0: 1 - s, 1: s}, metrics="roc_auc_macro", **options)
    assert macro.row(0) == pytest.approx(df.clf.score_summary("y", "s", **options).row(0)[:4])


def test_a_perfect_ranking_of_few_rows_is_not_certain():
    df = pl.DataFrame({"y": [0, 0, 0, 1, 1, 1], "s": range(6)})
    auc, low, high = df.clf.score_summary("y", "s", confidence=0.95).row(0)[1:4]
    assert (auc, high) == (1, 1)
    assert low == pytest.approx(0.5, abs=0.01)  # by chance alone, 1 in 20 such rankings is perfect
    row = df.clf.compare("y", "s", "s", metrics="roc_auc").row(0, named=True)
    assert (row["p_value"], row["difference_low"] < 0 < row["difference_high"]) == (1, True)


def single(*values):
    return pl.Series(values, dtype=pl.Float32)


@pytest.mark.parametrize(
    ("y", "score", "options", "expected"),
    [
        ([1, 0, 1, 0, 0], [0.9, 0.9, 0.4, 0.4, 0.1], {}, [2 / 3, 0.5]),
        ([1, 0, 0, 0], [0.3] * 4, {}, [0.5, 0.25]),
        ([0, 1, 0, 1], [0.95, 0.8, 0.6, 0.3], {"weight": s < 0.9}, [0.5, 5 / 6]),
        ([0, 1, 0, 1], [0.5 + i * 1e-12 for i in range(4)], {"metrics": "roc_auc"}, [0.75]),
        ([0, 1, 0], [-math.inf, math.inf, 0], {}, [1, 1]),
        ([0, 1], single(0.1, 1.0), {"metrics": "log_loss"}, [0.052680]),
        (
            ["z", "a"],
            [[0.75, 0.25], [0.25, 0.75]],
            {"metrics": "log_loss", "labels": ["z", "a"]},
            [0.287682],
        ),
        ([0, 1], [[0.7, 0.2, 0.1], [0.7, 0.3, 0]], {"metrics": "ece", "labels": [0, 1, 2]}, [0.2]),
    ],
)
def test_known_answers(y, score, options, expected):
    df = pl.DataFrame({"y": y, "s": score}, strict=False)
    assert df.clf.score_summary("y", "s", **options).row(0)[1:] == pytest.approx(expected, abs=1e-6)


def test_given_edges_are_met_in_the_scores_own_precision():
    df = pl.DataFrame({"y": [0, 1, 1], "s": single(0.1, 0.3, 0.6)})
    assert df.clf.calibration("y", "s", bins=[0.1, 0.3, 0.6])["n"].to_list() == [2, 1]


def test_a_slice_with_one_class_is_null_and_disturbs_no_other():
    df = pl.DataFrame({"y": [0, 0, 1, 0], "s": [0.2, 0.5, 0.7, 0.1], "g": list("uuvv")})
    assert df.clf.score_summary("y", "s", by="g").rows() == [("u", 2, None, None), ("v", 2, 1, 1)]
    several = df.clf.score_summary(
        "y", {0: -s, 1: s, 2: s}, by="g", metrics=["roc_auc_macro", "roc_auc_ovo"]
    )
    assert several.rows() == [("u", 2, None, None), ("v", 2, 1, 1)]


@pytest.mark.parametrize(
    ("score", "method", "options", "message"),
    [
        ([0.9, 0.1, math.nan], "score_summary", {}, "'s' is null or NaN in 1 row"),
        ([0.9, None, 0.1], "curve", {"thresholds": [0.5]}, "'s' is null or NaN in 1 row"),
        ([[0.5, None]] * 3, "curve", {"thresholds": 3, "labels": [0, 1]}, "NaN in 3 rows"),
        (
            [0.9, 1.2, -1],
            "score_summary",
            {"metrics": "brier"},
            r"probability outside \[0, 1\] in 2 rows",
        ),
        ([0.9, 1.2, 0], "calibration", {}, "probability outside"),
        ([0.9, 1.2, 0], "curve", {"thresholds": 10}, "probability outside"),
        ([0.9, 0.2, 0], "calibration", {"bins": [0.1, 1]}, r"outside \[0.1, 1\] in 1 row"),
        ([0.9, 0.2, 0], "calibration", {"bins": [1, 0]}, "must rise"),
        ([0.9, 0.2, 0], "curve", {"thresholds": 0.5}, "list of numbers"),
        (["a", "b", "c"], "curve", {}, "cast it to a number"),
        ([[0.5, 0.5]] * 3, "score_summary", {}, "name its positions with `labels`"),
        (
            [[0.5, 0.5]] * 3,
            "score_summary",
            {"labels": [0, 1, 2]},
            "length is not that of `labels`",
        ),
        (np.ones((3, 2)), "score_summary", {"labels": [0, 1, 2]}, "2 scores a row"),
        ([0.9, 0.2, 0], "score_summary", {"labels": [0, 1, 2]}, "1 score a row"),
        (
            np.ones((3, 2)),
            "score_summary",
            {"labels": [1, 2]},
            "has 0 in 2 rows, but `y_score` scores only",
        ),
        ([0.9, 0.2, 0], "score_summary", {"positive": 2}, "not among the classes"),
        ([0.9, 0.2, 0], "score_summary", {"metrics": "f1"}, "needs a threshold"),
        ([0.9, 0.2, 0], "score_summary", {"nulls": "wrong"}, "no rank"),
        ([0.9, 0.2, 0], "best_threshold", {"where": "recall_low > 0"}, "only with `confidence`"),
        ([0.9, 0.2, 0], "best_threshold", {"maximize": "recal"}, "did you mean 'recall'"),
        ([0.9, 0.2, 0], "best_threshold", {"maximize": "f1", "minimize": "fp"}, "not both"),
    ],
)
def test_bad_input(score, method, options, message):
    df = pl.DataFrame({"y": [1, 0, 0], "s": score}, strict=False)
    assert_refused(df, message, lambda clf: getattr(clf, method)("y", "s", **options))


@pytest.mark.parametrize("metric", ["log_loss", "brier"])
@pytest.mark.parametrize("row", [[1.0, 1.0, 1.0], [0.5, 0.2, 0.1], [0.0, 0.0, 0.0]])
def test_probabilities_that_are_far_from_summing_to_one_are_refused(metric, row):
    df = pl.DataFrame({"y": [0, 1], "s": [row, [0.3, 0.6, 0.2]]})
    options = {"labels": [0, 1, 2], "metrics": metric}
    assert_refused(df, "misses 1 .* in 1 row", lambda clf: clf.score_summary("y", "s", **options))
    assert df[1:].clf.score_summary("y", "s", **options)[metric].item() > 0
    assert df.clf.score_summary("y", "s", labels=[0, 1, 2], metrics=f"{metric}_macro").height == 1
    with pytest.raises(InputError, match="misses 1"):
        df.select(pl.col("y").clf.metric(metric, "s", labels=[0, 1, 2]))


@pytest.mark.parametrize("form", [pl.col("hot"), pl.col("hot").arr.to_list(), pl.concat_list("y")])
def test_one_hot_truth_is_as_good_as_labels(form):
    rng = np.random.default_rng(0)
    y, p = rng.integers(0, 3, 60), rng.dirichlet(np.ones(3), 60)
    df = pl.DataFrame({"y": y, "hot": np.eye(3, dtype=int)[y], "s": p})
    names = ["log_loss", "brier", "ece", "top2_accuracy", "roc_auc_ovo"]
    options = {"labels": [0, 1, 2], "metrics": names}
    assert_same(
        df.clf.score_summary(form, "s", **options), df.clf.score_summary("y", "s", **options)
    )
    several = pl.col("s").arr.eval(pl.element() > 0.3)
    assert_refused(df, "`_macro` average", lambda clf: clf.score_summary(several, "s", **options))


@pytest.mark.parametrize("as_columns", [False, True])
def test_the_scores_of_many_classes_are_checked_as_those_of_few_are(as_columns):
    rng = np.random.default_rng(0)
    scores, y = rng.dirichlet(np.ones(40), 200).round(2) + 1e-4, rng.integers(0, 40, 200)

    def values(scores, *metrics, **options):
        df = pl.DataFrame({"y": y, "s": scores})
        given = {k: pl.col("s").arr.get(k) for k in range(40)} if as_columns else "s"
        return df.clf.score_summary("y", given, labels=range(40), metrics=metrics, **options).row(0)

    wanted = sk.top_k_accuracy_score(y, scores, k=5, labels=range(40))
    assert values(scores, "top5_accuracy") == (200, close(wanted))
    scores[3, 7], scores[5, 39] = np.nan, 1.5
    with pytest.raises(InputError, match=r"outside \[0, 1\] in 1 row"):
        values(scores, "brier_macro")
    with pytest.raises(InputError, match="null or NaN in 1 row"):
        values(scores, "top5_accuracy")
    assert values(scores, "top5_accuracy", nulls="drop")[0] == 199
