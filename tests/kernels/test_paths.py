"""The dense kernel and the lazy group-by give the counts that Polars gives."""

import numpy as np
import polars as pl
import pytest

from polars_clfmetrics import InputError
from tests.helpers import assert_same, counting_source, predictions

ROWS = 600_000  # several blocks, on several threads
g = pl.col("g")
KEYS = {
    "plain": g,
    "negative": g - 1000,
    "narrow": (g * 36 - 128).cast(pl.Int8),
    "sparse": g * 10**15,
    "sparse with rare values": pl.when(pl.col("w") < 1e-4)
    .then(pl.row_index())
    .otherwise(g * 10**15),
    "rounded": (pl.col("w") * 9 - 1).round(2).cast(pl.Float32),
    "hours": (g * 3_600_000_000).cast(pl.Datetime("us", "Asia/Tokyo")),
    "extreme": g + (2**63 - 8),
    "unsigned": g.cast(pl.UInt64) + pl.lit(2**64 - 8, pl.UInt64),
    "growing": pl.int_range(pl.len()) // 5000,
    "shrinking": -pl.int_range(pl.len()) // 5000,
    "nulls": pl.when(g > 2).then(g),
    "late nulls": pl.when(pl.int_range(pl.len()) < ROWS - 3).then(g.cast(pl.Int32)),
    "all null": pl.lit(None, pl.Int16),
    "boolean": pl.when(g > 0).then(g > 3),
    "date": pl.when(g > 0).then((g - 3).cast(pl.Date)),
    "enum": pl.when(g > 0).then(g.cast(pl.String).cast(pl.Enum(list("76543210")))),
    "categorical": pl.when(g > 0).then(pl.format("key {}", 9 - g).cast(pl.Categorical)),
    "string": pl.when(g > 0).then(g.cast(pl.String)),
    "float": pl.when(g > 0).then((g - 1) / (g - 1) * g),
}


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("weight", [None, "w"])
def test_every_path_counts_alike(key, weight):
    rng = np.random.default_rng(0)
    columns = {"g": rng.integers(0, 8, ROWS), "w": rng.random(ROWS)}
    df = pl.DataFrame(columns | {c: rng.integers(-2, 3, ROWS, np.int8) for c in "yp"})
    df = df.with_columns(g=KEYS[key], p=pl.when(pl.col("w") > 0.01).then("p"))
    df = pl.concat(df.iter_slices(7001)).slice(13)
    sums = {"weight": pl.col("w").sum(), "weight_sq": (pl.col("w") ** 2).sum()} if weight else {}
    expected = (
        df.group_by("g", y_true="y", y_pred="p")
        .agg(n=pl.len().cast(pl.Int64), **sums)
        .sort("g", "y_true", "y_pred", nulls_last=True)
    )
    for frame in (df, df.lazy()):
        assert_same(frame.clf.counts("y", "p", by="g", weight=weight, nulls="wrong"), expected)


def test_many_classes_in_many_slices_stay_sparse():
    rows = pl.DataFrame({"y": range(50_000)}).with_columns(
        p=pl.col("y") // 2 * 2, g=pl.col("y") // 2
    )
    report = rows.clf.report("y", "p", by="g")
    assert report["recall"].to_list() == [1, 0] * 25_000


@pytest.mark.parametrize("method", ["report", "summary", "counts"])
def test_a_lazy_call_scans_once_and_only_what_it_needs(method):
    source, reads = counting_source(predictions(0, rows=50))
    plan = getattr(source.filter(pl.col("h") == 1).clf, method)("y", "p", by="g", margins=True)
    schema = plan.collect_schema()
    assert reads == []
    assert plan.collect().schema == schema
    assert reads == [{"columns": {"y", "p", "g", "h"}, "filtered": True}]


@pytest.mark.parametrize(
    "later",
    [
        lambda plan: plan.filter(g="u"),
        lambda plan: plan.select("g"),
        lambda plan: plan.select(pl.len()),
        lambda plan: plan.head(1),
    ],
)
def test_later_steps_do_not_hide_an_error(later):
    plan = pl.LazyFrame({"y": [1, None], "g": ["u", "v"]}).clf.report("y", "y", by="g")
    with pytest.raises(InputError, match="null or NaN"):
        later(plan).collect()


def test_what_the_schema_shows_fails_at_the_call():
    clf = pl.LazyFrame({"y": ["1"], "p": [1], "label": [1]}).clf
    with pytest.raises(InputError, match="is text"):
        clf.report("y", "p")
    with pytest.raises(InputError, match="name of a result column"):
        clf.report("p", "p", by="label")


def test_the_namespace_follows_a_frame_changed_in_place():
    df = pl.DataFrame({"y": [1], "p": [1]})
    assert df.clf.summary("y", "p")["accuracy"].item() == 1
    df.extend(pl.DataFrame({"y": [1], "p": [0]}))
    assert df.clf.summary("y", "p")["accuracy"].item() == 0.5
