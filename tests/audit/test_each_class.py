"""With no positive class, `fairness` sets each class against the rest."""

import polars as pl
import pytest
from statsmodels.stats.multitest import multipletests

from polars_clfmetrics import InputError, Metric
from tests.helpers import assert_refused, assert_same, cli, predictions
from tests.scores.test_beside_labels import NAMES, SCORES, animals

DF = predictions(0, rows=600, classes=3, accuracy=0.7)


@pytest.mark.parametrize("reference", ["largest", "highest", "overall"])
@pytest.mark.parametrize("truth", ["y", None])
def test_each_class_has_the_rows_of_its_own_call(reference, truth):
    options = {"groups": "g", "by": "h", "weight": "w", "reference": reference}
    table = DF.clf.fairness(truth, "p", **options)
    assert table.columns[:4] == ["h", "g", "label", "metric"]
    assert table.select("h", "g", "label").equals(table.select("h", "g", "label").sort(pl.all()))
    for label in range(3):
        alone = DF.clf.fairness(truth, "p", positive=label, **options).drop("p_adjusted")
        assert_same(table.filter(label=label).select(alone.columns), alone)
    tested = table.drop_nulls("p_value")
    corrected = multipletests(tested["p_value"], method="holm")[1]
    assert tested["p_adjusted"].to_list() == pytest.approx(corrected)


@pytest.mark.parametrize("y_pred", ["top", None])
def test_score_metrics_have_classes_too_and_the_rest_have_none(y_pred):
    options = {"y_score": SCORES, "groups": "g", "metrics": ["roc_auc", "log_loss", "ks"]}
    table = animals().lazy().clf.fairness("y", y_pred, **options).collect()
    assert table.filter(g="u").select("label", "metric").rows() == [
        *((name, metric) for name in NAMES for metric in ("roc_auc", "ks")),
        (None, "log_loss"),
    ]
    each = animals().clf.score_report("y", SCORES, by="g")["roc_auc"]
    assert table.filter(metric="roc_auc")["value"].to_list() == pytest.approx(each.to_list())
    assert animals().clear().clf.fairness("y", y_pred, **options).schema == table.schema


def test_a_stratum_shows_its_own_classes_or_those_listed():
    df = DF.filter((pl.col("h") == 0) | ((pl.col("y") < 2) & (pl.col("p") < 2)))
    for labels, shown in [(None, [0, 1]), ([2, 0], [2, 0])]:
        table = df.clf.fairness("y", "p", groups="g", by="h", labels=labels, metrics="recall")
        assert table.filter(h=1, g="u")["label"].to_list() == shown


def test_a_lazy_call_has_to_be_told_of_numbered_classes(tmp_path):
    expected = DF.clf.fairness("y", "p", groups="g")
    with pytest.raises(InputError, match="list them in `labels`"):
        DF.lazy().clf.fairness("y", "p", groups="g").collect()
    assert_same(DF.lazy().clf.fairness("y", "p", groups="g", labels=range(3)), expected)
    DF.write_csv(tmp_path / "rows.csv")
    found = cli(f"fairness {tmp_path / 'rows.csv'} --true y --pred p --group g").rows
    assert_same(pl.DataFrame(found), expected)


def test_a_metric_of_the_whole_slice_adds_no_label():
    assert "label" not in DF.clf.fairness("y", "p", groups="g", metrics="accuracy").columns


def test_an_average_is_refused_only_where_it_is_a_constant():
    tp, fp, fn, tn = map(pl.col, ["tp", "fp", "fn", "tn"])
    unflagged = Metric("unflagged", (fn + tn) / (tp + fp + fn + tn), average="macro")
    for metric in ("selection_rate_macro", unflagged):
        for labels in (None, [0, 1, 2]):
            options = {"groups": "g", "metrics": metric, "labels": labels}
            assert_refused(
                DF, "same in every group", lambda c, o=options: c.fairness("y", "p", **o)
            )
        table = DF.clf.fairness("y", "p", groups="g", metrics=metric, labels=[0, 1])
        assert table["value"].n_unique() == 3
