"""Scores beside predictions, and the top class in place of one."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

from polars_clfmetrics import InputError
from tests.helpers import assert_refused, assert_same, cli, counting_source, scored

NAMES = ["ant", "bee", "cat"]
SCORES = {name: name for name in NAMES}


def animals(rows=400):
    rng = np.random.default_rng(0)
    y = rng.choice(3, rows, p=[0.6, 0.3, 0.1])
    raw = rng.integers(1, 4, (rows, 3)) + np.eye(3)[y]  # with ties
    return pl.DataFrame(raw / raw.sum(axis=1, keepdims=True), NAMES).with_columns(
        y=np.array(NAMES)[y],
        top=np.array(NAMES)[raw.argmax(axis=1)],
        g=rng.choice(["u", "v"], rows),
    )


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(NAMES)])
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("report", {"by": "g", "confidence": 0.9}),
        ("summary", {"by": "g", "margins": True}),
        ("fairness", {"groups": "g"}),
        ("disparity", {"groups": "g", "positive": "bee"}),
        ("worst_slices", {"features": "y"}),
    ],
)
def test_the_top_class_is_the_prediction(method, options, dtype):
    df = animals().cast({"y": dtype, "top": dtype})
    expected = getattr(df.clf, method)("y", "top", **options)
    for frame in (df, df.lazy()):
        assert_same(getattr(frame.clf, method)("y", y_score=SCORES, **options), expected)


@pytest.mark.parametrize("scores", [SCORES, NAMES, pl.concat_arr(NAMES), pl.concat_list(NAMES)])
def test_the_top_class_needs_no_truth_for_selection_rates(scores):
    options = {"groups": "g", "labels": NAMES if isinstance(scores, pl.Expr) else None}
    found = animals().clf.fairness(None, y_score=scores, **options)
    assert_same(found, animals().clf.fairness(None, "top", **options))


def test_two_models_are_compared_on_top_class_and_scores_at_once():
    df, other = animals(), {"ant": "bee", "bee": "ant", "cat": "cat"}
    names = ["accuracy", "log_loss", "roc_auc_macro"]
    table = df.clf.compare("y", SCORES, other, metrics=names)
    for column, scores in {"baseline": SCORES, "candidate": other}.items():
        alone = df.clf.summary("y", y_score=scores, metrics=names)
        assert table[column].to_list() == pytest.approx(alone.row(0)[1:])


def test_a_missing_score_is_a_missing_prediction():
    holes = pl.when(pl.row_index() >= 10)
    df = animals().with_columns(holes.then("bee").otherwise(np.nan), holes.then("top"))
    assert_refused(df, "null or NaN in 10 rows", lambda clf: clf.summary("y", y_score=SCORES))
    for nulls in ("drop", "wrong"):
        found = df.clf.summary("y", y_score=SCORES, nulls=nulls)
        assert_same(found, df.clf.summary("y", "top", nulls=nulls))
    ranked = {"y_score": SCORES, "nulls": "wrong", "metrics": ["accuracy", "roc_auc_macro"]}
    assert_refused(df, 'pass nulls="drop"', lambda clf: clf.summary("y", **ranked))


def test_without_a_prediction_the_default_is_roc_auc():
    df = scored(0, 2000).with_columns(s=pl.when(g="u").then(pl.col("w") / 3).otherwise("s"))
    auc, clf = sk.roc_auc_score(df["y"], df["s"]), df.clf
    assert clf.summary("y", y_score="s").to_dicts() == [{"n": 2000, "roc_auc": pytest.approx(auc)}]
    assert clf.report("y", y_score="s").columns == ["label", "roc_auc", "support"]
    assert set(clf.fairness("y", y_score="s", groups="g")["metric"]) == {"roc_auc"}
    assert clf.disparity("y", y_score="s", groups="g")["criterion"].to_list() == ["roc_auc"]
    assert clf.worst_slices("y", y_score="s", features="g")["slice"].to_list() == ["\"g\" = 'u'"]
    assert_refused(df, "needs a threshold", lambda c: c.summary("y", y_score="s", metrics="f1"))
    assert_refused(df, "pass `y_pred`, `y_score` or both", lambda clf: clf.summary("y"))


@pytest.mark.parametrize("rows", [300, 250_000])
@pytest.mark.parametrize("of_scores", [["brier"], ["roc_auc", "ece"]])
def test_labels_and_scores_come_from_one_scan(rows, of_scores):
    df, options = scored(1, rows).with_columns(pl.col("s").round(2)), {"by": "g", "margins": True}
    source, reads = counting_source(df)
    both = source.clf.summary("y", "p", y_score="s", metrics=["f1", *of_scores], **options)
    labels = df.clf.summary("y", "p", metrics="f1", **options)
    scores = df.clf.score_summary("y", "s", metrics=of_scores, **options)
    assert_same(both, labels.hstack(scores.select(of_scores)))
    assert len(reads) == 1


def test_zero_division_invents_no_auc():
    df = pl.DataFrame({"y": [0, 0], "p": 0, "s": [0.1, 0.2]})
    table = df.clf.summary("y", "p", y_score="s", metrics=["recall", "roc_auc"], zero_division=0)
    assert table.row(0) == (2, 0, None)


def test_report_takes_positive_only_for_a_lone_score():
    df = animals()
    table = df.clf.report("y", "top", y_score="bee", positive="bee", metrics="roc_auc")
    auc = sk.roc_auc_score(df["y"] == "bee", df["bee"])
    assert table["roc_auc"].to_list() == [None, pytest.approx(auc), None]
    with pytest.raises(InputError, match="report does not take `positive`"):
        df.clf.report("y", "top", positive="bee")


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_the_command_takes_scores_beside_labels(kind, tmp_path):
    df, path = animals(), tmp_path / f"rows.{kind}"
    getattr(df, f"write_{kind}")(path)
    for flags, options in [
        ("--score ant --score bee --score cat", {"y_score": SCORES}),
        (
            "--pred top --score bee --positive bee",
            {"y_pred": "top", "y_score": "bee", "positive": "bee"},
        ),
    ]:
        names = ["f1", "roc_auc"]
        found = cli(f"report {path} --true y {flags} --metrics f1,roc_auc").rows
        assert_same(pl.DataFrame(found), df.clf.report("y", metrics=names, **options))
    line = f"summary {path} --true \"y = 'bee'\" --score bee --threshold 0.4 --metrics f1,brier"
    arguments = pl.col("y") == "bee", pl.col("bee") >= 0.4
    expected = df.clf.summary(*arguments, y_score="bee", metrics=["f1", "brier"])
    assert_same(pl.DataFrame(cli(line).rows), expected)


@pytest.mark.parametrize(
    ("command", "method", "options"),
    [
        (
            "scores --metrics roc_auc,log_loss",
            "score_summary",
            {"metrics": ["roc_auc", "log_loss"]},
        ),
        ("scores --metrics brier", "score_summary", {"metrics": "brier"}),
        ("curve --thresholds 11", "curve", {"thresholds": 11}),
        ("calibration", "calibration", {}),
    ],
)
def test_the_scores_of_many_files_merge(command, method, options, tmp_path):
    df = scored(2, 1400).with_columns(pl.col("s").round(1).cast(pl.Float32))
    # More files than one shard holds, and the last are wider than the first.
    for i, part in enumerate(df.iter_slices(20)):
        part.cast({"s": pl.Float64} if i > 66 else {}).write_parquet(tmp_path / f"{i:02}.parquet")
    found = pl.DataFrame(cli(f"{command} {tmp_path} --true y --score s --by g").rows)
    expected = getattr(df.cast({"s": pl.Float64}).clf, method)("y", "s", by="g", **options)
    assert_same(found, expected)


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Int8, pl.Boolean])
@pytest.mark.parametrize("lazy", [False, True])
def test_class_scores_may_differ_in_dtype(dtype, lazy):
    columns = {"a": [0.5, 0, 0.25, 0], "b": [0.0, 1, 0, 1], "c": [0.5, 0, 0.75, 0]}
    df, scores = pl.DataFrame(columns | {"y": [*"abcc"]}), {name: name for name in columns}
    mixed = df.with_columns(pl.col("b").cast(dtype))
    for call in (
        lambda clf: clf.summary("y", y_score=scores, metrics=["accuracy", "brier"]),
        lambda clf: clf.calibration("y", scores),
        lambda clf: clf.curve("y", scores, labels=["c", "b"], thresholds=3),
    ):
        assert call(mixed.lazy().clf if lazy else mixed.clf).lazy().collect().equals(call(df.clf))


@pytest.mark.parametrize("dtype", [pl.List(pl.Float64), pl.Array(pl.Float32, 2)])
@pytest.mark.parametrize(("method", "options"), [("calibration", {}), ("curve", {"thresholds": 3})])
def test_a_missing_vector_of_scores_follows_nulls(method, options, dtype):
    df = pl.DataFrame({"y": [0, 1, 1], "s": pl.Series([[0.2, 0.8], None, [0.6, 0.4]], dtype=dtype)})

    def call(rows, nulls):
        return getattr(rows.clf, method)("y", "s", labels=[0, 1], nulls=nulls, **options)

    assert call(df, "drop").equals(call(df.drop_nulls(), "raise"))
    with pytest.raises(InputError, match="null or NaN in 1 row"):
        call(df, "raise")
