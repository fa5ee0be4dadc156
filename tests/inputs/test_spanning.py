"""An expression that spans rows is evaluated within each slice of `by`, and across `groups`."""

import polars as pl
import pytest

from polars_clfmetrics import InputError, count_parquet
from tests.helpers import assert_refused, assert_same, cli, scored

s, w = pl.col("s"), pl.col("w")
DF = scored(0, 300).with_columns(s=s * pl.col("g").replace_strict({"u": 1.0, "v": 0.5, "w": 0.1}))
TOP = s.rank(descending=True) <= 20
SCALED = s - s.min()
CALLS = {
    "report": (("y", TOP), {}),
    "summary": (("y", pl.col("p").mode().min()), {"weight": w / w.sum()}),
    "counts": (("y", s > s.mean()), {}),
    "confusion_matrix": ((w > w.median(), TOP), {}),
    "score_summary": (("y", SCALED), {"metrics": ["brier", "ece", "roc_auc"]}),
    "curve": (("y", SCALED), {"thresholds": 5}),
    "calibration": (("y", SCALED), {}),
    "disparity": (("y", TOP), {"groups": w > w.median()}),
}


@pytest.mark.parametrize("method", CALLS)
def test_a_slice_equals_filtering(method):
    columns, options = CALLS[method]
    for frame in (DF, DF.lazy()):
        table = getattr(frame.clf, method)(*columns, by="g", **options).lazy().collect()
        for (key,), rows in DF.group_by("g"):
            alone = getattr(rows.clf, method)(*columns, **options)
            assert_same(table.filter(g=key).drop("g"), alone)


def test_the_best_of_each_slice():
    df = pl.DataFrame({"g": list("xxzz"), "y": [1, 0, 1, 0], "s": [7, 6, 3, 2]})
    best = s.rank(descending=True) == 1
    assert df.clf.summary("y", best, by="g", metrics="recall")["recall"].to_list() == [1, 1]


def test_it_spans_the_groups(tmp_path):
    DF.write_parquet(path := tmp_path / "rows.parquet")
    above = s > s.mean()
    known = DF.with_columns(q=above.over("h"))
    options = {"by": "h", "groups": "g", "margins": True}
    expected = known.clf.fairness("y", "q", **options)
    assert_same(DF.clf.fairness("y", above, **options), expected)
    done = cli(f"fairness {path} --true y --pred 's > AVG(s)' --by h --group g --margins")
    assert_same(pl.DataFrame(done.rows, expected.schema), expected)
    assert_same(count_parquet(path, "y", above, by="h"), known.clf.counts("y", "q", by="h"))
    page = DF.with_columns(q=above).clf.html_report("y", "q", groups="g")
    tables = DF.clf.html_report("y", above, groups="g").findings.overall
    assert_same(tables["fairness"], page.findings.overall["fairness"])


def test_it_cannot_serve_a_slice_and_the_whole(tmp_path):
    DF.write_parquet(path := tmp_path / "rows.parquet")
    assert_refused(DF, "spans rows", lambda clf: clf.report("y", TOP, by="g", margins=True))
    assert_refused(DF, "spans rows", lambda clf: clf.curve("y", SCALED, by="g", margins=True))
    assert_refused(DF, "spans rows", lambda clf: clf.html_report("y", TOP, by="g"))
    assert_refused(DF, "spans rows", lambda clf: clf.html_report("y", "p", by="g", groups=TOP))
    with pytest.raises(InputError, match="spans rows"):
        count_parquet(path, "y", TOP, by="g", margins=True)
    assert "spans rows" in cli(f"report {path} --true y --pred 's > AVG(s)' --by g --margins").err


def test_a_literal_series_is_a_column_and_a_scalar_fills_every_row():
    given = DF.clf.report("y", pl.lit(DF["s"]) >= 0.3, by="g", margins=True)
    assert_same(given, DF.clf.report("y", s >= 0.3, by="g", margins=True))
    for frame in (DF, DF.lazy()):
        assert frame.clf.summary(pl.lit(1), pl.lit(1)).lazy().collect()["n"].item() == 300
