"""What holds for every metric in the table."""

import polars as pl
import polars.selectors as cs
import pytest

from tests.helpers import CLASS_METRICS, SLICE_METRICS, assert_same, predictions

pytestmark = [pytest.mark.parametrize("seed", range(6))]


@pytest.fixture(params=["report", "summary"])
def run(request):
    def call(frame, y="y", p="p", **options):
        if request.param == "report":
            return frame.clf.report(y, p, metrics=CLASS_METRICS, **options)
        metrics = SLICE_METRICS + CLASS_METRICS
        return frame.clf.summary(y, p, metrics=metrics, positive=1, **options)

    return call


@pytest.fixture
def df(seed):
    return predictions(seed, rows=90)


@pytest.fixture
def weight(seed):
    return [None, "w"][seed % 2]


def test_row_order_does_not_matter(run, df, weight):
    shuffled = df.sample(fraction=1, shuffle=True, seed=0)
    assert_same(run(shuffled, by="g", weight=weight), run(df, by="g", weight=weight))


def test_by_equals_filtering(run, df, weight):
    parts = [
        run(rows, weight=weight).select(pl.lit(key).alias("g"), pl.all())
        for (key,), rows in df.sort("g").group_by("g", maintain_order=True)
    ]
    assert_same(run(df, by="g", weight=weight), pl.concat(parts))


def test_merged_counts_equal_the_whole(run, df, weight):
    parts = [part.clf.counts("y", "p", by=["g", "h"], weight=weight) for part in df.iter_slices(40)]
    merged = run(
        pl.concat(parts), "y_true", "y_pred", by="g", count="n", weight=weight and "weight"
    )
    assert_same(merged, run(df, by="g", weight=weight))


def test_eager_equals_lazy(run, df, weight):
    lazy = run(df.lazy(), by=["h", "g"], weight=weight)
    assert_same(lazy, run(df, by=cs.by_name("h", "g"), weight=weight))
    assert lazy.collect_schema() == lazy.collect().schema


def test_whole_weights_equal_repeated_rows(run, df):
    df = df.with_columns(pl.col("w").cast(pl.Int64) + 1)
    repeated = run(df.with_columns(pl.int_ranges("w").alias("w")).explode("w"), by="g")
    assert_same(run(df, by="g", count="w"), repeated)
    weighted = run(df, by="g", weight="w").drop("n", strict=False)
    assert_same(weighted, repeated.select(weighted.columns).cast(weighted.schema))


def test_margins_equal_separate_calls(run, df, weight):
    table = run(df, by=["g", "h"], margins=True, weight=weight)
    groupings = {"g & h": ["g", "h"], "g": ["g"], "h": ["h"], "(all)": []}
    assert set(table["grouping"]) == set(groupings)
    for name, keys in groupings.items():
        part, rolled = table.filter(grouping=name), {"g", "h"} - set(keys)
        assert all(part[key].null_count() == part.height for key in rolled)
        assert_same(part.drop("grouping", *rolled), run(df, by=keys, weight=weight))


def test_no_rows_give_no_rows_with_the_same_schema(run, df, weight):
    for by in (None, "g"):
        assert_same(run(df.clear(), by=by, weight=weight), run(df, by=by, weight=weight).clear())
