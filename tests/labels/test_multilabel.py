import math

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

from polars_clfmetrics import count_parquet
from tests.helpers import assert_refused, assert_same, cli

NAMES = ["art", "news", "sport", "tech"]


def tagged(seed, rows=80):
    """Indicator matrices, and a frame with the same labels in every form."""
    rng = np.random.default_rng(seed)
    y = rng.random((rows, 4)) < 0.35
    p = y ^ (rng.random((rows, 4)) < 0.2)

    def lists(matrix):
        return [
            rng.permutation(np.repeat(NAMES, row * rng.integers(1, 3, 4))).tolist()
            for row in matrix
        ]

    columns = {"y": lists(y), "p": lists(p), "ya": y, "pa": p.astype(np.int8)}
    columns |= dict(zip(NAMES, y.T, strict=True)) | {f"p{i}": p[:, i] * 1.0 for i in range(4)}
    return (
        y,
        p,
        pl.DataFrame(columns).with_columns(w=rng.integers(1, 9, rows) / 4, g=pl.row_index() % 2),
    )


FORMS = {
    "lists": ("y", "p", None),
    "enum lists": (
        pl.col("y").cast(pl.List(pl.Enum(NAMES))),
        pl.col("p").cast(pl.List(pl.Categorical)),
        None,
    ),
    "structs": (pl.struct(NAMES), pl.struct(**{NAMES[i]: f"p{i}" for i in (2, 0, 3, 1)}), None),
    "arrays": ("ya", "pa", NAMES),
    "lists of flags": (pl.col("ya").arr.to_list(), pl.col("pa").cast(pl.List(pl.Float32)), NAMES),
    "columns": (NAMES, ["p0", "p1", "p2", "p3"], None),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("zero_division", [None, 1, math.nan])
def test_agrees_with_sklearn(form, weight, zero_division):
    y, p, df = tagged(0)
    truth, pred, labels = FORMS[form]
    options = {"labels": labels, "weight": weight, "zero_division": zero_division}
    kw = {"sample_weight": df["w"].to_numpy() if weight else None}
    expected = {
        "accuracy": sk.accuracy_score(y, p, **kw),
        "hamming_loss": sk.hamming_loss(y, p, **kw),
    }
    kw["zero_division"] = zero_division or 0
    for average in ("macro", "micro", "weighted", "samples"):
        values = sk.precision_recall_fscore_support(y, p, average=average, **kw)
        expected |= {
            f"{m}_{average}": v for m, v in zip(["precision", "recall", "f1"], values, strict=False)
        }
    for frame in (df, df.lazy()):
        table = frame.clf.summary(truth, pred, metrics=list(expected), **options).lazy().collect()
        assert table.row(0)[1:] == pytest.approx(list(expected.values()), abs=1e-12)
        text = frame.clf.text_report(truth, pred, **options)
        assert text == sk.classification_report(y, p, target_names=NAMES, **kw)


@pytest.mark.parametrize("form", FORMS)
def test_counts_merge_and_slices_equal_filtering(form):
    df, (truth, pred, labels) = tagged(1)[2], FORMS[form]
    options = {"metrics": ["accuracy", "f1_samples", "recall_macro"], "confidence": 0.9}
    whole = df.clf.summary(truth, pred, by="g", labels=labels, **options)
    cells = pl.concat(
        part.clf.counts(truth, pred, by="g", labels=labels) for part in df.iter_slices(50)
    )
    assert_same(cells.clf.summary("y_true", "y_pred", by="g", count="n", **options), whole)
    assert_same(
        df.filter(g=1).clf.summary(truth, pred, labels=labels, **options), whole[1:].drop("g")
    )
    assert_same(
        df.lazy().clf.counts(truth, pred, labels=labels), df.clf.counts(truth, pred, labels=labels)
    )


@pytest.mark.parametrize("form", [list, pl.concat_arr, pl.concat_list])
def test_counts_remember_an_indicator_that_is_never_set(form):
    df = pl.DataFrame({"a": [1, 0], "b": [0, 0], "c": [0, 0], "d": [0, 0]})
    columns = form(["a", "b"]), form(["c", "d"])
    again = df.clf.counts(*columns).clf.report("y_true", "y_pred", count="n")
    assert_same(again, df.clf.report(*columns))


def test_labels_choose_the_classes():
    y, p, df = tagged(2)
    expected = sk.classification_report(
        y, p, labels=[3, 0], target_names=["tech", "art"], zero_division=0
    )
    assert df.clf.text_report("y", "p", labels=["tech", "art"]) == expected


@pytest.mark.parametrize("form", FORMS)
def test_scores(form):
    y, p, df = tagged(3)
    scores = p + np.random.default_rng(0).random(p.shape)
    table = df.with_columns(s=scores).clf.score_summary(FORMS[form][0], "s", labels=NAMES)
    assert table.row(0)[1:] == pytest.approx(
        [sk.roc_auc_score(y, scores), sk.average_precision_score(y, scores)]
    )


def test_audits_take_multilabel_columns():
    y, p, df = tagged(4, rows=300)
    df = df.with_columns(q=pl.when(g=0).then("y").otherwise("p"))
    gain = df.clf.compare("y", "p", "q", metrics=["accuracy", "f1_micro"])
    assert gain["baseline"].to_list() == pytest.approx(
        [sk.accuracy_score(y, p), sk.f1_score(y, p, average="micro")]
    )
    assert df.clf.worst_slices("y", "q", features="g")["slice"].to_list() == ['"g" = 1']
    assert df.clf.fairness("y", "q", groups="g", positive="art", metrics="recall")["value"][0] == 1


def test_empty_lists_and_null_lists():
    df = pl.DataFrame({"y": [[], ["a"]], "p": [[], ["a"]]})
    assert df.clf.summary("y", "p", metrics="f1_samples").row(0) == (2, 0.5)
    assert df.clf.summary("y", "p", metrics="f1_samples", zero_division=math.nan).row(0) == (2, 1)
    assert df[:1].clf.summary("y", "p", metrics=["accuracy", "f1_macro"]).row(0) == (1, 1, None)
    for missing in (None, ["a", None]):
        holes = df.with_columns(p=pl.Series([missing, ["a"]]))
        assert_refused(holes, "'p' is null or NaN in 1 row", lambda clf: clf.report("y", "p"))
        assert holes.clf.summary("y", "p", nulls="wrong")["accuracy"].item() == 0.5


@pytest.mark.parametrize(
    ("truth", "pred", "options", "message"),
    [
        ("y", "g", {}, "holds lists of labels, but y_pred column 'g' holds single labels"),
        (NAMES, ["p0", "p1"], {}, "4 indicators, but .* 2 indicators"),
        ("ya", "pa", {"labels": ["a"]}, "names 1 class for 4 indicators"),
        (NAMES, ["p0", "p1", "p2", "w"], {}, "an indicator other than 0 or 1"),
        (pl.concat_list("g"), pl.concat_list("w"), {}, "holds scores"),
        ("y", "p", {"metrics": "mcc"}, "needs one label a row"),
    ],
)
def test_bad_input(truth, pred, options, message):
    assert_refused(tagged(0)[2], message, lambda clf: clf.summary(truth, pred, **options))


@pytest.mark.parametrize("dtype", [pl.Int64, pl.UInt8, pl.Boolean, pl.Float64])
@pytest.mark.parametrize("size", [2, 3, 300])
def test_lists_of_zeros_and_ones_are_indicators(dtype, size, tmp_path):
    y = np.random.default_rng(size).random((40, size)) < 0.5
    y[:, 0] = ~y[:, 1]
    df = pl.DataFrame({"y": y, "p": ~y}).cast(pl.List(dtype))
    df.write_parquet(tmp_path / "rows.parquet")
    names = ["accuracy", "f1_micro", "hamming_loss"]
    stored = count_parquet(tmp_path, "y", "p")
    for table in (
        df.clf.summary("y", "p", metrics=names),
        df.lazy().clf.summary("y", "p", metrics=names).collect(),
        stored.clf.summary("y_true", "y_pred", count="n", metrics=names),
    ):
        assert table.row(0) == (40, 0, 0, 1)
    report = df.lazy().clf.report("y", "p").collect()
    assert report.select("label", "support").rows() == list(enumerate(y.sum(axis=0)))
    assert df.select(pl.col("y").clf.accuracy("p")).item() == 0
    assert df.clf.compare("y", "y", "p")["difference"].item() == -1
    scores = df.with_columns(s=y * 1.0).lazy().clf.score_summary("y", "s", labels=range(size))
    assert scores.collect().row(0) == (40, 1, 1)


def test_lists_of_zeros_and_ones_that_differ_in_length_are_sets():
    df = pl.DataFrame(
        {"y": [[0, 1], [1, 0], [0], [1]], "s": [[0.9, 0.8]] * 2 + [[0.7, 0.1], [0, 1]]},
        strict=False,
    )
    assert df.clf.summary("y", pl.col("y").list.reverse())["accuracy"].item() == 1
    assert df[[0, 0]].clf.summary("y", pl.col("y").list.head(1), metrics="recall_micro").row(0) == (
        2,
        0.5,
    )
    assert df.clf.score_report("y", "s", labels=[0, 1]).rows() == [(0, 1, 1, 3), (1, 1, 1, 3)]


def test_indicators_beside_something_else_are_refused():
    df = pl.DataFrame({"y": [[1, 0, 0], [0, 1, 1]], "p": [[0], [1, 2]], "s": [[0.5, 0.5]] * 2})
    assert_refused(df, "'y' holds 3 indicators in every row, but", lambda c: c.report("y", "p"))
    pairs = pl.DataFrame({"y": [[1, 0], [0, 1], [1, 0]], "p": [[0, 1], [1, 0], []]})
    assert_refused(pairs, "'y' holds 2 indicators in every row, but", lambda c: c.report("y", "p"))
    assert_refused(df, "2 classes for 3 indicators", lambda c: c.report("y", "y", labels=[0, 1]))
    assert_refused(df, "do not match", lambda clf: clf.score_summary("y", "s", labels=[0, 1]))
    assert_refused(df, "do not match", lambda clf: clf.score_summary("p", "s", labels=["a", "b"]))


def test_sequences_of_tags_are_not_taken_for_sets():
    df = pl.DataFrame({"y": [["B", "O", "O"], ["I", "O"]], "p": [["O", "B", "B"], ["O", "I"]]})
    for call in (
        lambda clf: clf.summary("y", "p"),
        lambda clf: clf.counts("y", "p"),
        lambda clf: clf.compare("y", pl.col("p").list.head(1), "p"),
    ):
        assert_refused(df, "repeat a label in 1 row; .*`explode`.*`list.unique`", call)
    assert df.explode("y", "p").clf.summary("y", "p")["accuracy"].item() == 0
    assert df.select(pl.all().list.unique()).clf.summary("y", "p")["accuracy"].item() == 1


TAGS = pl.DataFrame(
    {"toxic": [1, 1, 0, 0], "spam": [0, 0, 1, 1], "p_toxic": [0, 0, 0, 0], "p_spam": [0, 0, 1, 1]}
).with_columns(
    truth=pl.struct("toxic", "spam"),
    said=pl.struct(spam="p_spam", toxic="p_toxic"),
    in_order=pl.struct(toxic="p_toxic", spam="p_spam"),
    array=pl.concat_arr("toxic", "spam"),
)


@pytest.mark.parametrize("labels", [["spam", "toxic"], ["toxic", "spam"], ["spam"]])
@pytest.mark.parametrize(
    "columns",
    [
        (["toxic", "spam"], ["p_toxic", "p_spam"]),
        ("truth", "said"),
        ("truth", ["p_toxic", "p_spam"]),
        ("array", "in_order"),
    ],
)
def test_labels_pick_among_the_columns_own_names(columns, labels):
    expected = [(label, {"toxic": 0, "spam": 1}[label]) for label in labels]
    assert TAGS.clf.report(*columns, labels=labels).select("label", "recall").rows() == expected
    stored = TAGS.clf.counts(*columns, labels=labels)
    again = stored.clf.report("y_true", "y_pred", count="n", labels=labels)
    assert again.select("label", "recall").rows() == expected
    assert stored.clf.report("y_true", "y_pred", count="n").height == 2


@pytest.mark.parametrize("form", ["array", "list", "columns"])
def test_labels_that_are_the_positions_pick_them_as_in_scikit_learn(form):
    rng, labels = np.random.default_rng(0), [2, 0, 1]
    y, p = rng.integers(0, 2, (2, 40, 3))
    df, columns = pl.DataFrame({"y": y, "p": p}), ("y", "p")
    if form == "columns":
        columns = [[pl.col(c).arr.get(i).alias(f"{c}{i}") for i in range(3)] for c in "yp"]
    df = df.cast(pl.List(pl.Int64)) if form == "list" else df
    found = df.clf.report(*columns, labels=labels)
    assert found["label"].to_list() == labels
    assert [*found["f1"]] == pytest.approx(sk.f1_score(y, p, labels=labels, average=None))


@pytest.mark.parametrize(
    ("columns", "labels"),
    [
        (("truth", "said"), ["spam", "other"]),
        (("truth", "said"), ["Spam", "Toxic"]),
        (("truth", pl.struct(spam="p_spam", rude="p_toxic")), None),
    ],
)
def test_a_position_cannot_contradict_a_name(columns, labels):
    assert_refused(TAGS, "other places", lambda clf: clf.report(*columns, labels=labels))


@pytest.mark.parametrize("labels", [["dog", "cat"], ["cat", "dog"], ["dog"]])
@pytest.mark.parametrize("truth", ["y", "array", "lists", ["is_cat", "is_dog"]])
def test_labels_pick_among_the_names_of_score_columns(truth, labels):
    df = pl.DataFrame({"y": ["cat", "dog"], "cat": [0.9, 0.2], "dog": [0.1, 0.8]})
    df = df.with_columns(is_cat=pl.Series([1, 0]), is_dog=pl.Series([0, 1]))
    df = df.with_columns(array=pl.concat_arr("^is_.*$"), lists=pl.concat_list("^is_.*$"))
    df = pl.concat([df, df[0]])
    found = df.clf.score_report(truth, ["cat", "dog"], labels=labels, metrics="roc_auc")
    assert found.rows() == [(label, 1, {"cat": 2, "dog": 1}[label]) for label in labels]


def test_score_columns_that_are_named_after_numbered_classes():
    df = pl.DataFrame({"y": [0, 1], "0": [0.9, 0.2], "1": [0.1, 0.8]})
    found = df.clf.score_report("y", ["0", "1"], labels=[1, 0], metrics="roc_auc")
    assert found.rows() == [(1, 1, 1), (0, 1, 1)]


@pytest.mark.parametrize("truth", ["array", "truth"])
def test_one_model_is_not_put_in_the_order_of_another(truth):
    models = ["p_toxic", "p_spam"], ["p_spam", "p_toxic"]
    assert_refused(TAGS, "other places", lambda clf: clf.compare(truth, *models))


def test_a_computed_score_is_not_taken_for_the_class_that_it_is_computed_from():
    df = pl.DataFrame({"y": ["cat", "dog"], "cat": [0.9, 0.2], "dog": [0.1, 0.8]})
    cat, dog = pl.col("cat"), pl.col("dog")

    def areas(clf, scores):
        return clf.score_report("y", scores, labels=["cat", "dog"], metrics="roc_auc")

    assert_refused(df, "other places", lambda clf: areas(clf, [-dog, -cat]))
    for scores in [[-dog, dog], [cat * 2, dog * 2], [(-cat).alias("dog"), (-dog).alias("cat")]]:
        assert areas(df.clf, scores)["roc_auc"].to_list() == [1, 1]


def test_the_command_takes_positions_as_labels_too(tmp_path):
    TAGS.select(pl.selectors.integer()).write_csv(path := tmp_path / "tags.csv")
    done = cli(f"report {path} --true toxic --true spam --pred p_toxic --pred p_spam --labels 1,0")
    assert [(row["label"], row["recall"]) for row in done.rows] == [(1, 1), (0, 0)]
