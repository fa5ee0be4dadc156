"""A user's `Metric` is judged by its formula, when it is made. Its name changes nothing."""

import polars as pl
import pytest

from polars_clfmetrics import InputError, Metric
from tests.helpers import OF_LABELS, assert_refused, assert_same, scored

tp, fp, fn, tn = map(pl.col, ["tp", "fp", "fn", "tn"])
DF = scored(0, 200).with_columns(q=pl.col("s") >= 0.5)
DICE = 2 * tp / (2 * tp + fp + fn)


def test_a_formula_may_repeat_a_term():
    own = DF.clf.summary("y", "p", by="g", metrics=[Metric("dice", DICE), "f1"])
    assert own["dice"].to_list() == pytest.approx(own["f1"].to_list())


@pytest.mark.parametrize(
    ("formula", "details", "message"),
    [
        (tp / tp.sum(), {}, "would mix slices"),
        (tp.shift(), {}, "would mix slices"),
        (tp.filter(fp > 0), {}, "would mix slices"),
        (pl.col("y"), {}, "may read only"),
        (pl.col("tp", "fp"), {}, "one number"),
        (tp.cast(pl.String), {}, "one number"),
        ("tp / fp", {}, "must be a Polars expression"),
        (tp, {"average": "mean"}, "`average` must be one of"),
        (tp, {"average": "ovo"}, "`average` must be one of"),
        (tp, {"higher_is_better": "no"}, "`higher_is_better` must be one of"),
        (tp, {"bounds": (1, 0)}, "`bounds` must be"),
        (tp, {"bounds": 1}, "`bounds` must be"),
    ],
)
@pytest.mark.parametrize("name", ["own", "lift"])
def test_a_bad_record_is_refused_when_it_is_made(name, formula, details, message):
    with pytest.raises(InputError, match=message):
        Metric(name, formula, **details)


def test_a_proportion_lies_inside_its_whole():
    with pytest.raises(InputError, match="is no proportion"):
        Metric.proportion("odds", tp, fp)


@pytest.mark.parametrize(
    "name", ["roc_auc", "log_loss", "accuracy", "kappa_linear", "recall_macro"]
)
def test_a_name_changes_nothing(name):
    def tables(name):
        metric, level = Metric(name, DICE), {"confidence": 0.9}
        wide = [
            DF.clf.report("y", "p", by="g", metrics=metric, **level),
            DF.clf.summary("y", "p", by="g", metrics=metric, **level),
            DF.clf.curve("y", "s", thresholds=4, metrics=metric, **level),
            DF.clf.best_threshold("y", "s", maximize=metric),
            DF.select(pl.col("y").clf.metric(metric, "p")),
        ]
        long = [
            DF.clf.fairness("y", "p", groups="g", metrics=metric),
            DF.clf.compare("y", "p", "q", metrics=metric),
        ]
        renamed = [table.rename(lambda column: column.replace(name, "own")) for table in wide]
        return renamed + [table.drop("metric") for table in long]

    for found, expected in zip(tables(name), tables("own"), strict=True):
        assert_same(found, expected)


def test_a_name_does_not_stand_in_for_the_tables_metric():
    def named(name):
        return {"metrics": Metric(name, DICE)}

    assert_refused(DF, "result column", lambda clf: clf.report("y", "p", **named("support")))
    assert_refused(DF, "result column", lambda clf: clf.curve("y", "s", **named("tp")))
    assert_refused(DF, "needs a threshold", lambda c: c.score_summary("y", "s", **named("roc_auc")))
    assert_refused(
        DF,
        "without `y_true`",
        lambda clf: clf.fairness(None, "p", groups="g", **named("selection_rate")),
    )


def test_the_tables_own_records_pass_the_same_checks():
    for metric in OF_LABELS:
        if metric.is_for_one_class:
            own = Metric(**vars(metric) | {"name": "own", "is_checked": False})
            table = DF.clf.summary("y", "p", metrics=[metric, own])
            assert table["own"].item() == table[metric.name].item()


def test_a_formula_may_name_several_counts_at_once():
    selected = pl.sum_horizontal(pl.col("tp", "fp"))
    metrics = [
        Metric("selected", selected),
        Metric("for_each_miss", selected / pl.col("fn")),
        Metric.proportion("hits", pl.col("tp"), selected),
    ]
    df = pl.DataFrame({"y": [1, 0, 1, 1], "p": [1, 1, 0, 0]})
    table = df.clf.summary("y", "p", metrics=metrics, confidence=0.95)
    assert table.select("selected", "for_each_miss", "hits").row(0) == (2, 1, 0.5)
    assert df.select(pl.col("y").clf.metric(metrics[1], "p")).item() == 1
